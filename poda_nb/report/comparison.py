"""An experiment's rows beside the paper's, as one table and one figure."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import fill, shorten
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from poda_nb.experiments.records import varied_columns
from poda_nb.report.evidence import (
    HEADLINES,
    SOURCE,
    Difference,
    describe_split,
    headline,
    mean_and_sd,
    select,
    stand_in,
    with_conditions,
)
from poda_nb.report.figure import plotted, show, title_measured, title_published
from poda_nb.report.style import COLOURS, METHOD_NAMES, PUBLISHED, colour_of
from poda_nb.report.table import NOT_RUN, Table

# For each varied setting, how its value reads in a label: a format, or a function.
Wording = Mapping[str, str | Callable[[str], str]]


# A column, and the value in it that marks a control.
Control = tuple[str, str]
FINE_TUNED, UNWARPED = ("method", "control"), ("warp", "none")


def with_gains(rows: pd.DataFrame, control: Control = FINE_TUNED) -> pd.DataFrame:
    """Add `gain`: each value minus that of its control, which shares its seed and settings."""
    marked, value = control
    controls = rows[rows[marked] == value]
    others = [name for name in ("method", *varied_columns(rows)) if name != marked]
    shared = ["dataset", "split", "seed", "metric"]
    shared += [name for name in others if (controls[name] != "").any()]
    baseline = controls[[*shared, "value"]].rename(columns={"value": "control"})
    rows = rows.merge(baseline, on=shared, how="left")
    return rows.assign(gain=rows["value"] - rows["control"]).drop(columns="control")


def gain_of(
    rows: pd.DataFrame, method: str = "poda", control: Control = FINE_TUNED, **where: Any
) -> Difference:
    """The paired gain of the matching rows over their controls."""
    gains = with_gains(rows, control)
    return Difference.of(select(gains.assign(value=gains["gain"]), method=method, **where))


def describe_origin(rows: pd.DataFrame) -> str:
    cells = rows.drop_duplicates(["recipe", "split"])["origin"].value_counts()
    return (
        f"Profile {', '.join(rows['profile'].unique())}; seeds: {rows['seed'].nunique()}. "
        f"Scores read from the records: {cells.get('records', 0)}; "
        f"computed here: {cells.get('computed', 0)}."
    )


def _plot_seeds(rows: pd.DataFrame, axes: Axes, order: list[str]) -> None:
    """A dot for each seed, and a diamond for their mean, in a row for each label."""
    for label, runs in rows.groupby("label"):
        scores, place, colour = (
            runs["value"],
            order.index(str(label)),
            colour_of(dict(runs.iloc[0])),
        )
        axes.plot(scores, [place] * len(scores), "o", color=colour, mec="dimgrey", ms=4, alpha=0.6)
        axes.plot(scores.mean(), place, "D", color=colour, mec="black", mew=0.6, ms=6.5)


class Comparison:
    def __init__(
        self,
        rows: pd.DataFrame,
        paper: pd.DataFrame | None = None,
        wording: Wording | None = None,
        control: Control = FINE_TUNED,
        conditions: Sequence[str] | None = None,
    ) -> None:
        self._wording = wording or {}
        self._origin = describe_origin(rows)
        self._control, self._metric = control, HEADLINES[headline(rows)]
        rows = with_conditions(with_gains(rows[rows["metric"] == headline(rows)], control))
        self.rows = self._labelled(rows)
        targets = [name for name in self.rows["condition"].unique() if name != SOURCE]
        self.conditions = list(conditions or targets)
        if paper is None:
            paper = pd.DataFrame(columns=["method", "condition", "value", "sd"])
        paper = paper.assign(condition=[stand_in(c, self.conditions) for c in paper["condition"]])
        self.paper = self._labelled(paper[paper["condition"].isin(self.conditions)])

    def _labelled(self, rows: pd.DataFrame) -> pd.DataFrame:
        def label(row: dict[Any, Any]) -> str:
            parts = [METHOD_NAMES.get(row["method"], row["method"])]
            for name, words in self._wording.items():
                if isinstance(value := row.get(name), str) and value:
                    parts.append(words.format(value) if isinstance(words, str) else words(value))
            return ", ".join(part for part in parts if part)

        return rows.assign(label=[label(row) for row in rows.to_dict("records")])

    def _parts(self, condition: str) -> tuple[pd.DataFrame, pd.DataFrame]:
        ours, theirs = (rows[rows["condition"] == condition] for rows in (self.rows, self.paper))
        return ours, theirs.drop_duplicates("label")

    def _labels(self, *parts: pd.DataFrame) -> list[str]:
        return list(dict.fromkeys(label for rows in parts for label in rows["label"]))

    def table(self) -> Table:
        """Each target's score, the gain over the control, and the same models' source score."""
        by_day = self.rows[self.rows["condition"] == SOURCE].set_index("recipe")["value"]
        lines, against = {}, "no warp" if self._control == UNWARPED else "control"
        for condition in self.conditions:
            ours, theirs = self._parts(condition)
            digits = 1 if "data" in theirs else 2  # as each table prints them
            stated = {
                r["label"]: mean_and_sd(r["value"], r["sd"], digits) for _, r in theirs.iterrows()
            }
            for label in self._labels(ours, theirs):
                runs = ours[ours["label"] == label]
                day = by_day.reindex(runs["recipe"])
                adapted = runs[runs[self._control[0]] != self._control[1]]
                if self._control == FINE_TUNED:
                    adapted = adapted[adapted["method"] != "source-only"]
                lines[condition, label] = {
                    f"Published {self._metric}": stated.get(label, ""),
                    f"Measured {self._metric}": _spread(runs["value"]) or NOT_RUN,
                    f"Measured gain over {against}": str(Difference.of(adapted["gain"]))
                    if len(adapted)
                    else "",
                    f"Measured source {self._metric}": "" if condition == SOURCE else _spread(day),
                }
        frame = pd.DataFrame.from_dict(lines, orient="index")
        frame = frame.loc[:, (frame != "").any()]
        tested = [f"{name} is {self._split(name)}" for name in self.conditions]
        if "data" in self.paper and len(self.paper):
            tested[-1] += f". Published: {'; '.join(self.paper['data'].unique())}"
        caption = f"Mean ± sd, and paired 95% intervals. Here {'; '.join(tested)}. {self._origin}"
        return Table(frame, caption)

    def _split(self, condition: str) -> str:
        first = self._parts(condition)[0].iloc[0]
        return describe_split(first["dataset"], first["split"])

    def plot(self) -> None:
        """A row of panels per condition: the paper's scores left, ours right, seed by seed."""
        orders = [self._labels(*self._parts(name)) for name in self.conditions]
        heights = [0.8 + 0.25 * len(order) for order in orders]
        columns = 2 if len(self.paper) else 1
        _, panels = plt.subplots(
            len(orders),
            columns,
            figsize=(8, sum(heights) + 0.3),
            height_ratios=[len(order) + 1 for order in orders],
            sharey="row",
            squeeze=False,
        )
        has_line = False
        for condition, order, row in zip(self.conditions, orders, panels):
            ours, theirs = self._parts(condition)
            _plot_seeds(ours, row[-1], order)
            control = ours[ours[self._control[0]] == self._control[1]]
            if control["label"].nunique() == 1:
                row[-1].axvline(control["value"].mean(), color=COLOURS["control"], linestyle=":")
                has_line = True
            # Long labels leave the panels too narrow for a title on one line.
            gap = "\n" if columns == 2 and max(map(len, order)) > 35 else " "
            title_measured(row[-1], f"Measured:{gap}{self._split(condition)}")
            if columns == 2:
                _plot_published(theirs, row[0], order, condition, gap)
            row[0].set_yticks(
                range(len(order)), [shorten(label, 56, placeholder="…") for label in order]
            )
            for axes in row:
                axes.set(xlabel="", ylabel="", ylim=(len(order) - 0.5, -0.5))
                axes.grid(True, axis="both")
                axes.margins(x=0.1)
        for axes in panels[-1]:
            axes.set_xlabel(f"{self._metric} (%)")
        ours = self.rows[self.rows["condition"].isin(self.conditions)]
        name = ours["experiment"].iloc[0]
        show(self._caption(has_line), self._alt(), plotted(ours, self.paper), name)

    def _caption(self, has_line: bool) -> str:
        caption = f"Measured {self._metric} (%): a dot is a seed and a diamond their mean."
        if has_line:
            marked = "run with no warp" if self._control == UNWARPED else "control"
            caption += f" The dotted line is the {marked}."
        if len(self.paper):
            bars = ", with their standard deviations" if self.paper["sd"].notna().any() else ""
            caption += f" The hollow squares are the published scores{bars}."
        return caption

    def _alt(self) -> str:
        words = [f"Dot plot of {self._metric}, with a row for each model."]
        for condition in self.conditions:
            means = self._parts(condition)[0].groupby("label")["value"].mean()
            words.append(
                f"On {self._split(condition)}, the measured means run from {means.min():.1f} "
                f"({means.idxmin()}) to {means.max():.1f} ({means.idxmax()})."
            )
        return " ".join(words)


def _spread(values: "pd.Series[float]") -> str:
    return mean_and_sd(values.mean(), values.std()) if values.count() else ""


def _plot_published(
    rows: pd.DataFrame, axes: Axes, order: list[str], condition: str, gap: str
) -> None:
    if len(rows):
        places = [order.index(label) for label in rows["label"]]
        spread = rows["sd"].fillna(0)
        axes.errorbar(rows["value"], places, xerr=spread, fmt="s", color=PUBLISHED, mfc="white")
    else:
        axes.set_xticks([])
    if len(rows) and "data" in rows:
        condition = fill(rows["data"].iloc[0], 24)
    title = f"{'Published' if len(rows) else 'Not in the paper'}:{gap}{condition}"
    title_published(axes, title)
