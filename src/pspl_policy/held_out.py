"""How far a policy's actions are from demonstrations that it has not been trained on."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pspl_data.poses import Array
from pspl_policy.chunks import to_chunk
from pspl_policy.dataset import Dataset
from pspl_policy.diffusion import sample
from pspl_policy.network import Inputs, Network, scale_images

MIN_EPISODES = 5
EPISODE_SHARE = 0.1
STEP_SHARE = 0.25
"""Of training, after which the error is measured and the held-out episodes join the rest."""
MAX_SAMPLES = 512
_BATCH_SIZE = 64
_ORIGIN = np.array([0.0, 0, 0, 0, 0, 0, 1])
_Item = TypeVar("_Item")


def split(episodes: Sequence[_Item], seed: int) -> tuple[list[_Item], list[_Item]]:
    """Those to train on, and those held out. Whole episodes, for a step is much like its neighbours."""
    count = math.ceil(EPISODE_SHARE * len(episodes)) if len(episodes) >= MIN_EPISODES else 0
    held = set(np.random.default_rng(seed).permutation(len(episodes))[:count].tolist())
    return [each for i, each in enumerate(episodes) if i not in held], [episodes[i] for i in sorted(held)]


def join(first: Dataset, second: Dataset) -> Dataset:
    """The rows of two datasets that have the same `texts`."""
    columns: dict[str, Any] = {}
    for field in dataclasses.fields(Dataset):
        if field.name != "texts":
            one, other = getattr(first, field.name), getattr(second, field.name)
            columns[field.name] = torch.cat([one, other]) if isinstance(one, Tensor) else one + other
    return dataclasses.replace(first, **columns)


@torch.inference_mode()
def position_error(network: Network, data: Dataset) -> float:
    """The mean distance in metres between the hand's targets as sampled in a run, and as demonstrated."""
    device, generator = network.positions.device, torch.Generator().manual_seed(0)
    distances = []
    stride = math.ceil(len(data.images) / MAX_SAMPLES)
    for rows in torch.arange(0, len(data.images), stride).split(_BATCH_SIZE):
        images = torch.stack([data.images[row] for row in rows.tolist()])
        columns = (
            scale_images(images),
            data.proprio[rows],
            data.flow[rows],
            data.texts[data.instruction[rows]],
        )
        context = network.encode(Inputs(*(column.to(device) for column in columns)))
        noise = torch.randn(data.actions[rows].shape, generator=generator).to(device)
        actions = sample(network, context, noise, network.config.denoising_steps)
        distances.append(np.linalg.norm(positions(actions) - positions(data.actions[rows]), axis=-1))
    return float(np.concatenate(distances).mean())


def positions(actions: Tensor) -> Array:
    return np.stack([to_chunk(each, 0.0, _ORIGIN)[0].base_T_hand[:, :3] for each in actions.cpu().numpy()])
