"""What a strategy keeps after each task, on disk. A stage's file holds only what that stage changed."""

import json
from collections.abc import Mapping
from pathlib import Path

import safetensors
import torch
from torch import Tensor

from pspl_bench.lifelong.learner import Tensors
from pspl_data.errors import PsplError
from pspl_data.files import write_atomically
from pspl_policy.base import Base, section, serialise


def save_memory(path: Path, before: Tensors, after: Tensors) -> None:
    changed = {name: t for name, t in after.items() if name not in before or not torch.equal(t, before[name])}
    write_atomically(path, serialise(changed, {"names": json.dumps(list(after))}))


def load_memory(path: Path, before: Tensors) -> Tensors:
    try:
        with safetensors.safe_open(path, "pt") as file:
            names, changed = json.loads(file.metadata()["names"]), file.keys()
            return {
                name: file.get_tensor(name).clone() if name in changed else before[name] for name in names
            }
    except (safetensors.SafetensorError, KeyError, ValueError) as error:
        raise PsplError(f"{path} is damaged: delete it, and it will be learned again") from error


def copy(tensors: Mapping[str, Tensor], device: torch.device) -> Tensors:
    return {
        name: tensor.detach().to(device, copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def bytes_beyond(base: Base, memory: Tensors) -> int:
    replaced = [base.weights[name] for name in section(memory, "network") if name in base.weights]
    return sum(tensor.nbytes for tensor in memory.values()) - sum(tensor.nbytes for tensor in replaced)
