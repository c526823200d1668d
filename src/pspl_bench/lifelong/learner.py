"""The interface of a strategy, and the task that it is handed."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import torch
from torch import Tensor

from pspl_bench.lifelong.records import Options
from pspl_data.episode import Episode, find_episodes, read_episode
from pspl_policy.base import Base
from pspl_policy.dataset import Dataset, build_dataset
from pspl_policy.device import training_dtype
from pspl_policy.loss import example_loss, make_example
from pspl_policy.network import Network
from pspl_policy.training import Samples, Schedule, train

CPU = torch.device("cpu")
Tensors = dict[str, Tensor]
Optimizers = Sequence[torch.optim.Optimizer]


@dataclass
class _Trained:
    optimizers: Optimizers
    weights: Callable[[], Tensors]


@dataclass(frozen=True)
class Task:
    """One task of the stream, with its demonstrations and its budget of steps."""

    index: int
    name: str
    instruction: str
    text: Tensor  # the instruction's CLIP embedding
    demonstrations: Path
    schedule: Schedule
    base: Base
    device: torch.device = CPU  # of training; `text` and `data` stay on the CPU

    @cached_property
    def episodes(self) -> list[Episode]:
        size = self.base.info.config.image_size
        return [read_episode(path, size) for path in find_episodes([self.demonstrations])]

    @cached_property
    def data(self) -> Dataset:
        pairs = ((episode, self.instruction) for episode in self.episodes)
        config, flow = self.base.info.config, self.base.flow(self.device)
        return build_dataset(pairs, config, flow, lambda _: self.text[None])

    def fit(
        self,
        network: Network,
        optimizers: Optimizers,
        weights: Callable[[], Tensors] = dict,
        data: Samples | None = None,
        schedule: Schedule | None = None,
    ) -> None:
        """The product's training loop. `weights` gives what stands in for the network's own at each step."""
        strategy, captured = _Trained(optimizers, weights), network.positions.is_cuda
        list(train(network, strategy, data or self.data, schedule or self.schedule, captured=captured))

    def losses(self, network: Network, batches: int, size: int) -> Iterator[Tensor]:
        """The training loss on random batches, with no step taken."""
        generator = torch.Generator().manual_seed(self.schedule.seed)
        for _ in range(batches):
            batch = self.data.sample(size, generator, self.device, training_dtype(self.device))
            yield example_loss(network, {}, make_example(batch, generator, slice(None), size))


class Learner(ABC):
    """A strategy. The first line of its docstring describes it in the report.

    It is made afresh for each task, so all that it keeps must be in `memory`, which is stored, restored and
    counted. An entry named `network/WEIGHT` replaces that weight of the base, and counts only its growth.
    """

    knows_task: ClassVar[bool]
    """Whether it is told, when it runs, which of the learned tasks this is. All get the instruction."""
    rehearses: ClassVar[bool]
    """Whether it trains on samples of earlier tasks."""
    defaults: ClassVar[Options] = {"rate": 1e-3}
    tuned: ClassVar[Mapping[str, float]] = {"rate": 3}
    """Tuning tries each of these options as it is, divided by its factor, and multiplied by it."""
    eager: ClassVar[bool] = True
    """False takes the policy's fast path, which suits only the base's own architecture."""

    def __init__(self, base: Base, options: Options, memory: Tensors) -> None:
        self.base, self.options, self.memory = base, options, memory

    @property
    def device(self) -> torch.device:
        """Where the base's weights and `memory` are: the chosen device to learn, and the CPU to run."""
        return self.base.weights["positions"].device

    @abstractmethod
    def learn(self, task: Task) -> None:
        """Train on `task`, and update `memory`. Torch's global generator has been seeded."""

    @abstractmethod
    def network(self, index: int | None) -> Network:
        """What runs the learned task at `index`, which is None unless the strategy `knows_task`."""

    def remember(self, prefix: object, tensors: Mapping[str, Tensor]) -> None:
        """`pspl_policy.base.section(self.memory, prefix)` gives them back."""
        self.memory |= {f"{prefix}/{name}": tensor.detach().clone() for name, tensor in tensors.items()}
