"""The cell file: one robot with its cameras and limits. See docs/cells.md."""

import math
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError

from pspl_data.errors import PsplError
from pspl_data.signature import CameraKind, Signature, Strict
from pspl_robot.robots import ROBOTS, Robot

FORMAT = 1
MAX_FILE_BYTES = 100_000
Vector = tuple[float, float, float]
Role = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
_ROS_NAME = r"[A-Za-z][A-Za-z0-9_]*(/[A-Za-z][A-Za-z0-9_]*)*"


class Calibration(Strict):
    """A pinhole camera. The pose is that of its optical frame, in the base or the hand frame."""

    width: PositiveInt = Field(le=4096)
    height: PositiveInt = Field(le=4096)
    focal_length: PositiveFloat  # pixels
    position: Vector
    orientation: tuple[float, float, float, float]

    @model_validator(mode="after")
    def _unit_quaternion(self) -> "Calibration":
        if abs(math.hypot(*self.orientation) - 1) > 0.01:
            raise ValueError("orientation must be a quaternion of unit length")
        return self


class Camera(CameraKind):
    topic: str = Field(pattern=f"^/?{_ROS_NAME}$")
    calibration: Calibration | None = None


class Cell(Strict):
    format: PositiveInt
    robot: Literal["fr3", "panda"]
    simulated: bool
    namespace: str = Field("", pattern=f"^({_ROS_NAME})?$")
    cameras: dict[Role, Camera] = Field(min_length=1, max_length=4)
    home: tuple[float, float, float, float, float, float, float]
    workspace_low: Vector
    workspace_high: Vector
    max_speed: float = Field(0.1, gt=0, le=0.5)
    max_turn_rate: float = Field(0.5, gt=0, le=2)
    max_run_time: float = Field(60, gt=0, le=3600)
    grasp_force: float = Field(20, gt=0, le=70)

    @model_validator(mode="after")
    def _consistent(self) -> "Cell":
        if self.format > FORMAT:
            raise ValueError(f"it has format {self.format}: upgrade PSPL to read it")
        if any(low >= high for low, high in zip(self.workspace_low, self.workspace_high, strict=True)):
            raise ValueError("workspace_low must lie below workspace_high on every axis")
        for number, angle in enumerate(self.home):
            if not self.arm.lower[number] < angle < self.arm.upper[number]:
                raise ValueError(f"home puts joint {number + 1} outside the limits of the {self.robot}")
        if self.simulated:
            if not self.namespace:
                raise ValueError("a simulated cell needs a namespace")
            for role, camera in self.cameras.items():
                if camera.calibration is None or camera.topic.startswith("/"):
                    raise ValueError(f"the simulated camera {role} needs a calibration and a relative topic")
        return self

    @property
    def arm(self) -> Robot:
        return ROBOTS[self.robot]

    @property
    def signature(self) -> Signature:
        cameras = {role: CameraKind(model=c.model, mount=c.mount) for role, c in self.cameras.items()}
        return Signature(robot=self.robot, simulated=self.simulated, cameras=cameras)


def load_cell(source: str) -> Cell:
    """The built-in cell `sim`, or the cell in the YAML file `source`."""
    path = Path(__file__).with_name("sim.yaml") if source == "sim" else Path(source)
    if not path.is_file():
        raise PsplError(f"the cell {source!r} is neither 'sim' nor a file")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PsplError(f"the cell file {path} is larger than {MAX_FILE_BYTES} bytes")
    try:
        return Cell.model_validate(YAML(typ="safe", pure=True).load(path.read_bytes()))
    except ValidationError as error:
        faults = "; ".join(f"{'.'.join(map(str, e['loc'])) or 'cell'}: {e['msg']}" for e in error.errors())
        raise PsplError(f"the cell file {path} is invalid: {faults}") from error
    except (YAMLError, ValueError, RecursionError) as error:
        raise PsplError(f"the cell file {path} is not valid YAML: {error}") from error
