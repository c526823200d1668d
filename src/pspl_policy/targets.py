"""Actions as the network sees them: offsets from the measured hand, then gripper and finish as ±1."""

import numpy as np

from pspl_data.actions import Chunk
from pspl_data.episode import Episode
from pspl_data.poses import Array, apply_offsets, offset_between

ACTION_SIZE = 8
GOAL_SIZE = 6
FINISH_STEPS = 4
"""The last steps of a demonstration, which teach the finish signal."""

# Offsets are compressed beyond these sizes (m, rad), so that millimetres count near a goal.
_FINE = np.array([0.01, 0.01, 0.01, 0.06, 0.06, 0.06])
_RANGE = 2.0


def _compress(offsets: Array) -> Array:
    return np.arcsinh(offsets / _FINE) / _RANGE


def action_targets(episode: Episode, horizon: int) -> Array:
    """`[steps, horizon, ACTION_SIZE]`: what was executed after each step. The last action repeats."""
    steps = len(episode.stamps)
    ahead = np.minimum(np.arange(steps)[:, None] + np.arange(1, horizon + 1), steps - 1)
    offsets = offset_between(episode.base_T_hand[:, None], episode.base_T_target[ahead])
    switches = np.stack([episode.gripper_closed[ahead], ahead >= steps - FINISH_STEPS], axis=-1)
    return np.concatenate([_compress(offsets), 2.0 * switches - 1], axis=-1).astype(np.float32)


def goal_targets(episode: Episode) -> Array:
    """`[steps, GOAL_SIZE]`: where the hand is when its gripper next switches, or else at the end."""
    steps = len(episode.stamps)
    events = np.append(np.flatnonzero(np.diff(episode.gripper_closed)) + 3, steps - 1).clip(max=steps - 1)
    upcoming = events[np.searchsorted(events, np.arange(steps))]
    return _compress(offset_between(episode.base_T_hand, episode.base_T_hand[upcoming])).astype(np.float32)


def to_chunk(actions: Array, stamp: float, base_T_hand: Array) -> tuple[Chunk, float]:
    """The chunk that `actions` `[horizon, ACTION_SIZE]` ask for, and their finish signal from 0 to 1."""
    offsets = np.sinh(_RANGE * actions[:, :6].astype(np.float64).clip(-2.5, 2.5)) * _FINE
    finish = float(np.clip(actions[0, 7] / 2 + 0.5, 0, 1))
    return Chunk(stamp, apply_offsets(base_T_hand, offsets), actions[:, 6] > 0), finish
