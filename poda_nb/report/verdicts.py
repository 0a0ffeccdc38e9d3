"""Judging each claim from the records, and quoting it.

A chapter writes {glue:text}`NAME` and never types a result.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from myst_nb import glue

from poda_nb.experiments.grids import NotInData
from poda_nb.report.claims import CLAIMS, WARP_CLAIMS, Claim, Group
from poda_nb.report.evidence import (
    Difference,
    book_records,
    describe_split,
    mean_and_sd,
    paired,
    published,
    select,
    signed,
    stand_in,
)
from poda_nb.report.table import NOT_RUN, Table

FEWEST_SEEDS = 3
_IN_THE_TEXT = {"style_count": "§4.3", "yolof": "§5"}


def verdict_for(effect: Difference) -> str:
    """Every claim says that the effect is positive."""
    if effect.seeds == 0:
        return NOT_RUN
    if effect.seeds >= FEWEST_SEEDS and effect.low > 0:
        return "reproduced"
    if effect.seeds >= FEWEST_SEEDS and effect.high < 0:
        return "contradicted"
    return "inconclusive"


@dataclass(frozen=True)
class Judgement:
    claim: Claim
    published: float | None
    measured: Difference
    data: str

    @property
    def verdict(self) -> str:
        return verdict_for(self.measured)


def published_effect(claim: Claim) -> float | None:
    if claim.published_column is None:
        return None
    table = published(claim.table)
    table["value"] = pd.to_numeric(table[claim.published_column])

    def score(group: Group) -> float:
        method = "source-only" if group["method"] == "control" else group["method"]
        stated = {name: value for name, value in group.items() if name in table}
        return select(table, **stated | {"method": method, "condition": claim.condition}).item()

    return score(claim.first) - score(claim.second)


def _tested(claim: Claim, rows: pd.DataFrame | None) -> pd.DataFrame | None:
    """The rows of the one split on which both of the claim's groups were scored."""
    if rows is None:
        return None
    splits: dict[str, pd.DataFrame] = {}
    for _, part in rows.groupby(["dataset", "split"], sort=False):
        if all(len(select(part, **group)) for group in (claim.first, claim.second)):
            splits.setdefault(part["condition"].iloc[0], part)
    return splits.get(stand_in(claim.condition, splits))


def _records(claim: Claim, options: dict[str, Any]) -> pd.DataFrame | None:
    try:
        return book_records(str(claim.experiment), **options | claim.grid)
    except NotInData:
        return None


def _judge(claim: Claim, rows: pd.DataFrame | None) -> Judgement:
    tested = _tested(claim, rows)
    if tested is None:
        nothing = Difference.of(pd.Series(dtype=float))
        return Judgement(claim, published_effect(claim), nothing, "")
    first, second = (select(tested, **group) for group in (claim.first, claim.second))
    if claim.compares_spread:  # as in Levene's test: each seed's distance from the mean
        first, second = ((scores - scores.mean()).abs() for scores in (first, second))
    data = describe_split(*tested.iloc[0][["dataset", "split"]])
    return Judgement(claim, published_effect(claim), paired(first, second), data)


def judge(*experiments: str, **options: Any) -> list[Judgement]:
    """The claims that these experiments test, or all claims. `options` choose the records."""
    loaded: dict[str, pd.DataFrame | None] = {}
    judgements = []
    for claim in (*CLAIMS, *WARP_CLAIMS):
        if experiments and claim.experiment not in experiments:
            continue
        which = repr((claim.experiment, claim.grid))
        if claim.experiment and which not in loaded:
            loaded[which] = _records(claim, options)
        judgements.append(_judge(claim, loaded.get(which)))
    return judgements


def _place_in_paper(table: str) -> str:
    kind, _, number = table.removeprefix("warp_").partition("_")
    return _IN_THE_TEXT.get(table, f"{kind.capitalize()} {number.lstrip('0')}")


def claims_table(judgements: Iterable[Judgement]) -> Table:
    lines = {
        f"{j.claim.text} ({_place_in_paper(j.claim.table)})": {
            "Published effect": "no number" if j.published is None else signed(j.published),
            "Measured effect": str(j.measured),
            "Seeds": str(j.measured.seeds or ""),
            "Data": j.data,
            "Verdict": j.verdict,
        }
        for j in judgements
    }
    caption = "Effects in points of mIoU unless stated, with paired 95% intervals."
    return Table(pd.DataFrame.from_dict(lines, orient="index"), caption)


def quote_claims(*experiments: str) -> Table:
    """Glue KEY, KEY_published and KEY_verdict for each claim, and return their table."""
    judgements = judge(*experiments)
    for j in judgements:
        key = j.claim.key
        quote(**{key: j.measured, f"{key}_verdict": j.verdict})
        if j.published is not None:
            quote(**{f"{key}_published": signed(j.published)})
    return claims_table(judgements)


def quote(**values: object) -> None:
    """Glue each value under its name: a float to one decimal, a series as mean ± sd."""
    for name, value in values.items():
        if isinstance(value, pd.Series):
            text = mean_and_sd(value.mean(), value.std()) if len(value) else "not run"
        else:
            text = f"{value:.1f}".replace("-", "−") if isinstance(value, float) else str(value)
        glue(name, text, display=False)
