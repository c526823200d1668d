"""The hand's target as a function of time, joined from chunk to chunk."""

import numpy as np

from pspl_data.actions import Chunk
from pspl_data.poses import Array, blend


class Plan:
    """Piecewise linear, and holding its last target."""

    def __init__(self, now: float, base_T_hand: Array, gripper_closed: bool) -> None:
        self._times = np.array([now])
        self._poses = base_T_hand[None]
        self._closed = np.array([gripper_closed])

    @property
    def end(self) -> float:
        return float(self._times[-1])

    def join(self, now: float, chunk: Chunk) -> bool:
        """Go on from the present target along `chunk`, less its late actions. False if all are late."""
        times = chunk.times
        due = times > now
        if not due.any():
            return False
        pose, closed = self.at(now)
        self._times = np.append(now, times[due])
        self._poses = np.vstack([pose, chunk.base_T_hand[due]])
        self._closed = np.append(closed, chunk.gripper_closed[due])
        return True

    def at(self, time: float) -> tuple[Array, bool]:
        """The target pose and gripper state."""
        after = min(int(np.searchsorted(self._times, time - 1e-6)), len(self._times) - 1)
        pose = self._poses[after]
        if after > 0 and time < self._times[after]:
            start, end = self._times[after - 1 : after + 1]
            pose = blend(self._poses[after - 1], pose, (time - start) / (end - start))
        return pose, bool(self._closed[after])
