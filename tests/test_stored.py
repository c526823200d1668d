"""Files written in each released format. They are never regenerated: a new format gets a new folder."""

import json
from pathlib import Path

import numpy as np
import pytest

from pspl_data.episode import find_episodes, read_episode
from pspl_data.observation import Snapshot
from pspl_policy.device import choose_device
from pspl_robot.calibration.result import load_result
from pspl_robot.cell import load_cell
from skill_manager.library import Library
from skill_manager.loading import Loader

FORMATS = sorted(Path(__file__).with_name("stored").glob("[0-9]*"))


def replay(folder, name):
    """The last chunk that a skill gives for the stored episode's first steps."""
    library = Library(folder / "library")
    episode = read_episode(find_episodes([folder / "episodes"])[0], library.info.config.image_size)
    policy = Loader(library, choose_device("cpu")).policy(library.find(name))
    for step in range(4):
        frames = dict(zip(episode.info.signature.roles, episode.images[step], strict=True))
        state = episode.joints[step], episode.gripper_width[step], episode.base_T_hand[step]
        decision = policy.act(Snapshot(episode.stamps[step], frames, *state))
    return decision.chunk.base_T_hand


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_stored_files_open_and_give_the_same_actions(folder):
    assert load_cell(str(folder / "cell.yaml")).signature == Library(folder / "library").info.signature
    assert load_result(folder / "calibration.json").mount == "wrist"
    expected = json.loads((folder / "actions.json").read_text())
    assert [skill.name for skill in Library(folder / "library").skills()] == list(expected)
    for name, actions in expected.items():
        assert np.allclose(replay(folder, name), actions, atol=1e-4)
