"""Teaching one skill from its own episodes, and nothing else's."""

from collections.abc import Iterator

import torch
from torch import Tensor

from pspl_data.episode import Episode, find_episodes, read_episode
from pspl_data.errors import PsplError
from pspl_policy.base import serialise
from pspl_policy.dataset import build_dataset
from pspl_policy.strategies import NewSkill, skill_weights
from pspl_policy.text import embed
from pspl_policy.training import Schedule, train
from skill_manager.library import Library
from skill_manager.loading import Loader
from skill_manager.requests import Lesson, Progress, Report
from skill_manager.skill import Skill

BATCH_SIZE = 48
EARLIER_SKILLS = 3
"""How many earlier skills lend their components. A bound keeps a skill's cost flat as the library grows."""


def teach(library: Library, lesson: Lesson, device: torch.device, report: Report) -> Skill:
    """Train the skill, and store its objects. `Library.publish` then makes it visible."""
    paths = find_episodes(lesson.data)
    loader = Loader(library, device)
    base, config = loader.base, library.info.config

    def episodes() -> Iterator[tuple[Episode, str]]:
        skills = set()
        for done, path in enumerate(paths, 1):
            episode = read_episode(path, config.image_size)
            library.info.signature.require(episode.info.signature, f"the cell of the episode {path}")
            skills.add(episode.info.skill)
            if len(skills) > 1:
                raise PsplError(
                    f"the data holds episodes of {' and '.join(sorted(skills))}: name one skill's folder"
                )
            yield episode, lesson.instruction
            report(Progress("reading episodes", done, len(paths)))

    data = build_dataset(episodes(), config, loader.flow, embed)
    earlier = _earlier_components(loader, lesson.name, data.texts[0])
    torch.manual_seed(lesson.seed)
    network = base.network(
        skill_weights(base.weights, [loader.tensors(each) for each in earlier], {}), device
    )
    strategy = NewSkill(network, data.texts[0], adapters=lesson.strategy == "adapters")
    schedule = Schedule(lesson.steps, BATCH_SIZE, lesson.seed)
    for done, loss in enumerate(train(network, strategy, data, schedule), 1):
        report(Progress("training", done, lesson.steps, loss))
    return Skill(
        name=lesson.name,
        instruction=lesson.instruction,
        strategy=lesson.strategy,
        episodes=len(paths),
        base=library.base,
        weights=library.store(serialise({**strategy.adapter, "text": data.texts[0]})),
        earlier_components=earlier,
        own_components=library.store(serialise(strategy.components)),
        steps=lesson.steps,
        seed=lesson.seed,
    )


def _earlier_components(loader: Loader, name: str, text: Tensor) -> list[str]:
    """Those of the taught skills whose instructions are nearest to `text`."""
    nearness = {
        skill.own_components: float(loader.tensors(skill.weights)["text"] @ text)
        for skill in loader.library.skills()
        if skill.own_components and skill.name != name
    }
    return sorted(nearness, key=nearness.__getitem__, reverse=True)[:EARLIER_SKILLS]
