"""The features stage: held in memory within a budget, and read from disk past it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor

from poda_nb.adapt.caching import CACHING_BATCH, Column
from poda_nb.experiments.store import Entry, Key, Store

MEMORY_BUDGET_BYTES = 2**30

# Makes the cache's rows from `first` up to `stop`.
BuildRows = Callable[[int, int], dict[str, Tensor]]


@dataclass(frozen=True)
class _ColumnOnDisk:
    name: str
    shards: list[Any]  # open files, which stay readable even if the store drops them
    rows_per_shard: int
    count: int

    def __len__(self) -> int:
        return self.count

    def index_select(self, dim: int, index: Tensor) -> Tensor:
        places = (divmod(row, self.rows_per_shard) for row in index.tolist())
        rows = [self.shards[shard].get_tensor(f"{self.name}/{row}") for shard, row in places]
        return torch.stack(rows, dim)


def _shard(build: BuildRows, first: int, stop: int) -> Entry:
    """One tensor per row, so that a batch reads nothing but its own rows."""
    columns = build(first, stop).items()
    return Entry({f"{name}/{i}": row.clone() for name, t in columns for i, row in enumerate(t)})


def feature_cache(
    store: Store, key: Key, build: BuildRows, count: int, row_bytes: int
) -> Mapping[str, Column]:
    """The same rows either way; only where they are kept differs."""
    if count * row_bytes <= MEMORY_BUDGET_BYTES:
        return store.get_or_make(key, lambda: Entry(build(0, count))).tensors

    # Half the budget, as a shard is copied once; whole batches, as each has one random stream.
    rows = max(1, MEMORY_BUDGET_BYTES // (2 * row_bytes * CACHING_BATCH)) * CACHING_BATCH
    shards = []
    for first in range(0, count, rows):
        stop = min(first + rows, count)
        shard_key = Key(key.stage, {**key.decided_by, "rows": [first, stop]})
        store.get_or_make(shard_key, partial(_shard, build, first, stop))
        shards.append(safe_open(store.path(shard_key), "pt", backend="pread"))
    names = {name.partition("/")[0] for name in shards[0].keys()}  # noqa: SIM118
    return {name: _ColumnOnDisk(name, shards, rows, count) for name in names}
