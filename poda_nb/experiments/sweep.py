"""Measuring an experiment's trials, or reading them from the records."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, Self

import pandas as pd

from poda_nb.data.catalogue import DATASETS
from poda_nb.distributed import process_number
from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import by_importance, find_experiment, plan
from poda_nb.experiments.cluster import run_on_cluster
from poda_nb.experiments.graph import Job
from poda_nb.experiments.measuring import PARTIAL, FrameMarks
from poda_nb.experiments.needs import DataNeeds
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
from poda_nb.progress import progress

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
    return _of_trials(name, trials, read_records(name, prefer_own))


def _of_trials(name: str, trials: Sequence[Trial], records: pd.DataFrame) -> pd.DataFrame:
    rows = migrated(records, trials)
    return arranged(_cells(name, trials).merge(rows[_MEASURED], on=CELL).assign(origin="recorded"))


def _of_these_frames(
    rows: pd.DataFrame, trials: Sequence[Trial], marks: FrameMarks
) -> pd.DataFrame:
    """Without the rows that were measured on other frames than this machine has."""
    by_recipe = {trial.recipe: trial.run for trial in trials}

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


class Sweep:
    """An experiment's trials: the rows that are known, and what is `wanted` still."""

    def __init__(self, job: Job, path: Path | None = None) -> None:
        self.job = self.wanted = job
        self.path = path  # where its rows are recorded
        self.datasets: list[str] = []  # those that the missing scores need, once looked for
        self.lacking: dict[str, str] = {}  # of those, each that is not here, with its remedy
        self.skipped = 0  # the scores that are left out for lack of them
        self._cells = _cells(job.name, job.trials)
        self._recorded = arranged().assign(origin="")
        self._new: list[pd.DataFrame] = []

    @classmethod
    def planned(cls, name: str, update_book: bool = False, **options: Any) -> Self:
        """It will be recorded, unless the profile is `smoke`. `options` are those of `plan`."""
        return cls.recording(_job(name, **options), update_book)

    @classmethod
    def recording(cls, job: Job, update_book: bool) -> Self:
        if job.trials[0].run.settings.run.profile == "smoke":
            return cls(job)
        path = records_file(job.name, update_book)
        read_file(path)  # a damaged file is reported before the work, not after it
        return cls(job, path)

    @property
    def score_count(self) -> int:
        return len(self._cells)

    def take(self, records: pd.DataFrame, marks: FrameMarks) -> None:
        """Count as measured whatever the records hold for this machine's frames."""
        name, trials = self.job.name, self.job.trials
        self._recorded = _of_these_frames(_of_trials(name, trials, records), trials, marks)
        self.wanted = replace(self.job, trials=_without(trials, self._recorded))

    def skip_missing_data(self, needs: DataNeeds) -> None:
        trials = []
        for trial in self.wanted.trials:
            found = {split: needs.of(trial.run, split) for split in trial.splits}
            for name, problem in chain(*found.values()):
                self.datasets += [name] * (name not in self.datasets)
                self.lacking |= {name: problem} if problem else {}
            splits = [s for s in trial.splits if not any(problem for _, problem in found[s])]
            self.skipped += len(trial.splits) - len(splits)
            trials += [trial.on(splits)] if splits else []
        self.wanted = replace(self.job, trials=trials)

    def keep(self, rows: pd.DataFrame) -> None:
        self._new.append(rows)
        if self.path and process_number() == 0:
            add_records(self.path, self._in_order(*self._new))

    def rows(self) -> pd.DataFrame:
        return self._in_order(self._recorded, *self._new)

    def _in_order(self, *parts: pd.DataFrame) -> pd.DataFrame:
        """In the order of the trials, whatever the order in which they were measured."""
        return arranged(self._cells.merge(arranged(*parts)[[*_MEASURED, "origin"]], on=CELL))


def _job(name: str, **options: Any) -> Job:
    return Job(name, plan(name, **options), find_experiment(name).metrics)


def every_sweep(update_book: bool = False, **options: Any) -> tuple[list[Sweep], dict[str, str]]:
    """What is left of each experiment, and the reason for any that does not suit the options."""
    jobs, unsuited = [], {}
    for name in by_importance():
        try:
            jobs.append(_job(name, **options))
        except InputError as error:
            unsuited[name] = str(error)
    if not jobs:  # so an option is wrong
        raise InputError(next(iter(unsuited.values())))
    sweeps = [Sweep.recording(job, update_book) for job in jobs]
    marks, needs = FrameMarks(), DataNeeds()
    for each in progress(sweeps, "Reading the records"):
        if each.path:
            each.take(read_file(each.path), marks)
        each.skip_missing_data(needs)
    return sweeps, unsuited


def run_sweeps(
    sweeps: Sequence[Sweep], scheduler: str | None = None, processes: int | None = None
) -> None:
    """Measure what they want as one graph, here or on the Dask cluster at `scheduler`."""
    by_name = {each.job.name: each for each in sweeps}

    def keep(name: str, rows: pd.DataFrame) -> None:
        by_name[name].keep(rows)

    if not (jobs := [each.wanted for each in sweeps if each.wanted.trials]):
        return
    if scheduler is None:
        run_here(jobs, keep, processes)
    else:
        run_on_cluster(jobs, keep, scheduler)


def measured(job: Job) -> pd.DataFrame:
    """Its rows, measured on this machine. Only the stages that the store lacks are computed."""
    run_sweeps([unrecorded := Sweep(job)])
    return unrecorded.rows()


def results(name: str, recompute: bool = False, **options: Any) -> pd.DataFrame:
    """An experiment's rows: from the records where they hold, and measured here where not.

    `options` are those of `plan`. The added column `origin` says whether each number was
    "recorded", found "stored" in the run store, or "computed" now.
    """
    asked = Sweep(_job(name, **options))
    if not recompute:
        asked.take(read_records(name, prefer_own=True), FrameMarks())
    run_sweeps([asked])
    return asked.rows()


def sweep(
    name: str, scheduler: str | None = None, update_book: bool = False, **options: Any
) -> tuple[pd.DataFrame, Path | None]:
    """Measure one experiment. Returns its rows, and the file that they were recorded in."""
    run_sweeps([asked := Sweep.planned(name, update_book, **options)], scheduler)
    return asked.rows(), asked.path
