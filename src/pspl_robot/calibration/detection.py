"""Finding the board in an image, and its pose in the camera's optical frame."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import Field, field_validator, model_validator
from scipy.spatial.transform import Rotation

from pspl_data.errors import PsplError
from pspl_data.poses import Array
from pspl_data.signature import Strict
from pspl_robot.calibration.board import Board
from pspl_robot.calibration.transforms import rigid

MIN_CORNERS = 8
MAX_SIDE = 4096
MAX_CORNER_ERROR = 3.0
"""Root mean square between the corners seen and those of the best pose, in pixels."""


class Intrinsics(Strict):
    """In pixels, as in a `CameraInfo`: the centre of the top left pixel is (0, 0)."""

    width: int = Field(gt=0, le=MAX_SIDE)
    height: int = Field(gt=0, le=MAX_SIDE)
    fx: float = Field(ge=10, le=100_000)
    fy: float = Field(ge=10, le=100_000)
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()  # OpenCV's k1, k2, p1, p2[, k3[, k4, k5, k6]]

    @field_validator("distortion")
    @classmethod
    def _known_model(cls, distortion: tuple[float, ...]) -> tuple[float, ...]:
        if len(distortion) not in (0, 4, 5, 8):
            raise ValueError("needs 0, 4, 5 or 8 coefficients")
        return distortion

    @model_validator(mode="after")
    def _consistent(self) -> "Intrinsics":
        if not (0 < self.cx < self.width and 0 < self.cy < self.height):
            raise ValueError("the principal point lies outside the image")
        return self

    @property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]])

    @property
    def coefficients(self) -> Array:
        return np.array(self.distortion or (0.0,) * 5)

    def project(self, camera_T_board: Array, points: Array) -> Array:
        """The pixels `[n, 2]` of `points` `[n, 3]` on the board."""
        turn, _ = cv2.Rodrigues(camera_T_board[:3, :3])
        pixels, _ = cv2.projectPoints(points, turn, camera_T_board[:3, 3], self.matrix, self.coefficients)
        return pixels.reshape(-1, 2)

    def require(self, image: Array) -> None:
        """Refuse an image that this camera cannot have taken."""
        if image.dtype != np.uint8 or image.shape != (self.height, self.width, 3):
            expected = f"uint8 RGB of shape {(self.height, self.width, 3)}"
            raise PsplError(f"the image is {image.dtype} of shape {image.shape}, not {expected}")


@dataclass(frozen=True)
class Detection:
    points: Array  # [n, 3], the corners seen, in the board's frame, m
    pixels: Array  # [n, 2]
    camera_T_board: Array  # [4, 4]


def detect(image: Array, board: Board, intrinsics: Intrinsics) -> Detection:
    """The board in an RGB image. The `PsplError` says why an image is of no use."""
    intrinsics.require(image)
    charuco = board.charuco()
    corners, ids, _, _ = cv2.aruco.CharucoDetector(charuco).detectBoard(
        cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    )
    count = 0 if ids is None else len(ids)
    if count < MIN_CORNERS:
        raise PsplError(f"{count} corners of the board are visible, and {MIN_CORNERS} are needed")
    if charuco.checkCharucoCornersCollinear(ids):
        raise PsplError("the visible corners of the board lie on one line")
    points = np.array(charuco.getChessboardCorners(), float).reshape(-1, 3)[ids.ravel().astype(int)]
    pixels = corners.reshape(-1, 2).astype(float)
    lens = intrinsics.matrix, intrinsics.coefficients
    try:
        _, turn, position = cv2.solvePnP(points, pixels, *lens, flags=cv2.SOLVEPNP_SQPNP)
        turn, position = cv2.solvePnPRefineLM(points, pixels, *lens, turn, position)
    except cv2.error as error:
        raise PsplError("no pose of the board fits its corners: check the intrinsics") from error
    camera_T_board = rigid(position.ravel(), Rotation.from_rotvec(turn.ravel()))
    miss = np.sqrt(np.square(intrinsics.project(camera_T_board, points) - pixels).sum(1).mean())
    if not miss <= MAX_CORNER_ERROR:
        raise PsplError(f"the corners miss a flat board by {miss:.1f} px: check the board and the intrinsics")
    return Detection(points, pixels, camera_T_board)
