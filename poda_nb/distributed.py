"""One run spread over the processes that torchrun starts. With one process, all is a no-op."""

import atexit
import os
from collections.abc import Sequence
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import Tensor, distributed

# One process may mine styles for hours while the others wait.
_PATIENCE = timedelta(days=1)


def process_count() -> int:
    return int(os.environ.get("WORLD_SIZE", "1")) if "LOCAL_RANK" in os.environ else 1


def process_number() -> int:
    return int(os.environ["RANK"]) if process_count() > 1 else 0


@cache
def _join() -> None:
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    if not distributed.is_initialized():
        backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
        distributed.init_process_group(backend, timeout=_PATIENCE)
        atexit.register(distributed.destroy_process_group)


def from_every_process(value: Any) -> list[Any]:
    """Each process's `value`, in order. All of them must call this."""
    if process_count() == 1:
        return [value]
    _join()
    values = [None] * process_count()
    distributed.all_gather_object(values, value)
    return values


def average_gradients(weights: Sequence[Tensor]) -> None:
    """Averaged here, as the trunk runs outside any one forward call that DDP could wrap."""
    if process_count() == 1:
        return
    _join()
    flat = torch.cat([(w.grad if w.grad is not None else 0 * w.data).flatten() for w in weights])
    distributed.all_reduce(flat)
    flat /= process_count()
    for weight, part in zip(weights, flat.split([w.numel() for w in weights])):
        weight.grad = torch.empty_like(weight).copy_(part.view(weight.shape))
