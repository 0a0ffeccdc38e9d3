"""A trial is one run scored on some splits, and a grid is a list of trials."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any

from poda_nb.config.settings import as_text, is_off
from poda_nb.engine.keys import Key
from poda_nb.engine.resolve import FILES, dataset_of, setting_names
from poda_nb.engine.run import Run
from poda_nb.errors import InputError, unknown
from poda_nb.methods import Method

MAX_TRIALS = 100_000


@dataclass(frozen=True)
class Trial:
    method: str | Method
    splits: tuple[str, ...]
    changes: Mapping[str, Any] = field(default_factory=dict)  # each is a column of the records
    common: Mapping[str, Any] = field(default_factory=dict)  # the data, profile, seed and the like
    usual_seeds: int | None = None  # fewer than its experiment's, unless seeds are asked for

    @cached_property
    def run(self) -> Run:
        return Run.offered({**self.common, **self.changes, "method": self.method})

    @cached_property
    def recipe(self) -> str:
        """Names its settings and code in the records, with no need for data or weights."""
        scoring = {n: v for n, v in self.run.settings.scoring.model_dump().items() if not is_off(v)}
        # The letter keeps a spreadsheet from reading it as a number.
        return f"r{Key('record', scoring, [self.run.declared_key]).hash[:12]}"

    def on(self, splits: Iterable[str]) -> "Trial":
        """The same run, with the keys that it has made, scored on other splits."""
        other = replace(self, splits=tuple(splits))
        vars(other).update(run=self.run, recipe=self.recipe)
        return other

    def described(self) -> dict[str, Any]:
        """Its columns in the records."""
        run = self.run.settings.run
        flat = {n: v for stage in self.run.stages for n, v in stage.settings.flat().items()}
        return {
            **{name: as_text(flat.get(name, value)) for name, value in self.changes.items()},
            **run.model_dump(include={"method", "dataset", "profile", "seed"}),
            "recipe": self.recipe,
        }


def seeds_of(seeds: int | Iterable[int]) -> list[int]:
    """A count stands for the seeds from 0."""
    try:
        chosen = list(range(min(seeds, MAX_TRIALS + 1)) if isinstance(seeds, int) else seeds)
    except TypeError:
        raise InputError(f"`seeds` is a count, or a list of seeds; got {seeds!r}.") from None
    if not chosen:
        raise InputError(f"An experiment needs at least one seed; got {seeds!r}.")
    return chosen


def spread(
    trials: Sequence[Trial],
    seeds: Sequence[int],
    common: Mapping[str, Any],
    grid: Mapping[str, Sequence[Any]],
) -> list[Trial]:
    """Every trial for every seed and point of the grid, with no score asked for twice.

    A trial takes only those of the grid's settings that it has a use for, so one control serves
    all the prompts. A setting that no trial uses is refused.
    """
    if math.prod(map(len, (trials, seeds, *grid.values()))) > MAX_TRIALS:
        raise InputError(f"That is over {MAX_TRIALS:,} runs. Use fewer seeds or values.")
    if empty := [name for name, values in grid.items() if not len(values)]:
        raise InputError(f"The grid of {empty[0]!r} has no values.")
    shared = {**common, "dataset": dataset_of(common["dataset"])}
    asked: set[tuple[str, str]] = set()
    spread_out = []
    for seed, values, trial in product(seeds, product(*grid.values()), trials):
        point, own = dict(zip(grid, values)), {**shared, **trial.common, "seed": seed}
        trial = replace(trial, changes={**trial.changes, **point}, common=own)
        if unused := [name for name in point if not trial.run.uses(name)]:
            kept = {name: value for name, value in trial.changes.items() if name not in unused}
            trial = replace(trial, changes=kept)
        splits = tuple(s for s in dict.fromkeys(trial.splits) if (trial.recipe, s) not in asked)
        asked.update((trial.recipe, split) for split in splits)
        if splits:
            spread_out.append(trial if splits == trial.splits else replace(trial, splits=splits))
    refuse_unused(spread_out, grid)
    return spread_out


def refuse_unused(trials: Sequence[Trial], names: Iterable[str]) -> None:
    methods = {stage.method for trial in trials for stage in trial.run.stages}
    known = [*setting_names(*methods), *FILES]
    for name in names:
        if name not in known:
            raise unknown("setting", name, known)
        if not any(trial.run.uses(name) for trial in trials):
            raise InputError(f"Every one of these runs would ignore {name!r}. Leave it out.")
