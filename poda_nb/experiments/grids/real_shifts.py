"""Both methods beside their controls on the real shifts, and the tuning that came first."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

from poda_nb.config.settings import DRAWS
from poda_nb.data.catalogue import open_dataset
from poda_nb.data.split import Dataset
from poda_nb.errors import unknown
from poda_nb.experiments.grids import (
    IN_RUNS,
    NIGHT,
    OWN_STYLES,
    Conditions,
    NotInData,
    references,
    splits_for,
)
from poda_nb.experiments.grids.instance_warp import warped
from poda_nb.experiments.shifts import SHIFTS
from poda_nb.experiments.trial import Trial
from poda_nb.methods.placebos import PLACEBOS

_BY_NAME = {shift.name: shift for shift in SHIFTS}
# Segmentation takes all of the experiment's seeds.
_FEWER_SEEDS = {"detect": 20, "classify": 20}
SLIM_VARIANTS = ("slim-dropout", "slim-layer-norm", "slim-linear")
# Each is one change to the `laptop` profile.
_CANDIDATES: tuple[dict[str, Any], ...] = (
    {"adapt_rate": 0.0005},
    {"adapt_rate": 0.008},
    {"adapt_steps": 600},
    {"copies": 3},
    {"styles": 32},
)


def _arms(splits: tuple[str, ...], prompt: str, **changes: Any) -> list[Trial]:
    return [
        *references(splits, **changes),
        Trial("poda", splits, {**changes, "prompt": prompt}, OWN_STYLES),
        *(Trial(placebo.name, splits, changes, OWN_STYLES) for placebo in PLACEBOS),
    ]


def _require_usual_source(data: Dataset, experiment: str) -> None:
    if data.name != SHIFTS[0].dataset:
        raise NotInData(
            f"Each shift has its own source, so {experiment} cannot run on {data.name}."
        )


def shifts(data: Dataset, conditions: Conditions = None) -> list[Trial]:
    """PØDA, its control and both placebos on all nine real shifts.

    `conditions` chooses among the shifts by name, as in "MFNet night".
    """
    _require_usual_source(data, "shifts")
    # Trials that share one object list and fingerprint its frames only once.
    opened, trials = cache(open_dataset), []
    for name in _BY_NAME if conditions is None else conditions:
        if name not in _BY_NAME:
            raise unknown("shift", name, _BY_NAME)
        shift = _BY_NAME[name]
        trials += [
            replace(
                arm,
                common={**arm.common, **IN_RUNS, "dataset": opened(shift.dataset)},
                usual_seeds=_FEWER_SEEDS.get(shift.task),
            )
            for arm in _arms((shift.split, shift.source_split), shift.prompt, task=shift.task)
        ]
    return trials


def slim_heads(data: Dataset, heads: Sequence[str] = SLIM_VARIANTS) -> list[Trial]:
    """PØDA, its control and both placebos, with three variants of the slim head."""
    return [arm for head in heads for arm in _arms(splits_for(data, ["night"]), NIGHT, head=head)]


def tuning(data: Dataset) -> list[Trial]:
    """On the tuning split: which draw spreads the seeds, and whether another profile is better."""
    if data.target_tune is None:
        raise NotInData(f"{data.name} has no tuning split.")
    splits, trials = (data.target_tune,), []
    for changes in ({}, *({"only_redraw": draw} for draw in DRAWS), *_CANDIDATES):
        trials.append(Trial("control", splits, changes))
        trials.append(Trial("poda", splits, changes, OWN_STYLES))
    return trials


def warp_real_night(data: Dataset, priors: Sequence[str] = ("static", "instance")) -> list[Trial]:
    """Instance-Warp's Table 3 on real night: 2PCNet with and without the warp."""
    _require_usual_source(data, "warp_real_night")
    shift = _BY_NAME["MSRS night"]
    splits = (shift.split, shift.source_split)
    shared: dict[str, Any] = {"task": "detect", "night_aug": True}
    # The same camera took these nights, and none of them is among MSRS's test frames.
    taught = shared | {"target_split": "mfnet/night-tune"}
    trials = [warped("control", splits, "none", **shared)]
    for warp in dict.fromkeys(("none", *priors)):
        trials.append(warped("source-only", splits, warp, **shared))
        trials.append(warped("self-training", splits, warp, **taught))
    return [replace(trial, common=IN_RUNS) for trial in trials]
