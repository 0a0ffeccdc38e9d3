"""Training batches: which views each step takes, and their pass through the trunk."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product, repeat

from poda_nb.config.settings import Settings
from poda_nb.data.crops import Crops
from poda_nb.data.views import Views
from poda_nb.distributed import process_count, process_number
from poda_nb.engine.loading import loaded
from poda_nb.errors import InputError
from poda_nb.methods.context import Training
from poda_nb.seeding import generator_for
from poda_nb.tasks.network import Batch, Network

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
    return map(partial(encoded, model, training, crops), shares, sources, targets)


def encoded(
    model: Network,
    training: Training,
    crops: Crops,
    share: Share,
    views: Views,
    target: Views | None = None,
) -> Batch:
    step, part, number, _ = share
    generator = generator_for(crops.stream, "augment", number)
    size = crops.drawn_size(generator)
    views, target = views.resized(size), target and target.resized(size)
    return Batch(training.encode(model, views, generator), views, step, generator, target, part)
