"""The diffusion process: a cosine schedule, a network that predicts the clean chunk, and DDIM."""

import math

import torch
from torch import Tensor

from pspl_policy.network import Context, Network

PURE_NOISE_SHARE = 0.4
"""Of training samples. They make the network read the observation, not just tidy its noisy input."""

FIRST_ANGLE = 0.2
"""Sampling starts a little way in: told that its input is pure noise, the network keeps to one route."""


def corrupt(clean: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """A noisy copy of each chunk, and the share of signal in it."""
    time = (torch.rand(len(clean), generator=generator) / (1 - PURE_NOISE_SHARE)).clamp(max=1)
    signal = torch.cos(time * math.pi / 2).clamp(min=0).to(clean.device, non_blocking=True).view(-1, 1, 1)
    noise = torch.randn(clean.shape, generator=generator).to(clean.device, non_blocking=True)
    return signal * clean + (1 - signal**2).sqrt() * noise, signal.flatten()


def sample(network: Network, context: Context, noise: Tensor, steps: int) -> Tensor:
    """Denoise `noise` `[batch, horizon, ACTION_SIZE]` into chunks."""
    signals = [math.sin(FIRST_ANGLE + step / steps * (math.pi / 2 - FIRST_ANGLE)) for step in range(steps)]
    clean = torch.zeros_like(noise)
    for signal in signals:
        spread = math.sqrt(1 - signal**2)
        noisy = signal * clean + spread * noise
        clean = network.denoise(context, noisy, noise.new_full((len(noise),), signal))
        noise = (noisy - signal * clean) / spread
    return clean
