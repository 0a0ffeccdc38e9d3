"""The experiments by name, and the cells that each one asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poda_nb.data.catalogue import open_dataset
from poda_nb.errors import InputError, unknown
from poda_nb.experiments.grids import beyond, instance_warp, poda, tasks
from poda_nb.experiments.grids.shared import NotInData
from poda_nb.experiments.store import digest
from poda_nb.experiments.trial import Experiment
from poda_nb.settings.profiles import make_settings
from poda_nb.settings.recipe import ScoreSettings, Settings

_OVERALL = ("miou", "accuracy", "mean_accuracy")
_BOXES = ("map50", "map", "map75", "ap50")

EXPERIMENTS = {
    experiment.trials.__name__: experiment
    for experiment in (
        Experiment(poda.main, seeds=10, metrics=("miou", "iou")),
        Experiment(poda.main_results, seeds=5, metrics=("miou", "iou")),
        Experiment(poda.ablation_prompts, seeds=3),
        Experiment(poda.ablation_layers, seeds=5),
        Experiment(poda.ablation_style_count, seeds=5),
        Experiment(poda.ablation_init, seeds=5),
        Experiment(poda.ablation_steps, seeds=5),
        Experiment(poda.ablation_freezing, seeds=3),
        Experiment(poda.ablation_pretraining, seeds=3),
        Experiment(poda.generalisation, seeds=3),
        Experiment(poda.architectures, seeds=3),
        Experiment(poda.baselines, seeds=5),
        Experiment(poda.uncommon_conditions, seeds=3),
        Experiment(instance_warp.scale_bias, 3, ("miou", "object_recall", "source_share")),
        Experiment(instance_warp.warping, 3, ("miou", "source_zoom")),
        Experiment(instance_warp.warp_results, 3, (*_OVERALL, "iou", "object_recall")),
        Experiment(instance_warp.ablation_warp_pu, 3, _OVERALL),
        Experiment(instance_warp.ablation_warp_placement, 3, _OVERALL),
        Experiment(instance_warp.warp_strategies, 3, ("miou", "iou")),
        Experiment(instance_warp.warp_diagnosis, 3, ("miou", "focus", "region_accuracy")),
        Experiment(tasks.detection, 3, _BOXES),
        Experiment(tasks.detection_boxes, 3, _BOXES, dataset="streets"),
        Experiment(tasks.warp_detection, 3, _BOXES),
        Experiment(tasks.classification, 3, ("accuracy", "class_accuracy"), "colored-mnist"),
        Experiment(poda.precision, 3),
        Experiment(beyond.better_recipe, 5),
        Experiment(beyond.better_detection, 3, _BOXES),
        Experiment(beyond.one_model, 3),
        Experiment(beyond.photo_prompt, 3),
        Experiment(beyond.warp_meets_pin, 3),
    )
}


@dataclass(frozen=True)
class Cell:
    """One model scored on one split."""

    settings: Settings
    split: str
    varied: tuple[str, ...]  # the settings that its trial sets

    @property
    def recipe(self) -> str:
        """Identifies the cell's settings in the records, with no need for data or weights.

        Settings at the paper's value are left out, so adding a new one keeps old records valid.
        """
        paper = Settings().model_dump(mode="json")
        used = self.settings.model_settings() | self.settings.only(ScoreSettings)
        departures = {name: value for name, value in used.items() if value != paper[name]}
        return digest(departures)[:12]


def find_experiment(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    return EXPERIMENTS[name]


def plan(
    name: str,
    dataset: str | None = None,
    profile: str = "laptop",
    seeds: int | Sequence[int] | None = None,
    device: str = "auto",
    **grid: Any,
) -> list[Cell]:
    """Every cell of an experiment, validated, once each, in the order in which it is run."""
    experiment = find_experiment(name)
    common = {"dataset": experiment.dataset if dataset is None else dataset, "device": device}
    trials = experiment.trials(open_dataset(make_settings(profile, **common).dataset), **grid)
    if not trials:
        raise NotInData(f"{name} has nothing to run on {common['dataset']} with this grid.")
    if seeds is None:
        seeds = experiment.seeds if profile == "laptop" else max(experiment.seeds, 5)
    if not (chosen := range(seeds) if isinstance(seeds, int) else list(seeds)):
        raise InputError(f"An experiment needs at least one seed; got {seeds!r}.")
    cells: dict[tuple[str, str], Cell] = {}
    for seed in chosen:
        for trial in trials:
            changes = common | trial.changes | {"method": trial.method, "seed": seed}
            if profile in ("smoke", "laptop"):
                changes |= trial.on_small_profiles
            settings = make_settings(profile, **changes)
            for split in trial.splits:
                cell = Cell(settings, split, tuple(trial.changes))
                cells.setdefault((cell.recipe, split), cell)
    return list(cells.values())
