"""The fast path, against the eager fp32 one."""

import json
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torchvision.models.optical_flow import raft_small
from torchvision.ops import FrozenBatchNorm2d

from pspl_bench.speed_chunks import paired_rollouts
from pspl_data.episode import find_episodes, read_episode
from pspl_data.observation import Snapshot, proprioception
from pspl_policy import check, engines, sight, trial
from pspl_policy.base import variant
from pspl_policy.config import PRESETS
from pspl_policy.device import choose_device
from pspl_policy.flow import Dis, Raft
from pspl_policy.network import Network, scale_images
from pspl_policy.onnx_stage import OnnxStage
from pspl_policy.policy import Policy
from skill_manager.library import Library
from skill_manager.loading import Loader

CPU, LAB = choose_device("cpu"), PRESETS["lab"].model_copy(update={"image_size": 128, "flow": "raft"})
TAUGHT = Path(__file__).with_name("stored") / "2" / "library"

BARE_HOST = """
import runpy, sys
absent = "pydantic scipy safetensors timm mcap tyro onnx onnxruntime mujoco open_clip filelock rich av"
sys.modules.update(dict.fromkeys(absent.split()))
runpy.run_module("pspl_policy.check", run_name="__main__")
"""


@pytest.fixture(scope="module")
def snapshots(demonstrations):
    return [
        Snapshot(stamp, dict(zip(episode.info.signature.roles, images, strict=True)), *state)
        for episode in (read_episode(path, 64) for path in find_episodes([demonstrations]))
        for stamp, images, *state in zip(
            episode.stamps,
            episode.images,
            episode.joints,
            episode.gripper_width,
            episode.base_T_hand,
            strict=True,
        )
    ]


def actions(decisions):
    return b"".join(each.chunk.base_T_hand.tobytes() for each in decisions)


def test_the_shipped_skills_keep_within_the_stated_error(library, snapshots):
    fast, eager = (Loader(Library(library), CPU, eager) for eager in (False, True))
    for skill in fast.library.skills()[::3]:
        error = trial.action_error(fast.policy(skill), eager.policy(skill), snapshots)
        assert error["max_mm"] > 0
        assert trial.within(trial.STATED_ERRORS["fp32"], error), (skill.name, error)


def test_a_base_without_prompt_components_runs_on_the_fast_path(snapshots):
    network = Network(PRESETS["small"], 2, components=0).requires_grad_(False)
    arguments = network, torch.randn(512), Dis(), ["front", "wrist"]
    error = trial.action_error(Policy(*arguments), Policy(*arguments, eager=True), snapshots[:3])
    assert trial.within(trial.STATED_ERRORS["fp32"], error), error


def test_given_the_same_flow_the_graph_is_the_network(library, snapshots):
    base, dis = Loader(Library(library), CPU).base, Dis()
    arguments = base.network({}, CPU), base.texts[0], dis, base.info.signature.roles
    fast, eager = Policy(*arguments), Policy(*arguments, eager=True)
    error = trial.action_error(fast, eager, snapshots[:10])
    assert max(error["max_mm"], error["max_degrees"]) < 0.01
    ours, theirs = fast.act(snapshots[10]), eager.act(snapshots[10])
    assert np.allclose(ours.prompt_weights, theirs.prompt_weights, atol=1e-5)
    assert np.array_equal(ours.chunk.gripper_closed, theirs.chunk.gripper_closed)


def test_lab_keeps_within_the_stated_error_and_skills_share_no_state():
    scenes = check.drawn_snapshots(128, 128)[:5]
    assert trial.within(
        trial.STATED_ERRORS["bf16"],
        trial.action_error(*trial.random_policies(LAB, check.ROLES, CPU, None), scenes),
    )
    network, flow = Network(LAB, 2, 4), Raft(raft_small().state_dict(), 4, CPU)
    shared, text = sight.Sight(network, flow), torch.randn(512)
    one, other = (Policy(network, text, flow, check.ROLES, sight=shared) for _ in range(2))
    alone = actions(map(one.act, scenes))
    one.reset(0)
    assert actions((other.act(scenes[-1]), one.act(scene))[1] for scene in scenes) == alone


def test_the_folded_backbone_gives_the_same_features():
    torch.manual_seed(0)
    network, images = Network(LAB, 2, 4), torch.randint(0, 256, (2, 128, 128, 3), dtype=torch.uint8)
    for norm in network.modules():
        if isinstance(norm, FrozenBatchNorm2d):
            for statistic in norm.buffers():
                statistic.uniform_(0.5, 1.5)
    ours = sight.Sight(network, Dis()).features(images)
    expected = network.vision.features(scale_images(images[None]))
    assert (ours - expected).norm() < 0.02 * expected.norm()


def test_other_skills_and_other_processes_change_no_bit():
    script = f"""
from pathlib import Path
from pspl_policy.check import choose_device, drawn_snapshots
from skill_manager.loading import Library, Loader
library = Library(Path({str(TAUGHT)!r}))
policy = Loader(library, choose_device("cpu")).policy(library.find("third"))
print(b"".join(policy.act(each).chunk.base_T_hand.tobytes() for each in drawn_snapshots(64, 48)).hex())
"""
    alone = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    loader, scenes = Loader(Library(TAUGHT), CPU), check.drawn_snapshots(64, 48)
    results = {
        skill.name: actions(map(loader.policy(skill).act, scenes)) for skill in loader.library.skills()
    }
    assert results["third"].hex() == alone.strip()
    assert len(set(results.values())) == len(results) > 1


def test_a_policy_outlives_the_others():
    """On a GPU if there is one, where graphs could share memory."""
    loader, scenes = Loader(Library(TAUGHT), choose_device()), check.drawn_snapshots(64, 48)[:3]
    policies = [loader.policy(skill) for skill in loader.library.skills()]
    before = actions(map(policies[-1].act, scenes))
    del policies[:-1]
    torch.cuda.empty_cache()
    policies[0].reset(0)
    assert actions(map(policies[0].act, scenes)) == before


def test_a_variant_leaves_its_origin_alone():
    network = Network(LAB, 2, 4)
    name, before = "vision.backbone.model.conv1.weight", network.vision.backbone.model.conv1.weight.clone()
    changed = variant(network, {name: torch.zeros_like(before), "prompts.keys": torch.zeros(6, 64)})
    assert not changed.get_parameter(name).any()
    assert (len(changed.prompts.keys), len(network.prompts.keys)) == (6, 4)
    assert torch.equal(network.get_parameter(name), before)


@pytest.mark.parametrize(
    "function",
    [
        torch.sin,
        lambda x: x * float(x[0, 0]),
        lambda x: x[:, [2, 0]],
        lambda x: x[[1, 0]],
        lambda x: x[:, ::2],
        lambda x: torch.ones(2, 4).add_(x),
    ],
)
def test_what_the_graph_cannot_hold_is_refused(function):
    with pytest.raises(NotImplementedError, match="the fast path"):
        OnnxStage(function, [torch.ones(2, 4)])


def test_an_input_within_a_tuple_is_not_taken_for_a_constant():
    stage, x = OnnxStage(lambda x: torch.cat((x, x), dim=0) + x[0], [torch.zeros(2, 4)]), torch.randn(2, 4)
    assert torch.equal(stage(x), x.repeat(2, 1) + x[0])


class OnlyOnTheDevice(TorchDispatchMode):
    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        assert all(each.is_meta for each in tree_leaves((args, kwargs, result)) if torch.is_tensor(each)), (
            func
        )
        return result


def test_every_stage_could_be_captured(monkeypatch):
    """The meta device holds no values, so whatever waits for one, or takes its shape from one, fails."""
    meta, stages = torch.device("meta"), []

    def capture(function, examples):
        with OnlyOnTheDevice():
            stages.append(function(*examples).shape)
        return function

    monkeypatch.setattr(sight, "prepared", capture)
    monkeypatch.setattr(torch, "autocast", lambda *_, enabled: nullcontext())  # it knows no meta device
    flow = Raft(raft_small().state_dict(), 2, meta)
    Policy(Network(LAB, 2, 4).to(meta), torch.zeros(512), flow, check.ROLES, compiler=capture)
    assert len(stages) == 5


def test_one_upload_carries_every_input():
    tensors = [
        torch.randn(1, 17),
        torch.randn(1, 8, 8),
        torch.randint(0, 256, (2, 5, 5, 3), dtype=torch.uint8),
    ]
    moved = engines.packed(tensors, CPU)
    assert all(map(torch.equal, moved, tensors))
    assert len({each.untyped_storage().data_ptr() for each in moved}) == 1


def test_proprioception_holds_two_columns_of_the_rotation():
    poses = np.random.default_rng(0).normal(size=(20, 7))
    columns = Rotation.from_quat(poses[:, 3:]).as_matrix()[:, :, :2].reshape(-1, 6)
    assert np.allclose(proprioception(poses, poses[:, 0], poses)[:, 3:9], columns, atol=1e-6)


def test_the_check_needs_only_torch_torchvision_and_opencv():
    options = ["--image-size", "128", "--device", "cpu", "--chunks", "2", "--json"]
    result = subprocess.run(
        [sys.executable, "-c", BARE_HOST, *options], capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    assert (report["preset"], report["flow"], report["runtime"]) == ("lab", "raft", "torch alone")
    assert list(report["eager"]["stages_ms"]) == ["resize", "rest", "flow", "encoder", "routing", "denoising"]


def test_the_check_fails_past_the_stated_error(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["check", "--preset", "small", "--device", "cpu", "--chunks", "5"])
    assert check.main() == 0
    monkeypatch.setitem(trial.STATED_ERRORS["fp32"], "max_mm", 1e-9)
    assert check.main() == 1
    assert capsys.readouterr().out.strip().endswith("FAILED")


def test_paired_rollouts_count_both_paths(library):
    report = paired_rollouts(Library(library), 1, 1, CPU)
    assert (report["fast_success_rate"], report["eager_success_rate"], report["discordant"]) == (1, 1, 0)


def test_eval_takes_the_eager_path_when_asked(pspl, refused, library):
    command = "eval", "reach-socket", "--task", "reach-socket", "--library", library, "--episodes", 1
    fast, eager = pspl(*command), pspl(*command, "--eager")
    assert fast["success_rate"] == eager["success_rate"] == 1
    assert fast["actions_sha256"] != eager["actions_sha256"]
    assert "leave out --eager" in refused(*command, "--eager", "--ros")
