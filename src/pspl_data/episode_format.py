"""The episode format: an MCAP file of standard ROS 2 messages. See docs/formats.md."""

from typing import Any

from rosbags.typesys import Stores, get_typestore

from pspl_data.signature import Signature, Strict

FORMAT = 1
METADATA = "pspl"
TYPES = get_typestore(Stores.ROS2_HUMBLE)

IMAGE = "sensor_msgs/msg/CompressedImage"
JOINT_STATE = "sensor_msgs/msg/JointState"
POSE = "geometry_msgs/msg/PoseStamped"
BOOL = "std_msgs/msg/Bool"

JOINTS = "/state/joints"
HAND = "/state/hand"
TARGET = "/action/hand"
GRIPPER = "/action/gripper_closed"


def frame_topic(role: str) -> str:
    return f"/camera/{role}/compressed"


def observation_topic(role: str) -> str:
    return f"/observation/{role}/compressed"


class EpisodeInfo(Strict):
    skill: str
    instruction: str
    source: str  # "scripted", or "recorded" for whoever drove the arm through the node graph
    signature: Signature
    image_size: int
    cell: dict[str, Any]  # the whole cell file, calibration included
