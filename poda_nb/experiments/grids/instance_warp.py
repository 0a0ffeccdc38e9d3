"""Instance-Warp's segmentation tables. A warp's control is the same trial with `warp` none."""

from collections.abc import Sequence
from itertools import product
from typing import Any

from poda_nb.config.profiles import profile_values
from poda_nb.data.catalogue import DATASETS
from poda_nb.data.split import Dataset
from poda_nb.errors import unknown
from poda_nb.experiments.grids import (
    Conditions,
    from_synthetic_side,
    or_available,
    splits_for,
    unlabelled_for,
)
from poda_nb.experiments.trial import Trial

PRIORS = ("none", "static", "geometric", "instance")
PAIR = ("none", "instance")
STRATEGIES: dict[str, dict[str, Any]] = {
    "daformer": {"mic": False, "resolutions": "single"},
    "mic": {"mic": True, "resolutions": "single"},
    "hrda": {"mic": False, "resolutions": "hrda"},
    "hrda-whole": {"mic": False, "resolutions": "hrda-whole"},
    "mic-hrda": {"mic": True, "resolutions": "hrda"},
}


def warped(method: str, splits: tuple[str, ...], warp: str, **changes: Any) -> Trial:
    return Trial(method, splits, {"setup": "instance-warp", "warp": warp, **changes})


def _synthetic_to_real(data: Dataset) -> tuple[tuple[str, ...], dict[str, Any]]:
    if "real" in data.targets:
        return splits_for(data, ["real"]), unlabelled_for(data, "real")
    synthetic, splits = from_synthetic_side(data)
    return splits, {"dataset": synthetic, "target_split": f"{data.name}/{data.source_train}"}


def _usual_condition(data: Dataset) -> str:
    """The paper adapts to all of ACDC, where the data has it."""
    return "adverse" if "adverse" in data.targets else "night"


def _usual(data: Dataset, chosen: str | None = None) -> tuple[tuple[str, ...], dict[str, Any]]:
    condition = chosen or _usual_condition(data)
    return splits_for(data, [condition]), unlabelled_for(data, condition)


def _authors_mask(data: Dataset) -> dict[str, bool]:
    """The authors mask Cityscapes' bonnet on every target, and our Tables 7 and 8 follow them.

    A user's own frames are never masked.
    """
    return {"bonnet": True} if data.name in DATASETS and not any(data.unreliable_rows) else {}


def scale_bias(data: Dataset) -> list[Trial]:
    """Figure 2: how well objects of each size are found, with and without the warp."""
    return [warped("source-only", _usual(data)[0], warp) for warp in PAIR]


def warping(data: Dataset, priors: Sequence[str] = PRIORS) -> list[Trial]:
    """Figure 4: how much each prior enlarges objects of each size."""
    return [warped("source-only", (data.source_test,), w) for w in dict.fromkeys(("none", *priors))]


def warp_results(
    data: Dataset, profile: str, priors: Sequence[str] = PRIORS, conditions: Conditions = None
) -> list[Trial]:
    """Tables 5, 6, 9, 10, 15 and 18: three priors, before and after self-training."""
    main = _usual_condition(data)
    if conditions is None:
        fog = "foggy-cityscapes" if "foggy-cityscapes" in data.targets else "fog"
        conditions = or_available(data, None, (main, "dark-zurich", fog))
        # The paper's synthetic sources are whole data sets, not the part that PØDA trains on.
        if "real" in data.targets or ("game" in data.targets and profile != "paper"):
            conditions = [*conditions, "real"]
    trials = []
    for condition in conditions:
        splits, changes = (
            _synthetic_to_real(data)
            if condition == "real"
            else (splits_for(data, [condition]), unlabelled_for(data, condition))
        )
        before = {name: value for name, value in changes.items() if name != "target_split"}
        every_prior = condition in (main, "night", "dark-zurich")
        for warp in dict.fromkeys(("none", *priors)):
            if every_prior or warp in PAIR:
                trials += [warped("source-only", splits, warp, **before)]
                trials += [warped("self-training", splits, warp, **changes)]
        trials.append(warped("control", splits, "none", **before))
    return trials


def ablation_warp_pu(
    data: Dataset,
    profile: str,
    products: Sequence[float] = (128.0, 256.0, 512.0),
    amplitudes: Sequence[float] = (0.5, 0.75, 1.0),
    shares: Sequence[float] = (0.25, 0.5, 1.0),
    corners: bool = False,
) -> list[Trial]:
    """Table 7: the saliency's product P and amplitude U, and undersampling in place of a warp."""
    splits, target = _usual(data)
    target |= _authors_mask(data)
    usual = profile_values(profile, "instance-warp", "segment")
    # Where there is a supervised stage, every cell goes on from the one unwarped model.
    stages = {"warp_stages": "adapt"} if usual["pretrain"] else {}
    trials = [warped("self-training", splits, "none", **target)]
    for p, u in product(products, amplitudes):
        if p != 256 and u != 1 and not corners:  # the paper varies one at a time
            continue
        changes = {"warp_product": p, "warp_amplitude": u, **stages}
        trials.append(warped("self-training", splits, "instance", **target, **changes))
    for share, warp in product(shares, PAIR):
        # The authors shorten training along with the data.
        steps = {"source_steps": round(share * usual["source_steps"])} if profile == "paper" else {}
        trials.append(warped("source-only", splits, warp, balanced_share=share, **steps))
    return trials


def ablation_warp_placement(
    data: Dataset, priors: Sequence[str] = ("static", "geometric")
) -> list[Trial]:
    """Table 8: warping target and test images too, and true boxes against those from masks."""
    splits, target = _usual(data)
    target |= _authors_mask(data)
    trials = [warped("self-training", splits, "none", **target)]
    for warp, (in_target, in_test) in product(priors, ((0, 0), (1, 0), (1, 1))):
        where = {"warp_target": bool(in_target), "warp_test": bool(in_test)}
        trials.append(warped("self-training", splits, warp, **target, **where))
    # Where the data has no true boxes, the comparison starts from a synthetic set that has.
    if data.true_boxes_in:
        trials.append(warped("self-training", splits, "instance", **target))
        splits, target = _synthetic_to_real(data)
        target |= _authors_mask(data)
        trials.append(warped("self-training", splits, "none", **target))
    sources = ({"box_source": source} for source in ("auto", "masks"))
    return trials + [warped("self-training", splits, "instance", **target, **s) for s in sources]


def warp_strategies(
    data: Dataset, strategies: Sequence[str] = ("daformer",), condition: str | None = None
) -> list[Trial]:
    """Tables 12 to 14: the warp together with MIC and HRDA."""
    splits, target = _usual(data, condition)
    for name in strategies:
        if name not in STRATEGIES:
            raise unknown("strategy", name, STRATEGIES)
    return [
        warped("self-training", splits, warp, **target, **STRATEGIES[name])
        for name, warp in product(strategies, PAIR)
    ]


def warp_diagnosis(data: Dataset, priors: Sequence[str] = PRIORS) -> list[Trial]:
    """Figures 8 and 11: where Grad-CAM looks, and where in the frame accuracy changes."""
    splits, target = _usual(data)
    return [warped("self-training", splits, w, **target) for w in dict.fromkeys((*PAIR, *priors))]
