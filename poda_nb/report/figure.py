"""Finished figures, with their captions and numbers, and parts that plots share."""

from base64 import b64encode
from dataclasses import dataclass
from html import escape
from io import BytesIO
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython.display import display
from matplotlib.axes import Axes

from poda_nb.experiments.records import varied_columns
from poda_nb.outputs import FORMULA_START
from poda_nb.report.style import MEASURED, PUBLISHED


@dataclass(frozen=True, repr=False)
class Figure:
    picture: bytes
    kind: str  # png or jpeg
    caption: str
    alt: str
    numbers: pd.DataFrame | None = None
    name: str = "figure"  # of the CSV file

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
        # A plain image, unlike one inside HTML, also shows in a notebook on GitHub.
        mime = f"image/{self.kind}"
        picture = {mime: b64encode(self.picture).decode()}
        display(picture, metadata={mime: {"alt": self.alt}}, raw=True)
        if self.caption:
            html = f'<p class="figure-caption">{escape(self.caption)}{self._download()}</p>'
            display({"text/html": html, "text/plain": self.caption}, raw=True)


def finish(
    caption: str,
    alt: str,
    numbers: pd.DataFrame | None = None,
    name: str = "figure",
    photographic: bool = False,
) -> Figure:
    """Close pyplot's current figure, and give it as one of the book's."""
    picture, kind = BytesIO(), "jpeg" if photographic else "png"
    options = {"quality": 78} if photographic else {}
    plt.savefig(picture, format=kind, dpi=110, bbox_inches="tight", pil_kwargs=options)
    plt.close()
    return Figure(picture.getvalue(), kind, caption, alt, numbers, name)


def show(caption: str, alt: str, numbers: pd.DataFrame | None = None, name: str = "figure") -> None:
    """The book's `plt.show()`. `numbers` are offered as NAME.csv."""
    display(finish(caption, alt, numbers, name))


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
