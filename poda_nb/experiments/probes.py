"""Measurements of a model beyond its task's own scores. They are stored like scores."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor
from torchvision.ops import box_area

from poda_nb.data.split import Split
from poda_nb.data.views import Views
from poda_nb.engine.keys import Key
from poda_nb.engine.run import Run
from poda_nb.engine.store import Entry
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import scored_model, scores_key
from poda_nb.tasks.diagnosis import focus, object_recall, region_accuracy
from poda_nb.tasks.segment import Segmenter
from poda_nb.warp.scale_bias import SIZES, size_classes, size_table


def _segmenter(run: Run) -> Segmenter:
    if not isinstance(model := scored_model(run), Segmenter):
        raise InputError("This experiment looks inside a segmenter, so it takes no other task.")
    return model


def _object_recall(run: Run, frames: Split) -> dict[str, float]:
    return object_recall(_segmenter(run), frames, [run.classes.index(name) for name in run.objects])


def _region_accuracy(run: Run, frames: Split) -> dict[str, float]:
    rows = enumerate(region_accuracy(_segmenter(run), frames).tolist())
    return {f"{row}/{column}": value for row, cells in rows for column, value in enumerate(cells)}


def _focus(run: Run, frames: Split) -> dict[str, float]:
    name = "car" if "car" in run.objects else run.objects[0]
    return {name: focus(_segmenter(run), frames, run.classes.index(name))}


def _source_boxes(run: Run) -> Iterator[tuple[Tensor, Tensor, list[int]]]:
    """Each source frame's boxes, the same boxes under the run's warp, and the frame's size."""
    guide = run.guide
    for boxes, size in run.source_objects().frames():
        centre = torch.tensor([size[::-1]]) / 2
        views = Views.without_images(1, size, boxes=(boxes,), vanishing_points=centre)
        yield boxes, guide(views).move_boxes(boxes) if guide else boxes, size


def _source_share(run: Run, frames: Split) -> dict[str, float]:
    counts = size_table((seen, size) for _, seen, size in _source_boxes(run)).sum(0)
    return dict(zip(SIZES, (100 * counts / counts.sum()).tolist()))


def _source_zoom(run: Run, frames: Split) -> dict[str, float]:
    """The median area of an object of each size once warped, in percent of what it was."""
    found = [
        (size_classes(a, size), box_area(b) / box_area(a)) for a, b, size in _source_boxes(run)
    ]
    kinds, gains = map(torch.cat, zip(*found))
    return {name: 100 * float(gains[kinds == kind].median()) for kind, name in enumerate(SIZES)}


PROBES: dict[str, Callable[[Run, Split], dict[str, float]]] = {
    "object_recall": _object_recall,
    "region_accuracy": _region_accuracy,
    "focus": _focus,
    "source_share": _source_share,
    "source_zoom": _source_zoom,
}


def probe(name: str, run: Run, frames: Split) -> dict[str, float]:
    """The metrics `name`/..., as the records name them."""
    key = Key("scores", {"probe": name, "objects": run.objects}, [scores_key(run, frames)])
    entry = run.store.get_or_make_together(key, lambda: Entry({}, PROBES[name](run, frames)))
    return {f"{name}/{part}": value for part, value in entry.notes.items()}
