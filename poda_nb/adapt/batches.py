"""Training batches straight from the trunk."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat
from multiprocessing import current_process

import torch
from torch import Tensor

from poda_nb.adapt.encoding import Encoding
from poda_nb.data.crops import Crops
from poda_nb.data.views import Views
from poda_nb.distributed import process_count, process_number
from poda_nb.models.heads import Features
from poda_nb.models.network import Network
from poda_nb.seeding import generator_for

_MOST_WORKERS = 8


@dataclass(frozen=True)
class Batch:
    features: Features
    views: Views
    step: int = 0
    generator: torch.Generator | None = None  # this step's own, for the loss to draw from
    target: Views | None = None  # unlabelled, for self-training

    @property
    def labels(self) -> Tensor:
        """N×H×W, or N×P×1 beside `features.points`."""
        device = next(iter(self.features.levels.values())).device
        return self.views.labels.to(device, non_blocking=self.views.labels.is_pinned())


def _loaded(crops: Crops, rows: list[range], device: torch.device) -> Iterator[Views]:
    on_gpu = device.type == "cuda"
    # On a CPU, workers would only take cores from the trunk. Dask's daemons may not have any.
    spare = (os.cpu_count() or 1) // process_count() - 1
    workers = min(_MOST_WORKERS, spare) if on_gpu and not current_process().daemon else 0
    loader = torch.utils.data.DataLoader(
        crops,
        batch_sampler=rows,  # type: ignore[arg-type]
        collate_fn=Views.join,
        num_workers=max(workers, 0),
        pin_memory=on_gpu,
    )
    return iter(loader)


def live_batches(
    model: Network,
    crops: Crops,
    encoding: Encoding,
    count: int,
    size: int,
    first: int = 0,
    targets: Crops | None = None,
    shared_out: bool = False,
) -> Iterator[Batch]:
    """Views `first` to `count` in batches of `size`, passed through the trunk when asked for.

    If `shared_out`, each process gets its own part of every batch.
    """
    number, processes = (process_number(), process_count()) if shared_out else (0, 1)
    rows = [
        range(start + number, min(start + size, count), processes)
        for start in range(first, count, size)
    ]
    sources = _loaded(crops, rows, model.trunk.device)
    unlabelled = repeat(None) if targets is None else _loaded(targets, rows, model.trunk.device)

    def encoded(step: int, views: Views, target: Views | None) -> Batch:
        generator = generator_for(crops.stream, "augment", step * processes + number)
        return Batch(encoding(model, views, generator), views, step, generator, target)

    return map(encoded, range(first // size, first // size + len(rows)), sources, unlabelled)
