"""Names within the cell's namespace, and how each is subscribed to."""

from rclpy.qos import QoSProfile, ReliabilityPolicy

from pspl_robot.robots import Robot

JOINT_STATES = "franka/joint_states"
CHUNKS = "motion/chunks"
STATUS = "motion/status"
ENGAGE = "motion/engage"
RELEASE = "motion/release"

RELIABLE = QoSProfile(depth=10)
LATEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)  # matches any driver version
IMAGES = QoSProfile(depth=1)  # best effort loses most large frames


def trajectory(robot: Robot) -> str:
    return f"{robot.name}_arm_controller/joint_trajectory"


def gripper(robot: Robot, name: str) -> str:
    return f"{robot.gripper_node}/{name}"
