"""Scoring networks on a split, and the scores that come from a confusion matrix, in percent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, ClassVar

import torch
from torch import Tensor

from poda_nb.data.sample import Sample
from poda_nb.data.split import Split
from poda_nb.distributed import from_every_process, process_count, process_number
from poda_nb.models.heads import Features
from poda_nb.progress import progress
from poda_nb.tasks.network import Network


@dataclass(frozen=True)
class Scores:
    """Of one model over a whole split."""

    counts: Tensor  # all that the scores are worked out from
    classes: tuple[str, ...]
    images: int
    split: str = ""
    simulated: bool = False
    averaged: tuple[str, ...] | None = None  # the classes that a mean covers, if not all
    scale: float | None = None  # the multiple of its usual size at which the model saw the frames
    trained_on: int = 0  # how many of the frames the model was trained on
    notes: tuple[str, ...] = ()  # on the data, as `poda-nb data check` prints them
    without_runs: Sequence[Tensor] = ()  # `counts` with each run of frames left out in turn

    headline: ClassVar[str]  # the metric that tables show
    of_what: ClassVar[str]  # what a split must have to be scored

    @staticmethod
    def summarise(notes: Any, classes: int) -> Tensor:
        """`counts`, from the joined notes of every frame."""
        return notes

    @property
    def metrics(self) -> dict[str, float]:
        """Every score under its name in the records."""
        raise NotImplementedError

    @property
    def lines(self) -> list[tuple[str, float]]:
        """The scores as `poda-nb evaluate` prints them."""
        raise NotImplementedError

    @property
    def resampled(self) -> dict[str, float]:
        """The headline metric without each run of frames, for a jackknife."""
        others = (replace(self, counts=counts).metrics for counts in self.without_runs)
        return {f"without_run/{run}": own[self.headline] for run, own in enumerate(others)}

    def mean(self, by_class: dict[str, float]) -> float:
        values = [by_class[name] for name in self.averaged or by_class]
        return float(torch.tensor(values, dtype=torch.float64).nanmean())


def confusion_matrix(predicted: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Counts, with a row for each true class and a column for each predicted one."""
    # Ignored pixels land in one extra row, which is cheaper than masking them out.
    cells = labels.int().clamp(max=classes) * classes + predicted.int()
    counts = torch.bincount(cells.flatten(), minlength=(classes + 1) * classes)
    return counts.view(classes + 1, classes)[:classes]


class ClassScores(Scores):
    headline, of_what = "accuracy", "labelled image"

    @property
    def confusion(self) -> Tensor:
        return self.counts

    @property
    def accuracy(self) -> float:
        return float(100 * self.confusion.trace().double() / self.confusion.sum())

    @property
    def class_accuracy(self) -> dict[str, float]:
        """NaN for a class that is absent."""
        counts = self.confusion.double()
        return dict(zip(self.classes, (100 * counts.diagonal() / counts.sum(1)).tolist()))

    @property
    def metrics(self) -> dict[str, float]:
        by_class = self.class_accuracy
        means = {"accuracy": self.accuracy, "mean_accuracy": self.mean(by_class)}
        return means | {f"class_accuracy/{name}": value for name, value in by_class.items()}

    @property
    def lines(self) -> list[tuple[str, float]]:
        return [*self.class_accuracy.items(), ("accuracy", self.accuracy)]


def _encode(model: Network, sample: Sample) -> Features:
    return model.encode(sample.image[None])


def _joined(total: Any, notes: Any) -> Any:
    if total is None or notes is None:
        return notes if total is None else total
    total += notes
    return total


def _run_of(index: int, split: Split, runs: int) -> int:
    """Neighbouring frames are alike. Images of classes are not, and are listed class by class."""
    return index % runs if "image classes" in split.labels else index * runs // len(split)


@torch.no_grad()
def notes_by_run(
    models: Sequence[Network],
    split: Split,
    runs: int = 1,
    encode: Callable[[Network, Sample], Features] = _encode,
) -> list[list[Any]]:
    """Each model's notes on each run of frames. Models that share a trunk share its passes."""
    count, number, processes = len(split), process_number(), process_count()
    own, runs = (
        range(count * number // processes, count * (number + 1) // processes),
        min(runs, count),
    )
    totals: list[list[Any]] = [[None] * runs for _ in models]
    frames = replace(split, frames=[split.frames[index] for index in own])
    samples = progress(frames.read_ahead(), f"Scoring {split.name}", len(own))
    for index, sample in enumerate(samples, own.start):
        encoded, run = {}, _run_of(index, split, runs)
        for total, model in zip(totals, models):
            shared = (model.trunk, model.viewing)
            if shared not in encoded:
                encoded[shared] = encode(model, sample)
            total[run] = _joined(total[run], model.observe(encoded[shared], sample))

    def gathered(notes: Any) -> Any:
        return reduce(
            _joined, from_every_process(notes.cpu() if isinstance(notes, Tensor) else notes)
        )

    return [list(map(gathered, total)) for total in totals]


def counted(notes: Sequence[Any], split: Split, kind: type[Scores]) -> Tensor:
    """The `counts` of those runs together."""
    return kind.summarise(reduce(add, notes), len(split.classes))


def count_scores(models: Sequence[Network], split: Split, kind: type[Scores]) -> list[Tensor]:
    return [counted(notes, split, kind) for notes in notes_by_run(models, split)]
