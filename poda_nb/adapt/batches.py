"""Training batches: straight from the trunk, or from a cache of its outputs."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import torch
from torch import Tensor

from poda_nb.data.crops import Crops, resize_labels
from poda_nb.models.hardware import autocast
from poda_nb.models.heads import Features
from poda_nb.models.trunk import CHANNELS, Trunk
from poda_nb.progress import progress
from poda_nb.seeding import generator_for
from poda_nb.styles.augment import Augment

CACHING_BATCH = 4


class Column(Protocol):
    """One of a cache's tensors, with a row per crop, in memory or on disk."""

    def __len__(self) -> int: ...

    def index_select(self, dim: int, index: Tensor) -> Tensor: ...


@dataclass(frozen=True)
class Batch:
    features: Features
    labels: Tensor  # N×H×W, or N×P×1 beside `features.points`


def live_batches(
    trunk: Trunk, crops: Crops, augment: Augment, count: int, size: int, first: int = 0
) -> Iterator[Batch]:
    """Crops `first` to `count` in batches of `size`, passed through the trunk when asked for."""
    on_gpu = trunk.device.type == "cuda"
    # On a CPU, workers would only take cores from the trunk.
    workers = min(8, (os.cpu_count() or 1) - 1) if on_gpu else 0
    loader = torch.utils.data.DataLoader(
        crops, size, sampler=range(first, count), num_workers=workers, pin_memory=on_gpu
    )
    for step, (images, labels) in enumerate(loader, first // size):
        generator = generator_for(crops.stream, "augment", step)
        with autocast(trunk.device, trunk.dtype):
            levels = trunk(images, partial(_restyle, augment, generator))
        yield Batch(Features(levels), labels.to(trunk.device))


def _restyle(augment: Augment, generator: torch.Generator, layer: int, features: Tensor) -> Tensor:
    return augment(layer, features, generator)


def _keep_points(batch: Batch, count: int, generator: torch.Generator) -> dict[str, Tensor]:
    detail, context = batch.features.levels[1], batch.features.levels[4]
    size = detail.shape[2:]
    cells = torch.rand(len(detail), size.numel(), generator=generator).argsort(1)[:, :count]
    rows, columns = cells // size[1], cells % size[1]
    images = torch.arange(len(detail))[:, None]
    return {
        "detail": detail.permute(0, 2, 3, 1)[images, rows, columns],
        "context": context.permute(0, 2, 3, 1),
        "labels": resize_labels(batch.labels.cpu(), size)[images, rows, columns],
        "points": torch.stack([(columns + 0.5) / size[1], (rows + 0.5) / size[0]], 2) * 2 - 1,
    }


@torch.no_grad()
def build_cache(
    trunk: Trunk, crops: Crops, augment: Augment, count: int, points: int, first: int = 0
) -> dict[str, Tensor]:
    """Layer 4, and layer 1 at `points` random positions, for crops `first` to `count`.

    Neighbouring positions teach the head almost the same thing, so a sample of them saves most
    of the memory and time at little cost.
    """
    cache: dict[str, Tensor] = {}
    starts = range(first, count, CACHING_BATCH)
    batches = live_batches(trunk, crops, augment, count, CACHING_BATCH, first)
    for start, batch in progress(zip(starts, batches), "Caching features", len(starts)):
        kept = _keep_points(batch, points, generator_for(crops.stream, "points", start))
        for name, tensor in kept.items():
            if name not in cache:
                cache[name] = torch.empty(count - first, *tensor.shape[1:], dtype=tensor.dtype)
            cache[name][start - first : start - first + len(tensor)] = tensor
    return cache


def cached_crop_bytes(side: int, points: int, dilate: bool, dtype: torch.dtype) -> int:
    """About what `build_cache` keeps of one crop."""
    detail = CHANNELS[1] * min(points, math.ceil(side / 4) ** 2)
    context = CHANNELS[4] * math.ceil(side / (16 if dilate else 32)) ** 2
    return (detail + context) * dtype.itemsize


def cached_batches(
    cache: Mapping[str, Column], steps: int, size: int, stream: object, device: torch.device
) -> Iterable[Batch]:
    count = len(cache["labels"])
    laps = range(steps * size // count + 1)
    order = torch.cat([torch.randperm(count, generator=generator_for(stream, lap)) for lap in laps])
    for rows in order[: steps * size].view(steps, size):
        part = {name: tensor.index_select(0, rows).to(device) for name, tensor in cache.items()}
        # Stored channels-last, which is also what the convolutions want.
        levels = {1: part["detail"][:, :, None], 4: part["context"]}
        levels = {layer: level.permute(0, 3, 1, 2) for layer, level in levels.items()}
        yield Batch(Features(levels, part["points"][:, :, None]), part["labels"][:, :, None])
