"""Measuring an experiment on a Dask cluster whose workers share the run store."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import pandas as pd

from poda_nb.engine.keys import digest
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.experiments.measuring import measure
from poda_nb.experiments.records import arranged
from poda_nb.experiments.scoring import scores_key, with_frames
from poda_nb.experiments.trial import Trial
from poda_nb.locations import store_folder
from poda_nb.methods.style_bank import MiningOptions, style_draw
from poda_nb.progress import progress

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


def _portable(trial: Trial) -> Trial:
    """With the data set by its name, since a worker has its own copy of the data."""
    return replace(trial, common={**trial.common, "dataset": trial.common["dataset"].name})


def _check(trials: Sequence[Trial]) -> None:
    """Making every key finds missing data or weights before any training."""
    for run, frames in with_frames([(t.run, split) for t in trials for split in t.splits]):
        scores_key(run, frames)


def _mine(trial: Trial, stage: int) -> None:
    run = trial.run.stages[stage]
    for layer in run.settings["layers"]:
        run.styles(layer)


def _train(trial: Trial, stage: int) -> None:
    trial.run.stages[stage].trained()


def _mined_by(run: Run) -> object:
    """Runs that agree in this ask for the same styles."""
    names = (
        *MiningOptions.names(),
        "dataset",
        "method",
        "backbone",
        "precision",
        "frames",
        "scale",
    )
    names += ("short_side", "task", "mining_crop", "styles", "layers")
    return [run.settings[name] for name in names], style_draw(run)


class _Graph:
    """One task for each stage, however many trials need it."""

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

    def model(self, trial: Trial) -> Any:
        after: list[Any] = []
        for stage, run in enumerate(trial.run.stages):
            if run.method.mines and not run.settings["class_prompts"]:
                after.append(self.task(_mine, _mined_by(run), _portable(trial), stage))
            after = [self.task(_train, run.declared_key.hash, _portable(trial), stage, after=after)]
        return after[0]


def _connect(scheduler: str) -> Any:
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. Install it with `pip install '.[dask]'`.")
    from distributed import Client

    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {failure}") from failure


def measure_on_cluster(
    name: str, trials: Sequence[Trial], metrics: Sequence[str], scheduler: str
) -> pd.DataFrame:
    """As `measure`. Dask gives a lost worker's tasks to another, which resumes from the store."""
    store_folder().mkdir(parents=True, exist_ok=True)
    with (
        _connect(scheduler) as client,
        NamedTemporaryFile(dir=store_folder(), prefix=".sweep-") as marker,
    ):
        graph = _Graph(client, Path(marker.name).name)
        graph.task(_check, name, [*map(_portable, trials)]).result()
        scored = []
        # A seed's models are scored together, so that they share passes of their trunk.
        for seed, of_seed in groupby(trials, lambda trial: trial.common["seed"]):
            group = list(of_seed)
            models = [graph.model(trial) for trial in group]
            scored.append(
                graph.task(measure, seed, name, [*map(_portable, group)], metrics, after=models)
            )
        return arranged(*(rows.result() for rows in progress(scored, "Seeds")))
