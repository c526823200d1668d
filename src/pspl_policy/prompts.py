"""The motion-aware query and the weighted prompt components: equations 5 to 8 of the paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn import functional

if TYPE_CHECKING:
    from pspl_policy.config import PolicyConfig


COMPONENT_PARTS = ("prompts.prefixes", "prompts.keys", "prompts.attention")
"""The weights that hold one row for each component."""


def new_components(config: PolicyConfig, count: int, scale: float) -> dict[str, Tensor]:
    prefixes = scale * torch.randn(count, config.layers, config.prompt_length, config.width)
    parts = prefixes, torch.randn(count, config.query_size), torch.ones(count, config.query_size)
    return dict(zip(COMPONENT_PARTS, parts, strict=True))


class MotionAwareQuery(nn.Module):
    """q = f(CLIP(text), Φ(flow))."""

    def __init__(self, config: PolicyConfig, flow_size: int) -> None:
        super().__init__()
        size = config.query_size
        self.flow = nn.Sequential(nn.Linear(flow_size, size), nn.GELU())
        self.mix = nn.Sequential(nn.Linear(config.width + size, size), nn.GELU(), nn.Linear(size, size))

    def forward(self, text: Tensor, flow: Tensor) -> Tensor:
        return self.mix(torch.cat([text, self.flow(flow)], dim=-1))


class PromptPool(nn.Module):
    """p = Σ αₘ Pₘ, with αₘ = cos(q ⊙ Aₘ, Kₘ)."""

    def __init__(self, config: PolicyConfig, count: int) -> None:
        super().__init__()
        self.prefixes, self.keys, self.attention = map(
            nn.Parameter, new_components(config, count, 0.5).values()
        )

    def forward(self, query: Tensor) -> tuple[Tensor, Tensor]:
        """`[batch, query]` to prompts `[batch, layers, length, width]` and weights `[batch, components]`."""
        if len(self.keys):
            weights = functional.cosine_similarity(query[:, None] * self.attention, self.keys, dim=-1)
        else:  # a constant, for ONNX Runtime cannot multiply empty matrices
            weights = self.keys.new_zeros(len(query), 0)
        return (weights @ self.prefixes.flatten(1)).unflatten(1, self.prefixes.shape[1:]), weights
