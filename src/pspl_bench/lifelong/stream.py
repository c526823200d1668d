"""One method on one seed, learning its tasks in turn. Each stage is learned once, and then read back."""

import sys
import time
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from pspl_bench.lifelong import given
from pspl_bench.lifelong.bases import changed_base
from pspl_bench.lifelong.fingerprint import Agent, memory_digest
from pspl_bench.lifelong.folder import Folder, lock
from pspl_bench.lifelong.jobs import Job, learner_class
from pspl_bench.lifelong.learner import CPU, Learner, Task, Tensors
from pspl_bench.lifelong.memories import bytes_beyond, copy, load_memory, save_memory
from pspl_bench.lifelong.records import Run, Stage
from pspl_bench.lifelong.strategies.joint import Joint
from pspl_bench.lifelong.world import load_world
from pspl_data.errors import PsplError
from pspl_policy.base import Base
from pspl_policy.text import embed
from pspl_policy.training import Schedule


@cache
def _texts(instructions: tuple[str, ...]) -> Tensor:
    return embed(list(instructions))


class Stream:
    def __init__(self, job: Job, folder: Folder, run: Run) -> None:
        self._job, self._folder, self._run = job, folder, run
        self.world, self.seed = load_world(folder.settings.world), folder.settings.seed_offset + job.seed
        self.tasks = folder.settings.order[: job.tasks]
        self._device = torch.device(folder.settings.device)
        self._latest: tuple[int, Tensors] = 0, {}

    def agent(self, stage: int, index: int) -> Agent:
        """For the task at `index`, after `stage` tasks. Where a strategy has no part for it, the base."""
        told, base = self._job.method.knows_task, self._base
        if stage == 0 or (told and index >= stage):
            return Agent(base, base.network({}, CPU), self._text(index), eager=False)
        learner = self._learner(self._memory(stage), CPU)
        return Agent(base, learner.network(index if told else None), self._text(index), learner.eager)

    def say(self, text: str) -> None:
        print(f"{self._job}: {text}", file=sys.stderr, flush=True)

    @cached_property
    def _base(self) -> Base:
        job, work = self._job, self._folder.work(self._job.seed)
        base, options = Base.load(job.base), job.method.options
        return changed_base(base, options, job.pretraining_data, self.seed, work, self._device)

    def _text(self, index: int) -> Tensor:
        return _texts(tuple(map(self.world.instruction, self.tasks)))[index]

    def _learner(self, memory: Tensors, device: torch.device) -> Learner:
        method, base = self._job.method, replace(self._base, weights=copy(self._base.weights, device))
        return learner_class(method.strategy)(base, method.options, copy(memory, device))

    def _memory(self, stage: int) -> Tensors:
        if stage == 0:
            return {}
        if stage != self._latest[0]:
            before = {} if self._job.method.at_once else self._memory(stage - 1)
            path = self._folder.memories(self._job.method.label, self._job.seed) / f"{stage}.safetensors"
            known = self._run.stages.get(stage)
            memory = load_memory(path, before) if known and path.exists() else {}
            if not (known and known.memory == memory_digest(memory)):
                memory = self._learn(stage, before, path)
            self._latest = stage, memory
        return self._latest[1]

    def _learn(self, stage: int, before: Tensors, path: Path) -> Tensors:
        learner = self._learner(before, self._device)
        tasks = [self._task(index) for index in range(0 if isinstance(learner, Joint) else stage - 1, stage)]
        torch.manual_seed(tasks[-1].schedule.seed)
        start = time.process_time()
        if isinstance(learner, Joint):
            learner.learn_together(tasks)
        else:
            learner.learn(tasks[0])
        seconds, memory = round(time.process_time() - start, 2), copy(learner.memory, CPU)
        learned = Stage(memory=memory_digest(memory), bytes=bytes_beyond(self._base, memory), seconds=seconds)
        if self._run.stages.setdefault(stage, learned).memory != learned.memory:
            raise PsplError(
                f"its results after {stage} tasks are of other weights than this machine learns: "
                "go on where its work folder is, or delete the run's file"
            )
        save_memory(path, before, memory)
        self._folder.save(self._run)
        self.say(f"learned {', '.join(task.name for task in tasks)} in {seconds:.0f} s")
        return memory

    def _task(self, index: int) -> Task:
        name, settings = self.tasks[index], self._folder.settings
        episodes = self._folder.work(self._job.seed) / "demonstrations" / name
        with lock(episodes):
            if self._job.data:
                given.draw(self._job.data / name, settings.demonstrations, self.seed, episodes)
            elif not (whole := episodes / ".complete").exists():
                size = self._base.info.config.image_size
                self.world.record(name, settings.demonstrations, self.seed, episodes, size)
                whole.touch()
        seed = int(np.random.default_rng([self.seed, index]).integers(2**31))
        schedule = Schedule(settings.steps, settings.batch_size, seed)
        instruction = self.world.instruction(name)
        return Task(index, name, instruction, self._text(index), episodes, schedule, self._base, self._device)
