"""Several metrics side by side: scores by class or by size, and their paired gains."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from poda_nb.report.evidence import mean_and_sd, paired, select
from poda_nb.report.style import NOT_RUN, Table

Group = Mapping[str, Any]


def _named(rows: pd.DataFrame, metrics: str | Mapping[str, str]) -> Mapping[str, str]:
    """A prefix such as "iou" stands for all its parts."""
    if not isinstance(metrics, str):
        return metrics
    parts = (name for name in rows["metric"].unique() if name.startswith(f"{metrics}/"))
    return {name: name.partition("/")[2] for name in parts}


def _values(rows: pd.DataFrame, metric: str, where: Group) -> "pd.Series[float]":
    return select(rows, metric=metric, **where).dropna()


def metrics_table(
    rows: pd.DataFrame, metrics: str | Mapping[str, str], groups: Mapping[str, Group], caption: str
) -> Table:
    """A line for each metric and a column for each group, as mean ± sd over the seeds."""

    def cell(metric: str, where: Group) -> str:
        if len(values := _values(rows, metric, where)):
            return mean_and_sd(values.mean(), values.std())
        return "absent" if len(select(rows, **where)) else NOT_RUN

    lines = {
        label: {f"Measured, {title}": cell(metric, where) for title, where in groups.items()}
        for metric, label in _named(rows, metrics).items()
    }
    return Table(pd.DataFrame.from_dict(lines, orient="index"), f"{caption} Mean ± sd over seeds.")


def gains_table(
    rows: pd.DataFrame,
    metrics: str | Mapping[str, str],
    groups: Mapping[str, Group],
    first: Group,
    second: Group,
    caption: str,
) -> Table:
    """As `metrics_table`, with `first` minus `second` in each cell."""

    def cell(metric: str, where: Group) -> str:
        gain = paired(*(_values(rows, metric, {**where, **side}) for side in (first, second)))
        return "absent" if not gain.seeds and len(select(rows, **{**where, **first})) else str(gain)

    lines = {
        label: {f"Measured, {title}": cell(metric, where) for title, where in groups.items()}
        for metric, label in _named(rows, metrics).items()
    }
    return Table(pd.DataFrame.from_dict(lines, orient="index"), f"{caption} Paired 95% intervals.")
