"""The tasks: an instruction, a scene, a script and a success check each."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from pspl_data.actions import Chunk
from pspl_data.errors import PsplError
from pspl_data.poses import Array
from pspl_sim import checks, scripts
from pspl_sim.operator import Operator, Steps
from pspl_sim.scene import SOCKET_HEIGHT
from pspl_sim.twin import Twin

HOLD = 1.0
"""Seconds for which the success check must go on holding once a run has ended."""


@dataclass(frozen=True)
class Task:
    instruction: str
    script: Callable[[Operator], Steps]
    check: Callable[[Twin], bool]
    time_limit: float
    drawer: tuple[float, float] | None = None  # how far it stands open at first; None: no cabinet

    def demonstrate(self, twin: Twin, base_T_hand: Array, seed: int) -> Iterator[Chunk]:
        """One single-action chunk for each period, stamped with the twin's clock."""
        operator = Operator(twin, base_T_hand, np.random.default_rng([seed, 1]))
        for steps in (self.script(operator), operator.rest()):
            for _ in steps:
                yield Chunk(twin.time, operator.base_T_target[None], np.array([operator.closed]))


def _hover(instruction: str, name: str) -> Task:
    return Task(instruction, partial(scripts.hover, name=name), partial(checks.hovering, name=name), 10)


def _lift(instruction: str, name: str) -> Task:
    return Task(instruction, partial(scripts.lift, name=name), partial(checks.lifted, name=name), 15)


def _push(instruction: str, name: str, pad: str) -> Task:
    return Task(
        instruction, partial(scripts.push, name=name, pad=pad), partial(checks.pushed, name=name, pad=pad), 15
    )


def _place(
    instruction: str, name: str, goal: str, level: float, tolerance: float, aim: float = 0.004
) -> Task:
    script = partial(scripts.place, name=name, goal=goal, level=level, tolerance=aim)
    return Task(
        instruction,
        script,
        partial(checks.placed, name=name, goal=goal, level=level, tolerance=tolerance),
        20,
    )


PRETRAINING = {
    "lift-red": _lift("lift the red cube", "red"),
    "lift-green": _lift("lift the green cube", "green"),
    "lift-peg": _lift("lift the yellow peg", "peg"),
    "lift-bar": _lift("lift the orange bar", "bar"),
    "reach-socket": _hover("reach above the purple socket", "socket"),
    "push-green": _push("push the green cube onto the cyan pad", "green", "cyan_pad"),
    "green-to-tray": _place("put the green cube in the white tray", "green", "tray", 0.0, 0.035),
    "peg-to-pad": _place("stand the yellow peg on the black pad", "peg", "black_pad", 0.0, 0.025),
    "cover-socket": _place(
        "cover the purple socket with the blue cube", "blue", "socket", SOCKET_HEIGHT, 0.015
    ),
    "close-drawer": Task(
        "close the drawer",
        scripts.close_drawer,
        partial(checks.drawer_within, low=-1, high=0.01),
        15,
        (0.05, 0.08),
    ),
}

HELD_OUT = {
    "reach": _hover("reach above the blue cube", "blue"),
    "push": _push("push the blue cube onto the black pad", "blue", "black_pad"),
    "pick-place": _place("put the red cube in the white tray", "red", "tray", 0.0, 0.035),
    "stack": _place("stack the red cube on the green cube", "red", "green", 0.04, 0.02),
    "insert": _place("insert the yellow peg into the purple socket", "peg", "socket", 0.0, 0.006, aim=0.003),
    "open-drawer": Task(
        "open the drawer",
        scripts.open_drawer,
        partial(checks.drawer_within, low=0.06, high=1),
        20,
        (0.0, 0.01),
    ),
    "turn-bar": Task(
        "turn the orange bar sideways",
        partial(scripts.turn_sideways, name="bar"),
        partial(checks.sideways, name="bar"),
        20,
    ),
    "lift-blue": _lift("lift the blue cube", "blue"),
    "peg-to-tray": _place("stand the yellow peg in the white tray", "peg", "tray", 0.0, 0.035),
    "stack-blue": _place("stack the blue cube on the red cube", "blue", "red", 0.04, 0.02),
}

TASKS = PRETRAINING | HELD_OUT


def get_task(name: str) -> Task:
    if name not in TASKS:
        raise PsplError(f"unknown task {name[:80]!r}: choose from {', '.join(TASKS)}")
    return TASKS[name]


def scene_seed(purpose: Literal["demonstration", "evaluation"], seed: int, index: int) -> int:
    """Odd for evaluation and even for demonstrations, so that no `seed` evaluates on a trained scene."""
    if seed < 0:
        raise PsplError(f"the seed must not be negative, but is {seed}")
    state = int(np.random.SeedSequence([seed, index]).generate_state(1, np.uint64)[0])
    return state & ~1 | (purpose == "evaluation")
