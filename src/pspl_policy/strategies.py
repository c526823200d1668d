"""What pretraining and teaching may change: the two stages of the paper's Algorithm 1."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pspl_policy.base import section
from pspl_policy.muon import Muon
from pspl_policy.network import Network
from pspl_policy.prompts import COMPONENT_PARTS, new_components

NEW_COMPONENTS = 2
RANK = 8
COMPONENT_RATE = 2e-2
ADAPTER_RATE = 1e-3
ADAPTER_RATES = {"colours": 4e-2, "vision": 2e-3}
"""Perception learns faster than the rest, which would otherwise memorise the few scenes it is shown."""


class Everything:
    """Pretraining: every weight, and the shared components."""

    def __init__(self, network: Network) -> None:
        groups: dict[str, list[Tensor]] = {"hidden": [], "backbone": [], "rest": []}
        for name, parameter in network.requires_grad_(True).named_parameters():
            if name.startswith("vision.backbone"):
                groups["backbone"].append(parameter)
            else:
                hidden = parameter.ndim == 2 and name.startswith(("layers", "fuse", "cameras"))
                groups["hidden" if hidden else "rest"].append(parameter)
        adam_groups: list[dict[str, Any]] = [
            {"params": groups["rest"]},
            {"params": groups["backbone"], "lr": 1e-4},
        ]
        self.optimizers: Sequence[torch.optim.Optimizer] = [
            Muon(groups["hidden"], lr=2e-3, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
            torch.optim.AdamW(adam_groups, lr=2e-3, betas=(0.9, 0.98), weight_decay=0.02, fused=True),
        ]

    def weights(self) -> dict[str, Tensor]:
        return {}


class NewSkill:
    """Teaching: two new components beside the frozen ones and, with `adapters`, changes of the skill's own.

    Those are a low-rank update of each linear layer, and offsets to the vision stem, biases and norms.
    """

    def __init__(self, network: Network, text: Tensor, adapters: bool) -> None:
        self._frozen = network.state_dict()
        device = network.positions.device
        fresh = new_components(network.config, NEW_COMPONENTS, scale=0.01)
        self.components = {name: nn.Parameter(part.to(device)) for name, part in fresh.items()}
        self.adapter = _fresh_adapter(network, text.to(device)) if adapters else {}
        groups = [{"params": list(self.components.values()), "lr": COMPONENT_RATE}]
        by_rate: dict[float, list[Tensor]] = defaultdict(list)
        for name, parameter in self.adapter.items():
            by_rate[ADAPTER_RATES.get(name.partition("/")[2].partition(".")[0], ADAPTER_RATE)].append(
                parameter
            )
        groups += [{"params": parameters, "lr": rate} for rate, parameters in by_rate.items()]
        self.optimizers: Sequence[torch.optim.Optimizer] = [
            torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=0.02, fused=True)
        ]

    def weights(self) -> dict[str, Tensor]:
        return skill_weights(self._frozen, [self.components], self.adapter)


def _fresh_adapter(network: Network, text: Tensor) -> dict[str, Tensor]:
    adapter = {}
    for name, weight in network.named_parameters():
        if name.startswith(("prompts.", "vision.backbone.", "text.weight")):
            continue
        if weight.ndim == 2 and min(weight.shape) > 2 * RANK:
            adapter[f"down/{name}"] = (torch.randn(RANK, weight.shape[1]) / weight.shape[1] ** 0.5).to(weight)
            adapter[f"up/{name}"] = weight.new_zeros(len(weight), RANK)
        else:
            adapter[f"offset/{name}"] = torch.zeros_like(weight)
    # The base's guess at the colours is often wrong, and a colour that it rules out gets no gradient.
    adapter["offset/colours.filters.bias"] = -0.9 * network.colours.filters(network.embed_text(text))
    return {name: nn.Parameter(tensor) for name, tensor in adapter.items()}


def skill_weights(
    frozen: Mapping[str, Tensor], components: Sequence[Mapping[str, Tensor]], adapter: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """The weights in which a skill differs from `frozen`, with its low-rank updates merged in."""
    weights = {
        name: torch.cat([frozen[name], *(each[name] for each in components)]) for name in COMPONENT_PARTS
    }
    for name, offset in section(adapter, "offset").items():
        weights[name] = frozen[name] + offset
    for name, up in section(adapter, "up").items():
        weights[name] = torch.addmm(frozen[name], up, adapter[f"down/{name}"])
    return weights
