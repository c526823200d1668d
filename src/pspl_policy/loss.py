"""What training minimises."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from pspl_policy.augmentation import Batch
from pspl_policy.device import training_dtype
from pspl_policy.diffusion import corrupt
from pspl_policy.network import Inputs, Network

GOAL_WEIGHT = 0.5


class Example(NamedTuple):
    """A batch with its noise. It is flat, for a CUDA graph takes only tensors."""

    images: Tensor
    proprio: Tensor
    flow: Tensor
    text: Tensor
    actions: Tensor
    goals: Tensor
    noisy: Tensor
    signal: Tensor


def make_example(batch: Batch, generator: torch.Generator, share: slice, size: int) -> Example:
    """`batch` is that `share` of `size` rows, and gets the noise that it would among them."""
    whole, seen = batch.actions.new_zeros(size, *batch.actions.shape[1:]), batch.inputs
    whole[share] = batch.actions
    noisy, signal = (each[share] for each in corrupt(whole, generator))
    return Example(seen.images, seen.proprio, seen.flow, seen.text, batch.actions, batch.goals, noisy, signal)


def example_loss(network: Network, weights: dict[str, Tensor], example: Example) -> Tensor:
    """The diffusion loss (equation 1) and the goal's, with `weights` in place of the network's own."""
    device, inputs = example.noisy.device, Inputs(example.images, example.proprio, example.flow, example.text)
    with torch.autocast(device.type, torch.bfloat16, enabled=training_dtype(device) == torch.bfloat16):
        clean, goal = torch.func.functional_call(network, weights, (inputs, example.noisy, example.signal))
    loss = smooth_l1_loss(clean, example.actions, beta=0.1)
    return loss + GOAL_WEIGHT * smooth_l1_loss(goal, example.goals, beta=0.1)
