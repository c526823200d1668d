"""Sequential fine-tuning, on which EWC, replay and joint training build."""

from collections.abc import Sequence
from typing import ClassVar

from torch import Tensor

from pspl_bench.lifelong.learner import Learner, Task
from pspl_bench.lifelong.perception import dense_optimizers, shared_colour_start
from pspl_bench.lifelong.records import Options
from pspl_policy.base import section
from pspl_policy.network import Network
from pspl_policy.training import Samples, Schedule


class Sequential(Learner):
    """Every weight is fine-tuned on each task in turn."""

    knows_task, rehearses, eager = False, False, False
    defaults: ClassVar[Options] = {"rate": 5e-4}

    def learn(self, task: Task) -> None:
        network = self.network(None)
        self.start_colours(network, [task])
        self.fine_tune(network, task)

    def network(self, index: int | None) -> Network:
        return self.base.network(section(self.memory, "network"), self.device)

    def start_colours(self, network: Network, tasks: Sequence[Task]) -> Tensor:
        """Returns the change to the colour filters' matrix."""
        change = shared_colour_start(network, tasks, list(section(self.memory, "texts").values()))
        network.colours.filters.weight.detach().add_(change)
        self.remember("texts", {task.name: task.text for task in tasks})
        return change

    def fine_tune(
        self, network: Network, task: Task, data: Samples | None = None, schedule: Schedule | None = None
    ) -> None:
        parameters = dict(network.named_parameters())
        task.fit(network, dense_optimizers(parameters, self.options["rate"]), dict, data, schedule)
        self.remember("network", parameters)
