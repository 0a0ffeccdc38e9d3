"""Semantic segmentation: its network, loss, cache, scores and outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, interpolate

from poda_nb.config.fields import EARLY_HRDA
from poda_nb.config.settings import ModelSettings, Settings
from poda_nb.data.crops import Crops
from poda_nb.data.legend import MAX_MASK_CLASSES
from poda_nb.data.sample import IGNORE, Colour, Sample
from poda_nb.data.split import Split
from poda_nb.data.views import Sizing, Survey, Views, resize_labels
from poda_nb.models.backbones import Backbone
from poda_nb.models.daformer import AttentionHead, DAFormerHead, HrdaHead, SegFormerHead, cells_of
from poda_nb.models.heads import DeepLabHead, Features, SemanticFpnHead, SlimHead
from poda_nb.models.images import check_images
from poda_nb.models.trunk import Levels
from poda_nb.tasks import TASKS, Head, Keeper, Task
from poda_nb.tasks.likeliest import likeliest
from poda_nb.tasks.network import Batch, Network, Outputs
from poda_nb.tasks.painting import overlay
from poda_nb.tasks.scores import ClassScores, confusion_matrix

DETAIL_WEIGHT = 0.1  # of HRDA's detail crop in the loss
_DETAIL_GRID = 8  # a detail crop starts on a whole cell of the context's logits


def mean_cross_entropy(logits: Tensor, labels: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """The mean over labelled pixels; 0, not NaN, for a batch that has none."""
    losses = cross_entropy(logits, labels.long(), ignore_index=IGNORE, reduction="none")
    return (losses * weights).sum() / (labels != IGNORE).sum().clamp(min=1)


def at_two_resolutions(
    views: Views,
    levels_of: Callable[[Views], Levels],
    resolutions: str,
    generator: torch.Generator | None = None,
) -> Features:
    """HRDA's passes: the halved frame, and square detail crops at full resolution.

    With a `generator` there is one random crop; without, half-overlapping ones cover the frame.
    """
    half, side = Sizing(0.5).of(views.size), min(views.size)
    size = {"hrda": (side, side), EARLY_HRDA["hrda"]: half}.get(resolutions, views.size)
    spare = [max(0, whole - part) for whole, part in zip(views.size, size)]
    if generator is None:
        starts = [sorted({0, room // 2, room}) for room in spare]
    else:
        drawn = (torch.randint(room // _DETAIL_GRID + 1, (), generator=generator) for room in spare)
        starts = [[int(step) * _DETAIL_GRID] for step in drawn]
    height, width = views.size
    details = tuple(
        (
            (top / height, left / width, (top + size[0]) / height, (left + size[1]) / width),
            levels_of(views.cropped(top, left, size)),
        )
        for top, left in product(*starts)
    )
    return Features(levels_of(views.resized(half)), details=details)


class Segmenter(Network):
    def features_of(
        self, views: Views, levels_of: Callable[[Views], Levels], generator: torch.Generator | None
    ) -> Features:
        if self.viewing.resolutions == "single":
            return super().features_of(views, levels_of, generator)
        return at_two_resolutions(views, levels_of, self.viewing.resolutions, generator)

    def encode(self, images: Tensor, last: int | None = None) -> Features:
        if self.viewing.resolutions == "single":
            return super().encode(images, last)
        images = self.resize(images)
        blank = torch.zeros(images.shape[2:], dtype=torch.uint8)
        return self.encode_views(Views.join([Views.of(Sample("", one, blank)) for one in images]))

    def decode(self, features: Features, size: Sequence[int]) -> Tensor:
        """Float32 logits, N×K×`size`."""
        with self.autocast():
            logits = self.head(features).float()
        if logits.shape[2:] == size:
            return logits
        # With so few channels, enlarging and the loss are quicker when they do not come last.
        return interpolate(logits.contiguous(), size, mode="bilinear")

    def classes_at(self, features: Features, size: Sequence[int]) -> Tensor:
        """The likeliest classes, N×`size`."""
        with self.autocast():
            logits = self.head(features).float()
        return likeliest(logits, size)

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images), images.shape[2:])

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Class indices, N×H×W on the CPU, for N×3×H×W images (uint8 or 0-1)."""
        check_images(images)
        return torch.cat(
            [self.classes_at(self.encode(one), one.shape[2:]).cpu() for one in images.split(1)]
        )

    def loss(self, batch: Batch) -> Tensor:
        return self.weighted_loss(batch.features, batch.labels)

    def weighted_loss(
        self, features: Features, labels: Tensor, weights: Tensor | None = None
    ) -> Tensor:
        def loss(logits: Tensor, labels: Tensor, weights: Tensor | None) -> Tensor:
            if logits.shape[2:] != labels.shape[1:]:
                logits = interpolate(logits, labels.shape[1:], mode="bilinear")
            return mean_cross_entropy(logits, labels, 1.0 if weights is None else weights)

        if not features.details:
            return loss(self.decode(features, labels.shape[1:]), labels, weights)
        with self.autocast():
            fused, (detail,) = self.head.fused_and_details(features)
        window = features.details[0][0]
        in_window = None if weights is None else cells_of(window, weights)
        of_detail = loss(detail, cells_of(window, labels), in_window)
        return loss(fused, labels, weights).lerp(of_detail, DETAIL_WEIGHT)

    def observe(self, features: Features, sample: Sample) -> Tensor:
        predicted = self.classes_at(features, sample.label.shape)[0]
        return confusion_matrix(predicted, sample.label.to(predicted.device), len(self.classes))

    def outputs(self, image: Tensor, colours: Sequence[Colour]) -> Outputs:
        mask = self.classes_at(self.encode(image[None]), image.shape[1:])[0].cpu()
        return Outputs(overlay=overlay(image, mask, colours), mask=mask)


@dataclass(frozen=True)
class PointKeeper:
    """Keeps layer 4, and layer 1 at `points` random positions.

    Neighbouring positions teach the head almost the same thing, so a sample of them saves most
    of the memory and time at little cost.
    """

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


class PixelScores(ClassScores):
    headline, of_what = "miou", "labelled pixel"

    @property
    def iou(self) -> dict[str, float]:
        """NaN for a class that is neither present nor predicted, as in Cityscapes' toolkit."""
        counts = self.confusion.double()
        hits = counts.diagonal()
        shares = hits / (counts.sum(0) + counts.sum(1) - hits)
        return dict(zip(self.classes, (100 * shares).tolist()))

    @property
    def miou(self) -> float:
        return self.mean(self.iou)

    @property
    def metrics(self) -> dict[str, float]:
        by_class = {f"iou/{name}": value for name, value in self.iou.items()}
        return {"miou": self.miou} | by_class | super().metrics

    @property
    def lines(self) -> list[tuple[str, float]]:
        return [*self.iou.items(), ("mIoU", self.miou)]


class Segmentation(Task):
    name, labels, network, scores = "segment", "masks", Segmenter, PixelScores
    heads: ClassVar = {
        "slim": Head.of(SlimHead, cacheable=True),
        "deeplab": Head.of(DeepLabHead),
        "fpn": Head.of(SemanticFpnHead),
        "segformer": Head.of(SegFormerHead),
        "daformer": Head.of(DAFormerHead),
    }
    lacks = ("night_aug",)
    layers_read = (1, 4)
    most_classes = MAX_MASK_CLASSES
    needs_short_side = False
    writes_masks = True

    def keeper(self, crops: Crops, settings: Settings, survey: Callable[[Split], Survey]) -> Keeper:
        return PointKeeper(settings.views.points)

    def new_head(self, model: ModelSettings, backbone: Backbone, classes: int) -> nn.Module:
        one = self.heads[model.head].build
        if model.resolutions == "single":
            return one(classes, backbone)
        if model.resolutions in EARLY_HRDA.values():
            return HrdaHead(one(classes, backbone), one(classes, backbone))
        return HrdaHead(one(classes, backbone), AttentionHead(classes, backbone.channels))


TASKS.add(Segmentation())
