"""`pspl bench lifelong`."""

import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pspl_cli.command import Command, say, table
from pspl_data.errors import PsplError
from skill_manager.library import SHIPPED_BASE, Library
from skill_manager.requests import MAX_STEPS

if TYPE_CHECKING:
    from pspl_bench.lifelong.folder import Folder
    from pspl_bench.lifelong.plan import Request

SEEDS, TUNING_SEEDS = 10, 2
MAX_COUNT = 100_000
StudyName = Literal["task-count", "replay-budget", "flow", "prompt-count", "pretrained-prompts", "conditions"]


@dataclass(frozen=True, kw_only=True)
class Lifelong(Command):
    """Compare strategies for learning one task after another. Run the same command again to resume."""

    out: Path
    """The folder for the raw results and report.html."""
    strategies: str | None = None
    """With commas between: sequential, ewc, packnet, replay, progressive, clare, lora, moe, pspl, default,
    joint, an entry point's name or module:Class. Options follow a +, as in replay+budget=25. Unless chosen:
    all, or the study's own."""
    seeds: int | None = None
    """How many. Unless chosen: 10, or 2 with --tune."""
    first_seed: int = 0
    """Give each machine its own seeds, then --merge their folders."""
    tasks: int | None = None
    """How many tasks of the order are learned. Unless chosen: 5, or 10 in the task-count study."""
    order: str | None = None
    """Tasks, with commas between. Unless chosen: the world's held-out ones."""
    study: StudyName | None = None
    """Run this study of the strategies, not their comparison."""
    tune: bool = False
    """Choose learning rates on two tasks and separate seeds, and write them to rates.json in --out."""
    rates: Path | None = None
    """A rates.json from --tune. Without it, the rates are untuned."""
    merge: tuple[Path, ...] = ()
    """Run nothing: add these folders' results to --out, and write its report."""
    demonstrations: int = 20
    """For each task."""
    rollouts: int = 30
    """For each cell of the success matrix."""
    steps: int | None = None
    """Optimiser steps for each task. Unless chosen: as in `pspl teach`."""
    processes: int | None = None
    """Each has one thread. Unless chosen: one for each core."""
    device: Literal["cpu", "cuda"] = "cpu"
    """Where the strategies learn. Rollouts always run on the CPU."""
    library: Path | None = None
    """A library whose base is used in place of the shipped one. It is not changed."""
    world: str = "twin"
    """twin, robosuite, libero or mimicgen; or another simulator as an entry point's name or module:Class."""
    data: Path | None = None
    """Holds a folder of episodes for each task, named after it. Each seed draws its demonstrations from
    those. Unless chosen: scripted ones are recorded."""
    pretraining_data: tuple[Path, ...] = ()
    """Folders of episodes, for the bases that the prompt-count study pretrains."""
    pretraining_steps: int | None = None
    """For those bases. Unless chosen: as in `pspl pretrain`."""

    def run(self) -> None:
        self._check()
        if self.merge:
            self._merge()
            return
        from pspl_bench.lifelong.plan import plan
        from pspl_bench.lifelong.report import write_report
        from pspl_bench.lifelong.runner import run_jobs
        from pspl_bench.lifelong.summary import document
        from pspl_bench.lifelong.tuning import RATES, choose

        request = self._request()
        folder, jobs = plan(request)
        try:
            failures = run_jobs(jobs, self.processes or len(os.sched_getaffinity(0)))
        finally:
            say(f"wrote {write_report(folder)}")
        rates = choose(folder, request.seeds) if self.tune else None
        if failures:
            raise PsplError(f"{'; '.join(failures)}. All else is kept, and the same command resumes")
        if rates:
            chosen = rates.model_dump()["strategies"]
            rows = [{"strategy": name} | choice for name, choice in chosen.items()]
            self.show(chosen, table(rows), f"measure with --rates {self.out / RATES}")
            return
        asked = {(job.method.label, job.seed) for job in jobs}
        runs = [run for run in folder.runs() if (run.method.label, run.seed) in asked]
        self._show(folder, document(runs, folder.settings.order[: jobs[0].tasks]))

    def _check(self) -> None:
        counts = ("seeds", "tasks", "demonstrations", "rollouts", "processes")
        limits = dict.fromkeys(counts, (1, MAX_COUNT)) | {
            "first_seed": (0, MAX_COUNT),
            "steps": (1, MAX_STEPS),
        }
        for name, (least, most) in limits.items():
            if (value := getattr(self, name)) is not None and not least <= value <= most:
                raise PsplError(f"--{name.replace('_', '-')} must be from {least} to {most}, not {value}")
        for name, others in (
            ("merge", ("tune", "study", "strategies")),
            ("tune", ("study", "rates", "tasks")),
        ):
            if getattr(self, name) and (clashes := [other for other in others if getattr(self, other)]):
                raise PsplError(f"--{name} cannot be combined with --{clashes[0]}")

    def _request(self) -> "Request":
        from pspl_bench.lifelong.plan import Request

        library = Library(self.library) if self.library else None
        count = self.seeds or (TUNING_SEEDS if self.tune else SEEDS)
        options = {each.name: getattr(self, each.name) for each in fields(Request) if each.name != "base"}
        options |= {
            "base": library.object(library.base) if library else SHIPPED_BASE,
            "strategies": _listed(self.strategies),
            "order": _listed(self.order),
            "seeds": range(self.first_seed, self.first_seed + count),
        }
        return Request(**options)

    def _merge(self) -> None:
        from pspl_bench.lifelong.folder import merge
        from pspl_bench.lifelong.report import write_report
        from pspl_bench.lifelong.summary import document

        folder = merge(self.merge, self.out)
        say(f"wrote {write_report(folder)}")
        runs = folder.runs()
        count = self.tasks or min((count for run in runs for count in run.streams), default=1)
        self._show(folder, document(runs, folder.settings.order[:count]))

    def _show(self, folder: "Folder", results: dict[str, dict[str, Any]]) -> None:
        rows = [
            {"strategy": label, "seeds": len(each["seeds"])}
            | {name: _figure(each[name]) for name in ("average_accuracy", "forgetting")}
            | {
                name: _figure(value)
                for name, value in each["conditions"].items()
                if self.study == "conditions"
            }
            | {"rates": each["tuning"]}
            for label, each in results.items()
        ]
        self.show(results, table(rows) if rows else f"no run in {folder.path} has finished")


def _listed(text: str | None) -> list[str] | None:
    return None if text is None else [part.strip() for part in text.split(",")]


def _figure(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"
