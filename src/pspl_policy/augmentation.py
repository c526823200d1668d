"""How sampled rows are varied on their way into a training batch."""

from dataclasses import dataclass

import torch
from torch import Tensor

from pspl_policy.draws import Draws
from pspl_policy.network import Inputs, scale_images

FLOW_DROPOUT = 0.5
"""So that a policy starts from rest, and does not just carry on with the motion that it sees."""

BRIGHTNESS, TINT = 0.12, 0.04
"""Standard deviations of the gain on a training image, and on each of its channels: light changes."""

# Noise on the hand's position (m) and rotation, the gripper's width (m) and the joints (rad).
_PROPRIO_NOISE = torch.tensor([0.005, 0.005, 0.0005] + [0.005] * 6 + [0.0005] + [0.1] * 7)


@dataclass(frozen=True)
class Rows:
    """Samples as they are stored, on the CPU."""

    images: Tensor  # [batch, cameras, size, size, 3] uint8
    proprio: Tensor
    flow: Tensor
    text: Tensor
    actions: Tensor
    goals: Tensor


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    actions: Tensor  # [batch, horizon, ACTION_SIZE]
    goals: Tensor  # [batch, GOAL_SIZE]


def augment(rows: Rows, draws: Draws, device: torch.device, dtype: torch.dtype) -> Batch:
    """Jitters colours and proprioception, and drops some of the flow.

    A row's result depends on that row and its `draws` alone, so that processes can share a batch.
    """

    def upload(tensor: Tensor) -> Tensor:
        return tensor.to(device, non_blocking=True)

    images = upload(rows.images)
    cameras, side = images.shape[1:3]
    gain = 1 + TINT * draws.normal(cameras, 1, 3) + BRIGHTNESS * draws.normal(cameras, 1, 1)
    gain = upload(gain.repeat(1, 1, 1, side).to(dtype))
    images = scale_images(images.flatten(3), gain, dtype).view(images.shape)
    proprio = rows.proprio + _PROPRIO_NOISE * draws.normal(len(_PROPRIO_NOISE))
    flow = rows.flow * (draws.uniform(1) >= FLOW_DROPOUT)
    inputs = Inputs(images, upload(proprio), upload(flow), upload(rows.text))
    return Batch(inputs, upload(rows.actions), upload(rows.goals))
