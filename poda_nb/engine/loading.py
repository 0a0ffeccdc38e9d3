"""Bringing batches of training views to the model."""

import os
from collections.abc import Iterator
from multiprocessing import current_process

import torch

from poda_nb.data.crops import Crops
from poda_nb.data.views import Views
from poda_nb.distributed import process_count

_MOST_WORKERS = 8


def loaded(crops: Crops, rows: list[range], device: torch.device) -> Iterator[Views]:
    on_gpu = device.type == "cuda"
    # On a CPU, workers would only take cores from the trunk. Dask's daemons may not have any.
    spare = (os.cpu_count() or 1) // process_count() - 1
    workers = min(_MOST_WORKERS, spare) if on_gpu and not current_process().daemon else 0
    loader = torch.utils.data.DataLoader(
        crops,
        batch_sampler=[list(indices) for indices in rows],
        collate_fn=Views.join,
        num_workers=max(workers, 0),
        pin_memory=on_gpu,
    )
    return iter(loader)
