"""The segmentation task: its loss and its metric."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from poda_nb.adapt.batches import Batch
from poda_nb.data.sample import IGNORE
from poda_nb.data.split import Split
from poda_nb.models.segmenter import Segmenter
from poda_nb.progress import progress


def mean_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """The mean over labelled pixels; 0, not NaN, for a batch that has none."""
    losses = cross_entropy(logits, labels.long(), ignore_index=IGNORE, reduction="none")
    return (losses * weights).sum() / (labels != IGNORE).sum().clamp(min=1)


def segmentation_loss(model: Segmenter, batch: Batch) -> Tensor:
    return mean_cross_entropy(model.decode(batch.features, batch.labels.shape[1:]), batch.labels)


def confusion_matrix(predicted: Tensor, labels: Tensor, classes: int) -> Tensor:
    """Pixel counts, with a row for each true class and a column for each predicted one."""
    # Ignored pixels land in one extra row, which is cheaper than masking them out.
    cells = labels.int().clamp(max=classes) * classes + predicted.int()
    counts = torch.bincount(cells.flatten(), minlength=(classes + 1) * classes)
    return counts.view(classes + 1, classes)[:classes]


@dataclass(frozen=True)
class Scores:
    """Scores in percent, from one confusion matrix over a whole split."""

    confusion: Tensor
    classes: tuple[str, ...]
    images: int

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
        return float(torch.tensor(list(self.iou.values()), dtype=torch.float64).nanmean())


@torch.no_grad()
def evaluate(models: Sequence[Segmenter], split: Split) -> list[Scores]:
    """Score at each image's own size. Models that share a trunk share its pass over a frame."""
    classes = len(split.classes)
    totals = torch.zeros(len(models), classes, classes, dtype=torch.int64)
    for sample in progress(split, f"Scoring {split.name}"):
        encoded = {}
        for total, model in zip(totals, models):
            shared = (model.trunk, model.scale)
            if shared not in encoded:
                encoded[shared] = model.encode(sample.image[None])
            # `max` is several times faster than `argmax` across channels on a CPU.
            predicted = model.decode(encoded[shared], sample.label.shape).max(1).indices[0]
            total += confusion_matrix(predicted, sample.label.to(predicted.device), classes).cpu()
    return [Scores(total.clone(), split.classes, len(split)) for total in totals]
