"""The segmentation task: its loss, its cache and what it notes of each scored frame."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, interpolate

from poda_nb.adapt.batches import Batch
from poda_nb.adapt.scores import confusion_matrix
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.data.views import Views, resize_labels
from poda_nb.models.daformer import cells_of
from poda_nb.models.heads import Features
from poda_nb.models.segmenter import Segmenter

DETAIL_WEIGHT = 0.1  # of HRDA's detail crop in the loss


def mean_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """The mean over labelled pixels; 0, not NaN, for a batch that has none."""
    losses = cross_entropy(logits, labels.long(), ignore_index=IGNORE, reduction="none")
    return (losses * weights).sum() / (labels != IGNORE).sum().clamp(min=1)


def weighted_loss(
    model: Segmenter, features: Features, labels: Tensor, weights: Tensor | None = None
) -> Tensor:
    def loss(logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
        if logits.shape[2:] != labels.shape[1:]:
            logits = interpolate(logits, labels.shape[1:], mode="bilinear")
        return mean_cross_entropy(logits, labels, 1.0 if weights is None else weights)

    if not features.details:
        return loss(model.decode(features, labels.shape[1:]), labels, weights)
    with model.autocast():
        fused, (detail,) = model.head.fused_and_details(features)
    window = features.details[0][0]
    in_window = None if weights is None else cells_of(window, weights)
    of_detail = loss(detail, cells_of(window, labels), in_window)
    return loss(fused, labels, weights).lerp(of_detail, DETAIL_WEIGHT)


def segmentation_loss(model: Segmenter, batch: Batch) -> Tensor:
    return weighted_loss(model, batch.features, batch.labels)


def observe_pixels(model: Segmenter, features: Features, sample: Sample) -> Tensor:
    predicted = model.classes_at(features, sample.label.shape)[0]
    return confusion_matrix(predicted, sample.label.to(predicted.device), len(model.classes))


@dataclass(frozen=True)
class PointKeeper:
    """Keeps layer 4, and layer 1 at `points` random positions.

    Neighbouring positions teach the head almost the same thing, so a sample of them saves most
    of the memory and time at little cost.
    """

    size: tuple[int, int]
    points: int

    def keep(self, batch: Batch, generator: torch.Generator) -> dict[str, Tensor]:
        detail, context = batch.features.levels[1], batch.features.levels[4]
        size = detail.shape[2:]
        cells = torch.rand(len(detail), size.numel(), generator=generator).argsort(1)
        rows, columns = cells[:, : self.points] // size[1], cells[:, : self.points] % size[1]
        images = torch.arange(len(detail))[:, None]
        return {
            "detail": detail.permute(0, 2, 3, 1)[images, rows, columns],
            "context": context.permute(0, 2, 3, 1),
            "labels": resize_labels(batch.views.labels, size)[images, rows, columns],
            "points": torch.stack([(columns + 0.5) / size[1], (rows + 0.5) / size[0]], 2) * 2 - 1,
        }

    def restore(self, rows: dict[str, Tensor], device: torch.device) -> Batch:
        # Stored channels-last, which is also what the convolutions want.
        levels = {1: rows["detail"][:, :, None], 4: rows["context"]}
        levels = {layer: level.to(device).permute(0, 3, 1, 2) for layer, level in levels.items()}
        views = Views.without_images(len(rows["labels"]), labels=rows["labels"][:, :, None])
        return Batch(Features(levels, rows["points"][:, :, None].to(device)), views)

    def row_values(self, channels: dict[int, int], dilate: bool) -> int:
        fine, coarse = (
            math.prod(math.ceil(n / stride) for n in self.size)
            for stride in (4, 16 if dilate else 32)
        )
        return channels[1] * min(self.points, fine) + channels[4] * coarse
