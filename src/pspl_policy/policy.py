"""One skill, running: snapshots in, timed chunks out."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pspl_data.actions import PERIOD, Chunk
from pspl_data.observation import Snapshot, policy_image, proprioception
from pspl_data.poses import Array
from pspl_policy.diffusion import sample
from pspl_policy.flow import Flow, flow_features
from pspl_policy.network import Inputs, Network, scale_images
from pspl_policy.targets import ACTION_SIZE, to_chunk

FINISH_VOTES = 2
"""Chunks in a row that must signal the finish."""


@dataclass(frozen=True)
class Decision:
    chunk: Chunk
    finish: float
    finished: bool
    prompt_weights: Array


class Policy:
    def __init__(self, network: Network, text: Tensor, flow: Flow, roles: list[str]) -> None:
        self._network, self._flow, self._roles = network, flow, roles
        self._config, self._device = network.config, network.positions.device
        self._text = text.to(self._device)[None]
        self.reset(0)

    def reset(self, seed: int) -> None:
        """Begin a run. The same seed and snapshots give the same actions."""
        self._generator = torch.Generator().manual_seed(seed)
        self._recent: deque[tuple[float, Array]] = deque(maxlen=round(self._config.flow_lag / PERIOD))
        self._votes = 0

    @torch.inference_mode()
    def act(self, snapshot: Snapshot) -> Decision:
        config = self._config
        images = np.stack([policy_image(snapshot.frames[role], config.image_size) for role in self._roles])[
            None
        ]
        proprio = proprioception(
            snapshot.base_T_hand[None], np.array([snapshot.gripper_width]), snapshot.joints[None]
        )
        tensors = torch.from_numpy(images), torch.from_numpy(proprio), self._past_flow(snapshot.stamp, images)
        pixels, state, flow = (tensor.to(self._device) for tensor in tensors)
        context = self._network.encode(Inputs(scale_images(pixels), state, flow, self._text))
        noise = torch.randn(1, config.horizon, ACTION_SIZE, generator=self._generator).to(self._device)
        actions = sample(self._network, context, noise, config.denoising_steps)[0].cpu().numpy()
        chunk, finish = to_chunk(actions, snapshot.stamp, snapshot.base_T_hand)
        self._votes = self._votes + 1 if finish > 0.5 else 0
        return Decision(chunk, finish, self._votes >= FINISH_VOTES, context.prompt_weights[0].cpu().numpy())

    def _past_flow(self, stamp: float, images: Array) -> Tensor:
        """Zero, as in training's dropout, unless a frame of the right age is at hand."""
        then, before = self._recent[0] if self._recent else (-np.inf, images)
        self._recent.append((stamp, images))
        if abs(stamp - then - self._config.flow_lag) > PERIOD / 2:
            return torch.zeros(1, self._network.flow_size)
        return flow_features(self._flow, before, images)
