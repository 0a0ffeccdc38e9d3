"""Frames, labels and predictions side by side."""

from collections.abc import Mapping, Sequence
from io import BytesIO

import matplotlib.pyplot as plt
import torch
from IPython.display import Image
from matplotlib.patches import Patch
from torch import Tensor

from poda_nb.adapt.painting import class_colours
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.models.segmenter import Segmenter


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
) -> Image:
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
        patches = [Patch(color=colour, label=name) for name, colour in zip(legend, colours)]
        figure.legend(handles=patches, loc="outside lower center", ncols=6, frameon=False)
    jpeg = BytesIO()
    figure.savefig(jpeg, format="jpeg", dpi=110, bbox_inches="tight", pil_kwargs={"quality": 78})
    plt.close(figure)
    return Image(jpeg.getvalue())


def prediction_grid(
    samples: Sequence[Sample],
    models: Mapping[str, Segmenter | Sequence[Segmenter]],
    row_names: Sequence[str] = (),
) -> Image:
    """Image, truth and each model's prediction. A list of models gives one to each row."""
    by_row = [[m] * len(samples) if isinstance(m, Segmenter) else m for m in models.values()]
    classes = by_row[0][0].classes
    rows = []
    for sample, *row_models in zip(samples, *by_row):
        masks = [sample.label, *(model.predict(sample.image[None])[0] for model in row_models)]
        rows.append([sample.image, *(colourise(mask, classes) for mask in masks)])
    return picture_grid(rows, ["image", "truth", *models], row_names, classes)
