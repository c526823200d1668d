"""The twin's joint trajectory controller, after ros2_controllers' on Jazzy."""

import numpy as np

from pspl_data.errors import PsplError
from pspl_data.poses import Array
from pspl_robot.trajectory import Trajectory

# Rows give the coefficients of 1, s, ... s^5 from position, velocity and acceleration at s = 0 and s = 1.
_QUINTIC = np.array(
    [
        [1, 0, 0, 0, 0, 0],
        [0, 1, 0, 0, 0, 0],
        [0, 0, 0.5, 0, 0, 0],
        [-10, -6, -1.5, 10, -4, 0.5],
        [15, 8, 1.5, -15, 7, -1],
        [-6, -3, -0.5, 6, -3, 0.5],
    ]
)
_POWERS = np.arange(6)


class TrajectoryController:
    """Follows the newest trajectory by quintic splines, and holds its last point."""

    def __init__(self, joints: Array) -> None:
        self._times = np.array([-1.0, 0.0])
        self._states = np.zeros((2, 3, 7))
        self._states[:, 0] = joints

    def accept(self, trajectory: Trajectory, now: float) -> None:
        """Replace the present trajectory, or raise for one that the real controller refuses."""
        times, states = trajectory.stamp + trajectory.times, trajectory.states
        if len(times) == 0:
            raise PsplError("the trajectory has no points")
        if not np.isfinite(states).all():
            raise PsplError("the trajectory holds a value that is not finite")
        if (np.diff(times) <= 0).any():
            raise PsplError("the trajectory's times do not increase")
        if times[-1] < now:
            raise PsplError("the trajectory ends in the past")
        if np.abs(states[-1, 1]).max() > 1e-7:
            raise PsplError("the trajectory does not end at rest")
        if times[0] > now:  # lead in from the commanded state
            position, velocity = self.sample(np.array([now]))
            start = np.stack([position[0], velocity[0], np.zeros(7)])
            times, states = np.append(now, times), np.concatenate([start[None], states])
        elif len(times) == 1:
            times, states = np.append(times - 1, times), np.concatenate([states, states])
        self._times, self._states = times, states

    def sample(self, times: Array) -> tuple[Array, Array]:
        """Desired positions and velocities, each `[len(times), 7]`."""
        times = np.minimum(np.maximum(times, self._times[0]), self._times[-1])
        after = np.maximum(np.searchsorted(self._times, times), 1)
        span = (self._times[after] - self._times[after - 1])[:, None]
        scale = (span ** _POWERS[:3])[:, :, None]
        ends = np.concatenate([self._states[after - 1] * scale, self._states[after] * scale], axis=1)
        coefficients = _QUINTIC @ ends
        powers = ((times - self._times[after - 1])[:, None] / span) ** _POWERS
        position = (powers[:, None] @ coefficients)[:, 0]
        velocity = ((powers[:, :5] * _POWERS[1:])[:, None] @ coefficients[:, 1:])[:, 0] / span
        return position, velocity
