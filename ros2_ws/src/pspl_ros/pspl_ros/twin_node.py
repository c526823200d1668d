"""The twin in real time, behind the topics of franka_ros2 and realsense2_camera."""

from sensor_msgs.msg import CameraInfo, Image, JointState
from trajectory_msgs.msg import JointTrajectory

from pspl_data.errors import PsplError
from pspl_robot.cell import Calibration, Cell
from pspl_robot.motion import TICK
from pspl_ros import convert, topics
from pspl_ros.graph import GraphConfig
from pspl_ros.node import PsplNode
from pspl_ros.twin_gripper import GripperServer
from pspl_ros.twin_scene import SceneServer
from pspl_sim.gripper import REPORT_PERIOD
from pspl_sim.twin import Twin

STATE_PERIOD = 0.01
FRAME_PERIOD = 1 / 30
MAX_BACKLOG = 0.5
"""Seconds of physics that are made up for after a stall; older ones are skipped."""


class TwinNode(PsplNode):
    def __init__(self, cell: Cell, config: GraphConfig) -> None:
        super().__init__("twin", cell)
        self._twin = Twin(cell)
        self._twin.render()
        self._twin.reset(0, None, self.now())
        self._joints = self.create_publisher(JointState, topics.JOINT_STATES, topics.RELIABLE)
        self._merged = self.create_publisher(JointState, "joint_states", topics.RELIABLE)
        self._fingers = self.create_publisher(JointState, topics.gripper(cell.arm, "joint_states"), 1)
        self._cameras = {
            role: (
                self.create_publisher(Image, camera.topic, topics.IMAGES),
                self.create_publisher(
                    CameraInfo, "/".join([*camera.topic.split("/")[:-1], "camera_info"]), 1
                ),
                _camera_info(camera.calibration),
            )
            for role, camera in cell.cameras.items()
            if camera.calibration
        }
        self.create_subscription(
            JointTrajectory, topics.trajectory(cell.arm), self._on_trajectory, topics.RELIABLE
        )
        GripperServer(self, self._twin)
        SceneServer(self, self._twin)
        self.create_timer(STATE_PERIOD, self._publish_joints)
        self.create_timer(REPORT_PERIOD, self._publish_fingers)
        self.create_timer(FRAME_PERIOD, self._publish_frames)

    def _catch_up(self) -> None:
        twin, now = self._twin, self.now()
        if not -MAX_BACKLOG < now - twin.time < MAX_BACKLOG:
            twin.time = now
        while now - twin.time >= twin.model.opt.timestep:
            twin.advance(min(now - twin.time, TICK))

    def _on_trajectory(self, message: JointTrajectory) -> None:
        self._catch_up()
        try:
            trajectory = convert.trajectory_from(message, self.cell.arm.joint_names, self._twin.time)
            self._twin.controller.accept(trajectory, self._twin.time)
        except PsplError as error:
            self.get_logger().error(f"rejected: {error}", throttle_duration_sec=1.0)

    def _publish_joints(self) -> None:
        self._catch_up()
        twin = self._twin
        state = JointState(
            header=convert.header(twin.time),
            name=self.cell.arm.joint_names,
            position=convert.floats(twin.joints),
            velocity=convert.floats(twin.joint_velocities),
            effort=convert.floats(twin.joint_torques),
        )
        self._joints.publish(state)

    def _publish_fingers(self) -> None:
        halves, none = [self._twin.width / 2] * 2, [0.0, 0.0]
        header, names = convert.header(self._twin.time), self.cell.arm.finger_names
        self._fingers.publish(
            JointState(header=header, name=names, position=halves, velocity=none, effort=none)
        )

    def _publish_frames(self) -> None:
        self._catch_up()
        twin, arm = self._twin, self.cell.arm
        for role, frame in twin.render().items():
            images, infos, info = self._cameras[role]
            info.header = convert.header(twin.time, f"{role}_color_optical_frame")
            images.publish(convert.image_message(frame, info.header))
            infos.publish(info)
        position = convert.floats([*twin.joints, twin.width / 2, twin.width / 2])
        self._merged.publish(
            JointState(
                header=convert.header(twin.time), name=arm.joint_names + arm.finger_names, position=position
            )
        )


def _camera_info(optics: Calibration) -> CameraInfo:
    focal, x, y = optics.focal_length, (optics.width - 1) / 2, (optics.height - 1) / 2
    return CameraInfo(
        width=optics.width,
        height=optics.height,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=convert.floats([focal, 0, x, 0, focal, y, 0, 0, 1]),
        r=convert.floats([1, 0, 0, 0, 1, 0, 0, 0, 1]),
        p=convert.floats([focal, 0, x, 0, 0, focal, y, 0, 0, 0, 1, 0]),
    )
