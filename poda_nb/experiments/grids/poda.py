"""PØDA's segmentation tables."""

from collections.abc import Sequence
from typing import Any

from poda_nb.data.split import Dataset
from poda_nb.experiments.grids import (
    NIGHT,
    SHARED_STYLES,
    Conditions,
    from_synthetic_side,
    or_available,
    references,
    splits_for,
    unlabelled_for,
)
from poda_nb.experiments.prompts import PROMPTS, SAME_CONDITION, TABLE_4_PROMPTS, prompt_for
from poda_nb.experiments.trial import Trial
from poda_nb.methods import METHODS
from poda_nb.methods.clipstyler import CLIPSTYLER

PAPER_CONDITIONS = ("night", "snow", "rain", "game")
UNCOMMON_CONDITIONS = ("fire", "sandstorm", "old-film")
BASELINE_METHODS = ("poda", "clipstyler", "sm-ppm", "darken", "source-styles", "target-styles")
ARCHITECTURES = ("RN50/slim", "RN50/fpn", "RN50/deeplab")
TABLES_2_AND_3 = {"methods": ("poda", "clipstyler", "sm-ppm"), "conditions": None}
TABLE_9 = {"models": ("RN50/fpn", "RN101/deeplab"), "conditions": None}


def _poda(splits: tuple[str, ...], prompt: str, **changes: Any) -> Trial:
    # The night styles of every seed are already mined for `main`.
    sharing = {} if prompt == NIGHT else SHARED_STYLES
    return Trial("poda", splits, {"prompt": prompt, **sharing, **changes})


def _poda_per_condition(data: Dataset, conditions: Sequence[str], **changes: Any) -> list[Trial]:
    return [_poda(splits_for(data, [name]), prompt_for(name), **changes) for name in conditions]


def _vary(
    data: Dataset, prompt: str, name: str, values: Sequence[Any], **fixed: Any
) -> list[Trial]:
    splits = splits_for(data, ["night"])
    return references(splits) + [_poda(splits, prompt, **{name: v}, **fixed) for v in values]


def main(data: Dataset, prompt: str = NIGHT) -> list[Trial]:
    """Day to night: the source model, the control and PØDA."""
    # The tuning split is recorded too, to show how much choosing settings on it flattered them.
    splits = (*splits_for(data, ["night"]), *filter(None, [data.target_tune]))
    return [*references(splits), Trial("poda", splits, {"prompt": prompt})]


def main_results(data: Dataset, conditions: Conditions = None) -> list[Trial]:
    """Tables 2, 14 and 15: each condition with its own prompt, and synthetic to real."""
    if conditions is None:
        conditions = or_available(data, None, ("night", *SAME_CONDITION, "snow", "rain", "fog"))
        conditions = [*conditions, *(("game", "real") if "game" in data.targets else ())]
    forward = [name for name in conditions if name != "real"]
    trials = references(splits_for(data, forward)) + _poda_per_condition(data, forward)
    if "real" in conditions:
        synthetic, splits = from_synthetic_side(data)
        trials += references(splits, dataset=synthetic)
        trials += [_poda(splits, PROMPTS["real"], dataset=synthetic)]
    return trials


def ablation_prompts(
    data: Dataset, prompts: Sequence[str] | None = None, conditions: Conditions = None
) -> list[Trial]:
    """Table 4: relevant and irrelevant prompts, each scored on every condition."""
    splits = splits_for(data, or_available(data, conditions, PAPER_CONDITIONS))
    prompts = TABLE_4_PROMPTS if prompts is None else prompts
    return references(splits) + [_poda(splits, prompt, **SHARED_STYLES) for prompt in prompts]


def ablation_layers(
    data: Dataset, layers: Sequence[Any] = ("1", "1+2", "1+3", "1+4"), prompt: str = NIGHT
) -> list[Trial]:
    """Table 5: restyling a later layer as well as layer 1."""
    return _vary(data, prompt, "layers", layers, **SHARED_STYLES)


def ablation_style_count(
    data: Dataset, counts: Sequence[int | None] = (1, 2, 8, 32, None), prompt: str = NIGHT
) -> list[Trial]:
    """Section 4.3: from one mined style to one for every frame."""
    return _vary(data, prompt, "styles", counts, style_seed=None)


def ablation_init(
    data: Dataset, starts: Sequence[str] = ("source", "identity", "random"), prompt: str = NIGHT
) -> list[Trial]:
    """Table 12: where mining starts."""
    return _vary(data, prompt, "mining_start", starts, **SHARED_STYLES)


def ablation_steps(
    data: Dataset, steps: Sequence[int] = (0, 10, 25, 50, 100, 200, 300), prompt: str = NIGHT
) -> list[Trial]:
    """Figure 7: the number of mining steps."""
    # In rising order, each count goes on from the one before.
    return _vary(data, prompt, "mining_steps", sorted(steps), **SHARED_STYLES)


def ablation_freezing(
    data: Dataset, frozen_layers: Sequence[int] = (4, 1, 0), conditions: Conditions = None
) -> list[Trial]:
    """Tables 1 and 6: a frozen trunk, one frozen up to layer 1, and one that all trains."""
    conditions = or_available(data, conditions, PAPER_CONDITIONS)
    splits, trials = splits_for(data, conditions), []
    for frozen in frozen_layers:
        changes: dict[str, Any] = {"frozen_layers": frozen, "copies": None}
        if frozen == 0:  # Layer 1 is no longer CLIP's, so styles cannot be mined for it.
            trials.append(Trial("source-only", splits, changes))
        else:
            trials += references(splits, **changes)
            trials += _poda_per_condition(data, conditions, **changes, **SHARED_STYLES)
    return trials


def ablation_pretraining(data: Dataset, conditions: Conditions = None) -> list[Trial]:
    """Table 13: fine-tuning the source model, against a new head on restyled features."""
    conditions = or_available(data, conditions, PAPER_CONDITIONS)
    splits = splits_for(data, conditions)
    trials = [Trial("source-only", splits)]
    for pretrain in (True, False):
        trials.append(Trial("control", splits, {"pretrain": pretrain}))
        trials += _poda_per_condition(data, conditions, pretrain=pretrain)
    return trials


def generalisation(
    data: Dataset, noise_db: Sequence[float] = (20.0,), conditions: Conditions = None
) -> list[Trial]:
    """Table 7: noise on the source model's styles, then PØDA, then style mixing."""
    conditions = or_available(data, conditions, PAPER_CONDITIONS)
    trials = []
    for decibels in (None, *noise_db):
        trials += references(splits_for(data, conditions), style_noise_db=decibels)
        for mixing in (False, True):
            trials += _poda_per_condition(
                data, conditions, style_noise_db=decibels, style_mixing=mixing
            )
    return trials


def architectures(
    data: Dataset, models: Sequence[str] = ARCHITECTURES, conditions: Conditions = ("night",)
) -> list[Trial]:
    """Table 9: other heads and backbones, each written BACKBONE/HEAD."""
    conditions = or_available(data, conditions, PAPER_CONDITIONS)
    trials = []
    for model in models:
        backbone, _, head = model.partition("/")
        changes = {"backbone": backbone, "head": head, "dilate": head == "deeplab", "copies": None}
        trials += references(splits_for(data, conditions), **changes)
        trials += _poda_per_condition(data, conditions, **changes, **SHARED_STYLES)
    return trials


def baselines(
    data: Dataset,
    methods: Sequence[str] = BASELINE_METHODS,
    prompt: str = NIGHT,
    conditions: Conditions = ("night",),
) -> list[Trial]:
    """Tables 2, 3 and 8: CLIPstyler, SM-PPM, and the controls that the paper lacks."""
    if conditions is None:
        conditions = or_available(data, None, PAPER_CONDITIONS)
        conditions = [*conditions, *["real"] * ("game" in conditions)]
    trials = []
    for condition in conditions:
        source: dict[str, str] = {}
        if condition == "real":
            source["dataset"], splits = from_synthetic_side(data)
        else:
            darker = or_available(data, None, ["deep-night"]) if condition == "night" else ()
            splits = splits_for(data, [condition, *darker])
        trials += references(splits, **source)
        for name in methods:
            changes: dict[str, Any] = dict(source)
            options = {option for group in METHODS[name].options for option in group.names()}
            if "prompt" in options:
                changes["prompt"] = prompt if condition == "night" else prompt_for(condition)
            if METHODS[name] is CLIPSTYLER:
                changes |= SHARED_STYLES
            if "target_split" in options:
                own = {"target_split": f"{data.name}/{data.source_train}"}
                changes |= own if source else unlabelled_for(data, condition)
            trials.append(Trial(name, splits, changes))
    return trials


def uncommon_conditions(data: Dataset, conditions: Conditions = UNCOMMON_CONDITIONS) -> list[Trial]:
    """Figure 6: fire, sandstorm and old film."""
    conditions = or_available(data, conditions, UNCOMMON_CONDITIONS)
    return references(splits_for(data, conditions)) + _poda_per_condition(data, conditions)


def precision(data: Dataset, prompt: str = NIGHT) -> list[Trial]:
    """Whether 16-bit arithmetic moves the scores: the headline runs, and the same in float32."""
    splits = splits_for(data, ["night"])
    return [
        trial
        for name in ("fastest", "float32")
        for trial in (
            *references(splits, precision=name),
            _poda(splits, prompt, precision=name, **SHARED_STYLES),
        )
    ]
