"""A table in which published, measured and not-run cells never look alike."""

import re
from dataclasses import dataclass
from html import escape

import pandas as pd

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


def _text(value: object) -> str:
    return escape(f"{value:.1f}" if isinstance(value, float) else str(value))


def _cell(column: object, value: object) -> str:
    """It names its column, because a phone shows each line as a card with no head."""
    text = re.sub(r"(?<=\d,) (?=[+−])|(?<=±) ", "&nbsp;", _text(value))  # keeps an interval whole
    return f'<td class="{_kind(column, value)}" data-column="{_text(column)}">{text}</td>'


@dataclass(frozen=True, repr=False)
class Table:
    """A pandas table for display. Columns headed "Published ..." or "Measured ..." are marked."""

    frame: pd.DataFrame
    caption: str = ""

    def __repr__(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            return f"{self.frame.to_string(float_format='{:.1f}'.format)}\n{self.caption}".rstrip()

    def _repr_html_(self) -> str:
        titles = "".join(f"<th>{_text(title)}</th>" for title in self.frame.columns)
        lines, group = [], None
        for name, cells in zip(self.frame.index, self.frame.to_dict("records")):
            first, label = name if isinstance(name, tuple) else (None, name)
            if first != group:
                group, span = first, len(cells) + 1
                lines.append(f'<tr class="group"><th colspan="{span}">{_text(group)}</th></tr>')
            values = "".join(_cell(column, value) for column, value in cells.items())
            lines.append(f'<tr><th scope="row">{_text(label)}</th>{values}</tr>')
        caption = f"<caption>{_text(self.caption)}</caption>" if self.caption else ""
        head, body = f"<thead><tr><td></td>{titles}</tr></thead>", "\n".join(lines)
        return f'<table class="evidence">{caption}{head}<tbody>\n{body}\n</tbody></table>'
