"""What every subcommand shares: results on standard output, progress on standard error."""

import importlib.util
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

from rich.console import Console
from rich.table import Table
from tqdm import tqdm

from pspl_data.errors import PsplError
from skill_manager.requests import Progress, Report

Device = Literal["auto", "cpu", "cuda"]
MAX_EPISODES = 100_000
_Item = TypeVar("_Item")
_shown: list[Any] = []


@dataclass(frozen=True, kw_only=True)
class Command:
    json: bool = False
    """Print one JSON document on standard output."""

    def run(self) -> None:
        raise NotImplementedError

    def show(self, document: Any, *text: str | Table) -> None:
        """Print the result: `document` for programs, or `text` for people."""
        if self.json:
            if not _shown:  # an error after the result must not add a second document
                print(json.dumps(document, default=str), file=sys.__stdout__, flush=True)
                _shown.append(document)
            return
        console = Console(file=sys.__stdout__, markup=False, emoji=False, highlight=False)
        for part in text:
            console.print(part, soft_wrap=isinstance(part, str))


def table(rows: Sequence[Mapping[str, Any]]) -> Table:
    result = Table(*(heading.replace("_", " ") for heading in rows[0]))
    for row in rows:
        result.add_row(*map(str, row.values()))
    return result


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def bar(stage: str, total: int | None, items: Iterable[_Item] | None = None) -> "tqdm[Any]":
    return tqdm(items, stage, total, mininterval=0.2 if sys.stderr.isatty() else 10)


@contextmanager
def progress_bars() -> Iterator[Report]:
    """A bar for each stage that is reported."""
    bars: dict[str, tqdm[Any]] = {}

    def report(progress: Progress) -> None:
        if progress.stage not in bars:
            bars[progress.stage] = bar(progress.stage, progress.total)
        shown = bars[progress.stage]
        if progress.loss:
            shown.set_postfix(loss=f"{progress.loss:.4f}", refresh=False)
        shown.update(progress.done - shown.n)
        if progress.done == progress.total:
            shown.close()

    try:
        yield report
    finally:
        for each in bars.values():
            each.close()


def check_episodes(count: int) -> None:
    if not 0 < count <= MAX_EPISODES:
        raise PsplError(f"--episodes must be from 1 to {MAX_EPISODES}, not {count}")


def require_ros() -> None:
    if not all(importlib.util.find_spec(name) for name in ("rclpy", "pspl_ros", "pspl_interfaces")):
        raise PsplError("this command needs the ROS nodes: source the colcon workspace, or install pspl-ros")
