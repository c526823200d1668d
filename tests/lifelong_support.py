"""A strategy and a world from outside the package, as a user would write them."""

import os
import time
from pathlib import Path

import torch

from pspl_bench.lifelong.learner import Learner
from pspl_bench.lifelong.twin import TwinWorld
from pspl_bench.rollouts import Outcome
from pspl_policy.base import section
from pspl_sim.tasks import get_task


class Head(Learner):
    """Trains the <b>last</b> layer & nothing else."""

    knows_task, rehearses = False, False

    def learn(self, task):
        network = self.network(None)
        head = dict(network.clean.requires_grad_(True).named_parameters("clean"))
        task.fit(network, [torch.optim.AdamW(head.values(), self.options["rate"])])
        self.remember("network", head)

    def network(self, index):
        return self.base.network(section(self.memory, "network"), self.device)


class Switching(Learner):
    """Changes no weight, but a plain attribute of the network, as routing might."""

    knows_task, rehearses = True, False

    def learn(self, task):
        self.memory["learned"] = torch.tensor(task.index + 1)

    def network(self, index):
        network = self.base.network({}, self.device)
        network.route_to = int(self.memory["learned"])
        return network


class Failing(Head):
    def learn(self, task):
        raise ValueError("it diverged")


class Glance(TwinWorld):
    """Each demonstration is a copy of one, and a rollout is a few steps. It logs its calls to $GLANCE/log."""

    order = ("reach", "push", "stack", "insert")
    tuning_order = ("lift-blue", "stack-blue")

    def record(self, task, count, seed, folder, image_size):
        self._log("record", task, seed)
        folder.mkdir(exist_ok=True)
        for index in range(count):
            (folder / f"{index}.mcap").write_bytes((self._home / "episode.mcap").read_bytes())

    def roll_out(self, policy, task, seed, index, condition):
        self._log("roll_out", task, seed, condition)
        while task == "push" and (self._home / "hold").exists():
            time.sleep(0.05)
        environment = self.environment(condition)
        environment.reset(get_task(task), seed + index, "policy")
        policy.reset(index)
        for _ in range(3):
            chunk = policy.act(environment.observe()).chunk
            environment.step(chunk)
        return Outcome(bool(int(1e6 * chunk.base_T_hand[-1, 0]) % 2), False, environment.time)

    @property
    def _home(self):
        return Path(os.environ["GLANCE"])

    def _log(self, *words):
        with (self._home / "log").open("a") as log:
            print(*words, file=log)
