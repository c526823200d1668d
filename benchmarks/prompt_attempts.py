"""Strategies for `pspl bench lifelong` that give flow and prompts more to do than the default does."""

from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar

import torch
from torch import Tensor, nn

from pspl_bench.lifelong.learner import Learner, Task
from pspl_bench.lifelong.perception import dense_optimizers, own_adapter
from pspl_bench.lifelong.records import Options
from pspl_bench.lifelong.strategies.moe import PERCEPTION
from pspl_policy.base import Base, section
from pspl_policy.network import Context, Network
from pspl_policy.strategies import ADAPTER_RATE, NewSkill, skill_weights


class DirectFlow(Learner):
    """Like `lora`, but flow also goes straight into the action tokens, past the prompts."""

    knows_task, rehearses = True, False
    defaults: ClassVar[Options] = {"rate": ADAPTER_RATE}

    def learn(self, task: Task) -> None:
        rate, network = self.options["rate"], _WithFlow(self.base, {}).to(self.device)
        adapter, optimizers = own_adapter(self.base.network({}, self.device), task, rate)
        direct = dict(network.direct.named_parameters("direct"))
        optimizers = [*optimizers, *dense_optimizers(direct, rate)]
        task.fit(network, optimizers, lambda: skill_weights(self.base.weights, [], adapter))
        self.remember(task.index, adapter | direct)

    def network(self, index: int | None) -> Network:
        own = section(self.memory, str(index))
        changes = skill_weights(self.base.weights, [], own) | {"direct.weight": own["direct.weight"]}
        return _WithFlow(self.base, changes)


class _WithFlow(Network):
    """A context carries the flow's embedding as the prompts of one more layer."""

    def __init__(self, base: Base, changes: Mapping[str, Tensor]) -> None:
        config = base.info.config
        super().__init__(config, len(base.info.signature.cameras), config.shared_components)
        self.direct = nn.Linear(self.flow_size, config.width, bias=False)
        self.load_state_dict({**base.weights, "direct.weight": 0 * self.direct.weight, **changes})
        self.requires_grad_(False)

    def route(self, text: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        prompts, weights = super().route(text, flow)
        return torch.cat([prompts, self.direct(flow)[:, None, None].expand_as(prompts[:, :1])], 1), weights

    def denoise(self, context: Context, noisy: Tensor, signal: Tensor) -> Tensor:
        summary = context.summary + context.prompts[:, -1, 0]
        return super().denoise(replace(context, summary=summary), noisy, signal)


class PromptsForMotion(Learner):
    """Each task adapts perception as the default does, but only its two components change the motion."""

    knows_task, rehearses, eager = True, False, False
    defaults: ClassVar[Options] = {}
    tuned: ClassVar[Mapping[str, float]] = {}

    def learn(self, task: Task) -> None:
        network = self.base.network({}, self.device)
        adapter, optimizers = own_adapter(network, task, ADAPTER_RATE, PERCEPTION)
        prompts = NewSkill(network, task.text, adapters=False)
        task.fit(
            network,
            [*optimizers, *prompts.optimizers],
            lambda: skill_weights(self.base.weights, [prompts.components], adapter),
        )
        self.remember(task.index, adapter | prompts.components)

    def network(self, index: int | None) -> Network:
        own = section(self.memory, str(index))
        return self.base.network(skill_weights(self.base.weights, [own], own), self.device)
