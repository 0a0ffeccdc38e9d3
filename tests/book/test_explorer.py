import re
from html import unescape

import matplotlib.figure
import pandas as pd
import pytest

from poda_nb import report
from poda_nb.tools.book.chapters import find_chapter


@pytest.mark.parametrize(
    "prompt", ["a $5 shop and a $10 bar", "$$ a $$", r"a \(dark\) road", r"\begin{a} \end{a}"]
)
def test_a_prompt_is_shown_as_typed_and_never_as_a_formula(prompt, monkeypatch):
    shown = []
    monkeypatch.setattr("poda_nb.report.figure.display", lambda data, **_: shown.append(data))
    report.Figure(matplotlib.figure.Figure(), prompt, "Nothing.")._ipython_display_()
    table = report.Table(pd.DataFrame({prompt: [prompt]}, index=[prompt]), prompt)._repr_html_()
    assert f'data-column="{prompt}"' in table
    for html, times in ((shown[1]["text/html"], 1), (table, 4)):
        # MathJax searches each run of text between two tags on its own.
        runs = [unescape(run) for run in re.split(r"<[^>]+>", html)]
        assert "".join(runs).count(prompt) == times
        assert {run for run in runs if "$" in run or "\\" in run} <= {"$", "\\"}


def test_no_cell_is_left_to_run_once_the_text_box_appears():
    """A busy kernel would not answer the button. A reader's notebook holds solutions as text."""
    before_exercises = find_chapter("explorer").source.read_text("utf-8").split("{exercise}")[0]
    assert re.findall(r"(?m)^[^#\s].*", before_exercises)[-1] == "explorer.show_widget(condition)"
