"""A finished figure: its picture, alt text and caption, and the numbers that it plots."""

from base64 import b64encode
from dataclasses import dataclass
from html import escape
from io import BytesIO

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import display

from poda_nb.outputs import FORMULA_START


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
