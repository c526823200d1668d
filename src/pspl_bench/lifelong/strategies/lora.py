"""A low-rank adapter for each skill, as in TAIL (Liu et al., 2023)."""

from typing import ClassVar

from pspl_bench.lifelong.learner import Learner, Task
from pspl_bench.lifelong.perception import own_adapter
from pspl_bench.lifelong.records import Options
from pspl_policy.base import section
from pspl_policy.network import Network
from pspl_policy.strategies import ADAPTER_RATE, skill_weights


class Lora(Learner):
    """Each task has its own low-rank updates of the frozen base, and no new prompt components."""

    knows_task, rehearses, eager = True, False, False
    defaults: ClassVar[Options] = {"rate": ADAPTER_RATE}

    def learn(self, task: Task) -> None:
        network = self.base.network({}, self.device)
        adapter, optimizers = own_adapter(network, task, self.options["rate"])
        task.fit(network, optimizers, lambda: skill_weights(self.base.weights, [], adapter))
        self.remember(task.index, adapter)

    def network(self, index: int | None) -> Network:
        return self.base.network(
            skill_weights(self.base.weights, [], section(self.memory, str(index))), self.device
        )
