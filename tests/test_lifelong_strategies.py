"""What defines each strategy of the benchmark, shown with a few steps of real training."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from pspl_bench.lifelong import learner as learner_module
from pspl_bench.lifelong.bases import changed_base
from pspl_bench.lifelong.fingerprint import Agent
from pspl_bench.lifelong.jobs import learner_class
from pspl_bench.lifelong.learner import CPU, Task
from pspl_bench.lifelong.memories import bytes_beyond, copy
from pspl_bench.lifelong.perception import COLOUR_BIAS, colour_start
from pspl_bench.lifelong.strategies.packnet import FREE
from pspl_bench.lifelong.strategies.routing import Routed
from pspl_bench.lifelong.variants import BUILT_IN
from pspl_policy.base import Base, section
from pspl_policy.device import choose_device
from pspl_policy.prompts import COMPONENT_PARTS
from pspl_policy.training import Schedule
from pspl_sim.environment import Environment
from pspl_sim.tasks import get_task
from skill_manager import teaching
from skill_manager.library import SHIPPED_BASE, Library
from skill_manager.loading import Loader
from skill_manager.requests import Lesson

choose_device("cpu")
BASE = Base.load(SHIPPED_BASE)
MATRIX = "layers.0.mlp.1.weight"


@pytest.fixture(scope="module")
def tasks(demonstrations):
    """Three with the same demonstrations, and instructions whose embeddings the base holds."""
    skills, schedule = BASE.info.skills, Schedule(3, 8, 0)
    return [
        Task(index, f"task-{index}", skills[row].instruction, BASE.texts[row], demonstrations, schedule, BASE)
        for index, row in enumerate((0, 4, 5))
    ]


@pytest.fixture(scope="module")
def snapshots(cell):
    """Two in a row, with the arm moved in between."""
    environment = Environment(cell)
    environment.reset(get_task("reach"), 1, "policy")
    policy = Agent(BASE, BASE.network({}, CPU), BASE.texts[0], True).policy()
    for _ in range(4):
        first = environment.observe()
        environment.step(policy.act(first).chunk)
    return first, environment.observe()


@pytest.fixture
def batches(monkeypatch):
    """Every batch that the product's loop is trained on."""
    seen, train = [], learner_module.train

    class Watched:
        def __init__(self, data):
            self.data = data

        def sample(self, *arguments):
            seen.append(self.data.sample(*arguments))
            return seen[-1]

    monkeypatch.setattr(
        learner_module, "train", lambda n, s, data, *rest, **how: train(n, s, Watched(data), *rest, **how)
    )
    return seen


def learn(name, tasks, device=CPU, **options):
    """The strategy as it is after each task."""
    kind, memory, stages = learner_class(name), {}, []
    base = replace(BASE, weights=copy(BASE.weights, device))
    for task in tasks:
        torch.manual_seed(task.index)
        learner = kind(base, kind.defaults | options, copy(memory, device))
        learner.learn(replace(task, device=device))
        memory = copy(learner.memory, CPU)
        stages.append(kind(BASE, kind.defaults | options, memory))
    return stages


def agent(learner, task):
    return Agent(BASE, learner.network(task.index if learner.knows_task else None), task.text, learner.eager)


def actions(policy, snapshots):
    return np.stack([policy.act(snapshot).chunk.base_T_hand for snapshot in snapshots])


def changed(one, other):
    return {name for name in one if not torch.equal(one[name], other[name])}


def rows_of(task, batch):
    return int((batch.inputs.text == task.text).all(1).sum())


@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("default", "joint")])
def test_each_keeps_to_the_budget_and_to_what_it_says_of_itself(name, tasks, snapshots, batches):
    first, second = learn(name, tasks[:2])
    assert [len(batch.actions) for batch in batches] == [8] * 6
    assert any(rows_of(tasks[0], batch) for batch in batches[3:]) == second.rehearses
    before, after = agent(first, tasks[0]), agent(second, tasks[0])
    assert (before.fingerprint() == after.fingerprint()) == second.knows_task
    acted = [
        actions(each.policy(), snapshots)
        for each in (before, after, replace(after, network=BASE.network({}, CPU)))
    ]
    assert not np.array_equal(acted[1], acted[2])
    if second.knows_task:
        np.testing.assert_array_equal(acted[0], acted[1])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", [name for name in BUILT_IN if name not in ("default", "joint")])
def test_each_learns_on_a_gpu_what_it_learns_on_the_cpu(name, tasks, snapshots):
    short = [replace(task, schedule=Schedule(20, 16, 0)) for task in tasks[:2]]
    on_cpu, on_gpu = (agent(learn(name, short, each)[-1], short[1]) for each in (CPU, torch.device("cuda")))
    untaught = replace(on_cpu, network=BASE.network({}, CPU))
    expected, found, before = (actions(each.policy(), snapshots) for each in (on_cpu, on_gpu, untaught))
    assert np.linalg.norm(found - expected) < np.linalg.norm(before - expected) / 2


def test_sequential_fine_tuning_changes_every_weight_and_adds_none(tasks):
    first, second = (section(stage.memory, "network") for stage in learn("sequential", tasks[:2]))
    assert changed(first, second) == {name for name, _ in BASE.network({}, CPU).named_parameters()}


def test_the_baselines_start_their_colours_as_teaching_does(tasks, library, tmp_path, monkeypatch):
    for number in range(4):  # enough episodes for some colours to stand out
        shutil.copytree(tasks[0].demonstrations, tmp_path / "many" / str(number))
    task = replace(tasks[0], demonstrations=tmp_path / "many")
    monkeypatch.setattr(teaching, "embed", lambda _: task.text[None])
    lesson = Lesson(task.name, task.instruction, (task.demonstrations,), steps=1)
    skill = teaching.teach(Library(library), lesson, CPU, lambda _: None)
    taught = Loader(Library(library), CPU).tensors(skill.weights)[f"offset/{COLOUR_BIAS}"]
    start, without = (colour_start(BASE.network({}, CPU), each) for each in (task, tasks[0]))
    assert (start - taught).abs().mean() < 0.2 < (without - taught).abs().mean()


def test_the_shared_head_start_is_the_product_s_and_spares_earlier_instructions(tasks):
    def filters(network, task):
        return network.colours.filters(network.embed_text(task.text))

    base = BASE.network({}, CPU)
    first, second = (stage.network(None) for stage in learn("sequential", tasks[:2], rate=0))
    close = {"atol": 1e-3, "rtol": 0}
    torch.testing.assert_close(
        filters(first, tasks[0]), filters(base, tasks[0]) + colour_start(base, tasks[0]), **close
    )
    torch.testing.assert_close(filters(second, tasks[0]), filters(first, tasks[0]), **close)
    assert (filters(second, tasks[1]) - filters(first, tasks[1])).abs().max() > 0.5


def test_ewc_holds_the_weights_that_mattered_and_is_fine_tuning_without_its_penalty(tasks):
    longer = [tasks[0], replace(tasks[1], schedule=Schedule(50, 4, 1))]
    plain, loose, held = (
        learn("sequential", longer),
        learn("ewc", longer, strength=0),
        learn("ewc", longer, strength=1e5),
    )
    assert not changed(section(plain[1].memory, "network"), section(loose[1].memory, "network"))
    fisher = held[0].memory[f"fisher/{MATRIX}"]
    drifts = [
        (two.memory[f"network/{MATRIX}"] - one.memory[f"network/{MATRIX}"]).abs()
        for one, two in (loose, held)
    ]
    low, high = fisher.quantile(0.05), fisher.quantile(0.9)
    kept = [drifts[1][part].mean() / drifts[0][part].mean() for part in (fisher > high, fisher < low)]
    assert kept[0] < 0.3
    assert kept[0] < kept[1] / 2


@pytest.mark.parametrize("zero", [0, 1])
def test_packnet_freezes_what_a_task_kept_and_releases_the_rest(tasks, zero):
    first, second = learn("packnet", tasks[:2], zero=zero)
    owners = section(second.memory, "owners")
    shares = [(owners[MATRIX] == owner).float().mean() for owner in (0, 1, FREE)]
    assert shares == pytest.approx([0.4, 0.24, 0.36], abs=1e-3)
    old, new = first.network(0).state_dict(), second.network(1).state_dict()
    for name, owner in owners.items():
        assert torch.equal(old[name][owner == 0], new[name][owner == 0])
        assert torch.equal(new[name][owner == FREE], (1 - zero) * BASE.weights[name][owner == FREE])
    assert (old[MATRIX] != new[MATRIX])[owners[MATRIX] == 1].all()


def test_replay_fills_half_of_each_batch_from_a_buffer_within_its_budget(tasks, batches):
    *_, last = learn("replay", tasks, budget=5)
    assert [len(last.memory[f"buffer/{index}/images"]) for index in range(3)] == [5, 5, 5]
    assert [rows_of(tasks[2], batch) for batch in batches[6:]] == [4, 4, 4]
    assert all(sum(rows_of(task, batch) for batch in batches[6:]) for task in tasks[:2])
    replayed = {tuple(row.tolist()) for batch in batches[3:6] for row in batch.actions[4:].flatten(1)}
    assert replayed <= {tuple(row.tolist()) for row in last.memory["buffer/0/actions"].flatten(1)}
    none, plain = learn("replay", tasks[:2], budget=0)[1], learn("sequential", tasks[:2])[1]
    assert not changed(none.memory, plain.memory)


def test_a_progressive_column_reads_the_frozen_ones_before_it(tasks, snapshots):
    first, second = learn("progressive", tasks[:2])
    assert not changed(first.memory, second.memory)
    assert bytes_beyond(BASE, second.memory) > 2 * sum(weight.nbytes for weight in BASE.weights.values())
    whole = actions(agent(second, tasks[1]).policy(), snapshots)
    second.memory["0/proprio.bias"] += 1
    assert not np.array_equal(actions(agent(second, tasks[1]).policy(), snapshots), whole)


def test_clare_routes_without_being_told_and_expands_only_for_what_is_new(tasks):
    def layers(stage):
        return {each.site: each for each in stage.network(None).modules() if isinstance(each, Routed)}

    again = replace(tasks[0], index=2)
    first, second, third = learn("clare", [*tasks[:2], again], rate=1e-5)
    assert not changed(first.memory, third.memory)
    assert len(layers(second)["vision"].adapters) == 2
    texts = BASE.network({}, CPU).embed_text(torch.stack([tasks[1].text, tasks[0].text]))
    assert layers(third)["vision"].choose(texts).tolist() == [1, 0]
    assert {len(layer.discriminators) for layer in layers(third).values()} == {3}
    assert len(layers(third)["vision"].adapters) == 2
    [*_, unmoved] = learn("clare", tasks[:2], threshold=1e12)
    assert {site for site, layer in layers(unmoved).items() if len(layer.adapters) == 2} == {"colours"}


def test_lora_changes_a_matrix_by_a_low_rank_and_adds_no_prompt(tasks):
    weights = learn("lora", tasks[:1])[0].network(0).state_dict()
    assert 0 < torch.linalg.matrix_rank(weights[MATRIX] - BASE.weights[MATRIX], atol=1e-5) <= 16
    assert not changed(weights, BASE.weights).intersection(COMPONENT_PARTS)


def test_a_mixture_adds_an_expert_and_sends_each_token_through_two(tasks):
    first, second = learn("moe", tasks[:2])
    old, new = first.network(0).layers[0].mlp, second.network(1).layers[0].mlp
    assert (len(old.experts), len(new.experts)) == (2, 3)
    assert not changed(old.experts.state_dict(), new.experts.state_dict())
    assert changed(new.experts[2].state_dict(), new.experts[0].state_dict())
    answers = []
    for expert in new.experts:
        expert.register_forward_hook(lambda _, __, answer: answers.append(answer.requires_grad_()))
    new(torch.randn(20, 5, BASE.info.config.width)).sum().backward()
    counted = torch.stack([answer.grad.any(-1) for answer in answers])
    assert counted.shape == (3, 20, 5)
    assert (counted.sum(0) == 2).all()


def test_pspl_adds_two_components_that_every_task_sees_and_nothing_else(tasks, snapshots):
    first, second = learn("pspl", tasks[:2])
    old, new = first.network(None).state_dict(), second.network(None).state_dict()
    assert changed(new, BASE.weights) == set(COMPONENT_PARTS)
    assert all(torch.equal(new[name][:-2], old[name]) for name in COMPONENT_PARTS)
    weights = agent(second, tasks[0]).policy().act(snapshots[0]).prompt_weights
    assert np.count_nonzero(weights) == BASE.info.config.shared_components + 4


def test_joint_training_sees_every_task_for_the_sum_of_their_steps(tasks, batches):
    kind = learner_class("joint")
    kind(BASE, kind.defaults, {}).learn_together(tasks)
    assert len(batches) == 9
    assert all(sum(rows_of(task, batch) for batch in batches[-3:]) for task in tasks)


def test_the_default_acts_as_the_skills_of_a_library_do(tasks, snapshots, library, monkeypatch):
    texts = {task.instruction: task.text[None] for task in tasks}
    monkeypatch.setattr(teaching, "embed", lambda instructions: texts[instructions[0]])  # spares loading CLIP
    first, second = learn("default", tasks[:2])
    assert agent(first, tasks[0]).fingerprint() == agent(second, tasks[0]).fingerprint()
    library = Library(library)
    for task in tasks[:2]:
        lesson = Lesson(task.name, task.instruction, (task.demonstrations,), steps=3)
        skill = library.publish(teaching.teach(library, lesson, CPU, lambda _: None))
        taught = Loader(library, CPU).policy(skill)
        np.testing.assert_array_equal(
            actions(agent(second, task).policy(), snapshots), actions(taught, snapshots)
        )


def test_without_flow_the_prompt_weights_stand_still(tasks, snapshots, tmp_path):
    def moves(base):
        policy = Agent(base, base.network({}, CPU), tasks[0].text, False).policy()
        return not np.array_equal(*(policy.act(snapshot).prompt_weights for snapshot in snapshots))

    blind = changed_base(BASE, {"flow": 0}, (), 0, tmp_path, CPU)
    assert (moves(BASE), moves(blind)) == (True, False)
    assert tasks[0].data.flow.any()
    assert not replace(tasks[0], base=blind).data.flow.any()


def test_a_network_that_cannot_be_walked_is_never_taken_for_another():
    network = BASE.network({}, CPU)
    network.fuse.register_forward_hook(lambda *_: None)
    hooked = Agent(BASE, network, BASE.texts[0], True)
    assert hooked.fingerprint() != hooked.fingerprint()
