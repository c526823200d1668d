"""What makes two cells interchangeable for a policy."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from pspl_data.errors import PsplError


class Strict(BaseModel):
    """A frozen record in which a misspelt key or a non-finite number is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class CameraKind(Strict):
    model: str
    mount: Literal["fixed", "wrist"]


class Signature(Strict):
    """The robot, and the cameras by role. Serial numbers and poses are no part of it."""

    robot: str
    simulated: bool
    cameras: dict[str, CameraKind]

    @property
    def roles(self) -> list[str]:
        """Camera roles, in the order in which a policy sees them."""
        return sorted(self.cameras)

    def __str__(self) -> str:
        cameras = ", ".join(f"{role} ({kind.mount} {kind.model})" for role, kind in self.cameras.items())
        return f"a {'simulated' if self.simulated else 'real'} {self.robot} with cameras {cameras}"

    def require(self, other: "Signature", subject: str) -> None:
        """Refuse `subject`, whose signature is `other`, unless that is this one."""
        if other != self:
            raise PsplError(f"{subject} is {other}, but the base is for {self}")
