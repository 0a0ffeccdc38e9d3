"""Any methods beside their control, over any grid of settings."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from poda_nb.config.settings import is_off
from poda_nb.data.split import Dataset
from poda_nb.engine.resolve import FILES, dataset_of, method_of, opened
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.experiments.trial import Trial, refuse_unused, seeds_of, spread
from poda_nb.methods import CONTROL, SOURCE_ONLY
from poda_nb.methods.placebos import PLACEBOS

# A single value of these is itself a list of prompts.
_LISTS = ("more_prompts", "class_prompts")
# A tuple is a single value of these, as "1+3" is.
_TUPLES = ("layers", "objects", "source_layers")


def _is_grid(name: str, value: object) -> bool:
    if name in FILES or not isinstance(value, list | tuple | range | np.ndarray):
        return False
    if name in _LISTS:
        return not all(isinstance(item, str) for item in value)
    return not (name in _TUPLES and isinstance(value, tuple))


def _scored_splits(data: Dataset, splits: str | Sequence[str] | None) -> tuple[str, ...]:
    """Those asked for, or else the first target. The source's own score always stands beside."""
    if splits is None:
        splits = [*data.targets.values()][:1]
    chosen = [splits] if isinstance(splits, str) else list(splits)
    if data.source_test in data.splits or not chosen:
        chosen.append(data.source_test)
    return tuple(dict.fromkeys(chosen))


def _with_recipe_of(prompted: Run, placebo: Trial) -> Trial:
    """The placebo, with the values that the prompted method gives its own options."""
    names = filter(placebo.run.uses, prompted.method.defaults({}))
    return replace(placebo, changes={**placebo.changes, **{n: prompted.settings[n] for n in names}})


def _placebos_matched(trials: Sequence[Trial]) -> list[Trial]:
    """Each placebo follows the recipe of each method beside it that mines from a prompt."""
    methods = dict.fromkeys(trial.run.method for trial in trials)
    prompted = [method for method in methods if method.mines and method not in PLACEBOS]
    matched: dict[str, Trial] = {}
    for trial in trials:
        variants = [trial]
        if prompted and trial.run.method in PLACEBOS:
            runs = (replace(trial, method=method).run for method in prompted)
            variants = [_with_recipe_of(run, trial) for run in runs]
        for variant in variants:
            matched.setdefault(variant.recipe, variant)
    return list(matched.values())


def compared_trials(
    methods: Any,
    splits: str | Sequence[str] | None,
    seeds: int | Iterable[int],
    settings: Mapping[str, Any],
) -> list[Trial]:
    listed = methods if isinstance(methods, list | tuple) else [methods]
    if not (chosen := [*dict.fromkeys(map(method_of, listed))]):
        raise InputError("Give at least one method to compare with the control.")
    if len({method.name for method in chosen}) < len(chosen):
        raise InputError("Two of the methods have one name. Give each its own.")
    for name in ("method", "seed"):
        if name in settings:
            raise InputError(f"`compare` takes {name}s, not {name!r}.")
    data = dataset_of(settings.get("dataset", "streets"))
    others = {name: value for name, value in settings.items() if name != "dataset"}
    grid = {
        name: value.tolist() if isinstance(value, np.ndarray) else list(value)
        for name, value in others.items()
        if _is_grid(name, value)
    }
    fixed = {name: value for name, value in others.items() if name not in grid}
    # One control must serve them all, so if one method needs new crops, all get them.
    live = {"live": True} if not all(method.cacheable for method in chosen) else {}
    common = opened({"dataset": data, **live, **fixed})
    arms = dict.fromkeys([SOURCE_ONLY, CONTROL, *chosen])
    trials = [Trial(method, _scored_splits(data, splits)) for method in arms]
    trials = _placebos_matched(spread(trials, seeds_of(seeds), common, grid))
    refuse_unused(trials, (name for name, value in fixed.items() if not is_off(value)))
    return trials
