"""Runs a skill: a chunk for each snapshot, computed while the arm executes the one before."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from pspl_interfaces.action import Run
from pspl_interfaces.srv import RunSkill

from pspl_data.actions import PERIOD
from pspl_data.errors import PsplError
from pspl_data.observation import Snapshot
from pspl_policy.device import choose_device
from pspl_policy.policy import Policy
from pspl_robot.cell import Cell
from pspl_robot.motion import POLICY
from pspl_ros import convert
from pspl_ros.graph import GraphConfig
from pspl_ros.motion_link import MotionLink
from pspl_ros.node import PsplNode
from pspl_ros.sensors import Sensors
from skill_manager.library import Library
from skill_manager.loading import Loader


@dataclass
class _Run:
    policy: Policy
    goal: Any  # None for a service call
    start: float
    limit: float
    finished: bool = False
    failure: str = ""


class PolicyNode(PsplNode):
    def __init__(self, cell: Cell, config: GraphConfig) -> None:
        super().__init__("policy", cell)
        if config.library is None:
            raise PsplError("the policy node needs --library")
        self._library = Library(config.library)
        self._library.info.signature.require(cell.signature, f"the cell {config.cell}")
        self._loader = Loader(self._library, choose_device(config.device))
        self._warm_up()
        self._busy = False
        self._sensors, self._link = Sensors(self), MotionLink(self)
        self.serve(RunSkill, "run_skill", self._run)
        self.serve_action(Run, "run", self._run)

    def _warm_up(self) -> None:
        """The first inference, and the first with flow, are slow: get them over before the arm moves."""
        policy = self._loader.policy(self._library.find(self._library.info.skills[0].name))
        frames = {role: np.zeros((240, 320, 3), np.uint8) for role in self.cell.cameras}
        for step in range(3):
            policy.act(Snapshot(step * PERIOD, frames, np.zeros(7), 0.0, np.eye(7)[6]))

    async def _run(self, request: Any, reply: Any, goal: Any = None) -> None:
        asked_at = self.now()
        await self.require(self._sensors.fault)
        if self._busy:
            raise PsplError("a skill is running already: wait for it, or call stop")
        if not 0 <= request.time_limit <= self.cell.max_run_time:
            raise PsplError(
                f"time_limit must be from 0 to the cell's max_run_time, {self.cell.max_run_time:g} s"
            )
        policy = self._loader.policy(self._library.find(request.skill))
        policy.reset(request.seed)
        self._busy = True
        try:
            async with self._link.holding(POLICY, asked_at):
                run = _Run(policy, goal, self.now(), request.time_limit or self.cell.max_run_time)
                self._sensors.listener = lambda snapshot: self._step(run, snapshot)
                await self.until(lambda: self._over(run))
                reply.seconds = self.now() - run.start
        finally:
            self._busy, self._sensors.listener = False, None
        if run.failure:
            raise PsplError(run.failure)
        reply.message = "the skill signalled that it had finished"

    def _over(self, run: _Run) -> bool:
        if not (run.finished or run.failure):
            if run.goal and run.goal.is_cancel_requested:
                run.failure = "the run was cancelled"
            elif self.now() - run.start > run.limit:
                run.failure = f"the skill had not finished after {run.limit:g} s"
            else:
                run.failure = self._link.lost() or self._sensors.fault()
        return run.finished or bool(run.failure)

    def _step(self, run: _Run, snapshot: Snapshot) -> None:
        if self._over(run):
            return
        try:
            decision = run.policy.act(snapshot)
        except PsplError as error:
            run.failure = str(error)
            return
        self._link.send(decision.chunk)
        run.finished = decision.finished
        if run.goal:
            weights = convert.floats(decision.prompt_weights)
            run.goal.publish_feedback(
                Run.Feedback(seconds=self.now() - run.start, finish=decision.finish, prompt_weights=weights)
            )
