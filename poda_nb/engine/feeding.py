"""Training batches: straight from the trunk, or from a cache of a frozen trunk's outputs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, repeat

import torch
from torch import Tensor

from poda_nb.config.settings import Settings
from poda_nb.data.crops import Crops
from poda_nb.data.views import Views
from poda_nb.distributed import process_count, process_number
from poda_nb.engine.loading import loaded
from poda_nb.errors import InputError
from poda_nb.methods.context import Tensors, Training
from poda_nb.progress import progress
from poda_nb.seeding import generator_for
from poda_nb.tasks import Keeper
from poda_nb.tasks.network import Batch, Network

CACHING_BATCH = 4
# The cache is made in shards of about this many pixels, so only one is in memory at a time.
SHARD_PIXELS = 2**24

# A step, a part of its batch, that part's own number, and the views that it takes.
Share = tuple[int, int, int, range]


def shares_of(steps: range, size: int, parts: int = 1) -> list[Share]:
    """This process's views. Each batch is shared out among the processes and their parts."""
    count, first = process_count() * parts, process_number() * parts
    return [
        (
            step,
            part,
            step * count + first + part,
            range(step * size + first + part, (step + 1) * size, count),
        )
        for step, part in product(steps, range(parts))
    ]


def check_shares(settings: Settings) -> None:
    schedule, count = settings.schedule, process_count() * settings.optimiser.parts
    if schedule.steps and (schedule.batch % count or schedule.batch < 2 * count):
        raise InputError(
            f"{count} processes or parts cannot share a batch of {schedule.batch}: each needs the "
            "same number of images, and at least two. Change "
            f"'{'adapt' if settings.fine_tunes else 'source'}_batch' or 'accumulate'."
        )


def live_batches(
    model: Network, training: Training, crops: Crops, shares: Sequence[Share]
) -> Iterator[Batch]:
    """Each share's views, passed through the trunk when they are asked for."""
    rows, device = [share[-1] for share in shares], model.trunk.device
    sources = loaded(crops, rows, device)
    targets: Iterator[Views | None] = repeat(None)
    if training.targets is not None:
        stream = ("target", crops.stream[-1])
        unlabelled = replace(
            crops, split=training.targets, stream=stream, rare_classes=None, canvas=crops.size
        )
        targets = loaded(unlabelled, rows, device)

    def encoded(share: Share, views: Views, target: Views | None) -> Batch:
        step, part, number, _ = share
        generator = generator_for(crops.stream, "augment", number)
        size = crops.drawn_size(generator)
        views, target = views.resized(size), target and target.resized(size)
        return Batch(training.encode(model, views, generator), views, step, generator, target, part)

    return map(encoded, shares, sources, targets)


@torch.no_grad()
def _shard(
    model: Network, training: Training, crops: Crops, keeper: Keeper, rows: range
) -> Tensors:
    parts = [rows[start : start + CACHING_BATCH] for start in range(0, len(rows), CACHING_BATCH)]
    # Whether the cache was stored must not change what the caller draws next.
    with torch.random.fork_rng([]):
        shares = [(0, 0, part.start // CACHING_BATCH, part) for part in parts]
        batches = zip(parts, live_batches(model, training, crops, shares))
        kept = [
            keeper.keep(batch, generator_for(crops.stream, "points", part.start))
            for part, batch in progress(batches, "Caching features", len(parts))
        ]
    return {name: torch.cat([part[name].cpu() for part in kept]) for name in kept[0]}


def feature_cache(
    model: Network,
    training: Training,
    crops: Crops,
    keeper: Keeper,
    count: int,
    stored: Callable[[range, Callable[[], Tensors]], Tensors],
) -> dict[str, list[Tensor]]:
    """What the keeper keeps of each of `count` views, mapped from the store's files."""
    # Whole batches, since each has one random stream.
    size = CACHING_BATCH * max(1, SHARD_PIXELS // (CACHING_BATCH * crops.size[0] * crops.size[1]))
    cache: dict[str, list[Tensor]] = {}
    for first in range(0, count, size):
        rows = range(first, min(first + size, count))
        shard = stored(rows, partial(_shard, model, training, crops, keeper, rows))
        for name, column in shard.items():
            cache.setdefault(name, []).extend(column.unbind())
    return cache


def cached_batches(
    cache: dict[str, list[Tensor]],
    keeper: Keeper,
    shares: Sequence[Share],
    stream: object,
    device: torch.device,
) -> Iterator[Batch]:
    count = len(cache["labels"])
    laps = range(shares[-1][-1].stop // count + 1)
    order = torch.cat([torch.randperm(count, generator=generator_for(stream, lap)) for lap in laps])
    for step, part, number, views in shares:
        rows = order[views.start : views.stop : views.step].tolist()
        kept = {name: torch.stack([column[row] for row in rows]) for name, column in cache.items()}
        generator = generator_for(stream, "loss", number)
        yield replace(keeper.restore(kept, device), step=step, generator=generator, part=part)
