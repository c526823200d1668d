"""Torch's Muon, in the precision that the processor computes in."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from pspl_policy.device import training_dtype


class Muon(torch.optim.Muon):
    """Torch's own always orthogonalises in bf16. Emulated, that takes longer than all the rest of a step."""

    def step(self, closure: Any = None) -> Any:
        with _InPlaceOfBf16(training_dtype(self.param_groups[0]["params"][0].device)):
            return super().step(closure)


class _InPlaceOfBf16(TorchFunctionMode):
    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self._dtype = dtype

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        # Releases of torch differ in how they cast.
        if func is Tensor.bfloat16 or (func is Tensor.to and kwargs.get("dtype") == torch.bfloat16):
            return args[0].to(self._dtype, copy=True)
        return func(*args, **kwargs)
