"""The product's own teaching, through `teach` and `Loader`."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

import torch

from pspl_bench.lifelong.learner import CPU, Learner, Task
from pspl_bench.lifelong.records import Options
from pspl_policy.base import section
from pspl_policy.network import Network
from skill_manager.library import Library
from skill_manager.loading import Loader
from skill_manager.requests import Lesson
from skill_manager.skill import Skill
from skill_manager.teaching import teach

RECORD = "record"


class Default(Learner):
    """What `pspl teach` does: each task has its own prompt components and adapter, and never sees later ones.

    Its memory holds the files that teaching adds to a library.
    """

    knows_task, rehearses, eager = True, False, False
    defaults: ClassVar[Options] = {}
    tuned: ClassVar[Mapping[str, float]] = {}

    def learn(self, task: Task) -> None:
        schedule = task.schedule
        lesson = Lesson(
            task.name, task.instruction, (task.demonstrations,), steps=schedule.steps, seed=schedule.seed
        )
        with self._library() as (library, _):
            skill = teach(library, lesson, self.device, lambda _: None)
            files = {
                each: library.object(each).read_bytes()
                for each in (skill.weights, skill.own_components)
                if each
            }
        files[RECORD] = skill.model_dump_json().encode()
        self.remember(
            task.index,
            {
                name: torch.frombuffer(bytearray(content), dtype=torch.uint8)
                for name, content in files.items()
            },
        )

    def network(self, index: int | None) -> Network:
        assert index is not None
        with self._library() as (library, names):
            changes, _ = Loader(library, CPU).changes(library.find(names[index]))
        return self.base.network(changes, self.device)

    @contextmanager
    def _library(self) -> Iterator[tuple[Library, list[str]]]:
        """One with every skill that has been learned, and their names in order."""
        with tempfile.TemporaryDirectory() as folder:
            library, names = Library.create(Path(folder), self.base.to_bytes()), list[str]()
            while stored := section(self.memory, str(len(names))):
                files = {name: content.cpu().numpy().tobytes() for name, content in stored.items()}
                names.append(
                    library.publish(Skill.model_validate_json(files.pop(RECORD)), files.values()).name
                )
            yield library, names
