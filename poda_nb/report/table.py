"""Tables in which published, measured and not-run cells never look alike."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from textwrap import wrap
from typing import Any

import pandas as pd

from poda_nb.engine.run import Run
from poda_nb.errors import printable
from poda_nb.experiments.scoring import score_all
from poda_nb.outputs import writing
from poda_nb.report.evidence import Difference, contrast, describe_split, mean_and_sd, select
from poda_nb.report.style import WARP_NAMES
from poda_nb.report.verdicts import NOT_RUN, VERDICTS
from poda_nb.warp.scale_bias import SIZES

NOTE = "Note"  # on a page, this column goes under its line, at the full width

_LATEX_SIGNS = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {sign: f"{{{sign}}}" for sign in "[*"}  # after a line's end, these would be its options
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': r"\texttt{\char34}"}
    | {"`": r"\textasciigrave{}", "Ø": r"\O{}", "±": r"$\pm$", "−": "$-$", "×": r"$\times$"}
)
_LATEX_FACES = {"published": "textit", "not-run": "textsc"}
_SHRINK_TO_FIT = (
    r"\providecommand{\resizebox}[3]{#3}% with graphicx, a wide table shrinks to fit",
    r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
)
_TITLE_WIDTH, _LONGEST_ON_ONE_LINE = 14, 32  # in characters


def _kind(column: object, value: object) -> str:
    if value == NOT_RUN:
        return "not-run"
    if column == "Verdict" and value in VERDICTS:
        return f"verdict {str(value).split()[0]}"
    words = str(column).lower()
    return (
        "published" if words.startswith("published") else "measured" if "measured" in words else ""
    )


def _plain(value: object) -> str:
    return f"{value:.1f}".replace("-", "−") if isinstance(value, float) else str(value)


def html_text(value: object) -> str:
    """HTML that shows the value as it is, even where a notebook looks for formulas in it."""
    # MathJax finds no formula that crosses an element's edge, whatever its version or settings.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(_plain(value)))


def _latex(value: object, kind: str = "") -> str:
    text = printable(" ".join(_plain(value).split())).translate(_LATEX_SIGNS)
    text = re.sub(r"([-'])(?=\1)", r"\1{}", text)  # or LaTeX joins the two into another sign
    return f"\\{_LATEX_FACES[kind]}{{{text}}}" if text and kind in _LATEX_FACES else text


def _latex_title(column: object) -> str:
    lines = wrap(str(column), _TITLE_WIDTH, break_long_words=False)
    stacked = r" \\ ".join(_latex(line, _kind(column, "")) for line in lines)
    return rf"\begin{{tabular}}[b]{{@{{}}r@{{}}}}{stacked}\end{{tabular}}" if lines[1:] else stacked


def _cell(column: object, value: object) -> str:
    """It names its column, because a phone shows each line as a card with no head."""
    # An interval stays on one line.
    text = re.sub(r"(?<=\d,) (?=[+−])|(?<=±) ", "&nbsp;", html_text(value))
    kind = _kind(column, value)
    # A notebook has no style sheet of ours.
    text = f"<i>{text}</i>" if kind == "published" and text else text
    return f'<td class="{kind}" data-column="{escape(_plain(column))}">{text}</td>'


@dataclass(frozen=True, repr=False)
class Table:
    """A pandas table for display. Columns headed "Published ..." or "Measured ..." are marked."""

    frame: pd.DataFrame
    caption: str = ""
    links: Mapping[Any, str] = field(default_factory=dict)  # from a line's index to a page

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return f"{self.frame.to_string(float_format='{:.1f}'.format)}\n{self.caption}".rstrip()

    def _lines(self) -> Iterator[tuple[object, object, list[tuple[object, object]]]]:
        """Each line's heading, if a group starts there, its label, and its cells by column."""
        group = None
        for name, *cells in self.frame.itertuples(name=None):
            first, label = name if isinstance(name, tuple) else (None, name)
            yield None if first == group else first, label, list(zip(self.frame.columns, cells))
            group = first

    def to_latex(self, file: str | Path | None = None) -> str | None:
        """A table for the booktabs package: as text, or written to `file`, which it replaces."""
        columns, lines = len(self.frame.columns), list(self._lines())
        long = any(len(str(label)) > _LONGEST_ON_ONE_LINE for _, label, _ in lines)
        first = r"p{0.3\linewidth}" if long else "l"
        latex = [r"\begin{table}", r"\centering\small"]
        latex += [rf"\caption{{{_latex(self.caption)}}}\smallskip"] if self.caption else []
        latex += [*_SHRINK_TO_FIT, rf"\begin{{tabular}}{{{first}{'r' * columns}}}", r"\toprule"]
        latex.append(" & ".join(["", *map(_latex_title, self.frame.columns)]) + r" \\")
        for place, (heading, label, cells) in enumerate(lines):
            if heading is not None or place == 0:
                latex.append(r"\midrule")
            if heading is not None:
                latex.append(
                    rf"\multicolumn{{{columns + 1}}}{{l}}{{\textbf{{{_latex(heading)}}}}} \\"
                )
            values = (_latex(value, _kind(column, value)) for column, value in cells)
            latex.append(" & ".join([r"\raggedright " * long + _latex(label), *values]) + r" \\")
        text = "\n".join([*latex, r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""])
        if file is None:
            return text
        with writing(file, overwrite=True) as partial:
            partial.write_text(text, "utf-8")
        return None

    def _repr_html_(self) -> str:
        columns = [column for column in self.frame.columns if column != NOTE]
        titles = "".join(f"<th>{html_text(title)}</th>" for title in columns)
        lines, span = [], f'colspan="{len(columns) + 1}"'
        for name, (heading, label, cells) in zip(self.frame.index, self._lines()):
            if heading is not None:
                title = f'<th {span} style="text-align: left">{html_text(heading)}</th>'
                lines.append(f'<tr class="group">{title}</tr>')
            text = html_text(label)
            if name in self.links:
                text = f'<a href="{escape(self.links[name])}">{text}</a>'
            values = "".join(_cell(column, value) for column, value in cells if column != NOTE)
            lines.append(f'<tr><th scope="row">{text}</th>{values}</tr>')
            if note := dict(cells).get(NOTE):
                lines.append(f'<tr class="remark"><td {span}>{html_text(note)}</td></tr>')
        caption = f"<caption>{html_text(self.caption)}</caption>" if self.caption else ""
        head, body = f"<thead><tr><td></td>{titles}</tr></thead>", "\n".join(lines)
        return f'<table class="evidence">{caption}{head}<tbody>\n{body}\n</tbody></table>'


Group = Mapping[str, Any]


def _named(rows: pd.DataFrame, metrics: str | Mapping[str, str]) -> Mapping[str, str]:
    """A prefix such as "iou" stands for all its parts."""
    if not isinstance(metrics, str):
        return metrics
    parts = (name for name in rows["metric"].unique() if name.startswith(f"{metrics}/"))
    return {name: name.partition("/")[2] for name in parts}


def detection_metrics(rows: pd.DataFrame) -> dict[str, str]:
    """A detector's metrics with their titles: by overlap, by size and by class."""
    names = {"map50": "mAP50", "map75": "mAP75", "map": "mAP"}
    names |= {f"map/{size}": f"mAP, {size}" for size in SIZES}
    return names | {metric: f"AP50, {name}" for metric, name in _named(rows, "ap50").items()}


def by_warp(warps: Iterable[str], **where: Any) -> dict[str, Group]:
    """A group for each warp, under its name."""
    return {WARP_NAMES[warp]: {"warp": warp, **where} for warp in warps}


def by_split(rows: pd.DataFrame) -> pd.DataFrame:
    """Rows of one metric, renamed so that the prefix "split" gives a line for each split."""
    return rows.assign(metric="split/" + rows["split"])


def _measured(lines: Mapping[str, Mapping[str, str]], caption: str) -> Table:
    return Table(
        pd.DataFrame.from_dict(dict(lines), orient="index").add_prefix("Measured, "), caption
    )


def metrics_table(
    rows: pd.DataFrame, metrics: str | Mapping[str, str], groups: Mapping[str, Group], caption: str
) -> Table:
    """A line for each metric and a column for each group, as mean ± sd over the seeds."""

    def cell(metric: str, where: Group) -> str:
        if len(values := select(rows, metric=metric, **where).dropna()):
            return mean_and_sd(values.mean(), values.std())
        return "absent" if len(select(rows, **where)) else NOT_RUN

    lines = {
        label: {title: cell(metric, where) for title, where in groups.items()}
        for metric, label in _named(rows, metrics).items()
    }
    return _measured(lines, f"{caption} Mean ± sd over seeds.")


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
        gain = contrast(rows, first, second, metric=metric, **where)
        return "absent" if not gain.seeds and len(select(rows, **{**where, **first})) else str(gain)

    lines = {
        label: {title: cell(metric, where) for title, where in groups.items()}
        for metric, label in _named(rows, metrics).items()
    }
    return _measured(lines, f"{caption} Paired 95% intervals.")


def intervals_table(gains: pd.DataFrame, down: str, across: str, caption: str) -> Table:
    """The `gain` of rows from `with_gains`, for each pair of values in two of their columns."""

    def cell(line: str, column: str) -> str:
        return str(Difference.of(gains["gain"][(gains[down] == line) & (gains[across] == column)]))

    lines = {
        line: {column: cell(line, column) for column in gains[across].unique()}
        for line in gains[down].unique()
    }
    return _measured(lines, f"{caption} Paired 95% intervals.")


def scores_table(runs: Mapping[str, Run], splits: Sequence[str]) -> Table:
    """Each segmenter's mIoU on each split, scored here. The first split is the target."""
    table = pd.DataFrame(index=list(runs))
    for split in splits:
        scored = score_all([(run, split) for run in runs.values()])
        table[f"Measured, {split}"] = [scores.metrics["miou"] for scores in scored]
    settings = next(iter(runs.values())).settings.run
    target = describe_split(settings.dataset, splits[0])
    return Table(table, f"mIoU (%), seed {settings.seed}. The target is {target}.")
