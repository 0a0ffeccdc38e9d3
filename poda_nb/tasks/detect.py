"""Object detection: its network, loss, cache and outputs. Its scores are in box_scores.py."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from poda_nb.config.settings import Settings
from poda_nb.data.crops import Crops
from poda_nb.data.objects import for_detection, object_classes, scored_objects
from poda_nb.data.sample import Colour, Sample
from poda_nb.data.split import Split
from poda_nb.data.views import Sizing, Survey, Views
from poda_nb.errors import InputError
from poda_nb.models import detection_heads
from poda_nb.models.detection_heads import Maps, Objects
from poda_nb.models.hardware import autocast
from poda_nb.models.heads import Features
from poda_nb.models.images import check_images
from poda_nb.models.own_module import PixelTrunk, WholeDetector
from poda_nb.models.trunk import Trunk
from poda_nb.tasks import TASKS, Head, Keeper, Task
from poda_nb.tasks.box_scores import BoxScores, Sighting
from poda_nb.tasks.network import Batch, Network, Outputs
from poda_nb.tasks.painting import outlined

LEAST_LISTED_SCORE = 0.05
_KEPT_LAYERS = (3, 4)  # all that the light heads read
# torchvision spaces its anchors by the frame's size over the map's, rounded down.
_STRIDE = 32


def objects_of(views: Views, device: torch.device) -> list[Objects]:
    return [
        {"boxes": boxes.to(device), "labels": classes.to(device)}
        for boxes, classes in zip(views.boxes, views.box_classes)
    ]


def rescale_boxes(boxes: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    return boxes * boxes.new_tensor([after[1] / before[1], after[0] / before[0]] * 2)


class Detector(Network):
    def maps(self, features: Features) -> Maps:
        """In float32, which torchvision's anchors then take too."""
        with self.autocast():
            return {name: level.float() for name, level in self.head.neck(features.levels).items()}

    def box_autocast(self) -> torch.autocast:
        """bfloat16 has too few digits for box coordinates."""
        dtype = self.trunk.dtype
        return autocast(self.trunk.device, torch.float32 if dtype == torch.bfloat16 else dtype)

    def decode(self, features: Features, size: Sequence[int]) -> list[Objects]:
        """The objects, best first, in the pixels of images of `size`."""
        seen, maps = self.viewing.sizing.of(size), self.maps(features)
        with self.box_autocast():
            found = self.head.detect(maps, seen)
        return [o | {"boxes": rescale_boxes(o["boxes"].float(), seen, size)} for o in found]

    def forward(self, images: Tensor) -> list[Objects]:
        return self.decode(self.encode(images), images.shape[2:])

    @torch.no_grad()
    def predict(self, images: Tensor) -> list[Objects]:
        """`boxes`, `labels` and `scores` on the CPU, for each of N×3×H×W images (uint8 or 0-1)."""
        check_images(images, smallest=1)
        return [{name: t.cpu() for name, t in self(image[None])[0].items()} for image in images]

    def loss(self, batch: Batch) -> Tensor:
        maps, truth = self.maps(batch.features), objects_of(batch.views, self.trunk.device)
        with self.box_autocast():
            losses = self.head.losses(maps, batch.views.size, truth)
        return torch.stack(list(losses.values())).sum()

    def observe(self, features: Features, sample: Sample) -> list[Sighting]:
        size = sample.image.shape[1:]
        found = {name: tensor.cpu() for name, tensor in self.decode(features, size)[0].items()}
        return [Sighting(found, scored_objects(sample), (size[0], size[1]))]

    def outputs(self, image: Tensor, colours: Sequence[Colour]) -> Outputs:
        (found,) = self.predict(image[None])
        columns = (found[name].tolist() for name in ("labels", "scores", "boxes"))
        rows = [
            [self.classes[label], round(score, 4), *(round(edge, 1) for edge in box)]
            for label, score, box in zip(*columns)
            if score >= LEAST_LISTED_SCORE
        ]
        return Outputs(rows, outlined(image, found, self.classes, colours))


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


class Detection(Task):
    name, labels, network, scores = "detect", "boxes", Detector, BoxScores
    heads: ClassVar = {
        "faster-rcnn": Head.of(detection_heads.faster_rcnn, two_stage=True, needs_pyramid=True),
        "faster-rcnn-c5": Head.of(detection_heads.faster_rcnn_c5, two_stage=True),
        "faster-rcnn-light": Head.of(
            detection_heads.faster_rcnn_light, two_stage=True, cacheable=True
        ),
        "one-stage": Head.of(detection_heads.one_stage),
        "one-stage-light": Head.of(detection_heads.one_stage_light, cacheable=True),
    }
    lacks = ("resolutions", "rare_classes", "points")
    layers_read = _KEPT_LAYERS
    columns = ("class", "score", "x1", "y1", "x2", "y2")
    uses_vanishing_points = True

    def sizing(self, scale: float, short_side: int | None) -> Sizing:
        return Sizing(scale, short_side, multiple=_STRIDE)

    def objects(self, source: Split, chosen: Sequence[str] | None) -> tuple[str, ...]:
        return object_classes(source, chosen, signs=False)

    def classes(self, source: Split, objects: Sequence[str] | None) -> tuple[str, ...]:
        return self.objects(source, objects)

    def boxed(self, frames: Split, objects: Sequence[str], from_masks: bool) -> Split:
        return for_detection(frames, objects, from_masks)

    def labelled(self, split: Split, classes: Sequence[str]) -> Split:
        return for_detection(split, classes)

    def check_trainable(self, frames: Split) -> None:
        if not any(sample.boxes is not None and len(sample.boxes) for sample in frames):
            raise InputError(
                f"The frames of {frames.name!r} have no box of {', '.join(frames.classes)} to "
                "train on. Label some, or change the setting 'objects'."
            )

    def keeper(self, crops: Crops, settings: Settings, survey: Callable[[Split], Survey]) -> Keeper:
        return BoxKeeper(crops.size, int(survey(crops.split).box_counts.max()))

    def own_parts(
        self, module: nn.Module, dtype: torch.dtype, layers: Sequence[str], classes: int
    ) -> tuple[Trunk, nn.Module]:
        return PixelTrunk(dtype), WholeDetector(module, classes)


TASKS.add(Detection())
