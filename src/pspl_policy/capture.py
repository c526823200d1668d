"""A function of tensors as a CUDA graph: one launch for hundreds of small kernels."""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import torch
from torch import Tensor

Stage = Callable[..., Tensor]


def prepared(function: Stage, examples: Sequence[Tensor]) -> Stage:
    """`function`, warmed up for arguments like `examples`; on a GPU, captured."""
    if examples[0].is_cuda:
        return Captured(function, examples)
    function(*examples)
    return function


class Captured:
    def __init__(self, function: Stage, examples: Sequence[Tensor]) -> None:
        self._function = function  # the graph reads its weights in place, so they must outlive it
        self._inputs = [example.clone() for example in examples]
        self._graph, stream = torch.cuda.CUDAGraph(), _side_stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):  # cuDNN and cuBLAS choose kernels and allocate on first use
            function(*self._inputs)
        with _apart(), torch.cuda.graph(self._graph, stream=stream):  # waits for the device first
            self._output = function(*self._inputs)

    def __call__(self, *arguments: Tensor) -> Tensor:
        for place, argument in zip(self._inputs, arguments, strict=True):
            place.copy_(argument)
        self._graph.replay()
        return self._output.clone()  # the next replay overwrites it


@contextmanager
def _apart() -> Iterator[None]:
    """Keeps a capture safe from the end of other graphs.

    One that is collected meanwhile would spoil it. One that ends later frees the stream's cuBLAS workspace,
    so the capture must allocate a workspace in its own pool, which nothing else goes on to use.
    """
    gc.disable()
    torch._C._cuda_clearCublasWorkspaces()
    try:
        yield
    finally:
        gc.enable()
        torch._C._cuda_clearCublasWorkspaces()


@cache
def _side_stream() -> torch.cuda.Stream:
    """Only one, for the allocator reuses memory only within a stream."""
    return torch.cuda.Stream()
