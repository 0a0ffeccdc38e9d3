"""The experiments by name, and the cells that each one asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from poda_nb.data.catalogue import open_dataset
from poda_nb.errors import unknown
from poda_nb.experiments import grids
from poda_nb.experiments.store import digest
from poda_nb.experiments.trial import Experiment
from poda_nb.settings.profiles import make_settings
from poda_nb.settings.recipe import Settings

EXPERIMENTS = {
    experiment.trials.__name__: experiment
    for experiment in (
        Experiment(grids.main, seeds=10, by_class=True),
        Experiment(grids.main_results, seeds=5, by_class=True),
        Experiment(grids.ablation_prompts, seeds=3),
        Experiment(grids.ablation_layers, seeds=5),
        Experiment(grids.ablation_style_count, seeds=5),
        Experiment(grids.ablation_init, seeds=5),
        Experiment(grids.ablation_steps, seeds=5),
        Experiment(grids.ablation_freezing, seeds=3),
        Experiment(grids.ablation_pretraining, seeds=3),
        Experiment(grids.generalisation, seeds=3),
        Experiment(grids.architectures, seeds=3),
        Experiment(grids.baselines, seeds=5),
        Experiment(grids.uncommon_conditions, seeds=3),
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
        used = self.settings.model_settings() | {"test_frames": self.settings.test_frames}
        departures = {name: value for name, value in used.items() if value != paper[name]}
        return digest(departures)[:12]


def find_experiment(name: str) -> Experiment:
    if name not in EXPERIMENTS:
        raise unknown("experiment", name, EXPERIMENTS)
    return EXPERIMENTS[name]


def plan(
    name: str,
    dataset: str = "camvid",
    profile: str = "laptop",
    seeds: int | Sequence[int] | None = None,
    device: str = "auto",
    **grid: Any,
) -> list[Cell]:
    """Every cell of an experiment, validated, once each, in the order in which it is run."""
    experiment = find_experiment(name)
    common = {"dataset": dataset, "device": device}
    trials = experiment.trials(open_dataset(make_settings(profile, **common).dataset), **grid)
    if seeds is None:
        seeds = experiment.seeds if profile == "laptop" else max(experiment.seeds, 5)
    cells: dict[tuple[str, str], Cell] = {}
    for seed in range(seeds) if isinstance(seeds, int) else seeds:
        for trial in trials:
            changes = common | trial.changes | {"method": trial.method, "seed": seed}
            settings = make_settings(profile, **changes)
            for split in trial.splits:
                cell = Cell(settings, split, tuple(trial.changes))
                cells.setdefault((cell.recipe, split), cell)
    return list(cells.values())
