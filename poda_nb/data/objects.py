"""Objects: which classes are objects, and their boxes, annotated or made from masks."""

import hashlib
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from poda_nb.data.legend import Legend
from poda_nb.data.sample import Sample, as_mask
from poda_nb.data.split import Split, changed
from poda_nb.errors import InputError, unknown

ROAD_USERS = (
    *("car", "truck", "bus", "train", "motorcycle", "bicycle"),
    *("person", "pedestrian", "rider", "bicyclist"),
)
SIGNS = ("sign", "traffic sign", "traffic light")
# What a class counts as for a model that lacks it. CamVid's "car" is every such vehicle.
COUNTS_AS = {
    "truck": "car",
    "bus": "car",
    "person": "pedestrian",
    "pedestrian": "person",
    "bike": "bicycle",
    "motor": "motorcycle",
}
# A detector learns no box from a mask whose side is under this share of the frame's short side:
# 8 pixels in CamVid. Smaller pieces are mostly slivers of something half hidden.
SMALLEST_DETECTED = 1 / 45


def object_classes(split: Split, chosen: Sequence[str] | None, signs: bool) -> tuple[str, ...]:
    """`chosen`; else every class that has boxes; else the street objects among the masks'."""
    if chosen is not None:
        listed = set(split.classes)
        for name in chosen:
            if name not in listed:
                raise unknown("object class", name, split.classes)
        return tuple(chosen)
    if split.objects:
        return split.objects
    if "masks" not in split.labels:
        split.require("boxes")
        return split.classes
    known = ROAD_USERS + SIGNS * signs
    if not (found := tuple(name for name in split.classes if name.lower() in known)):
        raise InputError(
            "Boxes are made from the masks of object classes. Name them in the setting "
            f"'objects', joined by +. The classes are: {', '.join(split.classes)}."
        )
    return found


def components(label: Tensor, classes: Sequence[int]) -> Iterator[tuple[int, Tensor, np.ndarray]]:
    """The class, box and mask within that box of each 8-connected piece of those classes."""
    pixels = label.numpy()
    for index in classes:
        if (of_class := pixels == index).any():
            pieces, _ = ndimage.label(of_class, np.ones((3, 3)))
            for number, (rows, columns) in enumerate(ndimage.find_objects(pieces), 1):
                box = torch.tensor([columns.start, rows.start, columns.stop, rows.stop]).float()
                yield index, box, pieces[rows, columns] == number


def boxes_from_mask(mask: Any, classes: Iterable[int]) -> tuple[Tensor, Tensor]:
    """K×4 boxes and their K classes. Touching objects of one class share a box."""
    try:
        wanted = list(dict.fromkeys(map(operator.index, classes)))
    except TypeError:
        raise InputError(f"`classes` must be a list of class indices; got {classes!r}.") from None
    found = [(index, box) for index, box, _ in components(as_mask(mask), wanted)]
    boxes = torch.stack([box for _, box in found]) if found else torch.empty(0, 4)
    return boxes, torch.tensor([index for index, _ in found], dtype=torch.int64)


def class_mapping(classes: Sequence[str], objects: Sequence[str]) -> tuple[int, ...]:
    """Each class's place among `objects`, or -1."""
    names = (*classes, *COUNTS_AS.values())
    places = {n: p for n, p in Legend.counting(objects).indices_of(names).items() if p is not None}
    return tuple(places.get(name, places.get(COUNTS_AS.get(name, name), -1)) for name in classes)


def scored_objects(sample: Sample) -> dict[str, Tensor]:
    """The `boxes` and `labels` that detections are judged by, and which of them are a `crowd`."""
    boxes, labels = [torch.empty(0, 4)], [torch.empty(0, dtype=torch.int64)]
    boxes += [part for part in (sample.boxes, sample.crowds) if part is not None]
    labels += [part for part in (sample.box_classes, sample.crowd_classes) if part is not None]
    single = 0 if sample.boxes is None else len(sample.boxes)
    crowd = torch.arange(sum(map(len, boxes))) >= single
    return {"boxes": torch.cat(boxes), "labels": torch.cat(labels), "crowd": crowd}


def _boxed(mapping: tuple[int, ...], from_masks: bool, smallest: float, sample: Sample) -> Sample:
    if from_masks or sample.boxes is None:
        wanted = [index for index, place in enumerate(mapping) if place >= 0]
        boxes, labels = boxes_from_mask(sample.label, wanted)
        kept = (boxes[:, 2:] - boxes[:, :2]).amin(1) >= smallest * min(sample.label.shape)
        crowd = torch.zeros_like(kept)
    else:
        boxes, labels, crowd = scored_objects(sample).values()
        kept = torch.ones_like(crowd)
    places = torch.tensor([mapping[index] for index in labels.tolist()], dtype=torch.int64)
    kept &= places >= 0
    return replace(sample, instances=None).with_objects(boxes[kept], places[kept], crowd[kept])


def with_boxes(
    split: Split, objects: Sequence[str], from_masks: bool = False, smallest: float = 0.0
) -> Split:
    """The split with boxes for `objects`, which `box_classes` then index.

    Annotated boxes are used where a frame has them, unless `from_masks`.
    """
    if from_masks or "boxes" not in split.labels:
        split.require("masks" if from_masks or "masks" in split.labels else "boxes")
    mapping = class_mapping(split.classes, objects)
    if max(mapping) < 0:
        raise InputError(
            f"The split {split.name!r} has none of the classes {', '.join(objects)}. "
            f"It has: {', '.join(split.classes)}."
        )
    meaning = hashlib.sha256(f"{mapping} {from_masks} {smallest}".encode()).hexdigest()
    return changed(split, partial(_boxed, mapping, from_masks, smallest), meaning)


def for_detection(split: Split, objects: Sequence[str], from_masks: bool = False) -> Split:
    boxed = with_boxes(split, objects, from_masks, SMALLEST_DETECTED)
    return replace(boxed, classes=tuple(objects), labels=("boxes",), objects=None)
