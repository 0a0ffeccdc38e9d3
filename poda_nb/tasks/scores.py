"""Scoring networks on a split, and the scores that come from a confusion matrix, in percent."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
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


@torch.no_grad()
def count_scores(
    models: Sequence[Network],
    split: Split,
    kind: type[Scores],
    encode: Callable[[Network, Sample], Features] = _encode,
) -> list[Tensor]:
    """Each model's `counts`. Models that share a trunk share its pass over a frame."""
    count, number, processes = len(split), process_number(), process_count()
    own = range(count * number // processes, count * (number + 1) // processes)
    totals: list[Any] = [None] * len(models)
    frames = replace(split, frames=[split.frames[index] for index in own])
    for sample in progress(frames.read_ahead(), f"Scoring {split.name}", len(own)):
        encoded = {}
        for place, model in enumerate(models):
            shared = (model.trunk, model.viewing)
            if shared not in encoded:
                encoded[shared] = encode(model, sample)
            totals[place] = _joined(totals[place], model.observe(encoded[shared], sample))

    parts = (from_every_process(t.cpu() if isinstance(t, Tensor) else t) for t in totals)
    return [kind.summarise(reduce(_joined, each), len(split.classes)) for each in parts]
