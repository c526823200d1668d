"""The one door to the arm: arbitration, limits, IK and trajectories, for policy and operator alike."""

from dataclasses import dataclass

import numpy as np

from pspl_data.actions import Chunk
from pspl_data.errors import PsplError
from pspl_data.poses import Array, step_toward
from pspl_robot.cell import Cell
from pspl_robot.kinematics import LIMIT_MARGIN, Kinematics
from pspl_robot.plan import Plan
from pspl_robot.robots import MAX_WIDTH
from pspl_robot.trajectory import Trajectory, TrajectoryStream

TICK = 0.02
POLICY, OPERATOR = "policy", "operator"
MAX_LEAD, MAX_LEAD_ANGLE = 0.07, 0.4  # of the target over the measured hand: m, rad
MAX_JOINT_LEAD = 0.35  # rad; also bounds how long a trajectory can last
MAX_STATE_AGE = 0.25
MAX_SILENCE = 1.0
"""Seconds without an action to execute after which the source loses the arm."""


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
        self._cell = cell
        self._kinematics = Kinematics(cell)
        self._goal = np.array(cell.home)
        self._plan = Plan(0.0, self.base_T_target, False)
        self._stream = TrajectoryStream(cell.arm, self._goal)
        self._must_brake = self._sent_closed = self._gripper_busy = False

    def engage(self, source: str, now: float, state: ArmState) -> int:
        """Give the arm to `source`, starting from where it is. Returns the lease for its chunks."""
        if source not in (POLICY, OPERATOR):
            raise PsplError(f"unknown source {source!r}: choose {POLICY} or {OPERATOR}")
        if self.source and (self.source, source) != (POLICY, OPERATOR):
            raise PsplError(f"the {self.source} has the arm")
        if now - state.stamp > MAX_STATE_AGE:
            raise PsplError("the robot's joint states are stale")
        arm = self._cell.arm
        if (np.minimum(state.joints - arm.lower, arm.upper - state.joints) < LIMIT_MARGIN / 2).any():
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
            if not self._gripper_busy:
                self._sent_closed = state.gripper_width < MAX_WIDTH - 0.005
            self.gripper_closed = self._sent_closed
        self._plan = Plan(now, self.base_T_target, self.gripper_closed)
        self.source, self.lease = source, self.lease + 1
        return self.lease

    def halt(self, reason: str) -> None:
        """End the engagement; the next tick brakes. The gripper stays as it is."""
        if self.source:
            self.source, self.reason, self._must_brake = "", reason, True

    def submit(self, lease: int, chunk: Chunk, now: float) -> None:
        if not self.source or lease != self.lease:
            return
        if chunk.stamp > now + MAX_STATE_AGE:
            self.halt(f"the {self.source}'s actions are stamped in the future")
        else:
            self._plan.join(now, chunk)

    def gripper_done(self) -> None:
        """The driver has finished the last gripper command, so the next may go out."""
        self._gripper_busy = False

    def tick(self, now: float, state: ArmState) -> Command:
        if now - state.stamp > MAX_STATE_AGE:
            self.halt("the robot's joint states are stale")
        if now - self._plan.end > MAX_SILENCE:
            self.halt(f"the {self.source}'s actions stopped or came too late")
        if self.source:
            self._must_brake = False
            return Command(self._follow(now, state), self._gripper_transition())
        if self._must_brake:
            self._must_brake = False
            return Command(self._stream.brake(now))
        return Command()

    def _follow(self, now: float, state: ArmState) -> Trajectory:
        cell = self._cell
        wanted, self.gripper_closed = self._plan.at(now + TICK)
        measured = self._kinematics.forward(state.joints)
        wanted = self._inside(step_toward(measured, self._inside(wanted), MAX_LEAD, MAX_LEAD_ANGLE))
        reach, turn = cell.max_speed * TICK, cell.max_turn_rate * TICK
        self.base_T_target = step_toward(self.base_T_target, wanted, reach, turn)
        goal = self._kinematics.step_toward(self._goal, self.base_T_target)
        self._goal = np.clip(goal, state.joints - MAX_JOINT_LEAD, state.joints + MAX_JOINT_LEAD)
        return self._stream.toward(now, self._goal)

    def _gripper_transition(self) -> bool | None:
        if self._gripper_busy or self.gripper_closed == self._sent_closed:
            return None
        self._gripper_busy, self._sent_closed = True, self.gripper_closed
        return self.gripper_closed

    def _inside(self, pose: Array) -> Array:
        position = np.minimum(np.maximum(pose[:3], self._cell.workspace_low), self._cell.workspace_high)
        return np.concatenate([position, pose[3:]])
