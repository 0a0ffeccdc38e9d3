"""Beyond the papers: our recipe, and what else the same parts can do."""

from itertools import product
from typing import Any

from poda_nb.data.split import Dataset
from poda_nb.experiments.grids import (
    NIGHT,
    SHARED_STYLES,
    Conditions,
    NotInData,
    or_available,
    references,
    splits_for,
)
from poda_nb.experiments.grids.tasks import DETECTION_CONDITIONS, detecting, detection_splits
from poda_nb.experiments.prompts import prompt_for
from poda_nb.experiments.trial import Trial


def better_recipe(data: Dataset, prompt: str = NIGHT) -> list[Trial]:
    """PØDA-plus against PØDA, and each of its two parts alone."""
    splits = splits_for(data, or_available(data, None, ("night", "deep-night")))
    variants: list[tuple[str, dict[str, Any]]] = [
        ("poda", {}),
        ("poda-plus", {}),
        ("poda-plus", {"style_mixing": False}),
        ("poda-plus", {"mining_steps": 100, "mining_rate": 1.0}),
        ("poda-plus", {"unstyled": 0.25}),
    ]
    tried = [Trial(method, splits, {"prompt": prompt, **changes}) for method, changes in variants]
    return references(splits) + tried


def better_detection(data: Dataset, profile: str, conditions: Conditions = None) -> list[Trial]:
    """PØDA-plus for Faster R-CNN in bad weather: each condition with its own prompt."""
    conditions = or_available(data, conditions, DETECTION_CONDITIONS[1:])
    splits = detection_splits(data, conditions)
    trials = references(splits)
    for method, name in product(("poda", "poda-plus"), conditions):
        changes = {"prompt": prompt_for(name), **SHARED_STYLES}
        trials.append(Trial(method, detection_splits(data, [name]), changes))
    return [detecting(trial, profile) for trial in trials]


def one_model(data: Dataset, conditions: Conditions = None) -> list[Trial]:
    """One segmenter for several prompts, against one for each, all scored on every condition."""
    conditions = or_available(data, conditions, ("night", "fog", "rain", "snow"))
    if not conditions:
        raise NotInData(f"one_model needs a condition, such as night, to test {data.name} in.")
    splits = splits_for(data, conditions)
    each = [
        Trial("poda-plus", splits, {"prompt": prompt_for(c), **SHARED_STYLES}) for c in conditions
    ]
    first, *more = map(prompt_for, conditions)
    pooled = {"prompt": first, "more_prompts": tuple(more), **SHARED_STYLES}
    return [*references(splits), *each, Trial("poda-plus", splits, pooled)]


def photo_prompt(data: Dataset, prompt: str = NIGHT) -> list[Trial]:
    """One unlabelled photograph as the prompt, against text and against copying its style."""
    splits = splits_for(data, ["night"])
    return [
        *references(splits),
        Trial("poda-plus", splits, {"prompt": prompt}),
        Trial("poda-plus", splits, {"photo": "target"}),
        Trial("target-styles", splits, {"styles": 1, "style_mixing": True}),
    ]


def warp_meets_pin(data: Dataset, prompt: str = NIGHT) -> list[Trial]:
    """Self-training from the source model or from PØDA's, with and without the warp."""
    splits, live = splits_for(data, ["night"]), {"copies": None}
    styled = {"prompt": prompt, **SHARED_STYLES}
    trials = [*references(splits, **live), Trial("poda", splits, live | styled)]
    for start, own in {"source-only": {}, "poda": styled}.items():
        changes = live | {"start_from": start} | own
        if own:  # the other control is among the references
            trials.append(Trial("control", splits, changes))
        for warp in ("none", "instance"):
            trials.append(
                Trial("self-training", splits, changes | {"warp": warp, "warp_stages": "adapt"})
            )
    return trials
