"""Boxes from Pascal VOC XML, COCO JSON and BDD100K JSON."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import torch
from torchvision.ops import clip_boxes_to_image

from poda_nb.data.sample import Sample
from poda_nb.errors import InputError

MAX_XML_BYTES = 10_000_000
MAX_JSON_BYTES = 2_000_000_000
# A name's class index, or None for objects that are known and left out.
ClassIndices = Mapping[str, int | None]


class Box(NamedTuple):
    name: str
    corners: tuple[float, ...]  # xyxy
    crowd: bool = False


@dataclass(frozen=True)
class Drawing:
    """One image's boxes, and the size (width, height) of the image that they were drawn on."""

    boxes: tuple[Box, ...]
    size: tuple[int, int] | None = None


@contextmanager
def _parsing(path: Path, kind: str, limit: int) -> Iterator[bytes]:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path}: the limit for {kind} is {limit:,} bytes.")
        yield path.read_bytes()
    except InputError:
        raise
    except OSError as failure:
        raise InputError(f"{path}: {failure.strerror}.") from None
    except KeyError as missing:
        raise InputError(f"{path}: not valid {kind}: {missing} is missing.") from None
    except (SyntaxError, ValueError, TypeError, AttributeError, LookupError, RuntimeError) as error:
        raise InputError(f"{path}: not valid {kind}: {error}.") from None


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    size = int(width or 0), int(height or 0)
    return size if all(size) else None


def _text(element: ElementTree.Element, tag: str) -> str:
    if not (text := element.findtext(tag, "").strip()):
        raise KeyError(tag)
    return text


def read_voc(path: Path) -> Drawing:
    with _parsing(path, "Pascal VOC XML", MAX_XML_BYTES) as content:
        root = ElementTree.fromstring(content)
        if root.tag != "annotation":
            raise KeyError("annotation")
        boxes = []
        for item in root.iterfind("object"):
            sides = ("xmin", "ymin", "xmax", "ymax")
            left, top, right, bottom = (float(_text(item, f"bndbox/{side}")) for side in sides)
            # VOC counts pixels from 1 and includes both ends.
            boxes.append(Box(_text(item, "name"), (left - 1, top - 1, right, bottom)))
        size = _size(root.findtext("size/width"), root.findtext("size/height"))
        return Drawing(tuple(boxes), size)


def _flag(value: object) -> bool:
    """Exporters write a flag as a number, a truth value or the text of either."""
    text = str(value or 0).strip().lower()
    if text not in ("0", "false", "1", "1.0", "true"):
        raise ValueError(f"iscrowd is {value!r}, and must be 0 or 1")
    return text not in ("0", "false")


def _without_outlines(entry: dict[str, Any]) -> dict[str, Any]:
    """Outlines are most of a large file, so they are dropped while it is parsed."""
    return {key: value for key, value in entry.items() if key not in ("segmentation", "poly2d")}


def read_coco(path: Path) -> tuple[list[str], dict[str, Drawing]]:
    """The categories in order of id, and the drawing of each file name."""
    with _parsing(path, "COCO JSON", MAX_JSON_BYTES) as content:
        coco = json.loads(content, object_hook=_without_outlines)
        names = {entry["id"]: str(entry["name"]) for entry in coco["categories"]}
        boxes: dict[object, list[Box]] = {image["id"]: [] for image in coco["images"]}
        for entry in coco["annotations"]:
            if entry["image_id"] not in boxes:
                raise ValueError(f"a box is on image {entry['image_id']!r}, which is not listed")
            x, y, width, height = map(float, entry["bbox"])
            name = names.get(entry["category_id"], f"category {entry['category_id']}")
            box = Box(name, (x, y, x + width, y + height), _flag(entry.get("iscrowd")))
            boxes[entry["image_id"]].append(box)
        drawings = {
            image["file_name"].replace("\\", "/"): Drawing(
                tuple(boxes[image["id"]]), _size(image.get("width"), image.get("height"))
            )
            for image in coco["images"]
        }
        if not len(drawings) == len(boxes) == len(coco["images"]):
            raise ValueError("two images share an id or a file name")
        return [names[key] for key in sorted(names)], drawings


def read_bdd(path: Path, wanted: Callable[[Mapping[str, str]], bool]) -> dict[str, Drawing]:
    """The drawings of the frames whose attributes (`weather`, `timeofday`) are wanted."""

    def compact(entry: dict[str, Any]) -> object:
        if "category" not in entry:
            return entry
        if not (box := entry.get("box2d")):
            return None  # a lane or a drivable area
        # BDD100K includes both ends.
        corners = box["x1"], box["y1"], box["x2"] + 1, box["y2"] + 1
        # Its toolkit scores these three classes as it does crowds.
        distracts = entry["category"] in ("other person", "other vehicle", "trailer")
        crowd = bool((entry.get("attributes") or {}).get("crowd"))
        return Box(entry["category"], corners, distracts or crowd)

    with _parsing(path, "BDD100K JSON", MAX_JSON_BYTES) as content:
        return {
            frame["name"]: Drawing(tuple(filter(None, frame.get("labels") or ())))
            for frame in json.loads(content, object_hook=compact)
            if wanted(frame["attributes"])
        }


@dataclass(frozen=True)
class Boxes:
    source: Path
    indices: ClassIndices
    drawing: Drawing | None = None  # none where `source` is this frame's own VOC file
    forgiving: bool = False  # for published files, which are not the user's to mend

    @property
    def path(self) -> Path | None:
        return None if self.drawing else self.source

    @property
    def meaning(self) -> str:
        return repr((self.indices, self.drawing, self.forgiving))

    def read(self) -> Drawing:
        return self.drawing or read_voc(self.source)

    def annotate(self, sample: Sample, image: Path) -> Sample:
        drawing, (height, width) = self.read(), sample.label.shape
        where = f"{self.source}, for {image.name}"
        if drawing.size not in (None, (width, height)) and not self.forgiving:
            drawn = "×".join(map(str, drawing.size or ()))
            raise InputError(
                f"{where}: size mismatch: the boxes are for {drawn} and the image is "
                f"{width}×{height}."
            )
        if strangers := sorted({box.name for box in drawing.boxes} - self.indices.keys()):
            raise InputError(f"{where}: label outside the class list: {strangers}.")
        kept = []
        for box in (box for box in drawing.boxes if self.indices[box.name] is not None):
            left, top, right, bottom = box.corners
            inside = left < width and top < height and right > 0 and bottom > 0
            sound = inside and left <= right and top <= bottom and math.isfinite(sum(box.corners))
            if not sound and not self.forgiving:
                raise InputError(f"{where}: a box of {box.name!r} is inside out or off the image.")
            # A stray click leaves a box with no area, which no detector can learn from.
            if sound and left < right and top < bottom:
                kept.append(box)
        corners = torch.tensor([box.corners for box in kept], dtype=torch.float32).view(-1, 4)
        classes = torch.tensor([self.indices[box.name] for box in kept], dtype=torch.int64)
        corners = clip_boxes_to_image(corners, (height, width))
        crowd = torch.tensor([box.crowd for box in kept], dtype=torch.bool)
        sample = replace(sample, crowds=corners[crowd], crowd_classes=classes[crowd])
        return replace(sample, boxes=corners[~crowd], box_classes=classes[~crowd])
