"""Frames, labels and predictions side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from torch import Tensor

from poda_nb.data.sample import IGNORE, Colour, Sample
from poda_nb.report.figure import Figure, finish
from poda_nb.tasks.detect import Detector
from poda_nb.tasks.network import Network
from poda_nb.tasks.painting import LEAST_DRAWN_SCORE, class_colours, distinct_colours, outlined

# Yellow, sky blue and vermilion, from Okabe and Ito's colour-blind-safe set.
BOX_COLOURS = ((240, 228, 66), (86, 180, 233), (213, 94, 0))
_TAG_INCHES = (0.36, 0.17)  # the width and height of a score on its box


def palette(classes: Sequence[str]) -> Tensor:
    colours = torch.zeros(IGNORE + 1, 3, dtype=torch.uint8)
    colours[: len(classes)] = torch.tensor(class_colours(classes))
    return colours


def colourise(labels: Tensor, classes: Sequence[str]) -> Tensor:
    """H×W class indices as a 3×H×W uint8 picture. Ignored pixels are black."""
    return palette(classes)[labels.long()].permute(2, 0, 1)


def picture_grid(
    rows: Sequence[Sequence[Tensor]],
    columns: Sequence[str] = (),
    row_names: Sequence[str] = (),
    legend: Sequence[str] = (),
    caption: str = "",
) -> Figure:
    """3×H×W pictures in a grid, as one JPEG. `legend` lists classes to show below."""
    height, width = rows[0][0].shape[1:]
    across = max(len(row) for row in rows)
    tall = len(rows) * 9 / across * height / width + 0.3 + 0.5 * bool(legend)
    figure, panels = plt.subplots(
        len(rows), across, figsize=(9, tall), squeeze=False, layout="compressed"
    )
    for axes in panels.flat:
        axes.set(xticks=[], yticks=[], frame_on=False)
    for row, pictures in zip(panels, rows):
        for axes, picture in zip(row, pictures):
            axes.imshow(picture.detach().cpu().permute(1, 2, 0).numpy())
    for axes, title in zip(panels.flat, columns):
        axes.set_title(title)
    for axes, name in zip(panels[:, 0], row_names):
        axes.set_ylabel(name)
    if legend:
        colours = (palette(legend) / 255).tolist()
        patches = [Patch(fc=colour, ec="grey", label=name) for name, colour in zip(legend, colours)]
        figure.legend(handles=patches, loc="outside lower center", ncols=6, frameon=False)
    alt = f"Pictures in a grid, {across} across and {len(rows)} down."
    for heading, names in (("Columns", columns), ("Rows", row_names)):
        alt += f" {heading}: {'; '.join(names)}.".replace("\n", ", ") if names else ""
    return Figure(finish(), caption, alt, photographic=True)


def prediction_grid(
    samples: Sequence[Sample],
    models: Mapping[str, Network | Sequence[Network]],
    row_names: Sequence[str] = (),
    caption: str = "",
) -> Figure:
    """Image, truth and each model's prediction. A list of models gives one to each row."""
    by_row = _by_row(models, len(samples))
    classes = by_row[0][0].classes
    rows = []
    for sample, *row_models in zip(samples, *by_row):
        masks = [sample.label, *(model.predict(sample.image[None])[0] for model in row_models)]
        rows.append([sample.image, *(colourise(mask, classes) for mask in masks)])
    return picture_grid(rows, ["image", "truth", *models], row_names, classes, caption)


def boxed_picture(image: Tensor, boxes: Tensor, kinds: Tensor) -> Tensor:
    """The image with its boxes, in a colour for each of a few `kinds`."""
    return outlined(image, {"boxes": boxes, "labels": kinds}, [""] * len(BOX_COLOURS), BOX_COLOURS)


def heat_picture(image: Tensor, heat: Tensor) -> Tensor:
    """H×W heat, scaled to its own peak, over the image."""
    colours = plt.get_cmap("inferno")((heat / heat.max().clamp(min=1e-30)).numpy())[..., :3]
    return (image / 255).lerp(torch.tensor(colours).float().permute(2, 0, 1), 0.6)


def detection_grid(
    samples: Sequence[Sample],
    models: Mapping[str, Detector | Sequence[Detector]],
    row_names: Sequence[str] = (),
    caption: str = "",
) -> Figure:
    """True boxes and each model's confident ones. A list of models gives one to each row."""
    by_row = _by_row(models, len(samples))
    classes = by_row[0][0].classes
    colours = BOX_COLOURS if len(classes) <= len(BOX_COLOURS) else distinct_colours(len(classes))
    rows, panels = [], []
    for sample, *row_models in zip(samples, *by_row):
        found = [{"boxes": sample.boxes, "labels": sample.box_classes}]
        found += [_confident(model.predict(sample.image[None])[0]) for model in row_models]
        # Text that is painted into a frame shrinks with it, so the scores are added afterwards.
        bare = ({"boxes": objects["boxes"], "labels": objects["labels"]} for objects in found)
        rows.append([outlined(sample.image, objects, classes, colours) for objects in bare])
        panels += found
    figure = picture_grid(rows, ["truth", *models], row_names, caption=caption)
    drawing = figure.drawing
    for axes, objects in zip(drawing.axes, panels):
        if "scores" in objects:
            _tag_scores(axes, objects, colours, drawing.get_figwidth() / len(rows[0]))
    key = [Patch(fc=_shade(colour), ec="grey") for colour in colours[: len(classes)]]
    legend = drawing.legend(key, classes, loc="outside lower center", ncols=6, frameon=False)
    plt.setp(legend.get_texts(), parse_math=False)
    drawing.set_figheight(drawing.get_figheight() + 0.35)
    return figure


def _shade(colour: Colour) -> str:
    return f"#{bytes(colour).hex()}"


def _confident(objects: dict[str, Tensor]) -> dict[str, Tensor]:
    """The boxes that are worth drawing, with the highest score first."""
    order = objects["scores"].argsort(descending=True)
    kept = order[objects["scores"][order] >= LEAST_DRAWN_SCORE]
    return {name: values[kept] for name, values in objects.items()}


def _tag_scores(
    axes: Axes, objects: dict[str, Tensor], colours: Sequence[Colour], inches: float
) -> None:
    """Each score above its box, on a panel `inches` wide, unless it would cover a higher one."""
    width = axes.get_xlim()[1]
    across, down = (side * width / inches for side in _TAG_INCHES)
    taken: list[tuple[float, float]] = []
    for box, label, score in zip(objects["boxes"].tolist(), objects["labels"], objects["scores"]):
        x, y = min(box[0], width - across), max(box[1], down)
        if all(abs(x - left) > across or abs(y - bottom) > down for left, bottom in taken):
            taken.append((x, y))
            tag = {"fc": "white", "ec": _shade(colours[label]), "pad": 1}
            axes.text(x, y, f"{score:.2f}", size=9, color="black", va="bottom", bbox=tag)


def _by_row(models: Mapping[str, Any], rows: int) -> list[Sequence[Any]]:
    return [m if isinstance(m, Sequence) else [m] * rows for m in models.values()]
