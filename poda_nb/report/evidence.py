"""Published and measured numbers in one shape, and paired differences between them."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd
from scipy import stats

from poda_nb.data.catalogue import open_dataset
from poda_nb.experiments.catalogue import plan
from poda_nb.experiments.records import as_text
from poda_nb.experiments.sweep import recorded
from poda_nb.locations import results_file

SOURCE, TUNING = "source", "tuning"
HEADLINES = {"miou": "mIoU", "map50": "mAP50", "accuracy": "accuracy"}
DAWN_WEATHER = ["fog", "rain", "snow", "sandstorm"]
# Our conditions that stand for a published one, nearest first, where we lack its data.
_STAND_INS = {"adverse": ("night", "real"), "foggy-cityscapes": ("fog",)}


def published(table: str) -> pd.DataFrame:
    """PØDA's "table_02", say, or Instance-Warp's "warp_table_05". Settings are text."""
    name = table if table.startswith("warp_") else f"poda_{table}"
    rows = pd.read_csv(results_file("published", name), dtype=str, keep_default_na=False)
    numeric = {name: pd.to_numeric(rows[name]) for name in ("value", "sd") if name in rows}
    return rows.assign(**numeric)


def _condition(dataset_name: str, split: str) -> str:
    dataset = open_dataset(dataset_name)
    if split == dataset.source_test:
        return SOURCE
    if split == dataset.target_tune:
        return TUNING
    named = [name for name, target in dataset.targets.items() if target == split]
    other, _, there = split.rpartition("/")
    if other:
        named += [name for name, target in open_dataset(other).targets.items() if target == there]
    # The one split that is no data set's target is the real side of synthetic to real.
    return named[0] if named else "real"


def describe_split(dataset: str, split: str) -> str:
    name = split if "/" in split else f"{dataset.rpartition('/')[2]}/{split}"
    return f"{name}, simulated" if "sim-" in split or name.startswith("streets/") else name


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
    return with_conditions(recorded(experiment, plan(experiment, **options))).assign(
        origin="records"
    )


def select(rows: pd.DataFrame, **where: Any) -> "pd.Series[float]":
    """One value per seed: the mean of the matching rows. A list matches any of its items."""
    if "metric" in rows:
        where = {"metric": headline(rows)} | where
    if "condition" not in rows:
        rows = with_conditions(rows)
    for name, wanted in where.items():
        items = wanted if isinstance(wanted, list) else [wanted]
        rows = rows[rows[name].isin([as_text(item) for item in items])] if len(rows) else rows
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
        return f"{signed(self.mean)} [{signed(self.low)}, {signed(self.high)}]"


def paired(first: "pd.Series[float]", second: "pd.Series[float]") -> Difference:
    """`first` minus `second`, seed by seed."""
    return Difference.of(first - second)


def contrast(
    rows: pd.DataFrame, first: Mapping[str, Any], second: Mapping[str, Any], **where: Any
) -> Difference:
    """The rows that match `first` minus those that match `second`, of those that match `where`."""
    return paired(select(rows, **{**where, **first}), select(rows, **{**where, **second}))


def mean_and_sd(mean: float, sd: float, digits: int = 1) -> str:
    return f"{mean:.{digits}f}" + ("" if math.isnan(sd) else f" ± {sd:.{digits}f}")
