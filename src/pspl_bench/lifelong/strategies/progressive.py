"""Progressive networks (Rusu et al., 2016)."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from pspl_bench.lifelong.learner import Learner, Task
from pspl_bench.lifelong.perception import colour_start, dense_optimizers
from pspl_bench.lifelong.records import Options
from pspl_policy.base import section
from pspl_policy.network import Context, Network

LATERAL_WIDTH = 32


class Progressive(Learner):
    """Each task gets a whole new column, with lateral connections from the frozen earlier ones.

    The base is the first column, and each new one starts as its copy.
    """

    knows_task, rehearses = True, False
    defaults: ClassVar[Options] = {"rate": 5e-4}

    def learn(self, task: Task) -> None:
        columns = self._columns(task.index)
        column = columns.columns[-1]
        column.colours.filters.bias.detach().add_(colour_start(self.base.network({}, self.device), task))
        task.fit(columns, dense_optimizers(dict(column.named_parameters()), self.options["rate"]))
        self.remember(task.index, column.state_dict())

    def network(self, index: int | None) -> Network:
        assert index is not None
        return self._columns(index)

    def _columns(self, index: int) -> "Columns":
        columns = [self.base.network({}, self.device) for _ in range(index + 2)]
        width, layers = self.base.info.config.width, range(self.base.info.config.layers)
        sizes = {f"layers.{layer}": (width, width) for layer in layers}
        sizes["fuse"] = (len(columns[0].cameras) + 1) * width, width
        sizes["clean"] = width, columns[0].clean.out_features
        for site, (inputs, outputs) in sizes.items():
            shared: list[Tensor] = []
            for number, column in enumerate(columns):
                lateral = _lateral(number * inputs, outputs) if number else None
                column.set_submodule(site, Tap(column.get_submodule(site), lateral, shared, number > index))
        for number, column in enumerate(columns[1:]):
            if stored := section(self.memory, str(number)):
                column.load_state_dict(stored)
        return Columns(columns).requires_grad_(False).to(self.device)


def _lateral(inputs: int, outputs: int) -> nn.Module:
    """The paper's adapter, U σ(V h), with a norm in place of its scalar. It starts silent."""
    out = nn.Linear(LATERAL_WIDTH, outputs, bias=False)
    nn.init.zeros_(out.weight)
    return nn.Sequential(nn.LayerNorm(inputs), nn.Linear(inputs, LATERAL_WIDTH), nn.ReLU(), out)


class Tap(nn.Module):
    """A layer of one column. It reads what the earlier columns fed that layer, and leaves its own input."""

    def __init__(self, layer: nn.Module, lateral: nn.Module | None, shared: list[Tensor], last: bool) -> None:
        super().__init__()
        self.layer, self.lateral, self._shared, self._last = layer, lateral, shared, last

    def forward(self, features: Tensor, *rest: Tensor) -> Tensor:
        result = self.layer(features, *rest)
        if self.lateral:
            result = result + self.lateral(torch.cat(self._shared, dim=-1))
        self._shared[:] = [] if self._last else [*self._shared, features]
        return result


class Columns(Network):
    """Runs each column in turn, and answers as the newest. A context holds all of theirs, side by side."""

    def __init__(self, columns: list[Network]) -> None:
        nn.Module.__init__(self)
        self.columns: Any = nn.ModuleList(columns)
        base, self.goal = columns[0], columns[-1].goal
        self.config, self.flow_size, self.positions = base.config, base.flow_size, base.positions
        self.vision, self.colours = base.vision, base.colours  # for what they make of an image alone

    def embed_text(self, clip: Tensor) -> Tensor:
        return torch.cat([column.embed_text(clip) for column in self.columns], dim=1)

    def observe(
        self, features: Tensor, histogram: Tensor, proprio: Tensor, text: Tensor
    ) -> tuple[Tensor, Tensor]:
        seen = [column.observe(features, histogram, proprio, own) for column, own in self._each(text)]
        packed = [part for tokens, summary in seen for part in (tokens, summary[:, None])]
        return torch.cat(packed, dim=1), seen[-1][1]

    def route(self, text: Tensor, flow: Tensor) -> tuple[Tensor, Tensor]:
        routed = [column.route(own, flow) for column, own in self._each(text)]
        return torch.cat([prompts for prompts, _ in routed], dim=1), routed[-1][1]

    def denoise(self, context: Context, noisy: Tensor, signal: Tensor) -> Tensor:
        for column, packed, prompts in self._each(context.tokens, context.prompts):
            own = Context(packed[:, :-1], packed[:, -1], prompts, context.prompt_weights)
            clean = column.denoise(own, noisy, signal)
        return clean

    def _each(self, *packed: Tensor) -> Iterator[tuple[Any, ...]]:
        """Each column with its parts. The frozen ones' are cut off from the gradient."""
        count = len(self.columns)
        for number, parts in enumerate(zip(*(each.chunk(count, dim=1) for each in packed), strict=True)):
            yield self.columns[number], *(part if number == count - 1 else part.detach() for part in parts)
