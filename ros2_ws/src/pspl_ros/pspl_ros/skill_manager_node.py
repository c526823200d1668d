"""Lists the library's skills, and teaches new ones in a worker process."""

from pathlib import Path
from typing import Any

from pspl_interfaces.action import Teach
from pspl_interfaces.msg import Skill
from pspl_interfaces.srv import ListSkills, TeachSkill

from pspl_data.episode import find_episodes
from pspl_data.errors import PsplError
from pspl_robot.cell import Cell
from pspl_ros.graph import GraphConfig
from pspl_ros.node import PsplNode
from skill_manager.library import Library
from skill_manager.requests import Lesson
from skill_manager.worker import Worker

FEEDBACK_PERIOD = 0.25


class SkillManagerNode(PsplNode):
    def __init__(self, cell: Cell, config: GraphConfig) -> None:
        super().__init__("skill_manager", cell)
        if config.library is None:
            raise PsplError("the skill manager needs --library")
        self._library, self._config = Library(config.library), config
        self._worker: Worker | None = None
        self.serve(ListSkills, "list_skills", self._list)
        self.serve(TeachSkill, "teach_skill", self._teach)
        self.serve_action(Teach, "teach", self._teach)

    def close(self) -> None:
        if self._worker:
            self._worker.cancel()

    def _list(self, request: Any, reply: Any) -> None:
        reply.skills = [Skill(**skill.summary()) for skill in self._library.skills()]

    async def _teach(self, request: Any, reply: Any, goal: Any = None) -> None:
        if self._worker:
            raise PsplError("a skill is being taught already")
        if not all(request.data):
            raise PsplError("data holds an empty path")
        data = tuple(map(Path, request.data)) or (self._config.episodes / request.name,)
        chosen = {
            name: getattr(request, name) for name in ("strategy", "steps", "seed") if getattr(request, name)
        }
        lesson = Lesson(request.name, request.instruction, data, **chosen)
        find_episodes(lesson.data)
        start = self.now()
        worker = self._worker = Worker(self._library, lesson, self._config.device)
        try:
            while not await self.until(
                lambda: worker.done or (goal and goal.is_cancel_requested), FEEDBACK_PERIOD
            ):
                if goal:
                    goal.publish_feedback(Teach.Feedback(**vars(worker.progress)))
        finally:
            worker.cancel()
            self._worker = None
        if goal and goal.is_cancel_requested:
            raise PsplError("teaching was cancelled; the library is as it was")
        skill = self._library.publish(worker.result())
        reply.skill, reply.seconds = Skill(**skill.summary()), self.now() - start
        reply.message = f"{skill.name} is at version {skill.version}"
