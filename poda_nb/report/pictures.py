"""Frames, labels and predictions side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib.pyplot as plt
import torch
from matplotlib.patches import Patch
from torch import Tensor

from poda_nb.data.sample import IGNORE, Sample
from poda_nb.report.figure import Figure, finish
from poda_nb.tasks.detect import Detector
from poda_nb.tasks.network import Network
from poda_nb.tasks.painting import class_colours, outlined

# Yellow, sky blue and vermilion, from Okabe and Ito's colour-blind-safe set.
BOX_COLOURS = ((240, 228, 66), (86, 180, 233), (213, 94, 0))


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
    rows = []
    for sample, *row_models in zip(samples, *_by_row(models, len(samples))):
        classes = row_models[0].classes
        colours = BOX_COLOURS * len(classes)
        found = [{"boxes": sample.boxes, "labels": sample.box_classes}]
        found += [model.predict(sample.image[None])[0] for model in row_models]
        rows.append([outlined(sample.image, objects, classes, colours) for objects in found])
    return picture_grid(rows, ["truth", *models], row_names, caption=caption)


def _by_row(models: Mapping[str, Any], rows: int) -> list[Sequence[Any]]:
    return [m if isinstance(m, Sequence) else [m] * rows for m in models.values()]
