"""Finding episodes and reading them into arrays."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mcap.records import Channel, Message, Metadata
from mcap.stream_reader import StreamReader

from pspl_data import episode_format as fmt
from pspl_data.errors import PsplError
from pspl_data.observation import policy_image
from pspl_data.poses import Array

MIN_STEPS = 5


@dataclass(frozen=True)
class Episode:
    info: fmt.EpisodeInfo
    stamps: Array  # [n], s
    images: Array  # [n, cameras, size, size, 3] uint8 RGB, in the order of the signature's roles
    joints: Array  # [n, 7]
    gripper_width: Array  # [n]
    base_T_hand: Array  # [n, 7]
    base_T_target: Array  # [n, 7], the action being executed at each stamp
    gripper_closed: Array  # [n]


def find_episodes(folders: Sequence[Path]) -> list[Path]:
    """Every episode in or below `folders`, once each, in a stable order."""
    paths: list[Path] = []
    for folder in folders:
        if not folder.is_dir():
            raise PsplError(f"no episodes: {folder} is not a folder")
        found = sorted(path.resolve() for path in folder.rglob("[!.]*.mcap"))
        if not found:
            raise PsplError(f"no episodes: {folder} holds no .mcap file")
        paths += found
    if not paths:
        raise PsplError("no episodes: name at least one folder")
    return list(dict.fromkeys(paths))


def read_episode(path: Path, image_size: int) -> Episode:
    """Read and verify a whole episode, with its images at `image_size`."""
    try:
        episode = _decode(path, image_size)
    except (PsplError, OSError, MemoryError):
        raise
    except Exception as error:  # the decoders raise a dozen unrelated types on bad bytes
        raise PsplError(f"the episode {path} is damaged: {error or type(error).__name__}") from error
    if len(episode.stamps) < MIN_STEPS:
        raise PsplError(f"the episode {path} has {len(episode.stamps)} steps; it needs {MIN_STEPS}")
    return episode


def _decode(path: Path, image_size: int) -> Episode:
    metadata, messages = _records(path)
    if not metadata:
        raise PsplError(f"{path} is an MCAP file, but not a PSPL episode")
    if int(metadata["format"]) > fmt.FORMAT:
        raise PsplError(f"the episode {path} has format {metadata['format']}: upgrade PSPL to read it")
    info = fmt.EpisodeInfo.model_validate_json(metadata["info"])
    stamps = np.array([message.log_time / 1e9 for message in messages[fmt.JOINTS]])

    def column(topic: str, kind: str) -> list[Any]:
        if len(messages[topic]) != len(stamps) or not len(stamps):
            raise ValueError(f"{topic} has {len(messages[topic])} messages for {len(stamps)} steps")
        return [fmt.TYPES.deserialize_cdr(message.data, kind) for message in messages[topic]]

    image_topic = fmt.observation_topic if image_size == info.image_size else fmt.frame_topic
    images = [
        [_image(message.data, image_size) for message in column(image_topic(role), fmt.IMAGE)]
        for role in info.signature.roles
    ]
    state = np.array([message.position for message in column(fmt.JOINTS, fmt.JOINT_STATE)])
    hand, target = (_poses(column(topic, fmt.POSE)) for topic in (fmt.HAND, fmt.TARGET))
    if not all(np.isfinite(values).all() for values in (state, hand, target)):
        raise ValueError("it holds a value that is not finite")
    closed = np.array([message.data for message in column(fmt.GRIPPER, fmt.BOOL)])
    return Episode(info, stamps, np.stack(images, axis=1), state[:, :7], state[:, 7], hand, target, closed)


def _records(path: Path) -> tuple[dict[str, str], dict[str, list[Message]]]:
    metadata: dict[str, str] = {}
    topics: dict[int, str] = {}
    messages: dict[str, list[Message]] = defaultdict(list)
    with path.open("rb") as file:
        for record in StreamReader(file, validate_crcs=True, record_size_limit=path.stat().st_size).records:
            if isinstance(record, Metadata) and record.name == fmt.METADATA:
                metadata = record.metadata
            elif isinstance(record, Channel):
                topics[record.id] = record.topic
            elif isinstance(record, Message):
                messages[topics[record.channel_id]].append(record)
    return metadata, messages


def _image(encoded: Array, size: int) -> Array:
    bgr = cv2.imdecode(encoded, cv2.IMREAD_COLOR)
    if bgr is None:
        raise ValueError("an image cannot be decoded")
    return policy_image(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), size)


def _poses(messages: list[Any]) -> Array:
    parts = ((message.pose.position, message.pose.orientation) for message in messages)
    return np.array([(p.x, p.y, p.z, q.x, q.y, q.z, q.w) for p, q in parts])
