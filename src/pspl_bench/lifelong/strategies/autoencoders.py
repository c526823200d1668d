"""CLARE's bottlenecks: its adapters, and its discriminators, which autoencode one task's features."""

from collections.abc import Mapping

import torch
from torch import Tensor
from torch.nn.functional import linear, relu

from pspl_bench.lifelong.learner import CPU, Tensors

BOTTLENECK = 32
RATE, BATCH_SIZE = 3e-3, 128
MIN_SPREAD = 1e-6
"""Of a discriminator's errors. An instruction's embedding does not vary at all."""


def bottleneck(inputs: int, outputs: int, device: torch.device) -> Tensors:
    """Weights for `through`, which start silent."""
    down = (torch.randn(BOTTLENECK, inputs) / inputs**0.5).to(device)
    return {"down": down, "up": down.new_zeros(outputs, BOTTLENECK)}


def through(weights: Mapping[str, Tensor], features: Tensor) -> Tensor:
    return linear(relu(linear(features, weights["down"])), weights["up"])


def errors(discriminator: Mapping[str, Tensor], features: Tensor) -> Tensor:
    """`[batch]`: how badly it reconstructs each row."""
    centred = features - discriminator["centre"]
    return (through(discriminator, centred) - centred).square().mean(-1)


def novelty(discriminator: Mapping[str, Tensor], features: Tensor) -> float:
    """The mean z-score of its errors, against those on its own task."""
    return float((errors(discriminator, features).mean() - discriminator["error"]) / discriminator["spread"])


def fit_discriminator(features: Tensor, adapter: int, steps: int) -> Tensors:
    """It is linked to the adapter of that number. It is too small to gain from a GPU."""
    weights = bottleneck(features.shape[1], features.shape[1], CPU)
    optimizer = torch.optim.Adam([each.requires_grad_() for each in weights.values()], RATE, fused=True)
    weights |= {"centre": features.mean(0), "adapter": torch.tensor(adapter)}
    for _ in range(steps):
        errors(weights, features[torch.randint(len(features), (BATCH_SIZE,))]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    own = errors(weights, features).detach()
    return weights | {"error": own.mean(), "spread": own.std().clamp(min=MIN_SPREAD)}
