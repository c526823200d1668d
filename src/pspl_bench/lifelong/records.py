"""The raw results, as they are stored."""

from typing import Annotated, Literal

from pydantic import Field

from pspl_data.signature import Strict

FORMAT = 1
NOMINAL = "nominal"
"""The condition in which the demonstrations were recorded."""

Options = dict[str, float]
Tuning = Literal["untuned", "tuned", "product's"]


class Settings(Strict):
    """What all the runs of one folder share."""

    format: int = FORMAT
    release: str
    code: str = ""  # the hash of our own that records, learns or rolls out
    world: str
    world_code: str = ""  # the hash of a world from outside the package
    data: str = ""  # the hash of the names and sizes of given demonstrations; empty for scripted ones
    order: tuple[str, ...]  # of the tasks; a stream is the first so many
    base: str
    steps: int
    batch_size: int
    demonstrations: int
    rollouts: int
    seed_offset: int  # added to a run's seed, for its scenes and its training
    device: Literal["cpu", "cuda"] = "cpu"  # of learning


class Cell(Strict):
    """One policy on one task."""

    outcomes: Annotated[str, Field(pattern="^[01]+$")]  # 1 for each rollout that succeeded
    fingerprint: str

    @property
    def success(self) -> float:
        return self.outcomes.count("1") / len(self.outcomes)


class Stage(Strict):
    """A strategy after some number of tasks."""

    memory: str = ""  # the hash of all that it keeps
    bytes: int = 0  # that it keeps beyond the base
    seconds: float = 0.0  # of processor time, to learn this stage
    cells: dict[str, dict[str, Cell]] = Field(default_factory=dict)  # by condition and task
    prompt_weights: dict[str, list[list[float]]] = Field(default_factory=dict)  # by task: [step][component]


class Method(Strict):
    """A strategy with its options."""

    label: str
    strategy: str
    options: Options
    code: str = ""  # the hash of a strategy from outside the package
    about: str
    knows_task: bool
    rehearses: bool
    at_once: bool
    tuning: Tuning


class Run(Strict):
    """One method on one seed."""

    format: int = FORMAT
    method: Method
    seed: int
    streams: list[int] = Field(default_factory=list)  # the numbers of tasks that were asked for and finished
    stages: dict[int, Stage] = Field(default_factory=dict)  # by the number of tasks learned


def differences(held: Strict, wanted: Strict) -> str:
    ours, theirs = held.model_dump(), wanted.model_dump()
    return "; ".join(f"{key} is {ours[key]}, not {theirs[key]}" for key in ours if ours[key] != theirs[key])
