"""Finished figures, with their captions and numbers, and parts that plots share."""

from base64 import b64encode
from dataclasses import dataclass, field
from html import escape
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO, Self

import matplotlib.figure
import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython import get_ipython
from IPython.display import display
from matplotlib.axes import Axes
from matplotlib.text import Text

from poda_nb.errors import unknown
from poda_nb.experiments.records import varied_columns
from poda_nb.outputs import FORMULA_START, writing
from poda_nb.report.style import MEASURED, PUBLISHED
from poda_nb.report.table import html_text

# Text stays text, which can be edited and searched. Publishers refuse the default Type 3 fonts.
_FONTS: dict[Any, Any] = {"pdf.fonttype": 42, "ps.fonttype": 42, "svg.fonttype": "none"}


def _running_cell() -> int | None:
    shell = get_ipython()
    return None if shell is None else shell.execution_count


@dataclass(repr=False)
class Figure:
    drawing: matplotlib.figure.Figure
    caption: str
    alt: str
    numbers: pd.DataFrame | None = None
    name: str = "figure"  # of the CSV file
    photographic: bool = False
    _shown_in: int | None = field(default=None, init=False)

    def savefig(self, file: str | Path | BinaryIO, **options: Any) -> None:
        """As matplotlib's: the file's ending gives the format, and an old file is replaced."""
        options = {"dpi": 300, "bbox_inches": "tight", **options}
        with plt.rc_context(_FONTS):
            if not isinstance(file, str | Path):
                self.drawing.savefig(file, **options)
                return
            kind = options.setdefault("format", Path(file).suffix[1:].lower())
            if kind not in (kinds := self.drawing.canvas.get_supported_filetypes()):
                raise unknown("ending for a figure's file", kind, kinds)
            with writing(file, overwrite=True) as partial:
                self.drawing.savefig(partial, **options)

    def shown(self) -> Self:
        """Show it now, if this is a notebook. As the cell's last value, it is not shown again."""
        if (cell := _running_cell()) is not None:
            self._ipython_display_()
            self._shown_in = cell
        return self

    def _download(self) -> str:
        """A link that holds the file, so that it gives what was plotted, wherever it is read."""
        if self.numbers is None:
            return ""
        text = self.numbers.replace(FORMULA_START, "'", regex=True).to_csv(
            index=False, float_format="%.6g", lineterminator="\n"
        )
        address = f"data:text/csv;base64,{b64encode(text.encode('utf-8-sig')).decode()}"
        return f' <a download="{escape(self.name)}.csv" href="{address}">Download as CSV</a>'

    def _ipython_display_(self) -> None:
        if self._shown_in is not None and self._shown_in == _running_cell():
            return
        picture, kind = BytesIO(), "jpeg" if self.photographic else "png"
        options = {"quality": 78} if self.photographic else {}
        self.savefig(picture, format=kind, dpi=110, pil_kwargs=options)
        # A plain image, unlike one inside HTML, also shows in a notebook on GitHub.
        mime, encoded = f"image/{kind}", b64encode(picture.getvalue()).decode()
        display({mime: encoded}, metadata={mime: {"alt": self.alt}}, raw=True)
        if self.caption:
            html = f'<p class="figure-caption">{html_text(self.caption)}{self._download()}</p>'
            display({"text/html": html, "text/plain": self.caption}, raw=True)


def finish() -> matplotlib.figure.Figure:
    """Take the current figure from pyplot. Its labels are users' text, and never formulas."""
    drawing = plt.gcf()
    plt.close()
    for text in drawing.findobj(Text):
        text.set_parse_math(False)
    return drawing


def show(
    caption: str, alt: str, numbers: pd.DataFrame | None = None, name: str = "figure"
) -> Figure:
    """The book's `plt.show()`. `numbers` are offered as NAME.csv."""
    drawing = plt.gcf()
    plt.close()
    return Figure(drawing, caption, alt, numbers, name).shown()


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
