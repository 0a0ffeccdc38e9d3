"""COCO's average precision, computed by faster-coco-eval. All scores are in percent."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torchvision.ops import box_convert

from poda_nb.models.detection_heads import Objects
from poda_nb.tasks.scores import Scores
from poda_nb.warp.scale_bias import SIZES, threshold_scale

_AT_50, _AT_75 = 0, 5  # places among the overlaps 0.5, 0.55, ... 0.95


@dataclass(frozen=True)
class Sighting:
    """What was found in one frame, and what is there."""

    found: Objects
    truth: Objects
    size: tuple[int, int]


def as_coco(sightings: Sequence[Sighting], side: str, classes: int) -> dict[str, Any]:
    """The `found` or `truth` side as a COCO data set, with areas scaled to COCO's thresholds."""
    notes: list[dict[str, Any]] = []
    for image, sighting in enumerate(sightings, 1):
        objects = getattr(sighting, side)
        boxes = box_convert(objects["boxes"], "xyxy", "xywh").tolist()
        scores = objects["scores"].tolist() if "scores" in objects else [1.0] * len(boxes)
        crowds = objects["crowd"].int().tolist() if "crowd" in objects else [0] * len(boxes)
        for box, label, score, crowd in zip(boxes, objects["labels"].tolist(), scores, crowds):
            area = box[2] * box[3] / threshold_scale(sighting.size) ** 2
            place = {"id": len(notes) + 1, "image_id": image, "category_id": label + 1}
            notes.append(place | {"bbox": box, "area": area, "score": score, "iscrowd": crowd})
    return {
        "images": [{"id": image + 1} for image in range(len(sightings))],
        "categories": [{"id": label + 1, "name": str(label)} for label in range(classes)],
        "annotations": notes,
    }


def average_precisions(sightings: Sequence[Sighting], classes: int) -> Tensor:
    """Overlaps × classes × sizes (all, small, medium, large). NaN where there is no such object."""
    from faster_coco_eval import COCO, COCOeval_faster

    truth, found = (COCO(as_coco(sightings, side, classes)) for side in ("truth", "found"))
    judge = COCOeval_faster(truth, found, "bbox", print_function=lambda *_: None)
    judge.evaluate()
    judge.accumulate()
    precision = torch.as_tensor(judge.eval["precision"])[..., -1].double()
    return 100 * precision.where(precision >= 0, torch.nan).mean(1)


class BoxScores(Scores):
    """Means leave out the classes that the split does not show."""

    headline, of_what = "map50", "box of the model's classes"

    @staticmethod
    def summarise(notes: Any, classes: int) -> Tensor:
        return average_precisions(notes, classes)

    @property
    def precision(self) -> Tensor:
        return self.counts

    @property
    def map(self) -> float:
        return float(self.precision[..., 0].nanmean())

    @property
    def map50(self) -> float:
        return float(self.precision[_AT_50, :, 0].nanmean())

    @property
    def ap50(self) -> dict[str, float]:
        return dict(zip(self.classes, self.precision[_AT_50, :, 0].tolist()))

    @property
    def metrics(self) -> dict[str, float]:
        by_size = self.precision.nanmean((0, 1))[1:].tolist()
        return {
            "map50": self.map50,
            "map": self.map,
            "map75": float(self.precision[_AT_75, :, 0].nanmean()),
            **{f"map/{size}": value for size, value in zip(SIZES, by_size)},
            **{f"ap50/{name}": value for name, value in self.ap50.items()},
        }

    @property
    def lines(self) -> list[tuple[str, float]]:
        by_class = [(f"AP50 {name}", value) for name, value in self.ap50.items()]
        means = [(n.replace("map", "mAP").replace("/", " "), v) for n, v in self.metrics.items()]
        return by_class + [line for line in means if line[0].startswith("mAP")]
