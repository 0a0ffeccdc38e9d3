"""A reader's runs and edits leave the book's own files, and the commands' defaults, alone."""

from pathlib import Path

import nbformat
import pytest
from jupytext.cli import jupytext

from poda_nb.guard import claim
from poda_nb.tools.book import execute, site
from poda_nb.tools.book.chapters import find_chapter


@pytest.fixture
def no_kernel(monkeypatch):
    monkeypatch.setattr(execute, "execute", lambda chapter, given: chapter.committed())


def test_a_save_in_jupyter_changes_no_source_and_no_default(clone):
    source, notebook = clone / "notebooks/quickstart.py", clone / "notebooks/quickstart.ipynb"
    before = source.read_bytes()
    notebook.write_bytes(notebook.read_bytes().replace(b"seed = 0", b"seed = 7"))
    jupytext(["--sync", str(notebook)])  # as Jupytext's plug-in does on every save
    assert source.read_bytes() == before
    assert find_chapter("quickstart").defaults["seed"] == 0
    assert "its code is not" in find_chapter("quickstart").fault()


def test_run_replaces_a_notebook_only_when_asked_and_a_chapter_never(cli, clone, no_kernel):
    Path("mine.ipynb").write_text("mine")
    assert "already exists" in cli("run", "pin", "-o", "mine.ipynb").err
    assert Path("mine.ipynb").read_text() == "mine"
    assert cli("run", "pin", "-o", "mine.ipynb", "--overwrite").code == 0
    assert nbformat.read("mine.ipynb", 4).cells

    Path("link.ipynb").hardlink_to("notebooks/pin.py")
    for name in ("notebooks/pin.ipynb", "notebooks/quickstart.ipynb", "link.ipynb"):
        assert "the book's own" in cli("run", "pin", "-o", name, "--overwrite").err


def test_two_runs_at_once_take_different_names(cli, clone, no_kernel):
    assert "pin-1.ipynb" in cli("run", "pin").out
    with claim(["runs/pin-2.ipynb"]):
        assert "pin-3.ipynb" in cli("run", "pin", "--overwrite").out


def test_refresh_restores_an_edited_notebook(cli, clone, monkeypatch):
    chapter = find_chapter("pin")
    whole, edited = chapter.committed(), chapter.committed()
    edited.cells[1].source = "my_notes = 1"
    nbformat.write(edited, chapter.executed)
    monkeypatch.setattr(execute, "execute", lambda chapter, given, with_claims: whole)
    assert "Executing pin" in cli("refresh").err
    assert chapter.fault() is None


def test_new_prose_is_published_with_the_outputs_that_its_code_gave(clone):
    chapter = find_chapter("pin")
    before = [cell.outputs for cell in chapter.committed().cells if cell.cell_type == "code"]
    with chapter.source.open("a", encoding="utf-8") as source:
        source.write("\n# %% [markdown]\n# A new last word.\n")
    cells = chapter.committed().cells
    assert (chapter.fault(), cells[-1].source) == (None, "A new last word.")
    assert [cell.outputs for cell in cells if cell.cell_type == "code"] == before


def test_an_interrupted_build_can_start_again_and_deletes_no_data(cli, clone, monkeypatch):
    def interrupt(fresh, source):
        source.mkdir()
        raise KeyboardInterrupt

    monkeypatch.setattr(site, "_copy_sources", interrupt)
    with pytest.raises(KeyboardInterrupt):
        site.build_site({})
    assert site.check_buildable() == clone / "_build"
    (copy,) = clone.glob("_build/*/source")
    assert "a build would delete it" in cli("book", "--dataset", copy).err


def test_a_chapter_that_fails_leaves_the_earlier_site(cli, clone):
    page = clone / "_build/html/index.html"
    page.parent.mkdir(parents=True)
    page.write_text("earlier")
    (clone / "_build/.poda-nb").touch()
    assert "Did you mean 'laptop'" in cli("book", "--profile", "labtop").err
    assert page.read_text() == "earlier"
