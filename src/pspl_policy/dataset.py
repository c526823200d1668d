"""Episodes as training samples, in memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pspl_data.actions import PERIOD
from pspl_data.episode import Episode
from pspl_data.observation import proprioception
from pspl_policy.config import PolicyConfig
from pspl_policy.flow import Flow, flow_features
from pspl_policy.network import Inputs, scale_images
from pspl_policy.targets import action_targets, goal_targets

FLOW_DROPOUT = 0.5
"""So that a policy starts from rest, and does not just carry on with the motion that it sees."""

# Noise on the hand's position (m) and rotation, the gripper's width (m) and the joints (rad).
_PROPRIO_NOISE = torch.tensor([0.005, 0.005, 0.0005] + [0.005] * 6 + [0.0005] + [0.1] * 7)


@dataclass(frozen=True)
class Batch:
    inputs: Inputs
    actions: Tensor  # [batch, horizon, ACTION_SIZE]
    goals: Tensor  # [batch, GOAL_SIZE]


@dataclass(frozen=True)
class Dataset:
    """One row for each step of each episode."""

    images: list[Tensor]  # views into their episodes: joining them would double the memory
    proprio: Tensor
    flow: Tensor
    actions: Tensor
    goals: Tensor
    instruction: Tensor  # a row of `texts`
    texts: Tensor

    def sample(
        self, size: int, generator: torch.Generator, device: torch.device, dtype: torch.dtype
    ) -> Batch:
        """A random batch, with its colours and proprioception jittered and some of its flow dropped."""
        rows = torch.randint(len(self.images), (size,), generator=generator)
        images = torch.stack([self.images[row] for row in rows.tolist()]).to(device)
        cameras, side = images.shape[1:3]
        gain = 1 + 0.04 * torch.randn(size, cameras, 1, 3, generator=generator)
        gain = gain + 0.04 * torch.randn(size, cameras, 1, 1, generator=generator)
        gain = gain.repeat(1, 1, 1, side).to(device, dtype)
        images = scale_images(images.flatten(3), gain, dtype).view(images.shape)
        proprio = self.proprio[rows] + _PROPRIO_NOISE * torch.randn(
            size, len(_PROPRIO_NOISE), generator=generator
        )
        flow = self.flow[rows] * (torch.rand(size, 1, generator=generator) >= FLOW_DROPOUT)
        inputs = Inputs(
            images, proprio.to(device), flow.to(device), self.texts[self.instruction[rows]].to(device)
        )
        return Batch(inputs, self.actions[rows].to(device), self.goals[rows].to(device))


def build_dataset(
    episodes: Iterable[tuple[Episode, str]],
    config: PolicyConfig,
    flow: Flow,
    embed: Callable[[list[str]], Tensor],
) -> Dataset:
    """From episodes, each with its instruction. `texts` follow the instructions' first appearances."""
    images: list[Tensor] = []
    instructions: dict[str, int] = {}
    rows = []
    lag = round(config.flow_lag / PERIOD)
    for episode, instruction in episodes:
        images += torch.from_numpy(episode.images).unbind()
        moved = flow_features(flow, episode.images[:-lag], episode.images[lag:])
        columns = (
            proprioception(episode.base_T_hand, episode.gripper_width, episode.joints),
            torch.cat([moved.new_zeros(lag, moved.shape[1]), moved]),
            action_targets(episode, config.horizon),
            goal_targets(episode),
            np.full(len(episode.stamps), instructions.setdefault(instruction, len(instructions))),
        )
        rows.append([torch.as_tensor(column) for column in columns])
    proprio, flows, actions, goals, row_of_text = (torch.cat(column) for column in zip(*rows, strict=True))
    return Dataset(images, proprio, flows, actions, goals, row_of_text, embed(list(instructions)))
