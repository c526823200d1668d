"""Runs and demonstrations on the twin through the node graph, in real time."""

from pspl_bench.rollouts import Outcome
from pspl_data.errors import PsplError
from pspl_ros.client import Client
from pspl_sim.tasks import get_task


def roll_out(client: Client, skill: str, task: str, seed: int) -> Outcome:
    client.require("twin/reset", task=task, seed=seed)
    run = client.call(
        "run_skill", skill=skill, time_limit=float(get_task(task).time_limit), seed=seed % 2**32
    )
    if not run.seconds:  # it was refused, which says nothing about the skill
        raise PsplError(run.message)
    return Outcome(client.call("twin/judge").success, run.success, run.seconds)


def record(client: Client, task: str, seed: int) -> bool:
    """Record one scripted demonstration, and keep it if it succeeded."""
    client.require("twin/reset", task=task, seed=seed)
    client.require("start_episode", skill=task, instruction=get_task(task).instruction)
    success = client.call("twin/demonstrate").success and client.call("twin/judge").success
    client.require("stop_episode", discard=not success)
    return bool(success)
