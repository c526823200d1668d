"""What the baselines share with the product's teaching: the colours' head start, and perception's pace.

Little can be taught on a small base without those, and the benchmark would only measure their absence.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from pspl_bench.lifelong.learner import Optimizers, Task, Tensors
from pspl_policy.landmarks import colour_head_start
from pspl_policy.network import Network
from pspl_policy.strategies import ADAPTER_RATE, ADAPTER_RATES, RANK, NewSkill

COLOUR_BIAS, COLOUR_MATRIX = "colours.filters.bias", "colours.filters.weight"


def own_adapter(
    network: Network, task: Task, rate: float, parts: tuple[str, ...] = ("",)
) -> tuple[Tensors, Optimizers]:
    """The product's adapter with its head start, on the weights whose names begin as one of `parts`."""
    skill = NewSkill(network, task.text, adapters=True)
    start = torch.from_numpy(colour_head_start(task.episodes))
    skill.adapter[f"offset/{COLOUR_BIAS}"].detach().view(-1, len(start)).add_(start.to(task.device))
    adapter = {name: part for name, part in skill.adapter.items() if name.partition("/")[2].startswith(parts)}
    return adapter, paced(skill.optimizers, rate / ADAPTER_RATE)


def paced(optimizers: Optimizers, factor: float) -> Optimizers:
    for optimizer in optimizers:
        for group in optimizer.param_groups:
            group["lr"] *= factor
    return optimizers


def colour_start(network: Network, task: Task) -> Tensor:
    """What the product adds to the colour filters before it teaches `task` on `network`."""
    return own_adapter(network, task, ADAPTER_RATE)[0][f"offset/{COLOUR_BIAS}"].detach()


@torch.no_grad()
def shared_colour_start(network: Network, tasks: Sequence[Task], earlier: Sequence[Tensor]) -> Tensor:
    """The same for a network that all tasks share, as the least change to `COLOUR_MATRIX`.

    Each of `tasks` gets its start, and the instructions whose embeddings are `earlier` keep their filters.
    """
    starts = [colour_start(network, task) for task in tasks]
    starts += [torch.zeros_like(starts[0])] * len(earlier)
    texts = network.embed_text(torch.stack([*(task.text.to(task.device) for task in tasks), *earlier]))
    return (torch.linalg.pinv(texts) @ torch.stack(starts)).T


def dense_optimizers(parameters: Mapping[str, Tensor], rate: float) -> Optimizers:
    """AdamW on whole weights, named as in the network. Perception is as much faster as in the product."""
    groups: dict[float, list[Tensor]] = defaultdict(list)
    for name, parameter in parameters.items():
        if name.startswith("vision.backbone."):  # pretrained elsewhere, and frozen in teaching too
            continue
        pace = ADAPTER_RATES.get(name.partition(".")[0], ADAPTER_RATE) / ADAPTER_RATE
        if name == COLOUR_MATRIX:  # a step moves a filter by the sum over its inputs: all of them, not RANK
            pace *= RANK / parameter.shape[1]
        groups[rate * pace].append(parameter.requires_grad_(True))
    rates = [{"params": group, "lr": each} for each, group in groups.items()]
    return [torch.optim.AdamW(rates, betas=(0.9, 0.98), weight_decay=0, fused=True)]
