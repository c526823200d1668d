"""Adapter routing and expansion, after CLARE (Römer et al., 2026)."""

import math
from collections import defaultdict
from typing import Any, ClassVar

import torch
from torch import Tensor

from pspl_bench.lifelong.learner import Learner, Task, Tensors
from pspl_bench.lifelong.perception import dense_optimizers, own_adapter
from pspl_bench.lifelong.records import Options
from pspl_bench.lifelong.strategies import autoencoders
from pspl_bench.lifelong.strategies.moe import block_sizes, feed_forward_blocks
from pspl_bench.lifelong.strategies.routing import Routed, RoutedPerception, routing_features
from pspl_policy.base import section
from pspl_policy.network import Network
from pspl_policy.strategies import ADAPTER_RATE

PERCEPTION = ("colours", "vision")
"""Routed by the instruction, for the scenes of different tasks look alike."""
FEATURE_BATCHES, DISCRIMINATOR_STEPS = 1 / 50, 1 / 3
"""As shares of the task's steps."""


class Clare(Learner):
    """Layers whose inputs are novel get a new adapter, and autoencoders choose among each layer's."""

    knows_task, rehearses = False, False
    defaults: ClassVar[Options] = {"rate": ADAPTER_RATE, "threshold": 2.5}

    def learn(self, task: Task) -> None:
        network, rate = self.network(None), self.options["rate"]
        layers: list[Any] = [network.get_submodule(site) for site in _sites(network)]
        features = _features(network, layers, task)
        novel = [layer for layer in layers if self._is_novel(layer, features[layer.site])] or layers[:1]
        perception, optimizers = own_adapter(self.base.network({}, self.device), task, rate, PERCEPTION)
        for layer in layers:
            if layer not in novel:
                layer.forced = layer.nearest(features[layer.site])
                continue
            if layer.site in PERCEPTION:
                adapter = {name: part for name, part in perception.items() if f"/{layer.site}." in name}
            else:
                adapter = autoencoders.bottleneck(*block_sizes(layer.layer), self.device)
                optimizers = [*optimizers, *dense_optimizers(adapter, rate)]
            layer.forced = len(layer.adapters)
            layer.adapters.append(adapter)
        task.fit(network, optimizers)
        features, steps = _features(network, layers, task), int(DISCRIMINATOR_STEPS * task.schedule.steps)
        for layer in layers:
            assert layer.forced is not None
            discriminator = autoencoders.fit_discriminator(features[layer.site].cpu(), layer.forced, steps)
            self.remember(f"{layer.site}/discriminators/{task.index}", discriminator)
            self.remember(f"{layer.site}/adapters/{layer.forced}", layer.adapters[layer.forced])

    def network(self, index: int | None) -> Network:
        network = self.base.network({}, self.device)
        for site in _sites(network):
            part, stored = network.get_submodule(site), section(self.memory, site)
            layer = (
                RoutedPerception(site, part, self.base.weights) if site in PERCEPTION else Routed(site, part)
            )
            layer.adapters, layer.discriminators = (
                _listed(stored, "adapters"),
                _listed(stored, "discriminators"),
            )
            network.set_submodule(site, layer)
        return network

    def _is_novel(self, layer: Routed, features: Tensor) -> bool:
        return all(
            autoencoders.novelty(each, features) > self.options["threshold"] for each in layer.discriminators
        )


def _sites(network: Network) -> list[str]:
    """From the shallowest, which is expanded if no layer finds a task novel."""
    return [*PERCEPTION, *feed_forward_blocks(network.config)]


def _listed(stored: Tensors, kind: str) -> list[Tensors]:
    parts = section(stored, kind)
    return [section(parts, str(number)) for number in range(len({name.split("/")[0] for name in parts}))]


@torch.no_grad()
def _features(network: Network, layers: list[Routed], task: Task) -> Tensors:
    """What each layer's router sees of the task's samples."""
    seen: dict[str, list[Tensor]] = defaultdict(list)

    def note(layer: Routed, arguments: tuple[Tensor, ...]) -> None:
        seen[layer.site].append(routing_features(arguments))

    hooks = [layer.register_forward_pre_hook(note) for layer in layers]
    list(task.losses(network, math.ceil(FEATURE_BATCHES * task.schedule.steps), task.schedule.batch_size))
    for hook in hooks:
        hook.remove()
    return {site: torch.cat(batches) for site, batches in seen.items()}
