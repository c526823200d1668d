"""A mixture of experts, after the Sparse Diffusion Policy (Wang et al., 2024)."""

import copy
from typing import ClassVar

import torch
from torch import Tensor, nn

from pspl_bench.lifelong.learner import Learner, Task, Tensors
from pspl_bench.lifelong.perception import dense_optimizers, own_adapter
from pspl_bench.lifelong.records import Options
from pspl_policy.base import section
from pspl_policy.config import PolicyConfig
from pspl_policy.network import Network
from pspl_policy.strategies import ADAPTER_RATE, skill_weights

ACTIVE = 2
"""Experts that count for each token."""
PERCEPTION = ("vision.", "colours.", "cameras.")


class MixtureOfExperts(Learner):
    """Each task adds an expert to every feed-forward block, and a router that may also use the frozen ones.

    The base's block is the first expert, and each new one starts as its copy. Perception, which has no such
    blocks, gets an adapter for each task.
    """

    knows_task, rehearses = True, False
    defaults: ClassVar[Options] = {"rate": ADAPTER_RATE}

    def learn(self, task: Task) -> None:
        rate = self.options["rate"]
        adapter, optimizers = own_adapter(self.base.network({}, self.device), task, rate, PERCEPTION)
        network, own = self._assemble(task.index, {})
        optimizers = [*optimizers, *dense_optimizers(own, rate)]
        task.fit(network, optimizers, lambda: skill_weights(self.base.weights, [], adapter))
        self.remember(f"{task.index}/blocks", own)
        self.remember(f"{task.index}/adapter", adapter)

    def network(self, index: int | None) -> Network:
        assert index is not None
        adapter = section(section(self.memory, str(index)), "adapter")
        return self._assemble(index, skill_weights(self.base.weights, [], adapter))[0]

    def _assemble(self, index: int, changes: Tensors) -> tuple[Network, Tensors]:
        """The network of the task at `index`, and the parameters in it that are that task's own."""
        network = self.base.network(changes, self.device)
        for site in feed_forward_blocks(network.config):
            network.set_submodule(site, Experts(network.get_submodule(site), index + 2))
        for task in range(index + 1):
            stored = section(section(self.memory, str(task)), "blocks")
            usable = {
                name: weight for name, weight in stored.items() if task == index or ".router." not in name
            }
            network.load_state_dict(usable, strict=False)
        named = network.requires_grad_(False).to(self.device).named_parameters()
        return network, {
            name: w for name, w in named if ".router." in name or f".experts.{index + 1}." in name
        }


def feed_forward_blocks(config: PolicyConfig) -> list[str]:
    return ["fuse", *(f"layers.{layer}.mlp" for layer in range(config.layers))]


def block_sizes(block: nn.Module) -> tuple[int, int]:
    """Of its input and its output."""
    linear = [module for module in block.modules() if isinstance(module, nn.Linear)]
    return linear[0].in_features, linear[-1].out_features


class Experts(nn.Module):
    def __init__(self, block: nn.Module, count: int) -> None:
        super().__init__()
        self.experts = nn.ModuleList(copy.deepcopy(block) for _ in range(count))
        self.router = nn.Linear(block_sizes(block)[0], count)
        self.router.bias.detach().zero_()[[0, -1]] = 1  # at first, mostly the base's expert and the new one

    def forward(self, features: Tensor) -> Tensor:
        """Every expert runs, and the others' gates are zero: a CUDA graph cannot skip them."""
        scores = self.router(nn.functional.layer_norm(features, features.shape[-1:])).float()
        best, chosen = scores.topk(ACTIVE)
        gates = torch.zeros_like(scores).scatter(-1, chosen, best.softmax(-1))
        return (torch.stack([expert(features) for expert in self.experts], -1) * gates[..., None, :]).sum(-1)
