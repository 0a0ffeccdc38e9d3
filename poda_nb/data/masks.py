"""Index, palette, 16-bit and colour masks, read as class indices."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from poda_nb.data.frames import remembered
from poda_nb.data.images import (
    DrawnOn,
    has_deep_colour,
    label_orientation,
    opened_picture,
    turned,
    upright,
)
from poda_nb.data.legend import MAX_MASK_CLASSES, Legend, colour_name, is_grey
from poda_nb.data.sample import Sample
from poda_nb.errors import InputError

TRANSPARENT = -1
_FEW_COLOURS = 32


class Values(NamedTuple):
    """A mask's distinct ids, or colours, or (from a palette) both."""

    ids: list[int] | None
    colours: list[int] | None


@dataclass(frozen=True)
class _RawMask:
    values: Values
    places: np.ndarray  # each pixel's place among the values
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
        pixels = np.where(pixels[..., 3] == 0, TRANSPARENT, _packed(pixels))
    values = np.unique(pixels).astype(np.int32)
    ids, colours = (None, values.tolist()) if coloured else (values.tolist(), None)
    if palette:
        entries = _packed(np.array(palette + [0] * (768 - len(palette))).reshape(-1, 3))
        colours = entries[values].tolist()
    return _RawMask(Values(ids, colours), np.searchsorted(values, pixels), orientation != 1)


def greys(colours: Sequence[int]) -> list[int] | None:
    """The ids of an index mask that was saved as RGB."""
    if all(colour == TRANSPARENT or is_grey(colour) for colour in colours):
        return [colour if colour == TRANSPARENT else colour & 255 for colour in colours]
    return None


def _palette_ids(ids: list[int], colours: list[int], legend: Legend) -> list[int] | None:
    """Editors renumber a palette and keep its colours, so listed colours outrank its indices."""
    if legend.palettes:
        return ids if legend.palettes == "indices" else None
    for index, colour in zip(ids, colours):
        listed = legend.by_colour.get(colour)
        if index != 255 and listed is not None and listed != legend.by_id.get(index):
            return None
    shades = greys(colours) or []
    renumbered = set(shades) - {0, 255} and None not in map(legend.index_of_id, shades)
    return shades if renumbered else ids


def interpret(values: Values, legend: Legend) -> list[tuple[str, int | None]]:
    """Each distinct value as a message would name it, and its class index if it has one."""
    ids, colours = values
    if ids and colours:
        ids = _palette_ids(ids, colours, legend)
    elif ids and legend.by_colour and all(map(is_grey, legend.by_colour)):
        # A black-and-white colour mask is usually saved with one channel.
        shades = [value * 0x010101 for value in ids]
        if set(shades) <= legend.by_colour.keys():
            ids, colours = None, shades
    listed = {**legend.by_colour, TRANSPARENT: legend.index_of_id(TRANSPARENT)}
    if colours and not ids and not set(colours) <= listed.keys():
        ids = greys(colours)
    if ids:
        return [(str(value), legend.index_of_id(value)) for value in ids]
    return [(colour_name(c) if c >= 0 else str(c), listed.get(c)) for c in colours or []]


def _class_indices(raw: _RawMask, legend: Legend, path: Path) -> np.ndarray:
    meanings = interpret(raw.values, legend)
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


def _is_blended(raw: _RawMask) -> bool:
    """Whether most edges pass through values in between, as after a smooth resize.

    A clean edge is a step from one value to the next. Noise has no edges, and passes.
    """
    pixels = np.array(raw.values.ids or raw.values.colours, np.int32)[raw.places]
    steps, flat, between = 0, 0, []
    for lines in (pixels, pixels.T):
        rise = np.diff(lines)
        level = rise == 0
        flat += int(level.sum())
        steps += int((level[:, :-2] & (abs(rise[:, 1:-1]) > 1) & level[:, 2:]).sum())
        onward = np.sign(rise[:, :-1]) * np.sign(rise[:, 1:]) > 0
        between.append(lines[:, 1:-1][onward & (abs(rise[:, :-1] + rise[:, 1:]) > 2)])
    ramps = np.concatenate(between)
    return flat > pixels.size and len(ramps) > max(2 * steps, 16) and len(np.unique(ramps)) > 2


def _was_jpeg(values: Values) -> bool:
    """A black-and-white mask that passed through JPEG has near-black and near-white specks."""
    shades = set(values.ids or greys(values.colours or []) or ())
    return {0, 1, 2, 253, 254, 255} <= shades and shades.isdisjoint(range(32, 224))


def values_used(path: Path) -> Values:
    """Refuses a mask whose values cannot all be labels, even if the class list has them."""

    def survey() -> Values:
        raw = _read_raw(path)
        count = len(raw.values.ids or raw.values.colours or ())
        too_many = count > MAX_MASK_CLASSES + 1
        if too_many or _was_jpeg(raw.values) or (count > 4 and _is_blended(raw)):
            raise InputError(
                f"{path}: its {count:,} values are blended, as by smooth resizing or lossy "
                "compression. Export it again as PNG, and resize only by nearest neighbour."
            )
        return raw.values

    return Values(*remembered("mask values", [path], survey))


def looks_like_mask(path: Path) -> bool:
    with suppress(InputError), opened_picture(path) as picture:
        return not _is_lossy(picture, path) and bool(picture.convert("RGB").getcolors(_FEW_COLOURS))
    return False
