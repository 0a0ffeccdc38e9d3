"""The experiments by name, and the trials that each one asks for."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from inspect import signature
from typing import Any

from poda_nb.engine.resolve import dataset_of
from poda_nb.errors import unknown
from poda_nb.experiments.grids import NotInData, beyond, instance_warp, poda, real_shifts, tasks
from poda_nb.experiments.trial import Trial, seeds_of, spread

_OVERALL = ("miou", "accuracy", "mean_accuracy")
_BOXES = ("map50", "map", "map75", "ap50")
_ALL_STRATEGIES = {"strategies": tuple(instance_warp.STRATEGIES)}


@dataclass(frozen=True)
class Experiment:
    # Takes the data set, then its grid as keywords with defaults, and `profile` if it names that.
    trials: Callable[..., list[Trial]]
    seeds: int
    # The metrics recorded, by their names up to any slash. Tables show the first.
    metrics: tuple[str, ...] = ("miou",)
    dataset: str = "camvid"
    # The grid of the `paper` profile, where the paper's table is not the usual grid.
    paper: Mapping[str, Any] = field(default_factory=dict)

    @property
    def grid(self) -> list[str]:
        return [
            name for name in signature(self.trials).parameters if name not in ("data", "profile")
        ]

    @property
    def summary(self) -> str:
        return (self.trials.__doc__ or "").splitlines()[0]


EXPERIMENTS = {
    experiment.trials.__name__: experiment
    for experiment in (
        Experiment(poda.main, seeds=10, metrics=("miou", "iou")),
        Experiment(poda.main_results, seeds=5, metrics=("miou", "iou")),
        Experiment(poda.ablation_prompts, seeds=3),
        Experiment(poda.ablation_layers, seeds=5),
        Experiment(poda.ablation_style_count, seeds=5, paper={"counts": (1, 10, 100, 1_000, None)}),
        Experiment(poda.ablation_init, seeds=5),
        Experiment(poda.ablation_steps, seeds=5),
        Experiment(poda.ablation_freezing, seeds=3),
        Experiment(poda.ablation_pretraining, seeds=3),
        Experiment(poda.generalisation, seeds=3),
        Experiment(poda.architectures, seeds=3, paper=poda.TABLE_9),
        Experiment(poda.baselines, seeds=5, paper=poda.TABLES_2_AND_3),
        Experiment(poda.uncommon_conditions, seeds=3),
        Experiment(instance_warp.scale_bias, 3, ("miou", "object_recall", "source_share")),
        Experiment(instance_warp.warping, 3, ("miou", "source_zoom")),
        Experiment(instance_warp.warp_results, 3, (*_OVERALL, "iou", "object_recall")),
        Experiment(instance_warp.ablation_warp_pu, 3, _OVERALL),
        Experiment(instance_warp.ablation_warp_placement, 3, _OVERALL),
        Experiment(instance_warp.warp_strategies, 3, ("miou", "iou"), paper=_ALL_STRATEGIES),
        Experiment(instance_warp.warp_diagnosis, 3, ("miou", "focus", "region_accuracy")),
        Experiment(tasks.detection, 3, _BOXES),
        Experiment(tasks.detection_boxes, 3, _BOXES, dataset="streets"),
        Experiment(tasks.warp_detection, 3, _BOXES, paper={"priors": instance_warp.PRIORS}),
        Experiment(tasks.classification, 3, ("accuracy", "class_accuracy"), "colored-mnist"),
        Experiment(poda.precision, 3),
        Experiment(beyond.better_recipe, 5),
        Experiment(beyond.better_detection, 3, _BOXES),
        Experiment(beyond.one_model, 3),
        Experiment(beyond.photo_prompt, 3),
        Experiment(beyond.warp_meets_pin, 3),
        Experiment(real_shifts.shifts, 20, ("miou", "map50", "accuracy", "ap50", "without_run")),
    )
}

# `sweep all` takes these first, in this order, and then the others.
MOST_IMPORTANT = (
    # Does PØDA help, and does the prompt's meaning matter?
    "shifts",
    "main",
    "main_results",
    "detection",
    "classification",
    "architectures",
    # The ablations that readers come for.
    "ablation_layers",
    "ablation_init",
    "ablation_style_count",
    "ablation_steps",
    "ablation_prompts",
    # Does the warp help?
    "warp_results",
    "ablation_warp_pu",
    "ablation_warp_placement",
    "warp_strategies",
    "warp_detection",
)


def by_importance() -> list[str]:
    return list(dict.fromkeys([*MOST_IMPORTANT, *EXPERIMENTS]))


def find_experiment(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    return EXPERIMENTS[name]


def plan(
    name: str,
    dataset: Any = None,
    profile: str = "laptop",
    seeds: int | Sequence[int] | None = None,
    device: str = "auto",
    settings: Mapping[str, Sequence[Any]] | None = None,
    **grid: Any,
) -> list[Trial]:
    """Every trial of an experiment, validated, in the order in which it is run.

    `grid` changes the experiment's own grid, and `settings` adds a list of values for any setting.
    """
    experiment = find_experiment(name)
    data = dataset_of(experiment.dataset if dataset is None else dataset)
    for parameter in grid:
        if parameter not in experiment.grid:
            raise unknown("parameter", parameter, experiment.grid)
    if profile == "paper":
        grid = {**experiment.paper, **grid}
    if "profile" in signature(experiment.trials).parameters:
        grid["profile"] = profile
    if not (trials := experiment.trials(data, **grid)):
        raise NotInData(f"{name} has nothing to run on {data.name} with this grid.")
    is_usual = seeds is None
    if seeds is None:
        seeds = experiment.seeds if profile == "laptop" else max(experiment.seeds, 5)
    common = {"dataset": data, "profile": profile, "device": device}
    trials = spread(trials, seeds_of(seeds), common, settings or {})
    return [t for t in trials if not is_usual or t.common["seed"] < (t.usual_seeds or math.inf)]
