"""Published and measured numbers in one shape, and paired differences between them."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import pvariance
from typing import Any

import pandas as pd
from scipy import stats

from poda_nb.config.settings import as_text
from poda_nb.data import pytorch
from poda_nb.data.catalogue import open_dataset
from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import plan
from poda_nb.experiments.records import FIRST_COLUMNS, LAST_COLUMNS
from poda_nb.experiments.sweep import recorded
from poda_nb.locations import results_file

SOURCE, TUNING = "source", "tuning"
HEADLINES = {"miou": "mIoU", "map50": "mAP50", "accuracy": "accuracy"}
DAWN_WEATHER = ["fog", "rain", "snow", "sandstorm"]
# Our conditions that stand for a published one, nearest first, where we lack its data.
_STAND_INS = {"adverse": ("night", "real"), "foggy-cityscapes": ("fog",)}

# A column, and the value in it that marks a control.
Control = tuple[str, str]
FINE_TUNED, UNWARPED = ("method", "control"), ("warp", "none")


def published(table: str) -> pd.DataFrame:
    """PØDA's "table_02", say, or Instance-Warp's "warp_table_05". Settings are text."""
    name = table if table.startswith("warp_") else f"poda_{table}"
    rows = pd.read_csv(results_file("published", name), dtype=str, keep_default_na=False)
    numeric = {name: pd.to_numeric(rows[name]) for name in ("value", "sd") if name in rows}
    return rows.assign(**numeric)


def _condition(dataset_name: str, split: str) -> str:
    """The split's own name, unless its data set gives it a part to play."""
    other, _, there = split.rpartition("/")
    try:
        dataset = open_dataset(dataset_name)
        owner = open_dataset(other) if other else dataset
    except InputError:
        return SOURCE if (dataset_name, split) == (pytorch.NAME, "val") else split
    if split == dataset.source_test:
        return SOURCE
    if split == dataset.target_tune:
        return TUNING
    named = [name for name, target in dataset.targets.items() if target == split]
    named += [name for name, target in owner.targets.items() if target == there]
    if (
        other
        and there == owner.source_test
        and owner.targets.get("game", "").startswith(f"{dataset.name}/")
    ):
        named.append("real")  # the way back from real to synthetic
    return named[0] if named else split


def _full_name(dataset: str, split: str) -> str:
    return split if "/" in split else f"{dataset.rpartition('/')[2]}/{split}"


def is_simulated(dataset: str, split: str) -> bool:
    return "sim-" in split or _full_name(dataset, split).startswith("streets/")


def describe_split(dataset: str, split: str) -> str:
    return _full_name(dataset, split) + ", simulated" * is_simulated(dataset, split)


def stand_in(condition: str, measured: Collection[str]) -> str:
    """The measured condition that a published one is set beside."""
    return next(
        (c for c in (condition, *_STAND_INS.get(condition, ())) if c in measured), condition
    )


def headline(rows: pd.DataFrame) -> str:
    """The metric that the rows' task is judged by."""
    return next((name for name in HEADLINES if (rows["metric"] == name).any()), "miou")


def with_conditions(rows: pd.DataFrame) -> pd.DataFrame:
    """Add `condition`, which names a split as the published tables do: night, snow, source."""
    pairs = list(zip(rows["dataset"], rows["split"]))
    names = {pair: _condition(*pair) for pair in set(pairs)}
    return rows.assign(condition=[names[pair] for pair in pairs])


def book_records(experiment: str, **options: Any) -> pd.DataFrame:
    """The committed rows that the book's prose describes: CamVid, `laptop`, the default grid."""
    return with_conditions(recorded(experiment, plan(experiment, **options)))


def matching(rows: pd.DataFrame, **where: Any) -> pd.DataFrame:
    for name, wanted in where.items():
        items = wanted if isinstance(wanted, list) else [wanted]
        rows = rows[rows[name].isin([as_text(item) for item in items])] if len(rows) else rows
    return rows


def select(rows: pd.DataFrame, **where: Any) -> "pd.Series[float]":
    """One value per seed: the mean of the matching rows. A list matches any of its items."""
    if "metric" in rows:
        where = {"metric": headline(rows)} | where
    if "condition" not in rows:
        rows = with_conditions(rows)
    rows = matching(rows, **where)
    seeds = rows["seed"] if "seed" in rows else pd.Series(0, rows.index)
    return rows["value"].groupby(seeds).mean()


def signed(value: float) -> str:
    return f"{round(value, 1) + 0.0:+.1f}".replace("-", "−")


@dataclass(frozen=True)
class Difference:
    """A mean difference over seeds, with Student's 95% interval. One seed gives no interval."""

    mean: float
    low: float
    high: float
    seeds: int

    @classmethod
    def of(cls, differences: "pd.Series[float]") -> "Difference":
        differences = differences.dropna()
        count, mean = len(differences), float(differences.mean())
        reach = stats.t.ppf(0.975, count - 1) * stats.sem(differences) if count > 1 else math.nan
        return cls(mean, mean - reach, mean + reach, count)

    def __str__(self) -> str:
        if self.seeds == 0:
            return "not run"
        if self.seeds == 1:
            return signed(self.mean)
        # An end that rounds to zero keeps its sign, which decides the verdict.
        ends = f"{self.low:+.1f}, {self.high:+.1f}".replace("-", "−")
        return f"{signed(self.mean)} [{ends}]"


def paired(first: "pd.Series[float]", second: "pd.Series[float]") -> Difference:
    """`first` minus `second`, seed by seed."""
    return Difference.of(first - second)


def with_jackknife(differences: "pd.Series[float]", without_runs: Sequence[float]) -> Difference:
    """The mean difference, with the variances of the seeds and of the test frames added.

    `without_runs` holds that mean with each run of frames left out in turn. The degrees of freedom
    are Welch and Satterthwaite's.
    """
    seeds, runs, mean = differences.count(), len(without_runs), float(differences.mean())
    of_seeds, of_runs = differences.var() / seeds, (runs - 1) * pvariance(without_runs)
    if not (variance := of_seeds + of_runs):
        return Difference(mean, mean, mean, seeds)
    freedom = variance**2 / (of_seeds**2 / (seeds - 1) + of_runs**2 / (runs - 1))
    reach = stats.t.ppf(0.975, freedom) * math.sqrt(variance)
    return Difference(mean, mean - reach, mean + reach, seeds)


def contrast(
    rows: pd.DataFrame, first: Mapping[str, Any], second: Mapping[str, Any], **where: Any
) -> Difference:
    """The rows that match `first` minus those that match `second`, of those that match `where`."""
    return paired(select(rows, **{**where, **first}), select(rows, **{**where, **second}))


def _controls(rows: pd.DataFrame) -> "pd.Series[bool]":
    marks = rows.reindex(columns=[FINE_TUNED[0], UNWARPED[0]])
    return marks.isin([FINE_TUNED[1], UNWARPED[1]]).any(axis=1)


def setting_columns(rows: pd.DataFrame) -> list[str]:
    """The columns that are none of the records' fixed ones, nor added by a report."""
    fixed = {*FIRST_COLUMNS, *LAST_COLUMNS, "origin", "condition"}
    # A method's option may be called "gain" too. Ours is a number, and 0 for the controls.
    if "gain" in rows and (rows["gain"][_controls(rows)] == 0).any():
        fixed.add("gain")
    if "source_value" in rows:  # these are a comparison's `scores`
        fixed |= {"source_value", "label"}
    return [name for name in rows.columns if name not in fixed]


def as_recorded(rows: pd.DataFrame, settings: Sequence[str]) -> pd.DataFrame:
    """With those settings as the records hold them: text, and "" where a run has none."""
    texts = {name: rows[name].map(as_text).where(rows[name].notna(), "") for name in settings}
    return rows.assign(**texts).reset_index(drop=True)


def looked_up(rows: pd.DataFrame, among: pd.DataFrame, keys: Sequence[str]) -> "pd.Series[float]":
    """For each row, the value of the row of `among` that has the same `keys`, or NaN."""
    keys = [name for name in keys if name in rows]
    values = among[[*keys, "value"]].drop_duplicates()
    if len(twice := values[values.duplicated(keys)]):
        where = ", ".join(f"{name} {value}" for name, value in twice[keys].iloc[0].items())
        raise InputError(
            f"Two rows give different values for {where}. Drop one, or add a column for the "
            "setting in which they differ."
        )
    return rows[keys].merge(values, on=keys, how="left")["value"].set_axis(rows.index)


def with_gains(rows: pd.DataFrame, control: Control = FINE_TUNED) -> pd.DataFrame:
    """Add `gain`: each value minus that of the control with its seed and the controls' settings."""
    marked, value = control
    settings = setting_columns(rows)
    texts = as_recorded(rows, settings)
    controls = texts[texts[marked] == value]
    shared = ["dataset", "split", "profile", "seed", "metric"]
    shared += [n for n in ("method", *settings) if n != marked and (controls[n] != "").any()]
    gains = texts["value"] - looked_up(texts, controls, shared)
    return rows.reset_index(drop=True).assign(gain=gains)


def gain_of(
    rows: pd.DataFrame, method: str = "poda", control: Control = FINE_TUNED, **where: Any
) -> Difference:
    """The paired gain of the matching rows over their controls."""
    gains = with_gains(rows, control)
    return Difference.of(select(gains.assign(value=gains["gain"]), method=method, **where))


def mean_and_sd(mean: float, sd: float, digits: int = 1) -> str:
    return f"{mean:.{digits}f}" + ("" if math.isnan(sd) else f" ± {sd:.{digits}f}")
