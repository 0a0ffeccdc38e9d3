"""Anyone's rows beside their controls and the paper's numbers, as one table and one figure."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from textwrap import fill
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from matplotlib.axes import Axes

from poda_nb.errors import InputError, unknown
from poda_nb.experiments.compare import compared_trials
from poda_nb.experiments.graph import Job
from poda_nb.experiments.records import FIRST_COLUMNS, LAST_COLUMNS
from poda_nb.experiments.sweep import measured
from poda_nb.report.evidence import (
    FINE_TUNED,
    HEADLINES,
    SOURCE,
    TUNING,
    UNWARPED,
    Control,
    Difference,
    as_recorded,
    describe_split,
    looked_up,
    mean_and_sd,
    setting_columns,
    stand_in,
    with_conditions,
    with_gains,
)
from poda_nb.report.figure import Figure, finish, plotted, title_measured, title_published
from poda_nb.report.style import COLOURS, METHOD_NAMES, PUBLISHED, colour_of, spare_colours
from poda_nb.report.table import Table
from poda_nb.report.verdicts import NOT_RUN

# For each varied setting, how its value reads in a label: a format, or a function.
Wording = Mapping[str, str | Callable[[str], str]]

_NEEDED = ("method", "dataset", "split", "seed", "metric", "value")
_ORIGINS = {
    "recorded": "read from the records",
    "stored": "kept from an earlier run",
    "computed": "computed just now",
}
_LABEL_WIDTH = 56  # in characters


def _checked(rows: pd.DataFrame, control: Control) -> pd.DataFrame:
    """The rows in the records' columns."""
    if not isinstance(rows, pd.DataFrame):
        raise InputError(f"The rows must be a pandas table; got {type(rows).__name__}.")
    needed = list(dict.fromkeys([*_NEEDED, control[0]]))
    if missing := [name for name in needed if name not in rows]:
        raise InputError(
            f"The rows lack a column: {', '.join(missing)}. They need {', '.join(needed)}."
        )
    if rows.empty:
        raise InputError("There are no rows to compare.")
    if blank := [name for name in _NEEDED[:-1] if rows[name].isna().any()]:
        raise InputError(f"Every row needs its {blank[0]}, and some have none.")
    try:
        rows = rows.astype({"value": float} | dict.fromkeys(("method", "dataset", "split"), str))
    except (TypeError, ValueError) as failure:
        raise InputError(f"The column 'value' must hold numbers: {failure}.") from None
    settings = setting_columns(rows)
    columns = [*FIRST_COLUMNS, *settings, *LAST_COLUMNS, "origin"]
    return as_recorded(rows[[name for name in columns if name in rows]], settings)


def _describe_origin(scores: pd.DataFrame) -> str:
    words = f"Seeds: {scores['seed'].nunique()}."
    if "profile" in scores:
        words = f"Profile {', '.join(map(str, scores['profile'].unique()))}; {words.lower()}"
    if "origin" in scores:
        counts = Counter(_ORIGINS.get(kind, "of unstated origin") for kind in scores["origin"])
        words += f" Scores: {', '.join(f'{count} {kind}' for kind, count in counts.items())}."
    return words


@dataclass(frozen=True)
class _Panel:
    """One split: a group of lines in the table, and a row of plots in the figure."""

    heading: str
    condition: str
    data: str
    ours: pd.DataFrame
    theirs: pd.DataFrame

    @property
    def title(self) -> str:
        """CamVid's dusk stands in for the papers' night, but a reader must not take it for that."""
        return (
            "dusk" if (self.heading, self.data) == ("night", "camvid/dusk-test") else self.heading
        )

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys([*self.ours["label"], *self.theirs["label"]]))


class Comparison:
    """`rows` holds all that was given, and `scores` the headline metric's rows with gains."""

    def __init__(
        self,
        rows: pd.DataFrame,
        paper: pd.DataFrame | None = None,
        wording: Wording | None = None,
        control: Control = FINE_TUNED,
        conditions: Sequence[str] | None = None,
        names: Mapping[str, str] | None = None,
    ) -> None:
        self._names = {**METHOD_NAMES, **(names or {})}
        self.rows = _checked(rows, control)
        self._wording, self._control = wording or {}, control
        self._settings = setting_columns(self.rows)
        metrics = list(self.rows["metric"].unique())
        metric = next((name for name in HEADLINES if name in metrics), metrics[0])
        self._metric = HEADLINES.get(metric, metric)
        self._axis = f"{self._metric} (%)" if metric in HEADLINES else self._metric
        self.scores = self._scored(self.rows[self.rows["metric"] == metric])

        found = list(self.scores["condition"].unique())
        self.conditions = list(conditions or [name for name in found if name != SOURCE] or found)
        for name in self.conditions:
            if name not in found:
                raise unknown("condition", name, found)
        if paper is None:
            paper = pd.DataFrame(columns=["method", "condition", "value", "sd"])
        stated = paper["condition"]
        paper = paper.assign(condition=[stand_in(c, self.conditions) for c in stated])
        is_shown = paper["condition"].isin(self.conditions)
        self._stated_conditions = list(stated[is_shown])
        paper = paper[is_shown].reset_index(drop=True)
        labels = (
            self._labels(paper[paper["condition"] == name], self._telling(ours))
            for name, ours in self.scores.groupby("condition")
        )
        self.paper = paper.assign(label=pd.concat(labels))
        self._panels = list(self._split_up(asked_for=bool(conditions)))

    def _scored(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Each run's score once, with its condition, label, gain and score on the source."""
        run = [n for n in ("method", "dataset", "profile", "seed", *self._settings) if n in rows]
        looked_up(rows, rows, [*run, "split"])  # refuses two scores for one run
        rows = with_conditions(rows.drop_duplicates([*run, "split"]).reset_index(drop=True))
        splits = rows.groupby(["dataset", "split"])
        return rows.assign(
            label=pd.concat(self._labels(part, self._telling(part)) for _, part in splits),
            gain=with_gains(rows, self._control)["gain"],
            source_value=looked_up(rows, rows[rows["condition"] == SOURCE], run),
        )

    def _telling(self, rows: pd.DataFrame) -> list[str]:
        """The settings that the wording leaves out, and without which two runs would read alike.

        One that only changes from seed to seed is part of what a seed draws.
        """
        alike = rows.groupby([self._labels(rows), rows["seed"], rows["dataset"], rows["split"]])
        names = [name for name in ("profile", *self._settings) if name in rows]
        return [name for name in names if alike[name].nunique().max() > 1]

    def _labels(self, rows: pd.DataFrame, more: Sequence[str] = ()) -> "pd.Series[str]":
        def label(row: dict[Any, Any]) -> str:
            parts = [self._names.get(row["method"], row["method"])]
            for name, words in self._wording.items():
                if isinstance(value := row.get(name), str) and value:
                    parts.append(words.format(value) if isinstance(words, str) else words(value))
            parts += [f"{name}={row[name]}" for name in more if name in rows and row[name]]
            return ", ".join(part for part in parts if part)

        return pd.Series([label(row) for row in rows.to_dict("records")], rows.index, dtype=str)

    def _split_up(self, asked_for: bool) -> Iterator[_Panel]:
        for condition in self.conditions:
            theirs = self.paper[self.paper["condition"] == condition].drop_duplicates("label")
            scores = self.scores[self.scores["condition"] == condition]
            splits = scores.groupby(["dataset", "split"], sort=False)
            for (dataset, split), ours in splits:
                heading, data = condition, describe_split(str(dataset), str(split))
                if condition in (SOURCE, TUNING) and not asked_for:
                    heading = str(split)
                if splits.ngroups > 1:
                    heading = f"{split} of {dataset}"
                yield _Panel(heading, condition, data, ours, theirs)

    def _is_control(self, rows: pd.DataFrame) -> "pd.Series[bool]":
        return rows[self._control[0]] == self._control[1]

    def _gains(self, rows: pd.DataFrame) -> "pd.Series[float]":
        """The gain of each run that should have one. It is NaN where the control is missing."""
        reference = self._is_control(rows)
        if self._control == FINE_TUNED:
            reference |= rows["method"] == "source-only"
        return rows["gain"][~reference & rows["value"].notna()]

    def _lines(self) -> Iterator[tuple[_Panel, str, pd.DataFrame]]:
        for panel in self._panels:
            for label in panel.labels:
                yield panel, label, panel.ours[panel.ours["label"] == label]

    def gains(self) -> pd.DataFrame:
        """For each line of the table, its paired gain: `mean`, `low`, `high` and `seeds`."""
        lines = {
            (panel.heading, label): asdict(Difference.of(self._gains(runs)))
            for panel, label, runs in self._lines()
        }
        return pd.DataFrame.from_dict(lines, orient="index").rename_axis(["condition", "label"])

    def table(self) -> Table:
        """Each target's score, the gain over the control, and the same models' source score."""
        lines, against = {}, "no warp" if self._control == UNWARPED else "control"
        for panel, label, runs in self._lines():
            digits = 1 if "data" in self.paper else 2  # as each table prints them
            stated = panel.theirs[panel.theirs["label"] == label].to_dict("records")
            gains = self._gains(runs)
            gain = str(Difference.of(gains)) if gains.count() else "no control" * (len(gains) > 0)
            on_source = "" if panel.condition == SOURCE else _spread(runs["source_value"])
            lines[panel.title, label] = {
                f"Published {self._metric}": "".join(
                    mean_and_sd(row["value"], row["sd"], digits) for row in stated
                ),
                f"Measured {self._metric}": _spread(runs["value"]) or NOT_RUN,
                f"Measured gain over {against}": gain,
                f"Measured source {self._metric}": on_source,
            }
        frame = pd.DataFrame.from_dict(lines, orient="index")
        tested = [f"{panel.title} is {panel.data}" for panel in self._panels]
        if "data" in self.paper and len(self.paper):
            tested[-1] += f". Published: {'; '.join(self.paper['data'].unique())}"
        caption = f"Mean ± sd, and paired 95% intervals. Here {'; '.join(tested)}."
        caption += f"{self._unpaired()} {_describe_origin(self.scores)}"
        return Table(frame.loc[:, (frame != "").any()], caption)

    def _unpaired(self) -> str:
        if not self._is_control(self.scores).any():
            marked, value = self._control
            return f" No row is a control ({marked} “{value}”), so there are no gains."
        count = sum(self._gains(panel.ours).isna().sum() for panel in self._panels)
        lacking = f" Scores with no control of the same seed and settings, and so no gain: {count}."
        return lacking if count else ""

    def plot(self) -> Figure:
        """A row of panels per condition: the paper's scores left, ours right, seed by seed."""
        ticks = [[fill(label, _LABEL_WIDTH) for label in panel.labels] for panel in self._panels]
        heights = [
            0.8 + len(labels) * (0.25 + 0.13 * max(label.count("\n") for label in labels))
            for labels in ticks
        ]
        columns = 2 if len(self.paper) else 1
        _, grid = plt.subplots(
            len(ticks),
            columns,
            figsize=(8, sum(heights) + 0.3),
            height_ratios=[height - 0.55 for height in heights],
            sharey="row",
            squeeze=False,
            layout="constrained",
        )
        has_line, spare = False, spare_colours(self.scores["method"])
        for panel, labels, row in zip(self._panels, ticks, grid):
            _plot_seeds(panel, row[-1], spare)
            control = panel.ours[self._is_control(panel.ours)]
            if control["label"].nunique() == 1:
                row[-1].axvline(control["value"].mean(), color=COLOURS["control"], linestyle=":")
                has_line = True
            # Long labels leave the panels too narrow for a title on one line.
            gap = "\n" if columns == 2 and max(map(len, labels)) > 35 else " "
            title_measured(row[-1], f"Measured:{gap}{panel.data}")
            if columns == 2:
                _plot_published(panel.theirs, row[0], panel.labels, panel.condition, gap)
            row[0].set_yticks(range(len(labels)), labels)
            for axes in row:
                axes.set(xlabel="", ylabel="", ylim=(len(labels) - 0.5, -0.5))
                axes.grid(True, axis="both", color="#e6e6e6")
                axes.margins(x=0.1)
        for axes in grid[-1]:
            axes.set_xlabel(self._axis)
        ours = self.scores[self.scores["condition"].isin(self.conditions)]
        name = str(ours["experiment"].iloc[0]) if "experiment" in ours else "comparison"
        theirs = self.paper.assign(condition=self._stated_conditions)
        numbers = plotted(ours, theirs, *self._settings)
        return Figure(finish(), self._caption(has_line), self._alt(), numbers, name).shown()

    def _caption(self, has_line: bool) -> str:
        caption = f"Measured {self._axis}: a dot is a seed and a diamond their mean."
        if has_line:
            marked = "run with no warp" if self._control == UNWARPED else "control"
            caption += f" The dotted line is the {marked}."
        if len(self.paper):
            bars = ", with their standard deviations" if self.paper["sd"].notna().any() else ""
            caption += f" The hollow squares are the published scores{bars}."
        return caption

    def _alt(self) -> str:
        words = [f"Dot plot of {self._metric}, with a row for each model."]
        for panel in self._panels:
            if len(means := panel.ours.groupby("label")["value"].mean().dropna()):
                words.append(
                    f"On {panel.data}, the measured means run from {means.min():.1f} "
                    f"({means.idxmin()}) to {means.max():.1f} ({means.idxmax()})."
                )
        return " ".join(words)


def _spread(values: "pd.Series[float]") -> str:
    return mean_and_sd(values.mean(), values.std()) if values.count() else ""


def _plot_seeds(panel: _Panel, axes: Axes, spare: Mapping[str, str]) -> None:
    """A dot for each seed, and a diamond for their mean, in a row for each label."""
    for label, runs in panel.ours.groupby("label"):
        scores, place, first = runs["value"], panel.labels.index(str(label)), dict(runs.iloc[0])
        colour = spare.get(first["method"]) or colour_of(first)
        axes.plot(scores, [place] * len(scores), "o", color=colour, mec="dimgrey", ms=4, alpha=0.6)
        axes.plot(scores.mean(), place, "D", color=colour, mec="black", mew=0.6, ms=6.5)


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


def compare(
    methods: Any,
    splits: str | Sequence[str] | None = None,
    seeds: int | Iterable[int] = 3,
    **settings: Any,
) -> Comparison:
    """Train and score `methods`, by name or your own, beside the control and the source model.

    Any setting may be a list of values, which makes it a grid. The source domain is always scored
    beside `splits`.
    """
    trials = compared_trials(methods, splits, seeds, settings)
    names = {trial.run.method.name: trial.run.method.label for trial in trials}
    return Comparison(measured(Job("compare", trials)), names=names)
