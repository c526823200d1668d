"""Poses as arrays `[..., 7]`: a position in metres, then an xyzw quaternion."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

Array = NDArray[Any]


def offset_between(origin: Array, pose: Array) -> Array:
    """`pose` seen from `origin`, as `[..., 6]`: translation (m) and rotation vector (rad)."""
    origin, pose = np.broadcast_arrays(origin, pose)
    start, end = origin.reshape(-1, 7).copy(), pose.reshape(-1, 7).copy()
    origin_R_base = Rotation.from_quat(start[:, 3:]).inv()
    translation = origin_R_base.apply(end[:, :3] - start[:, :3])
    rotation = (origin_R_base * Rotation.from_quat(end[:, 3:])).as_rotvec()
    return np.hstack([translation, rotation]).reshape(*pose.shape[:-1], 6)


def apply_offsets(origin: Array, offsets: Array) -> Array:
    """The inverse of `offset_between`, for one origin `[7]` and offsets `[n, 6]`."""
    base_R_origin = Rotation.from_quat(origin[3:])
    position = origin[:3] + base_R_origin.apply(offsets[:, :3])
    return np.hstack([position, (base_R_origin * Rotation.from_rotvec(offsets[:, 3:])).as_quat()])


def blend(start: Array, end: Array, share: float) -> Array:
    """The pose `share` (0 to 1) of the way from `start` to `end`, by the shorter rotation."""
    cosine = float(start[3:] @ end[3:])
    angle = np.arccos(min(abs(cosine), 1.0)) + 1e-9
    turn = np.sin((1 - share) * angle) * start[3:] + np.copysign(np.sin(share * angle), cosine) * end[3:]
    return np.concatenate([start[:3] + share * (end[:3] - start[:3]), turn / np.linalg.norm(turn)])


def step_toward(start: Array, end: Array, max_distance: float, max_angle: float) -> Array:
    """`end`, with its position and its rotation each drawn in to within a bound of `start`."""
    distance = float(np.linalg.norm(end[:3] - start[:3]))
    angle = 2 * np.arccos(min(abs(float(start[3:] @ end[3:])), 1.0))
    pose = end.copy()
    if distance > max_distance:
        pose[:3] = start[:3] + (end[:3] - start[:3]) * (max_distance / distance)
    if angle > max_angle:
        pose[3:] = blend(start, end, max_angle / angle)[3:]
    return pose
