"""The changed bases that studies need. Any strategy can be given these options."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import torch

from pspl_bench.lifelong.folder import lock
from pspl_bench.lifelong.records import Options
from pspl_data.errors import PsplError
from pspl_policy.base import Base
from pspl_policy.network import Network
from pspl_policy.prompts import COMPONENT_PARTS
from skill_manager.library import Library
from skill_manager.pretraining import Course, pretrain
from skill_manager.storage import MANIFEST

BASE_OPTIONS = {"flow": 1, "shared": 1, "components": 1024}
"""The most that each can be. `flow=0` leaves the query the text alone, `shared=0` hides the pretrained
components, and `components=N` pretrains a new base with so many."""


def check_base_options(options: Options) -> None:
    for name, most in BASE_OPTIONS.items():
        if options.get(name, 0) not in range(most + 1):
            raise PsplError(f"{name} must be a whole number from 0 to {most}, not {options[name]:g}")


def changed_base(
    base: Base, options: Options, data: Sequence[Path], seed: int, work: Path, device: torch.device
) -> Base:
    if not options.get("flow", 1):
        base = _configured(base, flow_lag=0.0)  # nothing moves in no time
    if "components" in options:
        base = _pretrained(base, options, data, seed, work, device)
    if not options.get("shared", 1):
        weights = {**base.weights, **{name: base.weights[name][:0] for name in COMPONENT_PARTS}}
        base = replace(_configured(base, shared_components=0), weights=weights)
    return base


def _configured(base: Base, **changes: float) -> Base:
    config = base.info.config.model_copy(update=changes)
    return replace(base, info=base.info.model_copy(update={"config": config}))


def _pretrained(
    like: Base, options: Options, data: Sequence[Path], seed: int, work: Path, device: torch.device
) -> Base:
    """By the product's pretraining, from random weights but for the normalisation and any backbone."""
    like = _configured(like, shared_components=int(options["components"]))
    config, steps = like.info.config, int(options["pretraining_steps"])
    parts = config.shared_components, config.flow_lag, steps, options["pretraining_episodes"]
    folder = work / "bases" / "-".join(f"{part:g}" for part in parts)
    with lock(folder):
        if not (folder / MANIFEST).exists():
            torch.manual_seed(seed)
            network = Network(config, len(like.info.signature.cameras), config.shared_components)
            fresh = {
                name: w for name, w in network.named_parameters() if not name.startswith("vision.backbone")
            }
            with tempfile.TemporaryDirectory() as start:
                Library.create(Path(start), replace(like, weights={**like.weights, **fresh}).to_bytes())
                course = Course(tuple(data), config.preset, steps, seed=seed, start_from=Path(start))
                pretrain(folder, course, device, lambda _: None)
    library = Library(folder)
    return Base.load(library.object(library.base))
