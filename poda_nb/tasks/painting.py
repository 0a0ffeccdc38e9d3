"""Predictions as pictures: masks, overlays and their legend."""

import colorsys
import csv
import math
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.patches import Patch
from PIL import Image
from torch import Tensor
from torchvision.utils import draw_bounding_boxes

from poda_nb.data.sample import STREET_CLASSES, Colour
from poda_nb.outputs import as_cell

LEAST_DRAWN_SCORE = 0.5
_GOLDEN_RATIO = (5**0.5 - 1) / 2
_LEGEND_ROWS = 24
_LONGEST_LABEL = 60
# Cityscapes' hues, which readers know, moved until colour-blind readers can tell them apart.
_STREET_COLOURS = (
    *((142, 213, 229), (85, 85, 85), (255, 255, 255), (132, 78, 149), (213, 134, 249)),
    *((67, 170, 120), (238, 227, 63), (155, 144, 165), (0, 0, 160), (170, 17, 0), (238, 150, 0)),
)


def distinct_colours(count: int) -> tuple[Colour, ...]:
    """For classes that have no colours: neighbours in the list lie far apart in hue."""
    shades = (
        colorsys.hsv_to_rgb(i * _GOLDEN_RATIO % 1, (0.85, 0.55)[i % 2], (0.95, 0.75, 0.55)[i % 3])
        for i in range(count)
    )
    return tuple((round(255 * r), round(255 * g), round(255 * b)) for r, g, b in shades)


def class_colours(classes: Sequence[str]) -> tuple[Colour, ...]:
    return _STREET_COLOURS if tuple(classes) == STREET_CLASSES else distinct_colours(len(classes))


def mask_picture(mask: Tensor, colours: Sequence[Colour]) -> Image.Image:
    """A palette image: its values are class indices, and it shows in the classes' colours."""
    picture = Image.fromarray(mask.to(torch.uint8).numpy())
    picture.putpalette([channel for colour in colours for channel in colour])
    return picture


def overlay(image: Tensor, mask: Tensor, colours: Sequence[Colour]) -> Tensor:
    """Half image and half class colour, 3×H×W uint8."""
    halves = np.array(colours, np.uint8).T // 2
    return torch.from_numpy(halves.take(mask.numpy(), 1)).add_(image >> 1)


def colour_picture(image: Tensor) -> Image.Image:
    """Pillow joins three planes ten times faster than PyTorch interleaves them."""
    return Image.merge("RGB", [Image.fromarray(plane) for plane in image.numpy()])


@cache
def _font_for(letters: frozenset[str]) -> str | None:
    """An installed font that has all of `letters`. Matplotlib's own lacks Chinese, for one."""
    # The Last Resort font has every letter, but only as a box.
    installed = (font for font in fontManager.ttflist if "Last Resort" not in font.name)
    plainest = sorted(installed, key=lambda font: (font.style != "normal", font.weight != 400))
    for file in (findfont("DejaVu Sans"), *(font.fname for font in plainest)):
        with suppress(OSError, RuntimeError):  # Matplotlib still lists fonts that were removed
            if all(get_font(file).get_char_index(ord(letter)) for letter in letters):
                return file
    return None


def outlined(
    image: Tensor, objects: dict[str, Tensor], classes: Sequence[str], colours: Sequence[Colour]
) -> Tensor:
    """The image with its true boxes, or its confident predicted ones and their scores."""
    boxes, labels, scores = objects["boxes"], objects["labels"], objects.get("scores")
    kept = (
        torch.ones(len(boxes), dtype=torch.bool) if scores is None else scores >= LEAST_DRAWN_SCORE
    )
    if not kept.any():
        return image
    names = [classes[label][:_LONGEST_LABEL] for label in labels[kept]]
    letters = frozenset("".join(names))
    # Pillow's own font has only ASCII. Where no font has a name, its number in the legend is drawn.
    font = None if all(map(str.isascii, letters)) else _font_for(letters)
    if font is None:
        names = [
            n if n.isascii() else f"#{label}" for n, label in zip(names, labels[kept].tolist())
        ]
    captions = None if scores is None else [f"{n} {s:.2f}" for n, s in zip(names, scores[kept])]
    paints: Any = [colours[label] for label in labels[kept]]
    width = max(2, min(image.shape[1:]) // 300)
    return draw_bounding_boxes(image, boxes[kept], captions, paints, width=width, font=font)


def _hex(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def write_legend(path: Path, classes: Sequence[str], colours: Sequence[Colour]) -> None:
    shown = [n if len(n) <= _LONGEST_LABEL else f"{n[:_LONGEST_LABEL]}…" for n in classes]
    fonts = {name: _font_for(frozenset(name)) for name in shown}
    figure = Figure(figsize=(1, 1))
    legend = figure.legend(
        [Patch(facecolor=_hex(colour), edgecolor="grey") for colour in colours],
        [f"{i}  {name if fonts[name] else '(see classes.csv)'}" for i, name in enumerate(shown)],
        ncols=math.ceil(len(classes) / _LEGEND_ROWS),
        frameon=False,
    )
    for text, name in zip(legend.get_texts(), shown):
        font = FontProperties(fname=fonts[name], size=text.get_fontsize())
        text.set(parse_math=False, usetex=False, fontproperties=font)
    figure.savefig(path, format="png", dpi=150, bbox_inches="tight")


def write_class_list(path: Path, classes: Sequence[str], colours: Sequence[Colour]) -> None:
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["id", "name", "color"])
        for index, (name, colour) in enumerate(zip(classes, colours)):
            rows.writerow([index, as_cell(name), _hex(colour)])
