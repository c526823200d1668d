"""From what a user asks for to a folder and its jobs. Everything is checked before anything is written."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pspl_bench.lifelong import given
from pspl_bench.lifelong.folder import SETTINGS, Folder
from pspl_bench.lifelong.jobs import Extent, Job, make_method
from pspl_bench.lifelong.records import Options, Settings
from pspl_bench.lifelong.sources import our_code, outside_code
from pspl_bench.lifelong.studies import STUDIES, Study
from pspl_bench.lifelong.tuning import RATES, candidates, read_rates
from pspl_bench.lifelong.variants import BUILT_IN, Variant
from pspl_bench.lifelong.world import World, load_world
from pspl_data.episode import find_episodes
from pspl_data.errors import PsplError
from pspl_data.names import check_name
from pspl_policy.base import Base
from pspl_policy.device import choose_device
from skill_manager.pretraining import Course
from skill_manager.requests import teaching_steps
from skill_manager.teaching import BATCH_SIZE

MEASURING_OFFSET, TUNING_OFFSET = 1_000_000, 2_000_000
"""Added to a run's seed. They keep measuring, tuning and the product's own development in separate scenes."""
_COMPARISON = Study("", tuple(BUILT_IN))


@dataclass(frozen=True)
class Request:
    out: Path
    base: Path
    world: str
    data: Path | None
    strategies: list[str] | None
    study: str | None
    tune: bool
    order: list[str] | None
    tasks: int | None
    seeds: range
    steps: int | None
    demonstrations: int
    rollouts: int
    device: Literal["cpu", "cuda"]
    rates: Path | None
    pretraining_data: tuple[Path, ...]
    pretraining_steps: int | None


def plan(request: Request) -> tuple[Folder, list[Job]]:
    """The jobs are in the order of their seeds, so that an interrupted command leaves whole seeds."""
    choose_device(request.device)
    world, base = load_world(request.world), Base.load(request.base)
    base.info.signature.require(world.signature, f"the world {request.world}")
    study, settings = STUDIES[request.study] if request.study else _COMPARISON, _settings(request, world)
    most = len(settings.order)
    tasks = most if request.tune else request.tasks or min(study.tasks, most)
    if tasks > most:
        raise PsplError(f"--tasks must be at most {most}, the length of the order, not {tasks}")
    if request.data:
        given.check(request.data, settings.order[:tasks], settings.demonstrations, world.signature)
    elif unscripted := [task for task in settings.order[:tasks] if task not in world.scripted]:
        raise PsplError(
            f"{unscripted[0]} has no script: give its demonstrations with --data, or choose another --order"
        )
    subjects = [Variant.parse(text) for text in request.strategies or study.strategies]
    variants = (
        [each for subject in subjects for each in candidates(subject)]
        if request.tune
        else study.variants(subjects)
    )
    if not variants:
        raise PsplError("these strategies have nothing to tune: the default's rates are the product's")
    tuned, pretraining = read_rates(request.rates, settings) if request.rates else {}, _pretraining(request)
    methods = {variant.label: make_method(variant, base, tuned, pretraining) for variant in variants}.values()
    if request.tune and (request.out / RATES).exists() and not (request.out / SETTINGS).exists():
        raise PsplError(f"tuning would overwrite {request.out / RATES}: choose a new folder")
    folder = Folder.open(request.out, settings)
    folder.require_methods(methods)
    extent: Extent = "final" if request.tune else "learned" if request.study else "all"
    conditions = tuple(world.conditions) if study.conditions else ()
    rest = tasks, extent, conditions, study.traces, request.pretraining_data, request.data
    return folder, [
        Job(folder.path, request.base, each, seed, *rest) for seed in request.seeds for each in methods
    ]


def _settings(request: Request, world: World) -> Settings:
    order = tuple(request.order or (world.tuning_order if request.tune else world.order))
    for task in order:
        world.instruction(task)
        if order.count(check_name(task)) > 1:
            raise PsplError(f"the order names {task} twice")
    return Settings(
        release=version("pspl"),
        code=our_code(),
        world=request.world,
        world_code=outside_code([type(world)]),
        data=given.digest(request.data) if request.data else "",
        order=order,
        base=hashlib.sha256(request.base.read_bytes()).hexdigest(),
        steps=request.steps or teaching_steps(request.demonstrations),
        batch_size=BATCH_SIZE,
        demonstrations=request.demonstrations,
        rollouts=request.rollouts,
        seed_offset=TUNING_OFFSET if request.tune else MEASURING_OFFSET,
        device=request.device,
    )


def _pretraining(request: Request) -> Options:
    if not request.pretraining_data:
        return {}
    episodes = len(find_episodes(request.pretraining_data))
    course = Course(request.pretraining_data, steps=request.pretraining_steps)
    return {"pretraining_episodes": episodes, "pretraining_steps": course.schedule(episodes).steps}
