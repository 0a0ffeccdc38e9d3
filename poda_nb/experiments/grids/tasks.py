"""Both papers on detection, and PØDA on classification."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from poda_nb.data.split import Dataset
from poda_nb.errors import InputError, unknown
from poda_nb.experiments.grids import (
    SHARED_STYLES,
    Conditions,
    or_available,
    references,
    unlabelled_for,
)
from poda_nb.experiments.grids.instance_warp import PAIR, warped
from poda_nb.experiments.prompts import DIGIT_PROMPTS, PROMPTS, prompt_for
from poda_nb.experiments.trial import Trial

DETECTION_CONDITIONS = ("night", "fog", "rain", "snow", "sandstorm")
DETECTORS = ("faster-rcnn", "one-stage")
# Instance-Warp self-trains for fewer steps on its two small targets, DENSE and ACDC.
_PAPER_STEPS = {"fog": 5_000, "adverse": 10_000}


def detection_splits(data: Dataset, conditions: Sequence[str]) -> tuple[str, ...]:
    return (
        *(data.box_targets.get(name) or data.target(name) for name in conditions),
        data.source_test,
    )


def detecting(trial: Trial, profile: str, detector: str = "faster-rcnn") -> Trial:
    head = f"{detector}-light" if profile in ("smoke", "laptop") else detector
    return replace(trial, changes={"task": "detect", "head": head, **trial.changes})


def detection(
    data: Dataset, profile: str, conditions: Conditions = None, detectors: Sequence[str] = DETECTORS
) -> list[Trial]:
    """PØDA's Table 10: each detector in each condition, with that condition's prompt."""
    for name in detectors:
        if name not in DETECTORS:
            raise unknown("detector", name, DETECTORS)
    usual: Sequence[str] = (*DETECTION_CONDITIONS, "night-rain")
    if "foggy-cityscapes" in data.targets:  # the paper's only target for this source
        usual = ("foggy-cityscapes",)
    conditions = or_available(data, conditions, usual)
    trials = references(detection_splits(data, conditions))
    for name in conditions:
        changes = {"prompt": prompt_for(name), **SHARED_STYLES}
        trials.append(Trial("poda", detection_splits(data, [name]), changes))
    return [detecting(trial, profile, detector) for detector in detectors for trial in trials]


def detection_boxes(data: Dataset, profile: str) -> list[Trial]:
    """What boxes from masks cost a detector, on data that has true ones to score by."""
    sources = ("auto", "masks")
    return [
        detecting(Trial("source-only", (data.source_test,), {"box_source": s}), profile)
        for s in sources
    ]


def warp_detection(
    data: Dataset, profile: str, priors: Sequence[str] = PAIR, condition: str = "night"
) -> list[Trial]:
    """Instance-Warp's Tables 1 to 4, 16 and 17: 2PCNet with and without the warp."""
    splits = detection_splits(data, [*dict.fromkeys((condition, *data.box_targets))])
    shared: dict[str, Any] = {"task": "detect", "night_aug": condition == "night"}
    is_shorter = profile == "paper" and condition in _PAPER_STEPS
    steps: dict[str, Any] = {"adapt_steps": _PAPER_STEPS[condition]} if is_shorter else {}
    taught = steps | unlabelled_for(data, condition)
    return [
        warped(method, splits, warp, **shared, **own)
        for warp in dict.fromkeys(("none", *priors))
        for method, own in (("source-only", {}), ("control", steps), ("self-training", taught))
    ]


def classification(data: Dataset, prompts: Sequence[str] | None = None) -> list[Trial]:
    """PØDA's Table 11: a linear probe on Colored MNIST, or from birds to their paintings."""
    if prompts is None and "colored-mnist" in data.targets:
        prompts = DIGIT_PROMPTS
    elif prompts is None and "painting" in data.targets:
        prompts = [PROMPTS["painting"]]
    elif prompts is None:
        raise InputError(f"Give 'prompts' for {data.name}: one, or one for each class.")
    splits = (*data.targets.values(), data.source_test)
    wording = {"prompt": prompts[0]} if len(prompts) == 1 else {"class_prompts": tuple(prompts)}
    trials = [*references(splits), Trial("poda", splits, wording)]
    trials.append(Trial("poda", splits, wording | {"mining_steps": 10}))
    if len(prompts) > 1:
        # The leak that the paper warns of: each class keeps the colour it was trained in.
        trials.append(Trial("poda", splits, {"class_prompts": (*prompts[1:], prompts[0])}))
    trials.append(Trial("source-styles", splits))
    return [replace(trial, changes={"task": "classify", **trial.changes}) for trial in trials]
