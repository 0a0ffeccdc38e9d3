"""A table in which published, measured and not-run cells never look alike."""

from dataclasses import dataclass
from html import escape

import pandas as pd
from pandas.io.formats.style import Styler

NOT_RUN = "not run"


def _kind(column: object, value: object) -> str:
    if value == NOT_RUN:
        return "not-run"
    if str(value) in ("reproduced", "inconclusive", "contradicted"):
        return f"verdict {value}"
    words = str(column).lower()
    return (
        "published" if words.startswith("published") else "measured" if "measured" in words else ""
    )


@dataclass(frozen=True, repr=False)
class Table:
    """A pandas table for display. Columns headed "Published ..." or "Measured ..." are marked."""

    frame: pd.DataFrame
    caption: str = ""

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return f"{self.frame.to_string(float_format='{:.1f}'.format)}\n{self.caption}".rstrip()

    def _repr_html_(self) -> str:
        frame = self.frame
        kinds = frame.apply(lambda column: column.map(lambda value: _kind(column.name, value)))
        style = Styler(frame, uuid="", cell_ids=False, precision=1, escape="html")
        style.format_index(escape="html", axis=0).format_index(escape="html", axis=1)
        style.set_td_classes(kinds).set_table_attributes('class="evidence"')
        return (style.set_caption(escape(self.caption)) if self.caption else style).to_html()
