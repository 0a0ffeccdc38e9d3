"""The detection task: its loss, its cache and what it notes of each scored frame."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad

from poda_nb.adapt.batches import Batch
from poda_nb.adapt.box_scores import Sighting
from poda_nb.data.objects import scored_objects
from poda_nb.data.sample import Sample
from poda_nb.data.views import Views
from poda_nb.models.detection_heads import Objects
from poda_nb.models.detector import Detector
from poda_nb.models.heads import Features

_KEPT_LAYERS = (3, 4)  # all that the light heads read


def objects_of(views: Views, device: torch.device) -> list[Objects]:
    return [
        {"boxes": boxes.to(device), "labels": classes.to(device)}
        for boxes, classes in zip(views.boxes, views.box_classes)
    ]


def detection_loss(model: Detector, batch: Batch) -> Tensor:
    maps, truth = model.maps(batch.features), objects_of(batch.views, model.trunk.device)
    with model.box_autocast():
        losses = model.head.losses(maps, batch.views.size, truth)
    return torch.stack(list(losses.values())).sum()


def observe_boxes(model: Detector, features: Features, sample: Sample) -> list[Sighting]:
    size = sample.image.shape[1:]
    found = {name: tensor.cpu() for name, tensor in model.decode(features, size)[0].items()}
    return [Sighting(found, scored_objects(sample), (size[0], size[1]))]


@dataclass(frozen=True)
class BoxKeeper:
    size: tuple[int, int]
    most_boxes: int  # in any one frame; rows are padded to it with class -1

    def keep(self, batch: Batch, generator: torch.Generator) -> dict[str, Tensor]:
        views, room = batch.views, max(1, self.most_boxes)
        return {
            **{f"layer{n}": batch.features.levels[n].permute(0, 2, 3, 1) for n in _KEPT_LAYERS},
            "boxes": torch.stack([pad(b, (0, 0, 0, room - len(b))) for b in views.boxes]),
            "labels": torch.stack(
                [pad(c, (0, room - len(c)), value=-1) for c in views.box_classes]
            ),
        }

    def restore(self, rows: dict[str, Tensor], device: torch.device) -> Batch:
        levels = {n: rows[f"layer{n}"].to(device).permute(0, 3, 1, 2) for n in _KEPT_LAYERS}
        real = rows["labels"] >= 0
        boxes, classes = (
            tuple(row[kept] for row, kept in zip(rows[name], real)) for name in ("boxes", "labels")
        )
        views = Views.without_images(len(real), self.size, boxes=boxes, box_classes=classes)
        return Batch(Features(levels), views)

    def row_values(self, channels: dict[int, int], dilate: bool) -> int:
        return math.prod(self.size) // 16**2 * (channels[3] + channels[4] // (1 if dilate else 4))
