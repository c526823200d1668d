"""`pspl bench lifelong`, with tiny counts: on the twin, and on a world whose rollouts are three steps."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import get_args

import numpy as np
import psutil
import pytest
from conftest import PSPL, contents

from pspl_bench.lifelong.folder import Folder
from pspl_bench.lifelong.metrics import TITLES
from pspl_bench.lifelong.studies import STUDIES
from pspl_bench.lifelong.twin import TwinWorld
from pspl_cli.bench_lifelong import Lifelong, StudyName
from pspl_data.errors import PsplError
from pspl_sim.tasks import get_task

HEAD, GLANCE = "lifelong_support:Head", "lifelong_support:Glance"
TINY = {
    "world": GLANCE,
    "seeds": 1,
    "tasks": 2,
    "steps": 2,
    "demonstrations": 1,
    "rollouts": 2,
    "processes": 1,
}
EDITED = """
import torch
from lifelong_support import Switching

class Layer(torch.nn.Module):
    def forward(self, x):
        return {}

class Mine(Switching):
    def network(self, index):
        network = super().network(index)
        network.clean = torch.nn.Sequential(network.clean, Layer())
        return network
"""


@pytest.fixture(autouse=True)
def glance(tmp_path, demonstrations, monkeypatch):
    """The world's calls since this was last asked."""
    shutil.copy(next(demonstrations.glob("*.mcap")), tmp_path / "episode.mcap")
    monkeypatch.setenv("GLANCE", str(tmp_path))

    def calls():
        (log := tmp_path / "log").touch()
        lines = [line.split() for line in log.read_text().splitlines()]
        log.unlink()
        return lines

    return calls


@pytest.fixture
def bench(tmp_path, monkeypatch):
    """The command in this process, which spares its start-up. Returns its JSON document."""
    shown = []
    monkeypatch.setattr(Lifelong, "show", lambda _, document, *text: shown.append(document))

    def run(out="out", **options):
        Lifelong(out=tmp_path / out, **TINY | options).run()
        return json.loads(json.dumps(shown.pop(), allow_nan=False))

    return run


def results(folder):
    """All but the times."""
    return [run.model_dump(exclude={"stages": {"__all__": {"seconds"}}}) for run in Folder(folder).runs()]


def test_the_documented_command_on_the_twin(pspl, tmp_path):
    tiny = (
        "--order",
        "reach,lift-blue",
        "--steps",
        2,
        "--demonstrations",
        1,
        "--rollouts",
        1,
        "--processes",
        1,
    )
    result = pspl(
        "bench",
        "lifelong",
        "--strategies",
        "sequential,default",
        "--seeds",
        1,
        "--out",
        tmp_path / "a b",
        *tiny,
    )
    assert list(result) == ["sequential", "default"]
    for each in result.values():
        assert all(isinstance(each[name], float) for name in TITLES)
        assert each["seeds"] == [0]
    assert result["default"]["forgetting"] == 0
    assert result["sequential"]["bytes_per_skill"] < 10_000 < result["default"]["bytes_per_skill"]
    assert [(each["knows_task"], each["tuning"]) for each in result.values()] == [
        (False, "untuned"),
        (True, "product's"),
    ]
    assert "<polyline" in (tmp_path / "a b" / "report.html").read_text()


def test_only_what_a_metric_needs_and_has_changed_is_rolled_out(bench, glance, tmp_path):
    def cells():
        return Counter(line[0] for line in glance())

    bench(strategies="lora", tasks=3)
    assert cells() == {"record": 3, "roll_out": 2 * (3 + 3)}  # the base on each task, and each adapter once
    bench(strategies="sequential", tasks=2)
    assert cells() == {"roll_out": 2 * (3 + 1)}  # the base on the first task is known already
    bench(strategies="sequential,lora", tasks=3)
    assert cells() == {"roll_out": 2 * (1 + 3)}  # the shorter stream is this one's beginning
    joint = bench(strategies="joint", tasks=3)["joint"]
    assert cells() == {"roll_out": 2 * 3}
    assert (joint["forgetting"], joint["rehearses"]) == (None, True)
    bench(strategies="lifelong_support:Switching", tasks=3)
    assert cells() == {"roll_out": 2 * 6}  # although it is told the task, and its weights are the base's
    assert "Number of tasks" not in (tmp_path / "out" / "report.html").read_text()
    assert len(bench(strategies="lora", study="task-count", tasks=None)["lora"]["tasks"]) == 4
    assert cells() == {"record": 1, "roll_out": 2}
    assert "Number of tasks" in (tmp_path / "out" / "report.html").read_text()


def test_a_killed_parallel_run_resumes_to_the_same_results(bench, glance, tmp_path):
    options = TINY | {"strategies": "ewc", "seeds": 2, "processes": 2, "out": tmp_path / "out"}
    command = [PSPL, "bench", "lifelong", *(f"--{name}={value}" for name, value in options.items())]
    (tmp_path / "hold").touch()
    with subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(Path(__file__).parent)}) as process:
        try:
            log, deadline = tmp_path / "log", time.monotonic() + 300
            while not (log.exists() and log.read_text().count("roll_out push") == 2):
                assert process.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
            workers = psutil.Process(process.pid).children()
        finally:
            process.kill()
    deadline = time.monotonic() + 60
    while any(worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE for worker in workers):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    (tmp_path / "hold").unlink()
    glance()
    learned = {path: path.stat().st_mtime_ns for path in (tmp_path / "out").rglob("1.safetensors")}
    resumed = bench(strategies="ewc", seeds=2)
    assert len(learned) == 2
    assert learned == {path: path.stat().st_mtime_ns for path in learned}
    assert Counter(line[0] for line in glance()) == {"record": 2, "roll_out": 2 * 2 * 3}
    for seed in (0, 1):
        bench(f"machine {seed}", strategies="ewc", first_seed=seed)
    merged = bench("merged", merge=(tmp_path / "machine 0", tmp_path / "machine 1"))
    assert results(tmp_path / "merged") == results(tmp_path / "out")
    assert merged["ewc"]["seeds"] == resumed["ewc"]["seeds"] == [0, 1]
    assert len({run.stages[1].memory for run in Folder(tmp_path / "out").runs()}) == 2


def test_other_settings_and_other_weights_are_refused(bench, tmp_path):
    bench(strategies=HEAD, tasks=1)
    out, before = tmp_path / "out", contents(tmp_path / "out")
    with pytest.raises(PsplError, match="its rollouts is 2, not 3"):
        bench(strategies=HEAD, rollouts=3)
    other = shutil.copytree(out, tmp_path / "other", ignore=shutil.ignore_patterns("work"))
    [file] = (other / "runs").iterdir()
    file.write_text(file.read_text().replace(Folder(out).runs()[0].stages[1].memory, "0"))
    with pytest.raises(PsplError, match="different weights"):
        bench(merge=(other,))
    assert contents(out) == before
    with pytest.raises(PsplError, match="other weights than this machine learns"):
        bench("other", strategies=HEAD)
    file.write_text(file.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(PsplError, match="upgrade PSPL"):
        bench(merge=(other,))


def test_results_of_other_code_are_never_reused(bench, glance, tmp_path, monkeypatch):
    def run(layer):
        (tmp_path / "edited.py").write_text(EDITED.format(layer))
        monkeypatch.delitem(sys.modules, "edited", raising=False)
        bench(strategies="edited:Mine", tasks=1)
        return Counter(line[0] for line in glance())["roll_out"]

    monkeypatch.syspath_prepend(tmp_path)
    assert run("x") == 2 * 2
    with pytest.raises(PsplError, match=r"holds edited:Mine with other settings: its code is"):
        run("0.5 * x")
    shutil.rmtree(tmp_path / "out" / "runs")
    assert run("0.5 * x") == 2  # the weights are as before, and the base's cell still holds
    settings = tmp_path / "out" / "settings.json"
    settings.write_text(settings.read_text().replace(Folder(tmp_path / "out").settings.code, "older"))
    with pytest.raises(PsplError, match="its code is older"):
        bench(strategies="lora")


def test_tuning_overwrites_no_rates_of_another_run(bench, tmp_path):
    (tmp_path / "rates.json").write_text("somebody's")
    with pytest.raises(PsplError, match="would overwrite"):
        bench(".", strategies=HEAD, tune=True, tasks=None)
    assert (tmp_path / "rates.json").read_text() == "somebody's"


def test_a_strategy_plugs_in_by_entry_point_and_a_failure_spares_the_rest(bench, tmp_path, monkeypatch):
    (package := tmp_path / "site" / "mine-1.dist-info").mkdir(parents=True)
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: mine\nVersion: 1\n")
    (package / "entry_points.txt").write_text(f"[pspl.strategies]\nhead = {HEAD}\n")
    monkeypatch.syspath_prepend(package.parent)
    with pytest.raises(PsplError, match="Failing on seed 0: it diverged"):
        bench(strategies="lifelong_support:Failing,head+rate=1e-2")
    page = (tmp_path / "out" / "report.html").read_text()
    assert "<th>head+rate=0.01</th>" in page
    assert "the &lt;b&gt;last&lt;/b&gt; layer &amp; nothing" in page
    assert not any(word in page for word in ("<script", "<link", "src=", "http"))


def test_tuning_keeps_to_its_own_tasks_and_seeds_and_its_rates_are_used(bench, glance, tmp_path):
    choice = bench("tuning", strategies=f"{HEAD},default", tune=True, tasks=None)[HEAD]
    tuning = glance()
    runs = Folder(tmp_path / "tuning").runs()
    scores = {
        run.method.options["rate"]: np.mean(
            [cell.success for cell in run.stages[2].cells["nominal"].values()]
        )
        for run in runs
    }
    assert sorted(scores) == [0.00033, 0.001, 0.003]
    assert scores[choice["options"]["rate"]] == choice["average_accuracy"] == max(scores.values())
    rates = tmp_path / "tuning" / "rates.json"
    result = bench(strategies=HEAD, rates=rates)[HEAD]
    assert (result["options"], result["tuning"]) == (choice["options"], "tuned")
    assert not {word for line in tuning for word in line[1:3]} & {
        word for line in glance() for word in line[1:3]
    }
    with pytest.raises(PsplError, match=r"its (options is {.*}; )?tuning is tuned, not untuned"):
        bench(strategies=HEAD)
    with pytest.raises(PsplError, match="tuned with steps 2, not 3"):
        bench("other", strategies=HEAD, rates=rates, steps=3)


def test_the_studies(bench, demonstrations, tmp_path):
    assert set(get_args(StudyName)) == set(STUDIES)
    small = {"tasks": 1, "rollouts": 1, "strategies": "pspl"}
    assert len(bench(study="replay-budget", tasks=1, rollouts=1)) == 6
    assert list(bench(study="pretrained-prompts", **small)) == ["pspl", "pspl+shared=0"]
    assert list(bench(study="conditions", **small)["pspl+flow=0"]["conditions"]) == ["camera", "lighting"]
    bench(study="flow", **small)
    bench(study="prompt-count", pretraining_data=(demonstrations,), pretraining_steps=1, **small)
    runs = {run.method.label: run for run in Folder(tmp_path / "out").runs()}
    traces = [np.array(runs[label].stages[1].prompt_weights["reach"]) for label in ("pspl", "pspl+flow=0")]
    assert [np.ptp(trace, axis=0).any() for trace in traces] == [True, False]
    assert (
        len(
            {
                run.stages[1].cells["nominal"]["reach"].fingerprint
                for run in runs.values()
                if run.method.strategy == "pspl"
            }
        )
        == 7
    )
    page = (tmp_path / "out" / "report.html").read_text()
    assert all(study.title in page for name, study in STUDIES.items() if name != "task-count")
    assert "Prompt weights over time" in page


def test_each_changed_condition_changes_what_it_names():
    world, frames = TwinWorld(), {}
    for condition in ("nominal", *world.conditions):
        world.environment(condition).reset(get_task("stack"), 1, "policy")
        frames[condition] = world.environment(condition).observe().frames
    assert [
        np.array_equal(frames["camera"][role], frames["nominal"][role]) for role in ("front", "wrist")
    ] == [False, True]
    assert frames["lighting"]["wrist"].mean() < 0.9 * frames["nominal"]["wrist"].mean()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strategies": "sequental"}, "choose from .*sequential"),
        ({"strategies": "lora,"}, "name must have"),
        ({"strategies": "absent:Mine"}, "cannot load"),
        ({"strategies": "pathlib:Path"}, "not a subclass"),
        ({"strategies": "lora+budget=3"}, "no option 'budget'"),
        ({"strategies": "lora+rate=nan"}, "a number"),
        ({"strategies": "lora+flow=0.5"}, "whole number"),
        ({"strategies": "packnet+pruned=1"}, "below 1"),
        ({"study": "prompt-count"}, "--pretraining-data"),
        ({"seeds": 0}, "--seeds must be"),
        ({"tasks": 5}, "at most 4"),
        ({"order": "reach,reach"}, "twice"),
        ({"order": "juggle"}, "unknown task"),
        ({"tune": True}, "cannot be combined"),
        ({"merge": (Path("absent"),)}, "holds no results"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(bench, tmp_path, options, message):
    with pytest.raises(PsplError, match=message):
        bench(**options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["measured", "attempts"])
def test_the_docs_give_the_accuracies_of_the_committed_results(name, pspl, tmp_path):
    root = Path(__file__).parents[1]
    page = (root / "docs" / "lifelong-results.md").read_text()
    results = pspl("bench", "lifelong", "--merge", root / "benchmarks" / "lifelong" / name, "--out", tmp_path)
    assert results["default"]["forgetting"] == 0
    assert [label for label, each in results.items() if f"{each['average_accuracy']:.3f}" not in page] == []
