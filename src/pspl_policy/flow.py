"""Optical flow between two past frames, by RAFT (equations 2 to 4 of the paper) or OpenCV's DIS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np
import safetensors
import safetensors.torch
import torch
from torch import Tensor
from torch.nn import functional

from pspl_data.errors import PsplError
from pspl_data.poses import Array
from pspl_policy.config import PolicyConfig

GRID = 6
"""The policy sees flow averaged over GRID x GRID cells."""

_RAFT_MIN_SIZE = 128
_RAFT_BATCH = 8


class Flow(Protocol):
    def __call__(self, before: Array, after: Array) -> Tensor:
        """RGB `[n, height, width, 3]` uint8, twice, to `[n, 2, height, width]` in pixels, on the CPU."""


class Dis:
    def __init__(self) -> None:
        self._solver: Any = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)

    def __call__(self, before: Array, after: Array) -> Tensor:
        grey = [[cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in side] for side in (before, after)]
        flows = [self._solver.calc(first, second, None) for first, second in zip(*grey, strict=True)]
        return torch.from_numpy(np.stack(flows)).permute(0, 3, 1, 2)


class Raft:
    def __init__(self, weights: Mapping[str, Tensor], iterations: int, device: torch.device) -> None:
        from torchvision.models.optical_flow import raft_small

        self._network = raft_small().eval().to(device)
        try:
            self._network.load_state_dict(weights)
        except RuntimeError as error:
            raise PsplError("these are not the weights of torchvision's raft_small") from error
        self._iterations, self._device = iterations, device

    @torch.no_grad()
    def __call__(self, before: Array, after: Array) -> Tensor:
        height, width = before.shape[1:3]
        size = [max(_RAFT_MIN_SIZE, side // 8 * 8) for side in (height, width)]
        to_pixels = torch.tensor([width / size[1], height / size[0]]).view(2, 1, 1)
        flows = []
        for start in range(0, len(before), _RAFT_BATCH):
            pair = [self._prepare(side[start : start + _RAFT_BATCH], size) for side in (before, after)]
            flow = self._network(*pair, num_flow_updates=self._iterations)[-1]
            flows.append(functional.interpolate(flow, (height, width), mode="area").cpu() * to_pixels)
        return torch.cat(flows)

    def _prepare(self, images: Array, size: list[int]) -> Tensor:
        scaled = torch.tensor(images, device=self._device).permute(0, 3, 1, 2) / 127.5 - 1
        return functional.interpolate(scaled, size, mode="bilinear").contiguous()


def load_raft_weights(path: Path | None) -> dict[str, Tensor]:
    """From a safetensors file, or else torchvision's own."""
    if path is not None:
        try:
            return safetensors.torch.load_file(path)
        except (OSError, safetensors.SafetensorError) as error:
            raise PsplError(f"cannot read RAFT weights from {path}: {error}") from error
    from torchvision.models.optical_flow import Raft_Small_Weights

    try:
        return dict(Raft_Small_Weights.DEFAULT.get_state_dict(check_hash=True, weights_only=True))
    except OSError as error:
        raise PsplError(
            f"cannot download torchvision's RAFT weights ({error}): "
            "name a safetensors file with --raft-weights, or choose --flow dis"
        ) from error


def make_flow(config: PolicyConfig, raft_weights: Mapping[str, Tensor], device: torch.device) -> Flow:
    return Raft(raft_weights, config.raft_iterations, device) if config.flow == "raft" else Dis()


def flow_features(flow: Flow, before: Array, after: Array) -> Tensor:
    """Images `[n, cameras, size, size, 3]`, twice, to `[n, cameras * 2 * GRID * GRID]`."""
    field = flow(before.reshape(-1, *before.shape[2:]), after.reshape(-1, *after.shape[2:]))
    share_of_image = functional.adaptive_avg_pool2d(field, GRID) / before.shape[2]
    return torch.asinh(50 * share_of_image).reshape(len(before), -1)
