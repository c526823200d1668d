"""The picture by which a person judges a calibration: detected against reprojected corners."""

import io
import math

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from pspl_data.poses import Array

TILE = 400
DETECTED, REPROJECTED = (0, 220, 0), (255, 0, 255)
_CAPTION_HEIGHT = 22


def tile(image: Array, caption: str, corners: tuple[Array, Array] | None, rejected: bool) -> Image.Image:
    """One sample. With `corners`, detected and reprojected `[n, 2]`, it is cropped to the board."""
    picture = _marked(image, *corners) if corners else ImageOps.pad(Image.fromarray(image), (TILE, TILE))
    pen = ImageDraw.Draw(picture)
    pen.rectangle((0, 0, TILE, _CAPTION_HEIGHT), fill="darkred" if rejected else "black")
    pen.text((4, 2), caption, fill="white", font=ImageFont.load_default(15))
    return picture


def sheet(tiles: list[Image.Image]) -> bytes:
    """A PNG of the tiles, in reading order."""
    columns = math.ceil(math.sqrt(len(tiles)))
    picture = Image.new("RGB", (columns * TILE, math.ceil(len(tiles) / columns) * TILE))
    for index, each in enumerate(tiles):
        picture.paste(each, (index % columns * TILE, index // columns * TILE))
    file = io.BytesIO()
    picture.save(file, "PNG", compress_level=1)
    return file.getvalue()


def _marked(image: Array, detected: Array, reprojected: Array) -> Image.Image:
    low, high = detected.min(axis=0), detected.max(axis=0)
    zoom = TILE / (1.4 * (high - low).max())
    shift = TILE / 2 - zoom * (low + high) / 2
    picture = Image.fromarray(cv2.warpAffine(image, np.c_[zoom * np.eye(2), shift], (TILE, TILE)))
    pen = ImageDraw.Draw(picture)
    for x, y in (detected * zoom + shift).round():
        pen.ellipse((x - 7, y - 7, x + 7, y + 7), outline=DETECTED, width=2)
    for x, y in (reprojected * zoom + shift).round():
        if 0 <= x < TILE and 0 <= y < TILE:
            pen.ellipse((x - 2, y - 2, x + 2, y + 2), fill=REPROJECTED)
    return picture
