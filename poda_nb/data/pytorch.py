"""The user's PyTorch data sets as one of ours."""

import hashlib
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import numpy as np
import torch
from torch.utils.data import ConcatDataset, IterableDataset, Subset
from torchvision.ops import clip_boxes_to_image
from torchvision.transforms.v2 import ConvertBoundingBoxFormat
from torchvision.tv_tensors import BoundingBoxes

from poda_nb.data.folder.description import WHOLE_FOLDER, by_roles, role
from poda_nb.data.sample import IGNORE, Sample, as_image, as_indices, as_mask, as_tensor
from poda_nb.data.split import BadFiles, Dataset, Labels, Split
from poda_nb.errors import InputError
from poda_nb.progress import progress

NAME = "pytorch"
MOST_UNNAMED_CLASSES = 100_000
_LABEL_KEYS = ("label", "mask", "target")
_MOST_PROBLEMS = 10
_READ_TWICE = 32  # items of each split, so that a random transform is found before any training
# Frames are read ahead in threads, which a PyTorch data set need not allow.
_READING = Lock()


def _image_and_label(item: object) -> tuple[object, object]:
    if isinstance(item, Mapping):
        labels = [item[key] for key in _LABEL_KEYS if key in item] + [item] * ("boxes" in item)
        if "image" not in item or len(labels) > 1:
            raise InputError(
                "A dict needs 'image', and may have one of 'label', 'mask', 'target' or 'boxes' "
                f"with 'labels'. It has: {', '.join(map(str, item))}."
            )
        return item["image"], labels[0] if labels else None
    if isinstance(item, tuple | list):
        if len(item) not in (1, 2):
            raise InputError(f"An item is an image or (image, label); this has {len(item)} parts.")
        return item[0], item[1] if len(item) == 2 else None
    return item, None


def _with_boxes(sample: Sample, objects: Mapping[str, Any]) -> Sample:
    if not {"boxes", "labels"} <= objects.keys():
        raise InputError(
            f"A label that is a dict needs 'boxes' and 'labels'; it has {list(objects)}."
        )
    given = objects["boxes"]
    if isinstance(given, BoundingBoxes):
        given = ConvertBoundingBoxFormat("XYXY")(given)
    boxes = as_tensor(given, "Boxes").float()
    boxes = boxes if boxes.numel() else boxes.reshape(0, 4)
    classes = as_indices(objects["labels"], "'labels'").long().flatten()
    crowd = as_tensor(objects.get("iscrowd", [0] * len(classes)), "'iscrowd'").bool().flatten()
    if boxes.shape != (len(classes), 4) or len(crowd) != len(classes):
        raise InputError(
            "Boxes must be K×4, with K labels and, if given, K of 'iscrowd'; got boxes of shape "
            f"{tuple(boxes.shape)} and {len(classes)} labels."
        )
    height, width = sample.label.shape
    clipped = clip_boxes_to_image(boxes, (height, width))
    if not (boxes.isfinite().all() and (clipped[:, 2:] > clipped[:, :2]).all()):
        raise InputError("A box has no area inside the image. Give x1, y1, x2, y2, in pixels.")
    if len(boxes) and boxes.max() <= 1 and boxes.frac().any():
        raise InputError("The boxes are shares of the image's size. Give them in pixels.")
    return sample.with_objects(clipped, classes, crowd)


def _with_label(sample: Sample, label: object) -> tuple[Sample, Labels]:
    if isinstance(label, Mapping):
        return _with_boxes(sample, label), "boxes"
    indices = as_indices(label, "A label")
    if indices.numel() == 1 and indices.ndim < 2:
        return replace(sample, image_class=int(indices)), "image classes"
    mask = as_mask(indices)
    if mask.shape != sample.label.shape:
        raise InputError(
            f"The mask's height and width are {tuple(mask.shape)}, and the image's "
            f"{tuple(sample.label.shape)}. Resize both alike."
        )
    if mask.min() < 0 or mask.max() > IGNORE:
        raise InputError(
            f"The mask runs from {mask.min()} to {mask.max()}. Number the classes from 0 to "
            f"{IGNORE - 1}, and mark unlabelled pixels {IGNORE}."
        )
    return replace(sample, label=mask.to(torch.uint8, copy=True).contiguous()), "masks"


def _content(sample: Sample) -> Iterator[bytes]:
    yield repr(sample.image_class).encode()
    objects = (sample.boxes, sample.box_classes, sample.crowds, sample.crowd_classes)
    for part in (sample.image, sample.label, *objects):
        if part is not None:
            yield repr(tuple(part.shape)).encode()
            yield part.numpy().tobytes()


def _checksum(sample: Sample) -> int:
    return zlib.crc32(b"".join(_content(sample)))


def _classes_used(sample: Sample) -> list[int]:
    pixels = torch.bincount(sample.label.flatten())[:IGNORE].nonzero()[:, 0]
    parts = (pixels, sample.box_classes, sample.crowd_classes)
    used = [index for part in parts if part is not None for index in part.tolist()]
    return used if sample.image_class is None else [sample.image_class]


@dataclass(frozen=True, eq=False)
class _Item:
    source: Any
    split: str
    index: int

    def problem(self, cause: object) -> InputError:
        return InputError(f"Split {self.split!r}, item {self.index}: {cause}")

    def read(self) -> tuple[Sample, Labels | None]:
        try:
            with _READING:
                item = self.source[self.index]
        except Exception as failure:  # the user's own code may raise anything
            raise self.problem(f"reading it raised {failure!r}.") from failure
        try:
            image, label = _image_and_label(item)
            pixels = as_image(image)
            name, blank = f"{self.split}-{self.index:05}", torch.full_like(pixels[0], IGNORE)
            if label is None or role(self.split) == "target":
                return Sample(name, pixels, blank), None
            return _with_label(Sample(name, pixels, blank), label)
        except InputError as cause:
            raise self.problem(cause) from None


@dataclass(frozen=True)
class _Frame:
    item: _Item
    content_hash: str
    checksum: int  # quick enough to check at every reading
    labels: Labels | None
    class_count: int

    def load(self) -> Sample:
        sample, _ = self.item.read()
        if _checksum(sample) != self.checksum:
            raise self.item.problem(
                "it changed from one reading to the next, so no result could be repeated or "
                "stored. Take random transforms out: training makes its own crops and flips."
            )
        return sample

    def fingerprint(self) -> str:
        return self.content_hash


def _frame(item: _Item, most_classes: int, first: _Frame | None) -> _Frame:
    sample, labels = item.read()
    if first and labels != first.labels:
        held, expected = (kind or "no label" for kind in (labels, first.labels))
        raise item.problem(f"it has {held}, and item {first.item.index} has {expected}.")
    used = _classes_used(sample)
    if outside := [index for index in used if not 0 <= index < most_classes]:
        raise item.problem(f"the label {outside[0]} is no class from 0 to {most_classes - 1}.")
    content_hash = hashlib.sha256(b"".join(_content(sample))).hexdigest()
    return _Frame(item, content_hash, _checksum(sample), labels, max(used, default=-1) + 1)


def _frames(split: str, source: Any, most_classes: int) -> tuple[_Frame, ...]:
    frames: list[_Frame] = []
    problems: list[str] = []
    for index in progress(range(len(source)), f"Checking {split}"):
        try:
            frames.append(
                _frame(_Item(source, split, index), most_classes, next(iter(frames), None))
            )
        except InputError as problem:
            problems.append(str(problem))
            if len(problems) == _MOST_PROBLEMS:
                problems[-1] += " Later items were not checked."
                break
    if problems:
        raise BadFiles(problems)
    for turn in range(_READ_TWICE):
        frames[turn * len(frames) // _READ_TWICE].load()
    return tuple(frames)


def _check_source(split: object, source: Any) -> None:
    if not isinstance(split, str) or not split or "/" in split:
        raise InputError(f"A split's name is text without a slash; got {split!r}.")
    indexed = hasattr(source, "__getitem__") and hasattr(source, "__len__")
    if not indexed or isinstance(source, IterableDataset | str | Mapping):
        raise InputError(
            f"The split {split!r} must be a data set with a length and numbered items; got "
            f"{type(source).__name__}. For a DataLoader, give its `dataset`."
        )
    if len(source) == 0:
        raise InputError(f"The split {split!r} is empty.")


def _class_lists(source: Any) -> Iterator[tuple[str, ...]]:
    if (classes := getattr(source, "classes", None)) is not None:
        if isinstance(classes, str) or not isinstance(classes, Sequence | np.ndarray):
            raise InputError(f"A data set's `classes` must be a list of names; got {classes!r}.")
        yield tuple(str(getattr(entry, "name", entry)) for entry in classes)
    elif isinstance(source, Subset):
        yield from _class_lists(source.dataset)
    elif isinstance(source, ConcatDataset):
        for part in source.datasets:
            yield from _class_lists(part)


def _named_classes(sources: Mapping[str, Any]) -> tuple[str, ...]:
    labelled = {split: source for split, source in sources.items() if role(split) != "target"}
    lists = {names: split for split, source in labelled.items() for names in _class_lists(source)}
    if len(lists) > 1:
        raise InputError(
            f"The `classes` of {' and '.join(map(repr, dict.fromkeys(lists.values())))} differ, so "
            "one label would mean two things. Give every data set the same list, in one order."
        )
    names = next(iter(lists), ())
    if len(set(names)) < len(names):
        raise InputError("The data set's `classes` repeat a name. Give each class its own.")
    return names


def from_pytorch(data: Any) -> Dataset:
    """One map-style data set to train on, or a dict of them by split. It reads every item once."""
    given = data if isinstance(data, Mapping) else {WHOLE_FOLDER: data}
    for split, source in given.items():
        _check_source(split, source)
    sources = {split.lower(): source for split, source in given.items()}
    if not sources or len(sources) < len(given):
        raise InputError(f"Give one or more splits, each under its own name; got {list(given)}.")

    classes = _named_classes(sources)
    most = len(classes) or MOST_UNNAMED_CLASSES
    frames = {split: _frames(split, source, most) for split, source in sources.items()}
    count = max(frame.class_count for of_split in frames.values() for frame in of_split)
    if count == 1 and not classes and any(f[0].labels == "masks" for f in frames.values()):
        raise InputError(
            f"The masks hold only class 0, since {IGNORE} marks unlabelled pixels. If {IGNORE} "
            "marks your objects, make it 1."
        )
    classes = classes or tuple(f"class {index}" for index in range(count))
    splits = {
        name: Split(name, classes, found, labels=(kind,) if (kind := found[0].labels) else ())
        for name, found in frames.items()
    }
    return by_roles(NAME, splits)
