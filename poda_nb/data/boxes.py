"""Boxes and outlines from Pascal VOC XML, COCO JSON, YOLO text and BDD100K JSON."""

import json
import math
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import clip_boxes_to_image

from poda_nb.data.class_list import read_bytes
from poda_nb.data.images import TURNS, DrawnOn, label_orientation, turned
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.errors import InputError

MAX_XML_BYTES = 10_000_000
MAX_JSON_BYTES = 2_000_000_000
_YOLO_MARGIN = 0.5  # a box may overhang its image, but a length in pixels is larger still
# A name's class index, or None for objects that are known and left out.
ClassIndices = Mapping[str, int | None]
# Polygons of x, y, x, y, …, or COCO's run-length code.
Outline = tuple["array[float]", ...] | dict[str, Any]
_LEAST_COORDINATES = 6  # fewer enclose nothing


class Box(NamedTuple):
    name: str
    corners: tuple[float, ...]  # xyxy
    crowd: bool = False
    outline: Outline | None = None

    @property
    def area(self) -> float:
        left, top, right, bottom = self.corners
        return (right - left) * (bottom - top)

    @property
    def has_area(self) -> bool:
        left, top, right, bottom = self.corners
        return right - left != 0 and bottom - top != 0  # an infinite box is refused, not dropped


@dataclass(frozen=True)
class Drawing:
    """One image's boxes, and the size (width, height) of the image that they were drawn on."""

    boxes: tuple[Box, ...]
    size: tuple[int, int] | None = None
    relative: bool = False  # YOLO's: names are ids, and lengths are shares of the image's sides


@contextmanager
def _parsing(path: Path, kind: str, limit: int) -> Iterator[bytes]:
    content = read_bytes(path, limit)
    try:
        yield content
    except KeyError as missing:
        raise InputError(f"{path}: not valid {kind}: {missing} is missing.") from None
    except (
        SyntaxError,
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        RuntimeError,
        OverflowError,
    ) as error:
        raise InputError(f"{path}: not valid {kind}: {error}.") from None


def _read_outline(segmentation: Any) -> Outline | None:
    if isinstance(segmentation, dict):
        return {"size": list(map(int, segmentation["size"])), "counts": segmentation["counts"]}
    nested = segmentation if isinstance(segmentation[0], list) else [segmentation]
    polygons = [array("d", map(float, points)) for points in nested]
    if any(len(points) % 2 for points in polygons):
        raise ValueError("a polygon has an odd number of coordinates")
    return tuple(points for points in polygons if len(points) >= _LEAST_COORDINATES) or None


def _covered(outline: Outline, size: tuple[int, int], scale: tuple[int, int]) -> np.ndarray:
    from faster_coco_eval.core import mask as codes

    width, height = size
    if isinstance(outline, dict):
        if outline["size"] != [height, width]:
            raise ValueError(f"its height and width are {outline['size']}, not {[height, width]}")
        plain = isinstance(outline["counts"], list)
        return codes.decode(codes.frPyObjects(outline, height, width) if plain else outline) > 0
    polygons = [np.reshape(points, (-1, 2)) * scale for points in outline]
    # Drawing takes memory in proportion to a polygon's length.
    if not all((abs(points) <= 3 * max(size)).all() for points in polygons):
        raise ValueError("a point lies far off the image")
    flat = [points.flatten().tolist() for points in polygons]
    return codes.decode(codes.merge(codes.frPyObjects(flat, height, width))) > 0


def _size(width: Any, height: Any) -> tuple[int, int] | None:
    size = int(float(width or 0)), int(float(height or 0))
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


def _key(value: object) -> str:
    """An id may be a number in one place and text in another."""
    return str(value).strip().removesuffix(".0")


def _categories(entries: list[dict[str, Any]], used: set[str]) -> dict[str, str]:
    """The names in order of id, without the unused one that Roboflow puts above the rest."""
    parents = [entry.get("supercategory") for entry in entries if _key(entry["id"]) != "0"]
    for entry in entries:
        if entry.get("name") is None or not str(entry["name"]).strip():
            raise ValueError(f"the category with the id {entry['id']} needs a name")
    names = {_key(entry["id"]): str(entry["name"]) for entry in entries}
    if len(names) < len(entries):
        raise ValueError("two categories share an id")
    unused_parent = {"0"} - used if names.get("0") in parents else set()
    in_order = sorted(names.keys() - unused_parent, key=lambda key: (len(key), key))
    return {key: names[key] for key in in_order}


def _around(polygons: Sequence[Sequence[float]]) -> tuple[float, ...]:
    xs, ys = ([value for points in polygons for value in points[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def _coco_corners(entry: dict[str, Any]) -> tuple[float, ...]:
    if not any(entry.get("bbox") or ()) and isinstance(entry.get("outline"), tuple):
        return _around(entry["outline"])  # tools for segmentation may leave the box blank
    x, y, width, height = map(float, entry["bbox"])
    return x, y, x + width, y + height


def read_coco(path: Path, outlines: bool = False) -> tuple[list[str], dict[str, Drawing]]:
    """The categories in order of id, and the drawing of each file name."""

    def compact(entry: dict[str, Any]) -> dict[str, Any]:
        # Outlines are most of a large file, so they are packed or dropped while it is parsed.
        if segmentation := entry.pop("segmentation", None):
            entry["outline"] = _read_outline(segmentation) if outlines else None
        return entry

    with _parsing(path, "COCO JSON", MAX_JSON_BYTES) as content:
        coco = json.loads(content, object_hook=compact)
        categories, entries = coco["categories"], coco.get("annotations") or []
        names = _categories(categories, {_key(entry["category_id"]) for entry in entries})
        boxes: dict[str, list[Box]] = {_key(image["id"]): [] for image in coco["images"]}
        for entry in entries:
            if (image_id := _key(entry["image_id"])) not in boxes:
                raise ValueError(f"a box is on image {entry['image_id']!r}, which is not listed")
            if (category := _key(entry["category_id"])) not in names:
                raise ValueError(f"a box has the category {category}, which is not listed")
            corners, crowd = _coco_corners(entry), _flag(entry.get("iscrowd"))
            boxes[image_id].append(Box(names[category], corners, crowd, entry.get("outline")))
        drawings = {
            image["file_name"].strip().replace("\\", "/"): Drawing(
                tuple(boxes[_key(image["id"])]), _size(image.get("width"), image.get("height"))
            )
            for image in coco["images"]
        }
        if not len(drawings) == len(boxes) == len(coco["images"]):
            raise ValueError("two images share an id or a file name")
        return list(names.values()), drawings


def _yolo_box(words: list[str]) -> Box:
    number, *values = map(float, words)
    if not number.is_integer() or number < 0:
        raise ValueError(f"the class {words[0]} is not a whole number from 0")
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise ValueError("it needs a class, and then x, y, width and height or a polygon's points")
    if not all(-_YOLO_MARGIN <= value <= 1 + _YOLO_MARGIN for value in values):
        raise ValueError("its numbers must be shares of the image's sides, from 0 to 1")
    if len(values) == 4:
        x, y, width, height = values
        return Box(f"{number:.0f}", (x - width / 2, y - height / 2, x + width / 2, y + height / 2))
    return Box(f"{number:.0f}", _around([values]), outline=_read_outline([values]))


def read_yolo(path: Path) -> Drawing:
    with _parsing(path, "YOLO text", MAX_XML_BYTES) as content:
        boxes = []
        for number, line in enumerate(content.decode("utf-8-sig").splitlines(), 1):
            try:
                boxes += [_yolo_box(line.split())] if line.strip() else []
            except ValueError as problem:
                raise ValueError(f"line {number}: {problem}") from None
        # Ultralytics also drops a line that is repeated.
        return Drawing(tuple({repr(box): box for box in boxes}.values()), relative=True)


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


def _paint(
    label: np.ndarray, box: Box, index: int | None, scale: tuple[int, int], where: str
) -> None:
    """An object that has no outline, or whose class is ignored, is unlabelled."""
    if box.outline is None:
        left, top, right, bottom = box.corners
        rows = slice(max(0, int(top)), math.ceil(bottom))
        label[rows, max(0, int(left)) : math.ceil(right)] = IGNORE
        return
    try:
        covered = _covered(box.outline, (label.shape[1], label.shape[0]), scale)
        label[covered] = IGNORE if index is None else index
    except (ValueError, TypeError, RuntimeError, OverflowError) as problem:
        raise InputError(f"{where}: an outline is not valid: {problem}.") from None


def _turned_boxes(corners: Tensor, orientation: int, size: tuple[int, int]) -> Tensor:
    """Boxes on the stored pixels, moved to the upright image of `size`."""
    swap, *reversed_axes = TURNS[orientation]
    points = corners.view(-1, 2, 2).flip(2) if swap else corners.view(-1, 2, 2)
    points = torch.where(torch.tensor(reversed_axes), torch.tensor(size) - points, points)
    return points.sort(1).values.flatten(1)


@dataclass(frozen=True)
class Boxes:
    source: Path
    indices: ClassIndices
    drawing: Drawing | None = None  # none where `source` is this frame's VOC file, not yet read
    forgiving: bool = False  # for published files, which are not the user's to mend
    drawn_on: DrawnOn = "upright"
    background: int | None = None  # with this class, the outlines are also painted as a mask

    @property
    def path(self) -> Path | None:
        return None if self.source.suffix.lower() == ".json" else self.source

    @property
    def meaning(self) -> str:
        return repr((self.indices, self.drawing, self.forgiving, self.drawn_on, self.background))

    def read(self) -> Drawing:
        return self.drawing or read_voc(self.source)

    def annotate(self, sample: Sample, image: Path) -> Sample:
        drawing, (height, width) = self.read(), sample.label.shape
        where, size = f"{self.source}, for {image.name}", (width, height)
        stored = sample.orientation if drawing.boxes else 1
        turn = label_orientation(stored, size, drawing.size, self.drawn_on, image)
        canvas = (height, width) if TURNS[turn][0] else size
        if drawing.boxes and drawing.size not in (None, canvas) and not self.forgiving:
            drawn, actual = ("×".join(map(str, sides or ())) for sides in (drawing.size, canvas))
            raise InputError(
                f"{where}: size mismatch: the boxes are for {drawn} and the image is {actual}."
            )
        if strangers := sorted({box.name for box in drawing.boxes} - self.indices.keys()):
            raise InputError(f"{where}: label outside the class list: {strangers}.")
        scale = canvas if drawing.relative else (1, 1)
        sound = list(self._sound_boxes(drawing, scale, canvas, where))
        if self.background is not None:
            label = np.full(canvas[::-1], self.background, np.uint8)
            # Small objects lie on large ones.
            for box in sorted(sound, key=lambda box: -box.area):
                _paint(label, box, self.indices[box.name], scale, where)
            sample = replace(sample, label=torch.from_numpy(turned(label, turn)))
        kept = [box for box in sound if self.indices[box.name] is not None]
        corners = torch.tensor([box.corners for box in kept], dtype=torch.float32).view(-1, 4)
        corners = clip_boxes_to_image(_turned_boxes(corners, turn, size), (height, width))
        classes = torch.tensor([self.indices[box.name] for box in kept], dtype=torch.int64)
        crowd = torch.tensor([box.crowd for box in kept], dtype=torch.bool)
        return sample.with_objects(corners, classes, crowd)

    def _sound_boxes(
        self, drawing: Drawing, scale: tuple[int, int], canvas: tuple[int, int], where: str
    ) -> Iterator[Box]:
        """In pixels. A stray click leaves a box with no area, which no detector can learn from."""
        for box in (box for box in drawing.boxes if box.has_area):
            corners = tuple(value * side for value, side in zip(box.corners, scale * 2))
            left, top, right, bottom = corners
            inside = left < canvas[0] and top < canvas[1] and right > 0 and bottom > 0
            if inside and left < right and top < bottom and math.isfinite(sum(corners)):
                yield box._replace(corners=corners)
            elif not self.forgiving and self.indices[box.name] is not None:
                raise InputError(f"{where}: a box of {box.name!r} is inside out or off the image.")
