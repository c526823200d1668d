"""Success checks. Their tolerances are listed in docs/tasks.md."""

import math

import numpy as np

from pspl_sim.layout import HEIGHTS
from pspl_sim.twin import Twin

HOVER_HEIGHT = 0.09


def hovering(twin: Twin, name: str) -> bool:
    x, y, _ = twin.layout.spots[name]
    undisturbed = math.dist(twin.position(name)[:2], (x, y)) < 0.01
    return undisturbed and math.dist(twin.hand, (x, y, HOVER_HEIGHT)) < 0.025


def lifted(twin: Twin, name: str) -> bool:
    return bool(twin.position(name)[2] > HEIGHTS[name] + 0.06) and twin.touched(name)


def placed(twin: Twin, name: str, goal: str, level: float, tolerance: float) -> bool:
    """Released and upright, within `tolerance` of `goal`'s centre, on a surface `level` above the table."""
    position = twin.position(name)
    centred = np.linalg.norm(position[:2] - twin.position(goal)[:2]) < tolerance
    resting = abs(position[2] - HEIGHTS[name] - level) < 0.004
    return bool(centred and resting) and twin.upright(name) and not twin.touched(name)


def pushed(twin: Twin, name: str, pad: str) -> bool:
    return placed(twin, name, pad, 0.0, 0.025) and bool(twin.peak_heights[name] < HEIGHTS[name] + 0.01)


def sideways(twin: Twin, name: str) -> bool:
    on_table = abs(twin.position(name)[2] - HEIGHTS[name]) < 0.004
    return (
        bool(on_table)
        and abs(math.cos(twin.yaw(name))) < math.sin(math.radians(8))
        and not twin.touched(name)
    )


def drawer_within(twin: Twin, low: float, high: float) -> bool:
    return bool(low < twin.data.joint("drawer").qpos[0] < high) and not twin.touched("drawer")
