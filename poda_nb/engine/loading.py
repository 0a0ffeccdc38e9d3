"""Bringing batches of training views to the model."""

import os
from collections.abc import Iterator
from dataclasses import replace
from multiprocessing import current_process

import torch

from poda_nb.data.crops import Crops
from poda_nb.data.views import Views
from poda_nb.distributed import process_count

_MOST_WORKERS = 8


def _worker_count() -> int:
    """Dask's daemons may not have any."""
    spare = (os.cpu_count() or 1) // process_count() - 1
    return 0 if current_process().daemon else max(0, min(_MOST_WORKERS, spare))


def loaded(crops: Crops, rows: list[range], device: torch.device) -> Iterator[Views]:
    """A small set is cropped on the device that holds it. Workers decode a larger one for a GPU."""
    on_gpu = device.type == "cuda"
    loader = torch.utils.data.DataLoader(
        replace(crops, device=device) if crops.is_small else crops,
        batch_size=None,
        sampler=rows,
        # On a CPU, workers would only take cores from the trunk.
        num_workers=_worker_count() if on_gpu and not crops.is_small else 0,
        pin_memory=on_gpu,
    )
    return iter(loader)
