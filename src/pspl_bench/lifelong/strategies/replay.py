"""Experience replay (Rolnick et al., 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import reduce
from typing import Any, ClassVar

import torch
from torch import Tensor

from pspl_bench.lifelong.learner import Task, Tensors
from pspl_bench.lifelong.records import Options
from pspl_bench.lifelong.strategies.sequential import Sequential
from pspl_policy.augmentation import Batch
from pspl_policy.base import section
from pspl_policy.dataset import Dataset
from pspl_policy.held_out import join


class Replay(Sequential):
    """Fine-tuning in which half of each batch comes from samples kept of the earlier tasks."""

    rehearses = True
    defaults: ClassVar[Options] = Sequential.defaults | {"budget": 1000}  # samples kept of each task

    def learn(self, task: Task) -> None:
        network, buffer = self.network(None), section(self.memory, "buffer")
        self.start_colours(network, [task])
        earlier = [_restore(section(buffer, str(index))) for index in range(task.index) if buffer]
        self.fine_tune(network, task, Rehearsal(task.data, pooled(earlier)) if earlier else None)
        if budget := int(self.options["budget"]):
            self.remember(f"buffer/{task.index}", _keep(task.data, budget))


@dataclass(frozen=True)
class Rehearsal:
    present: Dataset
    past: Dataset

    def sample(
        self, size: int, generator: torch.Generator, device: torch.device, dtype: torch.dtype
    ) -> Batch:
        new = self.present.sample(size - size // 2, generator, device, dtype)
        return _concatenate(new, self.past.sample(size // 2, generator, device, dtype))


def pooled(datasets: Sequence[Dataset]) -> Dataset:
    """The rows of datasets that have one instruction each."""
    texts = torch.cat([data.texts for data in datasets])
    numbered = (
        replace(data, texts=texts, instruction=data.instruction + n) for n, data in enumerate(datasets)
    )
    return reduce(join, numbered)


def _keep(data: Dataset, budget: int) -> Tensors:
    rows = torch.randperm(len(data.images))[:budget]
    kept = {"images": torch.stack([data.images[row] for row in rows.tolist()]), "texts": data.texts}
    return kept | {
        each.name: getattr(data, each.name)[rows] for each in fields(data) if each.name not in kept
    }


def _restore(kept: Tensors) -> Dataset:
    columns: dict[str, Any] = {name: column.cpu() for name, column in kept.items()}
    columns["images"] = list(columns["images"])
    return Dataset(**columns)


def _concatenate(first: Any, second: Any) -> Any:
    if isinstance(first, Tensor):
        return torch.cat([first, second])
    parts = {each.name: (getattr(first, each.name), getattr(second, each.name)) for each in fields(first)}
    return replace(first, **{name: _concatenate(*pair) for name, pair in parts.items()})
