"""Replaying a small step on a GPU, where launching its kernels takes longer than running them."""

from collections.abc import Callable
from functools import cache
from itertools import count

import torch

# The first calls choose kernels and make an optimiser's state, neither of which can be recorded.
_PLAIN_CALLS = 2


@cache
def _stream_for(device: torch.device) -> torch.cuda.Stream:
    """CUDA cannot record on the default stream."""
    return torch.cuda.Stream(device)


def replayed[Result](work: Callable[[], Result], device: torch.device) -> Callable[[], Result]:
    """`work`, which on a GPU is soon recorded as a CUDA graph, and from then on replayed.

    A replay runs no Python. So `work` must read tensors that are changed in place, and never wait
    for the GPU. Each call overwrites the result of the one before.
    """
    if device.type != "cuda":
        return work
    calls, graph, stream = count(), torch.cuda.CUDAGraph(), _stream_for(device)
    result: Result

    def call() -> Result:
        nonlocal result
        number, usual = next(calls), torch.cuda.current_stream(device)
        with torch.cuda.device(device):
            if number < _PLAIN_CALLS:
                stream.wait_stream(usual)
                with torch.cuda.stream(stream):
                    result = work()
                usual.wait_stream(stream)
                return result
            if number == _PLAIN_CALLS:
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    result = work()
            graph.replay()
        return result

    return call
