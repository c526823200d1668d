"""The one training loop. A strategy says which weights it changes."""

import math
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor

from pspl_policy.augmentation import Batch
from pspl_policy.capture import Captured, Stage
from pspl_policy.device import keep_freed_memory, training_dtype
from pspl_policy.loss import Example, example_loss, make_example
from pspl_policy.network import Network
from pspl_policy.team import ALONE, Team

WARM_UP = 0.03
_Item = TypeVar("_Item")


class Strategy(Protocol):
    optimizers: Sequence[torch.optim.Optimizer]

    def weights(self) -> dict[str, Tensor]:
        """What stands in for the network's own weights, computed from the trained parameters."""


class Samples(Protocol):
    def sample(
        self, size: int, generator: torch.Generator, device: torch.device, dtype: torch.dtype
    ) -> Batch:
        """A random batch that depends on `generator` alone."""


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch_size: int
    seed: int


def train(
    network: Network,
    strategy: Strategy,
    data: Samples,
    schedule: Schedule,
    start: int = 0,
    team: Team = ALONE,
    ahead: int = 0,
    captured: bool = False,
) -> Iterator[float]:
    """Behavioural cloning. Yields the loss after each step.

    Each step's randomness depends only on the seed and its number, so a resumed run repeats an unbroken one.
    In a `team`, `data` gives this process's share of each batch, and all make the update of the whole.
    A thread prepares `ahead` batches while a step is computed. With `captured`, the gradients come from one
    CUDA graph, so neither the network nor `strategy.weights` may branch on a tensor or read the host's.
    """
    device = network.positions.device
    dtype = training_dtype(device)
    keep_freed_memory()
    groups = [group for optimizer in strategy.optimizers for group in optimizer.param_groups]
    parameters = [parameter for group in groups for parameter in group["params"]]

    def prepare(step: int) -> Example:
        seed = int(np.random.default_rng([schedule.seed, step]).integers(2**62))
        generator = torch.Generator().manual_seed(seed)
        batch = data.sample(schedule.batch_size, generator, device, dtype)
        return make_example(batch, generator, team.share(schedule.batch_size), schedule.batch_size)

    def differentiate(*example: Tensor) -> Tensor:
        for optimizer in strategy.optimizers:
            optimizer.zero_grad()
        loss = example_loss(network, strategy.weights(), Example(*example))
        loss.backward()
        return loss.detach()

    steps = range(start, schedule.steps)
    stage: Stage = Captured(differentiate, prepare(start)) if captured else differentiate
    examples = _in_advance(prepare, steps, ahead) if ahead else map(prepare, steps)
    for step, example in enumerate(examples, start):
        loss = stage(*example)
        team.average(
            [loss, *(each.grad for each in parameters if each.grad is not None)], schedule.batch_size
        )
        torch.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True, foreach=True)
        value, progress = loss.item(), (step + 1) / schedule.steps  # read while the device is idle anyway
        rate = min(1.0, progress / WARM_UP) * (1 + math.cos(math.pi * step / schedule.steps)) / 2
        for group in groups:
            group["lr"] = rate * group.setdefault("peak_lr", group["lr"])
        for optimizer in strategy.optimizers:
            optimizer.step()
        yield value


def _in_advance(make: Callable[[int], _Item], steps: range, ahead: int) -> Iterator[_Item]:
    with ThreadPoolExecutor(1) as thread:
        coming = deque(thread.submit(make, step) for step in steps[:ahead])
        for step in steps[ahead:]:
            coming.append(thread.submit(make, step))
            yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()
