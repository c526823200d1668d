"""Pose sets: a JSON list of pairs `[base_T_hand, camera_T_board]` of 4×4 matrices, in metres."""

from pathlib import Path
from typing import Any

import numpy as np

from pspl_data.errors import PsplError
from pspl_data.poses import Array
from pspl_robot.calibration.documents import read_json
from pspl_robot.calibration.transforms import MAX_DISTANCE, rigid, rotation_of

MAX_PAIRS = 1000
_TOLERANCE = 2e-3  # lets through a rotation that was printed with three decimals


def read_pose_set(path: Path) -> tuple[Array, Array]:
    """`base_T_hand` and `camera_T_board`, each `[n, 4, 4]`."""
    pairs = read_json(path)
    if not isinstance(pairs, list):
        raise PsplError(f"{path} must hold a list of pairs [base_T_hand, camera_T_board]")
    if len(pairs) > MAX_PAIRS:
        raise PsplError(f"{path} holds {len(pairs)} samples, and the limit is {MAX_PAIRS}")
    matrices = np.empty((len(pairs), 2, 4, 4))
    for index, pair in enumerate(pairs):
        if not isinstance(pair, list) or len(pair) != 2:
            raise PsplError(f"sample {index} of {path} is not a pair [base_T_hand, camera_T_board]")
        for side, name in enumerate(("base_T_hand", "camera_T_board")):
            matrices[index, side] = _rigid_matrix(pair[side], f"{name} in sample {index} of {path}")
    return matrices[:, 0], matrices[:, 1]


def _rigid_matrix(rows: Any, subject: str) -> Array:
    if not (_four(rows) and all(_four(row) and all(type(x) in (int, float) for x in row) for row in rows)):
        raise PsplError(f"{subject} is not a 4x4 matrix of numbers")
    if not all(abs(x) <= MAX_DISTANCE for row in rows for x in row):
        raise PsplError(f"{subject} has a value that is not finite or beyond {MAX_DISTANCE:g}: use metres")
    matrix = np.array(rows, float)
    turn = matrix[:3, :3]
    if np.abs(matrix[3] - (0, 0, 0, 1)).max() > _TOLERANCE:
        raise PsplError(f"{subject} is not rigid: its last row must be 0, 0, 0, 1 (is it transposed?)")
    if np.abs(turn @ turn.T - np.eye(3)).max() > _TOLERANCE or np.linalg.det(turn) < 0:
        raise PsplError(f"{subject} is not rigid: it scales, shears or mirrors")
    return rigid(matrix[:3, 3], rotation_of(matrix))


def _four(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 4
