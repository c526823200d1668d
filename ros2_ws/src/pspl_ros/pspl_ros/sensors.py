"""The drivers' topics as arm states, and as one snapshot for each period."""

from collections import deque
from collections.abc import Callable
from functools import partial

from sensor_msgs.msg import Image, JointState

from pspl_data.actions import PERIOD
from pspl_data.observation import Snapshot
from pspl_robot.kinematics import Kinematics
from pspl_robot.motion import ArmState
from pspl_ros import convert, topics
from pspl_ros.node import PsplNode

MAX_AGE = 0.5
"""Seconds after which a camera or the gripper counts as silent."""

_JITTER = 0.015  # under half a frame at 30 Hz


class ArmSensor:
    def __init__(self, node: PsplNode) -> None:
        self.history: deque[ArmState] = deque(maxlen=300)
        self._node, self._arm = node, node.cell.arm
        self._width: float | None = None
        self._width_stamp = -float("inf")
        node.create_subscription(JointState, topics.JOINT_STATES, self._on_joints, topics.LATEST)
        node.create_subscription(
            JointState, topics.gripper(self._arm, "joint_states"), self._on_fingers, topics.LATEST
        )

    def fault(self) -> str:
        """Empty while the arm's and the gripper's states are fresh."""
        if self._node.now() - self._width_stamp > MAX_AGE:
            return f"no recent gripper state on {topics.gripper(self._arm, 'joint_states')}"
        if not self.history or self._node.now() - self.history[-1].stamp > MAX_AGE:
            return f"no recent joint states on {topics.JOINT_STATES}"
        return ""

    def _on_joints(self, message: JointState) -> None:
        joints = convert.positions(message, self._arm.joint_names)
        if joints is not None and self._width is not None:
            self.history.append(ArmState(convert.seconds(message.header.stamp), joints, self._width))

    def _on_fingers(self, message: JointState) -> None:
        halves = convert.positions(message, self._arm.finger_names)
        if halves is not None:
            self._width, self._width_stamp = float(halves.sum()), convert.seconds(message.header.stamp)


class Sensors:
    """Calls `listener`, if there is one, as soon as every camera has a frame for the next period."""

    def __init__(self, node: PsplNode) -> None:
        self.listener: Callable[[Snapshot], None] | None = None
        self._node, self._arm, self._kinematics = node, ArmSensor(node), Kinematics(node.cell)
        self._images: dict[str, Image] = {}
        self._due = 0.0
        for role, camera in node.cell.cameras.items():
            node.create_subscription(Image, camera.topic, partial(self._on_image, role), topics.IMAGES)

    def fault(self) -> str:
        """Empty while every input is fresh and readable."""
        for role, camera in self._node.cell.cameras.items():
            image = self._images.get(role)
            if image is None or abs(self._node.now() - convert.seconds(image.header.stamp)) > MAX_AGE:
                return f"no recent image from the {role} camera on {camera.topic}"
            if unreadable := convert.image_fault(image):
                return f"the {role} camera's {unreadable}"
        return self._arm.fault()

    def _on_image(self, role: str, message: Image) -> None:
        self._images[role] = message
        stamp = min(convert.seconds(image.header.stamp) for image in self._images.values())
        if self.listener is None or stamp < self._due - _JITTER or self.fault():
            return
        self._due = (self._due if stamp < self._due + PERIOD / 2 else stamp) + PERIOD
        state = min(self._arm.history, key=lambda state: abs(state.stamp - stamp))
        frames = {role: convert.image_from(image) for role, image in self._images.items()}
        base_T_hand = self._kinematics.forward(state.joints)
        self.listener(Snapshot(stamp, frames, state.joints, state.gripper_width, base_T_hand))
