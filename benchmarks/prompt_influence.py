"""Prints as JSON how many millimetres a skill's targets move without its flow, or its prompts."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
import tyro

from pspl_data.episode import find_episodes, read_episode
from pspl_policy.dataset import build_dataset
from pspl_policy.device import choose_device
from pspl_policy.diffusion import sample
from pspl_policy.held_out import positions
from pspl_policy.network import Context, Inputs, scale_images
from skill_manager.library import Library
from skill_manager.loading import Loader


@torch.inference_mode()
def main(library: Path, skill: str, data: Path) -> None:
    """`data` holds demonstrations of `skill` that it was not taught from."""
    loader = Loader(Library(library), choose_device("cpu"))
    changes, text = loader.changes(loader.library.find(skill))
    network, config = loader.base.network(changes, loader.device), loader.base.info.config
    episodes = ((read_episode(path, config.image_size), skill) for path in find_episodes([data]))
    samples = build_dataset(episodes, config, loader.flow, lambda _: text[None])
    rows = samples.rows(torch.arange(len(samples.images)))
    inputs = Inputs(scale_images(rows.images), rows.proprio, rows.flow, rows.text)
    noise = torch.randn(rows.actions.shape, generator=torch.Generator().manual_seed(0))

    def act(context: Context) -> torch.Tensor:
        return sample(network, context, noise, config.denoising_steps)

    context = network.encode(inputs)
    others = {
        "from_the_hand": 0 * rows.actions,
        "from_the_demonstration": rows.actions,
        "without_flow": act(network.encode(replace(inputs, flow=0 * inputs.flow))),
        "without_prompts": act(replace(context, prompts=0 * context.prompts)),
    }
    targets = positions(act(context))
    distances = {name: np.linalg.norm(targets - positions(each), axis=-1) for name, each in others.items()}
    print(json.dumps({name: round(1000 * float(each.mean()), 1) for name, each in distances.items()}))


if __name__ == "__main__":
    tyro.cli(main)
