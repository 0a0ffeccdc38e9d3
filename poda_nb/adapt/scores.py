"""Scores that come from a confusion matrix. All are in percent."""

from dataclasses import dataclass

import torch
from torch import Tensor


def confusion_matrix(predicted: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Counts, with a row for each true class and a column for each predicted one."""
    # Ignored pixels land in one extra row, which is cheaper than masking them out.
    cells = labels.int().clamp(max=classes) * classes + predicted.int()
    counts = torch.bincount(cells.flatten(), minlength=(classes + 1) * classes)
    return counts.view(classes + 1, classes)[:classes]


@dataclass(frozen=True)
class ClassScores:
    """Of whole images, over a whole split."""

    confusion: Tensor
    classes: tuple[str, ...]
    images: int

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
        """Every score under its name in the records."""
        by_class = self.class_accuracy
        means = {"accuracy": self.accuracy, "mean_accuracy": _mean(by_class)}
        return means | {f"class_accuracy/{name}": value for name, value in by_class.items()}


@dataclass(frozen=True)
class Scores(ClassScores):
    """Of pixels, over a whole split."""

    @property
    def iou(self) -> dict[str, float]:
        """NaN for a class that is neither present nor predicted, as in Cityscapes' toolkit."""
        counts = self.confusion.double()
        hits = counts.diagonal()
        return dict(
            zip(self.classes, (100 * hits / (counts.sum(0) + counts.sum(1) - hits)).tolist())
        )

    @property
    def miou(self) -> float:
        return _mean(self.iou)

    @property
    def metrics(self) -> dict[str, float]:
        by_class = {f"iou/{name}": value for name, value in self.iou.items()}
        return {"miou": self.miou} | by_class | super().metrics


def _mean(by_class: dict[str, float]) -> float:
    return float(torch.tensor(list(by_class.values()), dtype=torch.float64).nanmean())
