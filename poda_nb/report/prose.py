"""Numbers for the prose. A chapter writes {glue:text}`NAME` and never types a result."""

import pandas as pd
from myst_nb import glue

from poda_nb.report.evidence import mean_and_sd


def quote(**values: object) -> None:
    """Glue each value under its name: a float to one decimal, a series as mean ± sd."""
    for name, value in values.items():
        if isinstance(value, pd.Series):
            text = mean_and_sd(value.mean(), value.std()) if len(value) else "not run"
        else:
            text = f"{value:.1f}".replace("-", "−") if isinstance(value, float) else str(value)
        glue(name, text, display=False)
