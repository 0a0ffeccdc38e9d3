"""Measuring an experiment on a Dask cluster whose workers share the run store."""

import threading
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import pandas as pd

from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import Cell
from poda_nb.experiments.measuring import measure, runs_of
from poda_nb.experiments.records import arranged
from poda_nb.experiments.run import Run
from poda_nb.experiments.scoring import scores_key
from poda_nb.experiments.store import digest
from poda_nb.locations import store_folder
from poda_nb.progress import progress
from poda_nb.settings.fields import PROMPTED
from poda_nb.settings.recipe import FrameSettings, MiningSettings, Settings, TrunkSettings

CONNECT_SECONDS = 10
# PyTorch's random state belongs to the process, so a worker's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()


def _on_worker(marker: str, work: Callable[..., Any], arguments: tuple[Any, ...], *_: Any) -> Any:
    """The trailing arguments are the results of the tasks that must come first."""
    if not (store_folder() / marker).exists():
        raise InputError(
            f"A worker's run store, {store_folder()}, is not this machine's. Give every worker a "
            "PODA_NB_CACHE that names the same shared folder."
        )
    with _ONE_AT_A_TIME:
        return work(*arguments)


def _check(cells: Sequence[Cell]) -> None:
    """Making every key finds missing data or weights before any training."""
    for run, frames in runs_of(cells):
        scores_key(run, frames)


def _mine(settings: Settings) -> None:
    for layer in settings.layers:
        Run(**settings.model_dump()).styles(layer)


def _train(settings: Settings) -> None:
    Run(**settings.model_dump()).trained()


class _Graph:
    """One task for each stage, however many cells need it."""

    def __init__(self, client: Any, marker: str) -> None:
        self._client, self._marker = client, marker
        self._tasks: dict[str, Any] = {}

    def task(self, work: Callable[..., Any], about: Any, *arguments: Any, after: Any = ()) -> Any:
        key = f"{work.__name__.lstrip('_')}-{digest([self._marker, about])}"
        if key not in self._tasks:
            self._tasks[key] = self._client.submit(
                _on_worker, self._marker, work, arguments, *after, key=key
            )
        return self._tasks[key]

    def model(self, settings: Settings) -> Any:
        after = []
        if settings.fine_tunes:
            after.append(self.model(settings.but(**settings.earlier_stage())))
        if settings.method in PROMPTED and not settings.class_prompts:
            mined = settings.only(TrunkSettings, FrameSettings, MiningSettings)
            drawn = [settings.dataset, settings.styles, settings.style_draw, settings.layers]
            after.append(self.task(_mine, [mined, drawn], settings))
        return self.task(_train, settings.model_settings(), settings, after=after)


def _connect(scheduler: str) -> Any:
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. Install it with `pip install '.[dask]'`.")
    from distributed import Client

    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {failure}") from failure


def measure_on_cluster(name: str, cells: Sequence[Cell], scheduler: str) -> pd.DataFrame:
    """As `measure`. Dask gives a lost worker's tasks to another, which resumes from the store."""
    store_folder().mkdir(parents=True, exist_ok=True)
    with (
        _connect(scheduler) as client,
        NamedTemporaryFile(dir=store_folder(), prefix=".sweep-") as marker,
    ):
        graph = _Graph(client, Path(marker.name).name)
        graph.task(_check, name, cells).result()
        scored = []
        # A seed's models are scored together, so that they share passes of their trunk.
        for seed, of_seed in groupby(cells, lambda cell: cell.settings.seed):
            group = list(of_seed)
            models = [graph.model(cell.settings) for cell in group]
            scored.append(graph.task(measure, seed, name, group, after=models))
        return arranged(pd.concat([rows.result() for rows in progress(scored, "Seeds")]))
