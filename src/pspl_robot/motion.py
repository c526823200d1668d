"""The one door to the arm: arbitration, limits, IK and trajectories, for policy and operator alike."""

import math
from dataclasses import dataclass

import numpy as np

from pspl_data.actions import Chunk
from pspl_data.errors import PsplError
from pspl_data.poses import Array, step_toward
from pspl_robot.cell import Cell
from pspl_robot.grip import Grip
from pspl_robot.kinematics import LIMIT_MARGIN, Kinematics
from pspl_robot.plan import Plan
from pspl_robot.trajectory import Trajectory, TrajectoryStream

TICK = 0.02
POLICY, OPERATOR = "policy", "operator"
MAX_LEAD, MAX_LEAD_ANGLE = 0.07, 0.4  # of the target over the measured hand: m, rad
MAX_JOINT_LEAD = 0.35  # rad; also bounds how long a trajectory can last
MAX_IK_MISS = 0.005  # m; a target that the joints cannot reach this nearly is not taken
MAX_STATE_AGE = 0.25
MAX_SILENCE = 1.0
"""Seconds without an action to execute after which the source loses the arm."""
STOP_MARGIN = 0.1
"""A request made this soon after a stop may really have been sent before it."""


@dataclass(frozen=True)
class ArmState:
    stamp: float
    joints: Array
    gripper_width: float


@dataclass(frozen=True)
class Command:
    """What to send to the drivers on this tick."""

    trajectory: Trajectory | None = None
    close_gripper: bool | None = None


class Motion:
    """Moves nothing until a source engages it, and comes to rest when that source ends."""

    def __init__(self, cell: Cell) -> None:
        self.source = ""
        self.lease = 0
        self.reason = ""
        self.base_T_target = np.array([0.0, 0, 0, 0, 0, 0, 1])
        self.gripper_closed = False
        self._cell, self._kinematics, self._grip = cell, Kinematics(cell), Grip()
        self._goal = np.array(cell.home)
        self._plan = Plan(0.0, self.base_T_target, False)
        self._stream = TrajectoryStream(cell.arm, self._goal)
        self._must_brake = self._has_actions = False
        self._stopped_at = -math.inf

    def engage(self, source: str, now: float, state: ArmState, request_age: float = 0.0) -> int:
        """Give the arm to `source`, starting from where it is. Returns the lease for its chunks."""
        if source not in (POLICY, OPERATOR):
            raise PsplError(f"unknown source {source!r}: choose {POLICY} or {OPERATOR}")
        if self.source and (self.source, source) != (POLICY, OPERATOR):
            raise PsplError(f"the {self.source} has the arm")
        if not now - max(request_age, 0.0) > self._stopped_at + STOP_MARGIN:
            raise PsplError("stop was called at about the time of this request, or since")
        if fault := self._fault(now, state):
            raise PsplError(fault)
        arm = self._cell.arm
        if (np.minimum(state.joints - arm.lower, arm.upper - state.joints) < 0.9 * LIMIT_MARGIN).any():
            raise PsplError("a joint is at its limit: guide the arm away from it")
        base_T_hand = self._kinematics.forward(state.joints)
        if np.linalg.norm(self._inside(base_T_hand) - base_T_hand) > 0.02:
            raise PsplError("the hand is outside the cell's workspace: guide it back in")
        if self.source:
            self.reason = "the operator took over"
        else:
            if self._stream.at_rest(now):
                self._stream = TrajectoryStream(arm, state.joints)
            self._goal, self.base_T_target = state.joints, base_T_hand
            self._kinematics.prefer(state.joints)
            self._grip.observe(state.gripper_width)
            self.gripper_closed, self._has_actions = bool(self._grip.closed), False
        self._plan = Plan(now, self.base_T_target, self.gripper_closed)
        self.source, self.lease = source, self.lease + 1
        return self.lease

    def halt(self, reason: str) -> None:
        """End the engagement; the next tick brakes. The gripper keeps what it holds."""
        if self.source:
            self.source, self.reason, self._must_brake = "", reason, True

    def stop(self, now: float) -> None:
        """Halt, and also refuse the requests for the arm that are still on their way."""
        self._stopped_at = now
        self.halt("the stop service was called")

    def submit(self, lease: int, chunk: Chunk, now: float) -> None:
        if not self.source or lease != self.lease:
            return
        if chunk.stamp > now + MAX_STATE_AGE:
            self.halt(f"the {self.source}'s actions are stamped in the future")
        else:
            self._has_actions |= self._plan.join(now, chunk)

    def gripper_done(self, success: bool) -> None:
        """The driver has answered the last gripper command, so the next may go out."""
        self._grip.answered(success)
        if not success:
            self.halt("the gripper failed to open or to grasp")

    def tick(self, now: float, state: ArmState) -> Command:
        if fault := self._fault(now, state):
            self.halt(fault)
        if now - self._plan.end > MAX_SILENCE:
            self.halt(f"the {self.source}'s actions stopped or came too late")
        if self.source and self._has_actions:
            self._must_brake = False
            return Command(self._follow(now, state), self._grip.transition(now, self.gripper_closed))
        if self._must_brake:
            self._must_brake = False
            return Command(self._stream.brake(now))
        return Command()

    def _fault(self, now: float, state: ArmState) -> str:
        if now - state.stamp > MAX_STATE_AGE:
            return "the robot's joint states are stale"
        return "the gripper does not answer" if self._grip.overdue(now) else ""

    def _follow(self, now: float, state: ArmState) -> Trajectory:
        cell, kinematics = self._cell, self._kinematics
        wanted, self.gripper_closed = self._plan.at(now + TICK)
        measured = kinematics.forward(state.joints)
        wanted = self._inside(step_toward(measured, self._inside(wanted), MAX_LEAD, MAX_LEAD_ANGLE))
        target = step_toward(self.base_T_target, wanted, cell.max_speed * TICK, cell.max_turn_rate * TICK)
        goal = kinematics.step_toward(self._goal, target)
        if math.dist(kinematics.forward(goal)[:3], target[:3]) < MAX_IK_MISS:
            self._goal, self.base_T_target = goal, target
        near = np.clip(self._goal, state.joints - MAX_JOINT_LEAD, state.joints + MAX_JOINT_LEAD)
        return self._stream.toward(now, near)

    def _inside(self, pose: Array) -> Array:
        position = np.minimum(np.maximum(pose[:3], self._cell.workspace_low), self._cell.workspace_high)
        return np.concatenate([position, pose[3:]])
