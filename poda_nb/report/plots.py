"""Parts that several chapters' plots are made of."""

from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from poda_nb.experiments.records import varied_columns
from poda_nb.report.style import MEASURED, PUBLISHED

_PLOTTED = ("kind", "label", "method", "dataset", "split", "condition", "profile", "seed", "metric")


def title_published(axes: Axes, text: str) -> None:
    axes.set_title(text, color=PUBLISHED, style="italic")


def title_measured(axes: Axes, text: str) -> None:
    axes.set_title(text, color=MEASURED)


def gain_map(gains: pd.DataFrame, axes: Axes, unit: str, limit: float = 0, **options: Any) -> None:
    """A heat map in which blue is a gain and red a loss. Maps that share `limit` compare."""
    limit = limit or float(gains.abs().max().max())
    usual = {"annot": True, "fmt": "+z.1f", "yticklabels": True, "cbar_kws": {"label": unit}}
    sns.heatmap(gains, vmin=-limit, vmax=limit, cmap="RdBu", ax=axes, **usual | options)
    axes.set(xlabel="", ylabel="")
    axes.tick_params(axis="y", rotation=0)
    axes.grid(False)


def plotted(
    measured: pd.DataFrame, published: pd.DataFrame | None = None, *more: str
) -> pd.DataFrame:
    """Rows as a figure's CSV holds them: what each number is of, the number, and `more` columns."""
    parts = [measured.assign(kind="measured")]
    if published is not None and len(published):
        parts.append(published.assign(kind="published"))
    rows = pd.concat(parts, ignore_index=True)
    wanted = dict.fromkeys([*_PLOTTED, *varied_columns(rows), "value", "sd", "gain", *more])
    return rows[[name for name in wanted if name in rows]]
