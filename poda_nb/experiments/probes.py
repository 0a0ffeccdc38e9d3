"""Measurements of a model beyond its task's own scores. They are stored like scores."""

from collections.abc import Callable
from typing import Any

from poda_nb.adapt.diagnosis import focus, object_recall, region_accuracy
from poda_nb.data.split import Split
from poda_nb.experiments.run import Run
from poda_nb.experiments.scoring import scores_key
from poda_nb.experiments.store import Entry, Key


def _object_recall(run: Run, model: Any, frames: Split) -> dict[str, float]:
    return object_recall(model, frames, [run.classes.index(name) for name in run.objects])


def _region_accuracy(run: Run, model: Any, frames: Split) -> dict[str, float]:
    rows = enumerate(region_accuracy(model, frames).tolist())
    return {f"{row}/{column}": value for row, cells in rows for column, value in enumerate(cells)}


def _focus(run: Run, model: Any, frames: Split) -> dict[str, float]:
    name = "car" if "car" in run.objects else run.objects[0]
    return {name: focus(model, frames, run.classes.index(name))}


PROBES: dict[str, Callable[[Run, Any, Split], dict[str, float]]] = {
    "object_recall": _object_recall,
    "region_accuracy": _region_accuracy,
    "focus": _focus,
}


def probe(name: str, run: Run, frames: Split) -> dict[str, float]:
    """The metrics `name`/..., as the records name them."""
    key = Key("scores", {"of": scores_key(run, frames).hash, "probe": name})
    entry = run.store.get_or_make_together(
        key, lambda: Entry({}, PROBES[name](run, run.model(), frames))
    )
    return {f"{name}/{part}": value for part, value in entry.notes.items()}
