"""PackNet (Mallya and Lazebnik, 2018)."""

from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor

from pspl_bench.lifelong.learner import Learner, Task, Tensors
from pspl_bench.lifelong.perception import COLOUR_BIAS, colour_start, dense_optimizers
from pspl_bench.lifelong.records import Options
from pspl_data.errors import PsplError
from pspl_policy.base import Base, section
from pspl_policy.network import Network
from pspl_policy.training import Schedule

RETRAINING = 1 / 3
"""The share of a task's steps that follow its pruning."""
FREE = 255
"""The owner of a weight that no task has claimed."""


class PackNet(Learner):
    """Each task trains the free weights, prunes most of them again, and freezes the rest for good.

    The paper prunes to zero and retrains on the pretraining data, which a base does not come with. So a
    pruned weight returns to the base's value, unless `zero` is 1. Each task has biases and norms of its own.
    """

    knows_task, rehearses, eager = True, False, False
    defaults: ClassVar[Options] = {"rate": 5e-4, "pruned": 0.6, "zero": 0}

    def __init__(self, base: Base, options: Options, memory: Tensors) -> None:
        super().__init__(base, options, memory)
        if options["pruned"] >= 1:
            raise PsplError(f"pruned is a share, below 1, not {options['pruned']:g}")
        self._packed = {name: weight for name, weight in base.weights.items() if weight.ndim > 1}
        self._ground = {name: 0 * w if options["zero"] else w for name, w in self._packed.items()}
        self._values = "network" if options["zero"] else "values"  # only then can the base's be dropped

    def learn(self, task: Task) -> None:
        weights = self._shared(task.index - 1) if task.index else self._packed
        owners = section(self.memory, "owners") or {
            name: torch.full_like(weight, FREE, dtype=torch.uint8) for name, weight in weights.items()
        }
        network = self.base.network(weights, self.device)
        own = {name: weight.clone() for name, weight in network.named_parameters() if weight.ndim == 1}
        own[COLOUR_BIAS] += colour_start(network, task)
        late, schedule = round(RETRAINING * task.schedule.steps), task.schedule
        free = {name: owner == FREE for name, owner in owners.items()}
        weights = self._train(task, weights, free, own, replace(schedule, steps=schedule.steps - late))
        kept = {name: self._largest(weights[name] - self._ground[name], free[name]) for name in free}
        weights = {name: self._ground[name].where(free[name] & ~kept[name], w) for name, w in weights.items()}
        weights = self._train(task, weights, kept, own, replace(schedule, steps=late, seed=schedule.seed + 1))
        self.remember(self._values, weights)
        self.remember("owners", {name: owners[name].masked_fill(kept[name], task.index) for name in owners})
        self.remember(task.index, own)

    def network(self, index: int | None) -> Network:
        assert index is not None
        return self.base.network(self._shared(index) | section(self.memory, str(index)), self.device)

    def _shared(self, index: int) -> Tensors:
        """The weights of the tasks up to `index`, with the others as if pruned."""
        values, owners = section(self.memory, self._values), section(self.memory, "owners")
        return {name: values[name].where(owners[name] <= index, self._ground[name]) for name in values}

    def _train(self, task: Task, start: Tensors, masks: Tensors, own: Tensors, schedule: Schedule) -> Tensors:
        changes = {name: torch.zeros_like(weight) for name, weight in start.items()}
        gates = {name: mask.float() for name, mask in masks.items()}

        def weights() -> Tensors:
            return {name: start[name].addcmul(gates[name], changes[name]) for name in start}

        optimizers = dense_optimizers(changes | own, self.options["rate"])
        task.fit(self.base.network({}, self.device), optimizers, lambda: weights() | own, schedule=schedule)
        return {name: weight.detach() for name, weight in weights().items()}

    def _largest(self, values: Tensor, free: Tensor) -> Tensor:
        """The free weights of one layer that survive its pruning."""
        count = round((1 - self.options["pruned"]) * int(free.sum()))
        places = values.abs().where(free, -1).flatten().topk(count).indices
        return free.new_zeros(free.numel()).index_fill(0, places, True).view(free.shape)
