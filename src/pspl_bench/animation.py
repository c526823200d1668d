"""Camera frames as a GIF."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from pspl_data.actions import PERIOD
from pspl_data.poses import Array

MAX_FRAMES = 90
_PAUSE_FRAMES = 10


def write_side_by_side(path: Path, films: Mapping[str, Sequence[Array]]) -> None:
    """Captioned films of one frame a period, in real time. A shorter one holds its last frame."""
    pictures = []
    for index in range(min(max(map(len, films.values())), MAX_FRAMES) + _PAUSE_FRAMES):
        picture = Image.fromarray(np.hstack([film[min(index, len(film) - 1)] for film in films.values()]))
        for column, caption in enumerate(films):
            corner = (8 + column * picture.width // len(films), picture.height - 26)
            ImageDraw.Draw(picture).text(corner, caption, fill="white", font_size=16)
        pictures.append(picture.quantize(64, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE))
    pictures[0].save(path, save_all=True, append_images=pictures[1:], duration=round(PERIOD * 1000), loop=0)
