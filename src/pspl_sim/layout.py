"""Random scenes. A seed gives every tabletop task the same one, so only the instruction differs."""

import math
from dataclasses import dataclass

import numpy as np

HEIGHTS = {"red": 0.02, "green": 0.02, "blue": 0.02, "peg": 0.025, "bar": 0.015}
"""Of each loose object's centre, at rest on the table."""

Region = tuple[tuple[float, float], tuple[float, float]]  # lowest and highest (x, y)
Disc = tuple[float, float, float]  # x, y, radius
Spot = tuple[float, float, float]  # x, y, yaw

_NEAR: Region = ((0.38, -0.2), (0.58, 0.2))
_WIDE: Region = ((0.37, -0.27), (0.64, 0.27))
_ANYWHERE: Region = ((0.3, -0.42), (0.76, 0.42))
_CABINET: Region = ((0.55, -0.15), (0.75, 0.15))
_OUT_OF_SIGHT = (-2.5, 0.0, 0.0)

# Each object's region and the radius that it keeps free for the fingers.
_OBJECTS: dict[str, tuple[Region, float]] = {
    "blue": (_NEAR, 0.042),
    "green": (_NEAR, 0.042),
    "red": (_NEAR, 0.042),
    "socket": (_NEAR, 0.045),
    "peg": (_NEAR, 0.04),
    "tray": (_WIDE, 0.068),
    "bar": (_WIDE, 0.065),
}
_PADS = {"blue": "black_pad", "green": "cyan_pad"}


@dataclass(frozen=True)
class Layout:
    spots: dict[str, Spot]
    drawer: float  # how far it stands open, m


def lay_out(rng: np.random.Generator, drawer: tuple[float, float] | None) -> Layout:
    """Place every object. With a range for the `drawer`, the cabinet joins them and they make room."""
    while True:
        spots: dict[str, Spot] = {"cabinet": _OUT_OF_SIGHT}
        taken: list[Disc] = []
        if drawer:
            x, y = rng.uniform(*_CABINET)
            spots["cabinet"] = (x, y, 0.0)
            taken += [(x - back, y, 0.09) for back in (0.0, 0.08, 0.16)]
        for name, (region, radius) in _OBJECTS.items():
            if not _place(rng, name, _ANYWHERE if drawer else region, radius, spots, taken):
                break
        else:
            return Layout(spots, rng.uniform(*drawer) if drawer else 0.0)


def _place(
    rng: np.random.Generator,
    name: str,
    region: Region,
    radius: float,
    spots: dict[str, Spot],
    taken: list[Disc],
) -> bool:
    for _ in range(100):
        x, y = rng.uniform(*region)
        yaw = math.radians(
            rng.choice([-1, 1]) * rng.uniform(45, 75) if name == "bar" else rng.uniform(-15, 15)
        )
        found, discs = {name: (x, y, 0.0 if name == "tray" else yaw)}, [(x, y, radius)]
        if name in _PADS:  # a pad lies ahead of its cube, with a free lane and room behind to push from
            distance, heading = rng.uniform(0.09, 0.12), math.radians(rng.uniform(-20, 20))
            dx, dy = distance * math.cos(heading), distance * math.sin(heading)
            found[_PADS[name]] = (x + dx, y + dy, 0.0)
            discs += [
                (x + dx, y + dy, radius),
                (x + dx / 2, y + dy / 2, 0.035),
                (x - 0.45 * dx, y - 0.45 * dy, 0.025),
            ]
        if all(math.hypot(a[0] - b[0], a[1] - b[1]) >= a[2] + b[2] for a in discs for b in taken):
            spots.update(found)
            taken += discs
            return True
    return False
