"""Index, palette, 16-bit and colour masks, read as class indices."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from poda_nb.data.images import (
    DrawnOn,
    has_deep_colour,
    label_orientation,
    opened_picture,
    turned,
    upright,
)
from poda_nb.data.legend import MAX_MASK_CLASSES, UNLABELLED_IDS, Legend, colour_name, is_grey
from poda_nb.data.memory import remembered
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.errors import InputError
from poda_nb.progress import progress

_TRANSPARENT = -1


@dataclass(frozen=True)
class _RawMask:
    """Each pixel's place in a list of the distinct ids, or colours, or (from a palette) both."""

    places: np.ndarray
    ids: list[int] | None
    colours: list[int] | None
    has_own_orientation: bool


def _packed(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def _is_lossy(picture: Image.Image, path: Path) -> bool:
    if picture.format == "WEBP":
        # Pillow does not tell. A lossy frame is a `VP8 ` chunk, which has a start code.
        return re.search(rb"VP8 .{7}\x9d\x01\x2a", path.read_bytes(), re.DOTALL) is not None
    compression = str(picture.info.get("compression"))
    return picture.format in ("JPEG", "MPO", "AVIF") or "jpeg" in compression


def _read_raw(path: Path) -> _RawMask:
    with opened_picture(path) as picture:
        if _is_lossy(picture, path):
            raise InputError(
                f"{path}: lossy {picture.format} blurs labels. Export the mask again as PNG."
            )
        # Small ids would turn into 0.
        if has_deep_colour(picture) or picture.mode in ("F", "CMYK"):
            raise InputError(f"{path}: a mask needs one channel of whole numbers, or 8-bit RGB.")
        coloured = len(picture.getbands()) > 1
        pixels, orientation = upright(picture, "RGBA" if coloured else None)
        palette = picture.getpalette() if picture.mode == "P" else None
    if coloured:
        pixels = np.where(pixels[..., 3] == 0, _TRANSPARENT, _packed(pixels))
    values = np.unique(pixels).astype(np.int32)
    ids, colours = (None, values.tolist()) if coloured else (values.tolist(), None)
    if palette:
        entries = _packed(np.array(palette + [0] * (768 - len(palette))).reshape(-1, 3))
        colours = entries[values].tolist()
    return _RawMask(np.searchsorted(values, pixels), ids, colours, orientation != 1)


def _greys(colours: Sequence[int]) -> list[int] | None:
    """The ids of an index mask that was saved as RGB."""
    if all(colour == _TRANSPARENT or is_grey(colour) for colour in colours):
        return [colour if colour == _TRANSPARENT else colour & 255 for colour in colours]
    return None


def _palette_ids(ids: list[int], colours: list[int], legend: Legend) -> list[int] | None:
    """Editors renumber a palette and keep its colours, so listed colours outrank its indices."""
    for index, colour in zip(ids, colours):
        listed = legend.by_colour.get(colour)
        if index != 255 and listed is not None and listed != legend.by_id.get(index):
            return None
    greys = _greys(colours) or []
    renumbered = set(greys) - {0, 255} and None not in map(legend.index_of_id, greys)
    return greys if renumbered else ids


def _interpret(raw: _RawMask, legend: Legend) -> list[tuple[str, int | None]]:
    """Each distinct value as a message would name it, and its class index if it has one."""
    ids, colours = raw.ids, raw.colours
    if ids and colours:
        ids = _palette_ids(ids, colours, legend)
    elif ids and legend.by_colour and all(map(is_grey, legend.by_colour)):
        # A black-and-white colour mask is usually saved with one channel.
        shades = [value * 0x010101 for value in ids]
        if set(shades) <= legend.by_colour.keys():
            ids, colours = None, shades
    listed = {**legend.by_colour, _TRANSPARENT: IGNORE}
    if colours and not ids and not set(colours) <= listed.keys():
        ids = _greys(colours)
    if ids:
        return [(str(value), legend.index_of_id(value)) for value in ids]
    return [(colour_name(colour), listed.get(colour)) for colour in colours or []]


def _class_indices(raw: _RawMask, legend: Legend, path: Path) -> np.ndarray:
    meanings = _interpret(raw, legend)
    if strangers := [name for name, index in meanings if index is None]:
        more = f" and {len(strangers) - 5:,} more" if len(strangers) > 5 else ""
        hint = " Resizing or lossy compression may have blended its labels." if more else ""
        raise InputError(
            f"{path}: label outside the class list: {', '.join(strangers[:5])}{more}.{hint}"
        )
    return np.array([index for _, index in meanings], np.uint8)[raw.places]


def check_size(sample: Sample, shape: tuple[int, ...], path: Path) -> None:
    if shape != sample.label.shape:
        mask, image = (f"{size[1]}×{size[0]}" for size in (shape, sample.label.shape))
        raise InputError(f"{path}: size mismatch: the mask is {mask} and its image is {image}.")


@dataclass(frozen=True)
class Mask:
    path: Path
    legend: Legend
    drawn_on: DrawnOn = "upright"

    @property
    def meaning(self) -> str:
        return f"{self.legend!r} {self.drawn_on}"

    def read(self) -> Tensor:
        """H×W uint8 class indices."""
        return torch.from_numpy(_class_indices(_read_raw(self.path), self.legend, self.path))

    def annotate(self, sample: Sample, image: Path) -> Sample:
        label = self.read()
        if sample.orientation != 1 and not _read_raw(self.path).has_own_orientation:
            (height, width), (rows, columns) = sample.label.shape, label.shape
            sizes = (width, height), (columns, rows)
            turn = label_orientation(sample.orientation, *sizes, self.drawn_on, image)
            label = torch.from_numpy(turned(label.numpy(), turn))
        check_size(sample, label.shape, self.path)
        return replace(sample, label=label)


def _values_used(path: Path) -> tuple[list[int], list[int]]:
    raw = _read_raw(path)
    values = raw.ids or raw.colours or []
    if len(values) > MAX_MASK_CLASSES + 1:
        raise InputError(f"{path} has too many values to be a mask.")
    return (values, []) if raw.ids else ([], values)


def discover_legend(paths: Sequence[Path], folder: Path) -> Legend:
    """One class for each id, or each colour, that the masks use."""
    ids: set[int] = set()
    colours: set[int] = set()
    for path in progress(paths, "Finding classes"):
        with suppress(InputError):  # the check of its frame names a bad mask, with all the others
            used_ids, used_colours = remembered("values", [path], partial(_values_used, path))
            ids.update(used_ids)
            colours.update(used_colours)
    greys = _greys(list(colours))
    if greys is not None and ids.union(greys) == {0, 255}:
        raise InputError(
            f"The masks in {folder} hold only 0 and 255, and 255 may be a class or unlabelled. "
            "Add a classes.csv that says which."
        )
    if greys is None and ids:
        raise InputError(f"{folder} mixes index and colour masks. Add a classes.csv with both.")
    values = colours - {_TRANSPARENT} if greys is None else ids.union(greys) - {*UNLABELLED_IDS}
    indices = {value: index for index, value in enumerate(sorted(values))}
    if greys is None:
        return Legend(tuple(map(colour_name, indices)), {}, indices)
    return Legend(tuple(f"class {value}" for value in indices), indices)
