"""Numbers in a chapter's prose. It writes {glue:text}`NAME`, and never types a result."""

import re
from collections.abc import Mapping

import pandas as pd
from IPython.display import Markdown, display
from myst_nb import glue

from poda_nb.report.evidence import mean_and_sd

# A place for a number, outside the site. One that is published stands between stars.
QUOTED = re.compile(r"(\*?)«(\w+)»\1")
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


def with_numbers(markdown: str, numbers: Mapping[str, str]) -> str:
    """With each «NAME» filled in: a measured number in bold, and a published one in italics."""

    def filled(place: re.Match[str]) -> str:
        # A value may be a user's text, which must not be read as Markdown, HTML or maths.
        value = numbers.get(place[2], "not run")
        text = re.sub(r"[!-/:-@[-`{-~]", lambda sign: f"&#{ord(sign[0])};", value)
        tag = "i" if place[1] else "b"
        return f'<{tag} class="tex2jax_ignore mathjax_ignore">{text}</{tag}>'

    return QUOTED.sub(filled, markdown)


def say(markdown: str) -> None:
    """Show prose in a notebook, with the numbers that this run has quoted."""
    display(Markdown(with_numbers(markdown.strip(), _quoted)))
