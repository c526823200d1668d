"""Primitive-level skill prompt learning, as published."""

from typing import ClassVar

from pspl_bench.lifelong.learner import Learner, Task
from pspl_bench.lifelong.perception import paced
from pspl_bench.lifelong.records import Options
from pspl_policy.base import section
from pspl_policy.network import Network
from pspl_policy.strategies import COMPONENT_RATE, NewSkill


class Pspl(Learner):
    """Each task adds two prompt components and trains nothing else; every task sees all components."""

    knows_task, rehearses, eager = False, False, False
    defaults: ClassVar[Options] = {"rate": COMPONENT_RATE}

    def learn(self, task: Task) -> None:
        network = self.network(None)
        skill = NewSkill(network, task.text, adapters=False)
        task.fit(network, paced(skill.optimizers, self.options["rate"] / COMPONENT_RATE), skill.weights)
        self.remember("network", skill.weights())

    def network(self, index: int | None) -> Network:
        return self.base.network(section(self.memory, "network"), self.device)
