"""Numbers in a chapter's prose. It writes {glue:text}`NAME`, and never types a result."""

import pandas as pd
from IPython.display import Markdown, display
from myst_nb import glue

from poda_nb.quoting import with_numbers
from poda_nb.report.evidence import mean_and_sd

_quoted: dict[str, str] = {}


def quote(**values: object) -> None:
    """Glue each value under its name: a float to one decimal, a series as mean ± sd."""
    for name, value in values.items():
        if isinstance(value, pd.Series):
            text = mean_and_sd(value.mean(), value.std()) if len(value) else "not run"
        else:
            text = f"{value:.1f}".replace("-", "−") if isinstance(value, float) else str(value)
        _quoted[name] = text
        glue(name, text, display=False)


def say(markdown: str) -> None:
    """Show prose in a notebook, with the numbers that this run has quoted."""
    display(Markdown(with_numbers(markdown.strip(), _quoted)))
