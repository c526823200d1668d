"""A solved camera, as it is reported and stored."""

import math
from pathlib import Path
from typing import Literal

import numpy as np

from pspl_data.files import write_atomically
from pspl_data.signature import Strict
from pspl_robot.calibration.detection import Intrinsics
from pspl_robot.calibration.documents import read_versioned, validating
from pspl_robot.calibration.fitting import Fit
from pspl_robot.calibration.hand_eye import Mount, describe
from pspl_robot.calibration.transforms import Position, Quaternion, to_pose

FORMAT = 1


class Rejection(Strict):
    sample: int  # counted from 0
    reason: str


class Result(Strict):
    """The pose of the optical frame: in the base frame if `fixed`, in the hand frame if `wrist`."""

    format: Literal[1]
    mount: Mount
    translation: Position
    orientation: Quaternion
    residual_mm: float  # how far the kept samples disagree on the board's pose, root mean square
    residual_degrees: float
    uncertainty_mm: float  # the standard error of the camera's pose
    uncertainty_degrees: float
    samples: int
    rejected: tuple[Rejection, ...]
    reprojection_pixels: float | None = None  # this and the next only where images were given
    intrinsics: Intrinsics | None = None

    def save(self, path: Path) -> None:
        write_atomically(path, (self.model_dump_json(indent=2) + "\n").encode())


def summarise(fit: Fit, mount: Mount, unusable: dict[int, str] | None = None) -> Result:
    """`unusable` holds the samples that never reached the fit, each with the reason."""
    reasons = dict(unusable or {})
    count = len(fit.kept) + len(reasons)
    fitted = np.setdiff1d(np.arange(count), list(reasons))
    for sample, miss in zip(fitted[~fit.kept], fit.misses[~fit.kept], strict=True):
        reasons[int(sample)] = f"disagrees with the others by {describe(miss)}"
    pose = to_pose(fit.mount_T_camera).tolist()
    with validating("the solved camera"):
        return Result(
            format=1,
            mount=mount,
            translation=tuple(pose[:3]),
            orientation=tuple(pose[3:]),
            residual_mm=fit.residual[0] * 1000,
            residual_degrees=math.degrees(fit.residual[1]),
            uncertainty_mm=fit.uncertainty[0] * 1000,
            uncertainty_degrees=math.degrees(fit.uncertainty[1]),
            samples=count,
            rejected=tuple(Rejection(sample=sample, reason=reasons[sample]) for sample in sorted(reasons)),
        )


def load_result(path: Path) -> Result:
    with validating(str(path)):
        return Result.model_validate(read_versioned(path, FORMAT))
