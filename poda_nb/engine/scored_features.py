"""A frozen trunk's outputs on scored frames, which every seed and experiment shares."""

from collections.abc import Sequence
from itertools import count

from torch import Tensor

from poda_nb.data.sample import Sample
from poda_nb.engine.keys import Key
from poda_nb.engine.store import Entry, Store
from poda_nb.models.heads import Features
from poda_nb.tasks.network import Network

FRAMES_PER_SHARD = 32


class ScoredFeatures:
    """Encodes the `total` frames of a split in their order, from the store where it can.

    Layer 1 is never stored. It is eight times as large as layer 4, and a quarter of the work.
    """

    def __init__(self, store: Store, key: Key, layers: Sequence[int], total: int) -> None:
        self._store, self._key, self._layers, self._total = store, key, layers, total
        self._numbers = count()
        self._shard: dict[str, Tensor] = {}

    def __call__(self, model: Network, sample: Sample) -> Features:
        number = next(self._numbers)
        shard, place = divmod(number, FRAMES_PER_SHARD)
        key = Key("features", {"shard": shard}, [self._key])
        if place == 0:
            self._shard = (self._store.get(key) or Entry({})).tensors
        names = {layer: f"{place}/{layer}" for layer in self._layers if layer > 1}
        if all(name in self._shard for name in names.values()):
            levels = model.encode(sample.image[None], 1).levels if 1 in self._layers else {}
            # Stored channels-last, which is also what the convolutions want.
            stored = {layer: self._shard[name].movedim(-1, 1) for layer, name in names.items()}
            levels |= {layer: level.to(model.trunk.device) for layer, level in stored.items()}
        else:
            levels = model.encode(sample.image[None]).levels
            self._shard |= {name: levels[n].movedim(1, -1).cpu() for n, name in names.items()}
        if place == FRAMES_PER_SHARD - 1 or number == self._total - 1:
            self._store.get_or_make(key, lambda: Entry(self._shard))
        return Features(levels)
