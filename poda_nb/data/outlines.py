"""Objects' outlines, as polygons or COCO's run lengths, painted into a mask of classes."""

import math
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np

from poda_nb.data.sample import IGNORE
from poda_nb.errors import InputError

# Polygons of x, y, x, y, …, or COCO's run-length code.
Outline = tuple["array[float]", ...] | dict[str, Any]
# A class index (none if it is ignored), a box, and the outline if there is one.
Shape = tuple[int | None, Sequence[float], Outline | None]
_LEAST_COORDINATES = 6  # fewer enclose nothing


def read_outline(segmentation: Any) -> Outline | None:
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


def paint(
    shapes: Sequence[Shape],
    size: tuple[int, int],
    scale: tuple[int, int],
    background: int,
    where: str,
) -> np.ndarray:
    """H×W class indices. Small objects lie on large ones. A box with no outline is unlabelled."""
    label = np.full(size[::-1], background, np.uint8)
    for index, (left, top, right, bottom), outline in sorted(shapes, key=_depth):
        if outline is None:
            rows = slice(max(0, int(top)), math.ceil(bottom))
            label[rows, max(0, int(left)) : math.ceil(right)] = IGNORE
            continue
        try:
            label[_covered(outline, size, scale)] = IGNORE if index is None else index
        except (ValueError, TypeError, RuntimeError, OverflowError) as problem:
            raise InputError(f"{where}: an outline is not valid: {problem}.") from None
    return label


def _depth(shape: Shape) -> float:
    left, top, right, bottom = shape[1]
    return -(right - left) * (bottom - top)
