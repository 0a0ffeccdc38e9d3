"""Chapters outside the site, in Jupyter and Colab."""

import re

import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from markdown_it import MarkdownIt

from poda_nb import InputError, report
from poda_nb.report import prose
from poda_nb.tools.book.chapters import all_chapters, readable

CHAPTERS = all_chapters()
MARKUP = re.compile(r"\{[a-z:-]+\}`|```\{|^:\w+:|\$\$ \(|«|<!--", re.MULTILINE)


def prose_of(notebook):
    for cell in notebook.cells:
        if cell.cell_type == "markdown":
            yield cell.source
        for output in cell.get("outputs", ()):
            yield output.get("data", {}).get("text/markdown", "")


@pytest.mark.parametrize("chapter", CHAPTERS.values(), ids=CHAPTERS)
def test_a_committed_notebook_reads_whole_without_myst(chapter):
    notebook = nbformat.read(chapter.executed, 4)
    assert notebook == readable(chapter.committed()), "run `poda-nb refresh`"
    text = "\n".join(prose_of(notebook))
    assert MARKUP.findall(text) == []
    solutions = chapter.source.read_text("utf-8").count("{solution-start}")
    assert text.count("<details>") == text.count("</details>") == solutions
    for link in re.findall(r"\]\(([\w./-]+\.(?:md|ipynb))", text):
        assert (chapter.source.parent / link).is_file()


@pytest.mark.parametrize("value", ["+0.8 [−2.0, +3.6]", "a $5 <b>shop</b> and *a* [$10](bar)"])
def test_prose_follows_the_readers_run_and_their_text_stays_text(value, monkeypatch):
    shown = []
    monkeypatch.setattr(prose, "display", lambda markdown: shown.append(markdown.data))
    monkeypatch.setattr(prose, "glue", lambda *_, **__: None)
    for own in ("earlier", value):
        report.quote(gain=own)
        report.say("It gains «gain».")
    _, paragraph, _ = MarkdownIt().parse(shown[1])
    words = [part.content for part in paragraph.children if part.type == "text"]
    assert words == ["It gains ", value, "."]


def test_a_mistake_shows_its_message_alone(capsys):
    shell = InteractiveShell(user_ns={"InputError": InputError})
    shell.run_cell("raise InputError('Unknown condition.')")
    assert capsys.readouterr().out.strip() == "InputError: Unknown condition."
