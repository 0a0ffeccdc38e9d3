"""Training batches from a cache of a frozen trunk's outputs. Each task says what to keep."""

from collections.abc import Iterator, Mapping
from typing import Protocol

import torch
from torch import Tensor

from poda_nb.adapt.batches import Batch, live_batches
from poda_nb.adapt.encoding import Encoding
from poda_nb.data.crops import Crops
from poda_nb.distributed import process_count, process_number
from poda_nb.models.network import Network
from poda_nb.progress import progress
from poda_nb.seeding import generator_for

CACHING_BATCH = 4


class Column(Protocol):
    """One of a cache's tensors, with a row per view, in memory or on disk."""

    def __len__(self) -> int: ...

    def index_select(self, dim: int, index: Tensor) -> Tensor: ...


class Keeper(Protocol):
    """Turns a batch into tensors with one row per view, and those back into a batch."""

    def keep(self, batch: Batch, generator: torch.Generator) -> dict[str, Tensor]: ...

    def restore(self, rows: dict[str, Tensor], device: torch.device) -> Batch: ...

    def row_values(self, channels: dict[int, int], dilate: bool) -> int:
        """About how many feature values it keeps of one view."""


@torch.no_grad()
def build_cache(
    model: Network, crops: Crops, encoding: Encoding, keeper: Keeper, count: int, first: int = 0
) -> dict[str, Tensor]:
    """The rows of views `first` to `count`."""
    cache: dict[str, Tensor] = {}
    starts = range(first, count, CACHING_BATCH)
    # Whether the cache was stored must not change what the caller draws next.
    with torch.random.fork_rng([]):
        batches = live_batches(model, crops, encoding, count, CACHING_BATCH, first)
    for start, batch in progress(zip(starts, batches), "Caching features", len(starts)):
        for name, tensor in keeper.keep(
            batch, generator_for(crops.stream, "points", start)
        ).items():
            if name not in cache:
                cache[name] = torch.empty(count - first, *tensor.shape[1:], dtype=tensor.dtype)
            cache[name][start - first : start - first + len(tensor)] = tensor
    return cache


def cached_batches(
    cache: Mapping[str, Column],
    keeper: Keeper,
    steps: range,
    size: int,
    stream: object,
    device: torch.device,
) -> Iterator[Batch]:
    count = len(cache["labels"])
    laps = range(steps.stop * size // count + 1)
    order = torch.cat([torch.randperm(count, generator=generator_for(stream, lap)) for lap in laps])
    for step in steps:
        rows = order[step * size + process_number() : (step + 1) * size : process_count()]
        yield keeper.restore(
            {n: column.index_select(0, rows) for n, column in cache.items()}, device
        )
