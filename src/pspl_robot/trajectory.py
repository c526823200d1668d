"""Jerk-limited joint trajectories that always end at rest, through Ruckig."""

from dataclasses import dataclass

import numpy as np
import ruckig

from pspl_data.poses import Array
from pspl_robot.robots import Robot

# Shares of the arm's own limits, and a jerk (rad/s^3) far below them that smooths 10 Hz targets.
VELOCITY_SHARE = 0.5
ACCELERATION_SHARE = 0.6
JERK = 120.0
SAMPLE_PERIOD = 0.02


@dataclass(frozen=True)
class Trajectory:
    """Joint states at `stamp + times`."""

    stamp: float
    times: Array  # [n], s
    states: Array  # [n, 3, 7]: position, velocity, acceleration


class TrajectoryStream:
    """Each trajectory continues the last one from wherever that has got to."""

    def __init__(self, robot: Robot, joints: Array) -> None:
        self._solver = ruckig.Ruckig(7)
        self._request = ruckig.InputParameter(7)
        self._request.max_velocity = [VELOCITY_SHARE * limit for limit in robot.velocity]
        self._request.max_acceleration = [ACCELERATION_SHARE * limit for limit in robot.acceleration]
        self._request.max_jerk = [JERK] * 7
        self._request.current_position = self._request.target_position = joints.tolist()
        self._current = ruckig.Trajectory(7)
        self._solver.calculate(self._request, self._current)
        self._start = -np.inf

    def at_rest(self, now: float) -> bool:
        return bool(now - self._start >= self._current.duration)

    def toward(self, now: float, joints: Array) -> Trajectory:
        self._request.control_interface = ruckig.ControlInterface.Position
        self._request.target_position = joints.tolist()
        return self._replan(now)

    def brake(self, now: float) -> Trajectory:
        self._request.control_interface = ruckig.ControlInterface.Velocity
        return self._replan(now)

    def _replan(self, now: float) -> Trajectory:
        request = self._request
        state = self._current.at_time(min(max(now - self._start, 0.0), self._current.duration))
        request.current_position, request.current_velocity, request.current_acceleration = state
        planned = ruckig.Trajectory(7)
        try:
            request.synchronization = ruckig.Synchronization.Time
            self._solver.calculate(request, planned)
        except ruckig.RuckigError:  # it cannot synchronise joints that move by a mere rounding error
            request.synchronization = ruckig.Synchronization.No
            self._solver.calculate(request, planned)
        self._current, self._start = planned, now
        times = SAMPLE_PERIOD * np.arange(int(planned.duration / SAMPLE_PERIOD) + 2)
        states = np.array([planned.at_time(min(time, planned.duration)) for time in times.tolist()])
        states[-1, 1:] = 0.0  # Jazzy's controller refuses even a rounding error here
        return Trajectory(now, times, states)
