"""What each task makes of one image or video frame."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor

from poda_nb.adapt import painting
from poda_nb.data.sample import Colour
from poda_nb.outputs import writing

# The rows for predictions.csv, and the overlay, of a model's frame whose mask would go to a path.
Writer = Callable[[Any, Tensor, Sequence[Colour], Path], tuple[list[list[Any]], Tensor | None]]

COLUMNS = {
    "detect": ("file", "frame", "class", "score", "x1", "y1", "x2", "y2"),
    "classify": ("file", "frame", "class", "score"),
}
LEAST_LISTED_SCORE = 0.05


def _segment(model: Any, image: Tensor, colours: Sequence[Colour], file: Path) -> Any:
    mask = model.classes_at(model.encode(image[None]), image.shape[1:])[0].cpu()
    with writing(file, overwrite=True) as partial:
        painting.mask_picture(mask, colours).save(partial, "PNG")
    return [], painting.overlay(image, mask, colours)


def _detect(model: Any, image: Tensor, colours: Sequence[Colour], file: Path) -> Any:
    (found,) = model.predict(image[None])
    rows = [
        [model.classes[label], round(score, 4), *(round(edge, 1) for edge in box)]
        for label, score, box in zip(*(found[n].tolist() for n in ("labels", "scores", "boxes")))
        if score >= LEAST_LISTED_SCORE
    ]
    return rows, painting.outlined(image, found, model.classes, colours)


def _classify(model: Any, image: Tensor, colours: Sequence[Colour], file: Path) -> Any:
    score, label = model(image[None])[0].softmax(0).max(0)
    return [[model.classes[label], round(float(score), 4)]], None


WRITERS: dict[str, Writer] = {"segment": _segment, "detect": _detect, "classify": _classify}
