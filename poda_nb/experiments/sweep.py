"""Measuring an experiment's trials, or reading them from the records."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from poda_nb.data.catalogue import DATASETS
from poda_nb.distributed import process_number
from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import find_experiment, plan
from poda_nb.experiments.cluster import run_on_cluster
from poda_nb.experiments.graph import Job
from poda_nb.experiments.measuring import PARTIAL, FrameMarks
from poda_nb.experiments.old_records import old_recipe
from poda_nb.experiments.pool import run_here
from poda_nb.experiments.records import (
    CELL,
    LAST_COLUMNS,
    add_records,
    arranged,
    read_file,
    read_records,
    records_file,
)
from poda_nb.experiments.trial import Trial

_MEASURED = [*dict.fromkeys([*CELL, "metric", "value", *LAST_COLUMNS])]


def _cells(name: str, trials: Sequence[Trial]) -> pd.DataFrame:
    """A row for each trial and split, in order."""
    return pd.DataFrame(
        {"experiment": name, "split": split, **trial.described()}
        for trial in trials
        for split in trial.splits
    )


def migrated(rows: pd.DataFrame, trials: Sequence[Trial]) -> pd.DataFrame:
    """Rows from before version 0.4.0 take the recipe of the trial that they are of."""
    if rows["recipe"].str.startswith("r").all():
        return rows
    renamed = {old_recipe(trial.run): trial.recipe for trial in trials}
    recipes = rows["recipe"].map(lambda recipe: renamed.get(recipe, recipe))
    # Where a cell was measured again since, the later rows stand.
    return rows.assign(recipe=recipes).drop_duplicates([*CELL, "metric"], keep="last")


def recorded(name: str, trials: Sequence[Trial], prefer_own: bool = False) -> pd.DataFrame:
    """The records of those trials that have any, whatever frames are on this machine."""
    rows = migrated(read_records(name, prefer_own), trials)
    return arranged(_cells(name, trials).merge(rows[_MEASURED], on=CELL).assign(origin="recorded"))


def _of_these_frames(rows: pd.DataFrame, trials: Sequence[Trial]) -> pd.DataFrame:
    """Without the rows that were measured on other frames than this machine has."""
    marks, by_recipe = FrameMarks(), {trial.recipe: trial.run for trial in trials}

    def holds(recipe: str, split: str, fingerprint: str, images: int) -> bool:
        run = by_recipe[recipe]
        is_named = run.dataset.name in DATASETS
        with suppress(InputError):
            if not fingerprint:  # earlier versions noted only how many frames they scored
                return is_named and images == len(run.test_frames(split))
            return fingerprint == marks.of(run, split)
        # The frames are not here, so a record of a whole download speaks for them.
        return is_named and not fingerprint.startswith(PARTIAL)

    cells = list(zip(rows["recipe"], rows["split"], rows["fingerprint"], rows["images"]))
    held = {cell: holds(*cell) for cell in set(cells)}
    return rows.loc[[held[cell] for cell in cells]]


def _without(trials: Sequence[Trial], found: pd.DataFrame) -> list[Trial]:
    """The trials, with only those splits that `found` has no rows for."""
    known = set(zip(found["recipe"], found["split"]))
    left = ((t, [s for s in t.splits if (t.recipe, s) not in known]) for t in trials)
    return [trial.on(splits) for trial, splits in left if splits]


def _in_order(job: Job, *parts: pd.DataFrame) -> pd.DataFrame:
    """The parts' rows in the order of the trials, whatever the order in which they were made."""
    rows = arranged(*parts).reindex(columns=[*_MEASURED, "origin"])
    return arranged(_cells(job.name, job.trials).merge(rows, on=CELL))


def measured(job: Job) -> pd.DataFrame:
    """Its rows, measured on this machine. Only the stages that the store lacks are computed."""
    parts: list[pd.DataFrame] = []
    run_here([job], lambda name, rows: parts.append(rows))
    return _in_order(job, *parts)


def results(name: str, recompute: bool = False, **options: Any) -> pd.DataFrame:
    """An experiment's rows: from the records where they hold, and measured here where not.

    `options` are those of `plan`. The added column `origin` says whether each number was
    "recorded", found "stored" in the run store, or "computed" now.
    """
    trials = plan(name, **options)
    job = Job(name, trials, find_experiment(name).metrics)
    found = arranged() if recompute else _of_these_frames(recorded(name, trials, True), trials)
    missing = _without(trials, found)
    return _in_order(job, found, measured(replace(job, trials=missing)) if missing else found[:0])


def sweep(
    name: str,
    scheduler: str | None = None,
    update_book: bool = False,
    processes: int | None = None,
    **options: Any,
) -> tuple[pd.DataFrame, Path | None]:
    """Measure an experiment and record it as it goes, unless the profile is `smoke`.

    `scheduler` is the address of a Dask cluster to measure it on.
    """
    job = Job(name, plan(name, **options), find_experiment(name).metrics)
    is_recorded = job.trials[0].run.settings.run.profile != "smoke" and process_number() == 0
    path = records_file(name, update_book) if is_recorded else None
    if path:
        read_file(path)  # a damaged file is reported before the work, not after it
    parts: list[pd.DataFrame] = []

    def keep(name: str, rows: pd.DataFrame) -> None:
        parts.append(rows)
        if path:
            add_records(path, _in_order(job, *parts))

    if scheduler is None:
        run_here([job], keep, processes)
    else:
        run_on_cluster([job], keep, scheduler)
    return _in_order(job, *parts), path
