"""Judging each claim from the records, on each real shift."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import count

import pandas as pd
from scipy import stats

from poda_nb.data.catalogue import DATASETS
from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import plan
from poda_nb.experiments.prompts import PACS_PROMPTS, PROMPTS
from poda_nb.experiments.records import read_records
from poda_nb.experiments.shifts import Shift, find_shift
from poda_nb.experiments.sweep import recorded
from poda_nb.experiments.trial import Trial
from poda_nb.report.claims import CLAIMS, Claim, Group
from poda_nb.report.evidence import (
    Difference,
    is_simulated,
    matching,
    paired,
    published,
    select,
    stand_in,
    with_conditions,
    with_jackknife,
)

REPRODUCED, REVERSED, ABSENT, OPEN = VERDICTS = ("reproduced", "reversed", "absent here", "open")
NO_VERDICT, NOT_RUN = "no verdict", "not run"
FEWEST_SEEDS = 3
METRICS = {"segment": "miou", "detect": "map50", "classify": "accuracy"}
SIMULATED = "Simulated data teaches, and gives no verdict."


def verdict_for(effect: Difference, stated: float | None) -> str:
    """Every claim says that the effect is positive. `stated` is its size in the paper."""
    if effect.seeds < FEWEST_SEEDS:
        return OPEN if effect.seeds else NOT_RUN
    if effect.low > 0:
        return REPRODUCED
    if effect.high < 0:
        return REVERSED
    return ABSENT if stated is not None and effect.high < stated / 2 else OPEN


def seeds_needed(spread: float, stated: float) -> int:
    """The fewest seeds whose interval is too narrow to hold both zero and half of `stated`.

    `spread` is the standard deviation of the paired differences.
    """
    reach = stated / 4
    # Student's interval is wider than the normal one, so no smaller count can do.
    least = max(FEWEST_SEEDS, math.floor((stats.norm.ppf(0.975) * spread / reach) ** 2))
    return next(n for n in count(least) if stats.t.ppf(0.975, n - 1) * spread / n**0.5 < reach)


def _no_scores() -> "pd.Series[float]":
    return pd.Series(dtype=float)


@dataclass(frozen=True, eq=False)
class Judgement:
    """One claim on one split. `first` and `second` hold a score for each seed."""

    claim: Claim
    published_scores: tuple[float, float] | None
    dataset: str = ""
    split: str = ""
    first: "pd.Series[float]" = field(default_factory=_no_scores)
    second: "pd.Series[float]" = field(default_factory=_no_scores)
    withheld: str = ""  # why these scores give no verdict
    without_runs: tuple[float, ...] = ()  # the mean difference without each run of test frames

    @property
    def published(self) -> float | None:
        scores = self.published_scores
        return scores[0] - scores[1] if scores else None

    @property
    def measured(self) -> Difference:
        return paired(self.first, self.second)

    @property
    def resampled(self) -> Difference | None:
        """The difference with an interval that also covers the choice of test frames."""
        runs = self.without_runs
        return with_jackknife(self.first - self.second, runs) if runs else None

    @property
    def shift(self) -> Shift | None:
        return find_shift(self.claim.task, self.dataset, self.split)

    @property
    def verdict(self) -> str:
        return NO_VERDICT if self.withheld else verdict_for(self.measured, self.published)

    @property
    def seeds_needed(self) -> int | None:
        """For an open claim that has both a spread and a published effect."""
        if self.verdict != OPEN or self.published is None or self.measured.seeds < 2:
            return None
        return seeds_needed((self.first - self.second).std(), self.published)


def _published_scores(claim: Claim) -> tuple[float, float] | None:
    if claim.published_column is None:
        return None
    table = published(claim.table)
    table["value"] = pd.to_numeric(table[claim.published_column])

    def score(group: Group) -> float:
        method = "source-only" if group["method"] == "control" else group["method"]
        stated = {name: value for name, value in group.items() if name in table}
        return select(table, **{"condition": claim.condition} | stated | {"method": method}).item()

    first, second = claim.published_groups or (claim.first, claim.second)
    return score(first), score(second)


def condition_of(shift: Shift) -> str:
    return next(name for name, text in (PROMPTS | PACS_PROMPTS).items() if text == shift.prompt)


@dataclass(frozen=True)
class _Records:
    """An experiment's rows from one source data set, and the trials that they are of."""

    rows: pd.DataFrame
    trials: dict[str, Trial]  # by recipe


def _records(claim: Claim, dataset: str, profile: str) -> Iterator[_Records]:
    """The claim's experiment, on `dataset` and on every other built-in set that has records."""
    experiment = str(claim.experiment)
    known = read_records(experiment, prefer_own=False)
    if not (sources := set(known["dataset"][known["profile"] == profile])):
        return
    # `streets` is a source only for the way back, which the grids of the real sets include.
    others = [name for name in DATASETS if name in sources - {"streets"}]
    for source in dict.fromkeys([dataset, *others]):
        try:
            trials = plan(experiment, source, profile, **claim.grid)
        except InputError:  # this data set lacks the claim's condition
            continue
        rows = with_conditions(recorded(experiment, trials))
        yield _Records(rows, {trial.recipe: trial for trial in trials})


def _places(rows: pd.DataFrame) -> set[tuple[str, str]]:
    return set(zip(rows["dataset"], rows["split"]))


def _tested_splits(claim: Claim, rows: pd.DataFrame) -> list[pd.DataFrame]:
    """The rows of each split that stands for the claim's condition, and has both its groups."""
    metric = claim.first.get("metric", METRICS[claim.task])
    found: dict[str, list[pd.DataFrame]] = {}
    rows = rows[rows["metric"] == metric]
    first, second = (_places(matching(rows, **group)) for group in (claim.first, claim.second))
    for where, part in rows.groupby(["dataset", "split"], sort=False):
        if where in first and where in second:
            shift = find_shift(claim.task, *map(str, where))
            condition = condition_of(shift) if shift else part["condition"].iloc[0]
            found.setdefault(condition, []).append(part)
    parts = found.get(stand_in(claim.condition, found.keys() - {"real"}), [])
    # Later splits of the source domain are those of the way back, from synthetic to real.
    return parts[:1] if claim.condition == "source" else parts


def _why_withheld(claim: Claim, rows: pd.DataFrame, trials: dict[str, Trial]) -> str:
    dataset, split = rows.iloc[0][["dataset", "split"]]
    compared = pd.concat(matching(rows, **group) for group in (claim.first, claim.second))
    seen = [split, *compared.get("target_split", ())]
    source = trials[compared["recipe"].iloc[0]].run.dataset
    if source.is_made_up or any(is_simulated(dataset, s) for s in seen):
        return SIMULATED
    if shortcut := claim.shortcut:
        flat = (trials[recipe].run.settings.flat() for recipe in compared["recipe"])
        if any((values.get(shortcut.setting) or math.inf) < shortcut.least for values in flat):
            return shortcut.reason
    if claim.credits_prompt:
        ours = select(rows, **claim.first)
        lead = paired(ours, select(rows, **claim.second))
        gain = paired(ours, select(rows, method="control"))
        if verdict_for(lead, None) == REPRODUCED and verdict_for(gain, None) != REPRODUCED:
            return (
                f"PØDA has no clear gain over its control here, at {gain}. So this lead may only "
                "be harm that the other side does."
            )
    return ""


def _without_runs(claim: Claim, rows: pd.DataFrame) -> tuple[float, ...]:
    rows = rows[rows["metric"].str.startswith("without_run/")]
    first, second = (
        matching(rows, **group).groupby("metric")["value"].mean()
        for group in (claim.first, claim.second)
    )
    return tuple((first - second).dropna())


def _judge(claim: Claim, records: _Records) -> Iterator[Judgement]:
    for rows in _tested_splits(claim, records.rows):
        first, second = (select(rows, **group) for group in (claim.first, claim.second))
        if claim.compares_spread:
            # As in Levene's test: each seed's distance from the mean, scaled to estimate the sd.
            first, second = ((s - s.mean()).abs() * math.sqrt(math.pi / 2) for s in (first, second))
        dataset, split = rows.iloc[0][["dataset", "split"]]
        withheld = _why_withheld(claim, rows, records.trials)
        runs = _without_runs(claim, matching(records.rows, dataset=dataset, split=split))
        stated = _published_scores(claim)
        yield Judgement(claim, stated, dataset, split, first, second, withheld, runs)


def judge(*experiments: str, dataset: str = "camvid", profile: str = "laptop") -> list[Judgement]:
    """The claims that these experiments test, or all claims, on each split that has records.

    A claim with no records is judged once, as not run.
    """
    claims = [claim for claim in CLAIMS if not experiments or claim.experiment in experiments]
    loaded: dict[str, list[_Records]] = {}
    by_key: dict[str, dict[tuple[str, str], Judgement]] = {}
    for claim in claims:
        which = repr((claim.experiment, claim.grid))
        if claim.experiment and which not in loaded:
            loaded[which] = list(_records(claim, dataset, profile))
        found = by_key.setdefault(claim.key, {})
        for records in loaded.get(which, ()):
            for judgement in _judge(claim, records):
                found.setdefault((judgement.dataset, judgement.split), judgement)
    last = {claim.key: claim for claim in claims}
    return [
        judgement
        for key, found in by_key.items()
        for judgement in found.values() or [Judgement(last[key], _published_scores(last[key]))]
    ]
