"""CLARE's layers: a frozen one with adapters beside it, among which autoencoders choose."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pspl_bench.lifelong.learner import Tensors
from pspl_bench.lifelong.strategies.autoencoders import errors, through
from pspl_policy.strategies import skill_weights


def routing_features(arguments: Sequence[Tensor]) -> Tensor:
    """`[batch, size]`, from a layer's last input: the instruction for perception, else the mean token."""
    features = arguments[-1].detach().float()
    return features.mean(1) if features.ndim == 3 else features


class Routed(nn.Module):
    """A frozen layer. Each sample takes the adapter of the discriminator that reconstructs it best."""

    def __init__(self, site: str, layer: Any) -> None:
        super().__init__()
        self.site, self.layer = site, layer
        self.adapters: list[Tensors] = []
        self.discriminators: list[Tensors] = []
        self.forced: int | None = None  # while a task is learned

    def choose(self, features: Tensor) -> Tensor:
        """`[batch]`: each row's adapter."""
        return torch.stack([each["adapter"] for each in self.discriminators])[
            self._errors(features).argmin(0)
        ]

    def nearest(self, features: Tensor) -> int:
        """The adapter for a whole task's features."""
        return int(self.discriminators[int(self._errors(features).mean(1).argmin())]["adapter"])

    def forward(self, *arguments: Tensor) -> Tensor:
        if self.forced is not None:
            return self._adapted(self.adapters[self.forced], arguments)
        if not self.discriminators:
            return self.layer(*arguments)
        chosen = self.choose(routing_features(arguments))
        numbers, places = chosen.unique(return_inverse=True)
        results = torch.stack(
            [self._adapted(self.adapters[number], arguments) for number in numbers.tolist()]
        )
        return results[places, torch.arange(len(chosen))]

    def _adapted(self, adapter: Tensors, arguments: tuple[Tensor, ...]) -> Tensor:
        return self.layer(*arguments) + through(adapter, arguments[0])

    def _errors(self, features: Tensor) -> Tensor:
        with torch.autocast(features.device.type, enabled=False):
            return torch.stack([errors(each, features) for each in self.discriminators])


class RoutedPerception(Routed):
    """In place of the network's `vision` or `colours`, whose adapters are changes to their weights."""

    def __init__(self, site: str, part: nn.Module, frozen: Mapping[str, Tensor]) -> None:
        super().__init__(site, _Locator(part))
        self._frozen = frozen

    def features(self, images: Tensor) -> Tensor:
        return self.layer.part.features(images)

    def histogram(self, images: Tensor) -> Tensor:
        return self.layer.part.histogram(images)

    def locate(self, seen: Tensor, text: Tensor) -> Tensor:
        return self(seen, text)

    def _adapted(self, adapter: Tensors, arguments: tuple[Tensor, ...]) -> Tensor:
        weights = skill_weights(self._frozen, [], adapter).items()
        own = {name.replace(self.site, "part", 1): w for name, w in weights if name.startswith(self.site)}
        return torch.func.functional_call(self.layer, own, arguments)


class _Locator(nn.Module):
    def __init__(self, part: Any) -> None:
        super().__init__()
        self.part = part

    def forward(self, seen: Tensor, text: Tensor) -> Tensor:
        return self.part.locate(seen, text)
