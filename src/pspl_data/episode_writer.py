"""Writing an episode, one step at a time."""

import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mcap.writer import CompressionType, Writer

from pspl_data import episode_format as fmt
from pspl_data.errors import PsplError
from pspl_data.files import publish
from pspl_data.observation import Snapshot, policy_image
from pspl_data.poses import Array

MAX_GAP, MAX_JUMP = 0.35, 0.02
"""A longer pause (s) in which the hand moved further (m) would teach a jump that never happened."""

_JOINT_NAMES = [*(f"joint{number}" for number in range(1, 8)), "gripper_width"]


class EpisodeWriter:
    """Streams to `<path>.partial`; only `keep` makes the episode appear at `path`."""

    def __init__(self, path: Path, info: fmt.EpisodeInfo) -> None:
        self.path = path
        self.steps = 0
        self._last: Snapshot | None = None
        self._image_size = info.image_size
        self._partial = path.with_name(path.name + ".partial")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = self._partial.open("wb")
        self._mcap = Writer(self._file, compression=CompressionType.NONE, enable_data_crcs=True)
        self._mcap.start(profile="ros2", library="pspl")
        self._mcap.add_metadata(fmt.METADATA, {"format": str(fmt.FORMAT), "info": info.model_dump_json()})
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}

    def add(self, snapshot: Snapshot, base_T_target: Array, gripper_closed: bool) -> None:
        """Store what the sensors gave, and the action that was being executed at that moment."""
        last, self._last = self._last or snapshot, snapshot
        gap, jump = snapshot.stamp - last.stamp, math.dist(snapshot.base_T_hand[:3], last.base_T_hand[:3])
        if gap > MAX_GAP and jump > MAX_JUMP:
            raise PsplError(
                f"the hand moved {100 * jump:.0f} cm during a gap of {gap:.1f} s in the recording"
            )
        now = round(snapshot.stamp * 1e9)
        for role, frame in snapshot.frames.items():
            small = policy_image(frame, self._image_size)
            self._write(fmt.frame_topic(role), now, _image(now, role, frame, "jpeg"))
            self._write(fmt.observation_topic(role), now, _image(now, role, small, "png"))
        position, none = np.append(snapshot.joints, snapshot.gripper_width), np.empty(0)
        joints = _message(fmt.JOINT_STATE, _header(now, "base"), _JOINT_NAMES, position, none, none)
        self._write(fmt.JOINTS, now, joints)
        self._write(fmt.HAND, now, _pose(now, snapshot.base_T_hand))
        self._write(fmt.TARGET, now, _pose(now, base_T_target))
        self._write(fmt.GRIPPER, now, _message(fmt.BOOL, bool(gripper_closed)))
        self.steps += 1

    def set_aside(self) -> Path:
        """Close the file under its partial name, where ROS tools read it but teaching does not."""
        with self._file:
            self._mcap.finish()
        return self._partial

    def keep(self) -> Path:
        publish(self.set_aside(), self.path)
        return self.path

    def discard(self) -> None:
        self._partial.unlink(missing_ok=True)
        self._file.close()

    def _write(self, topic: str, now: int, message: Any) -> None:
        kind = message.__msgtype__
        if kind not in self._schemas:
            definition, _ = fmt.TYPES.generate_msgdef(kind, ros_version=2)
            self._schemas[kind] = self._mcap.register_schema(kind, "ros2msg", definition.encode())
        if topic not in self._channels:
            qos = {"offered_qos_profiles": ""}
            self._channels[topic] = self._mcap.register_channel(topic, "cdr", self._schemas[kind], qos)
        content = bytes(fmt.TYPES.serialize_cdr(message, kind))
        self._mcap.add_message(self._channels[topic], now, content, now, self.steps)


def _message(kind: str, *fields: Any) -> Any:
    return fmt.TYPES.types[kind](*fields)


def _header(now: int, frame_id: str) -> Any:
    stamp = _message("builtin_interfaces/msg/Time", *divmod(now, 10**9))
    return _message("std_msgs/msg/Header", stamp, frame_id)


def _image(now: int, role: str, rgb: Array, codec: str) -> Any:
    _, encoded = cv2.imencode(f".{codec}", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    return _message(fmt.IMAGE, _header(now, role), f"rgb8; {codec} compressed bgr8", encoded)


def _pose(now: int, pose: Array) -> Any:
    position = _message("geometry_msgs/msg/Point", *pose[:3])
    orientation = _message("geometry_msgs/msg/Quaternion", *pose[3:])
    return _message(fmt.POSE, _header(now, "base"), _message("geometry_msgs/msg/Pose", position, orientation))
