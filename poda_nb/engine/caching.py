"""Caches of a frozen trunk's outputs on training views, and the batches that come from them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from poda_nb.data.crops import Crops
from poda_nb.engine.feeding import Share, encoded
from poda_nb.engine.keys import Key
from poda_nb.engine.loading import loaded
from poda_nb.engine.store import Entry, Store
from poda_nb.methods.context import Tensors, Training
from poda_nb.progress import progress
from poda_nb.seeding import generator_for
from poda_nb.tasks import Keeper
from poda_nb.tasks.network import Batch, Network

CACHING_BATCH = 4
# A cache is made in shards of about this many pixels, so only one is in memory at a time.
SHARD_PIXELS = 2**24


@dataclass(frozen=True)
class Cache:
    """What the keeper keeps of each of `count` views."""

    model: Network
    training: Training
    crops: Crops
    keeper: Keeper
    count: int
    key: Key
    store: Store

    def shards(self) -> list[range]:
        # Whole batches, since each has one random stream.
        pixels = CACHING_BATCH * self.crops.size[0] * self.crops.size[1]
        size = CACHING_BATCH * max(1, SHARD_PIXELS // pixels)
        return [range(at, min(at + size, self.count)) for at in range(0, self.count, size)]

    def key_of(self, rows: range) -> Key:
        return Key("features", {"rows": [rows.start, rows.stop]}, [self.key])

    def columns(self) -> dict[str, list[Tensor]]:
        """Each view's tensors, mapped from the store's files."""
        columns: dict[str, list[Tensor]] = {}
        for rows in self.shards():
            shard = self.store.mapped(self.key_of(rows), partial(self._shard, rows))
            for name, column in shard.items():
                columns.setdefault(name, []).extend(column.unbind())
        return columns

    def _shard(self, rows: range) -> Entry:
        return Entry(_shards([self], rows)[0])

    def batches(self, shares: Sequence[Share], stream: object) -> Iterator[Batch]:
        columns, device = self.columns(), self.model.trunk.device
        laps = range(shares[-1][-1].stop // self.count + 1)
        orders = (torch.randperm(self.count, generator=generator_for(stream, lap)) for lap in laps)
        order = torch.cat([*orders])

        def batch(share: Share) -> Batch:
            step, part, number, views = share
            rows = order[views.start : views.stop : views.step].tolist()
            kept = {name: torch.stack([own[row] for row in rows]) for name, own in columns.items()}
            generator = generator_for(stream, "loss", number)
            restored = self.keeper.restore(kept, device)
            return replace(restored, step=step, generator=generator, part=part)

        return map(batch, shares)


@torch.no_grad()
def _shards(caches: Sequence[Cache], rows: range) -> list[Tensors]:
    crops, trunk = caches[0].crops, caches[0].model.trunk
    parts = [rows[start : start + CACHING_BATCH] for start in range(0, len(rows), CACHING_BATCH)]
    kept: list[list[Tensors]] = [[] for _ in caches]
    # Whether a cache was stored must not change what the caller draws next.
    with torch.random.fork_rng([]):
        batches = zip(parts, loaded(crops, parts, trunk.device))
        for part, views in progress(batches, "Caching features", len(parts)):
            share = (0, 0, part.start // CACHING_BATCH, part)
            with trunk.remembering():
                for own, cache in zip(kept, caches):
                    batch = encoded(cache.model, cache.training, crops, share, views)
                    generator = generator_for(crops.stream, "points", part.start)
                    own.append({n: t.cpu() for n, t in cache.keeper.keep(batch, generator).items()})
    return [{name: torch.cat([part[name] for part in own]) for name in own[0]} for own in kept]


def make_together(caches: Sequence[Cache]) -> None:
    """Store caches of the same crops. A layer that is given the same features runs only once."""
    distinct = {cache.key.hash: cache for cache in caches}.values()
    for rows in caches[0].shards():
        missing = [c for c in distinct if not c.store.path(c.key_of(rows)).exists()]
        for cache, shard in zip(missing, _shards(missing, rows) if missing else ()):
            cache.store.get_or_make(cache.key_of(rows), partial(Entry, shard))
