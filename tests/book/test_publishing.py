import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import nbformat
import pytest
import yaml

from poda_nb.tools.book.chapters import all_chapters, is_install_cell
from poda_nb.tools.book.derived import outdated_files
from poda_nb.tools.book.site import Repository, repository

ROOT = Path(__file__).parents[2]
URL = "https://github.com/an-owner/a.book"


def set_address(clone, url):
    config = yaml.safe_load((clone / "_config.yml").read_bytes())
    config["repository"] = {"url": url, "branch": "main"}
    (clone / "_config.yml").write_text(yaml.safe_dump(config))


def keep_one_chapter(clone):
    """Other tests build the whole book, which takes a minute."""
    toc = {"format": "jb-book", "root": "book/references", "chapters": [{"file": "notebooks/pin"}]}
    (clone / "_toc.yml").write_text(yaml.safe_dump(toc))
    config = yaml.safe_load((clone / "_config.yml").read_bytes())
    config["sphinx"]["config"]["suppress_warnings"] = ["ref.doc"]
    (clone / "_config.yml").write_text(yaml.safe_dump(config))


@pytest.mark.parametrize(
    "typed", [URL, f"{URL}/", f" {URL}.git\n", "git@github.com:an-owner/a.book.git"]
)
def test_an_address_is_read_as_people_copy_it(typed):
    assert repository({"repository": {"url": typed}}) == Repository(URL, "main")


@pytest.mark.parametrize(
    "setting",
    [
        {"url": "https://example.org/an-owner/a-book"},
        {"url": f"{URL}/tree/main"},
        {"url": f'{URL}"; echo "'},
        {"url": URL, "branch": "main $(date)"},
        URL,
    ],
)
def test_a_wrong_address_is_refused_before_anything_runs(setting, clone, cli):
    (clone / "_config.yml").write_text(yaml.safe_dump({"repository": setting}))
    for command in ("book", "refresh"):
        outcome = cli(command)
        assert (outcome.code, "_config.yml" in outcome.err) == (2, True)
        assert "Executing" not in outcome.err


@pytest.mark.long
def test_one_address_switches_on_the_buttons_and_the_install_cell(clone, cli):
    set_address(clone, "")
    assert cli("refresh").code == 0
    without = (clone / "notebooks/pin.ipynb").read_bytes()

    set_address(clone, URL)
    assert "poda-nb refresh" in cli("book").err
    assert "Executing" not in cli("refresh").err
    assert [name for name, chapter in all_chapters().items() if chapter.fault()] == []
    left_over = clone / "_build/html/_images/photograph.jpg"
    for folder in (
        left_over.parent,
        clone / "_build/source/book",
        clone / "_build/source/notebooks",
    ):
        folder.mkdir(parents=True)
    left_over.touch()
    keep_one_chapter(clone)
    assert cli("book", "--execute", "none").code == 0
    assert not left_over.exists()

    page = (clone / "_build/html/notebooks/pin.html").read_text("utf-8")
    assert "colab.research.google.com/github/an-owner/a.book/blob/main/notebooks/pin.ipynb" in page
    assert "mybinder.org/v2/gh/an-owner/a.book/main?urlpath=lab/tree/notebooks/pin.ipynb" in page
    assert "_sources/notebooks/pin.ipynb" in page
    assert "find_spec" not in page
    for folder in ("notebooks", "_build/html/_sources/notebooks"):
        cells = nbformat.read(clone / folder / "pin.ipynb", as_version=4).cells
        first = next(cell for cell in cells if cell.cell_type == "code")
        assert is_install_cell(first)
        assert f"git+{URL}@main" in first.source

    set_address(clone, "")
    cli("refresh")
    assert (clone / "notebooks/pin.ipynb").read_bytes() == without


def test_another_projects_build_folder_and_quickstart_are_left_alone(tmp_path, monkeypatch, cli):
    for name in ("_build/html/index.html", "notebooks/quickstart.py"):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text("theirs")
    monkeypatch.chdir(tmp_path)
    assert "was not made by this book" in cli("book").err
    assert "in a clone" in cli("refresh").err
    assert (tmp_path / "_build/html/index.html").read_text() == "theirs"
    assert all_chapters()["quickstart"].source == ROOT / "notebooks/quickstart.py"


def test_the_manuals_tables_and_the_cover_are_current(clone):
    assert outdated_files(clone) == {}, "run `poda-nb refresh`"
    page = clone / "book/manual/settings.md"
    current = page.read_text("utf-8")
    page.write_text(current.replace("| 200000 |", "| 1 |"), "utf-8")
    assert outdated_files(clone) == {page: current.encode()}


def test_the_workflow_passes_actionlint():
    if not shutil.which("actionlint"):
        pytest.skip("actionlint is not on the PATH")
    command = ["actionlint", str(ROOT / ".github/workflows/pages.yml")]
    checked = subprocess.run(command, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout


def test_the_citation_and_the_changelog_name_this_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert yaml.safe_load((ROOT / "CITATION.cff").read_bytes())["version"] == version
    assert re.search(r"## (.+)", (ROOT / "CHANGELOG.md").read_text("utf-8"))[1] == version


def test_the_readmes_links_lead_to_files():
    links = re.findall(r"\]\((?!http)([^)#]+)", (ROOT / "README.md").read_text("utf-8"))
    assert len(links) > 10
    assert [link for link in links if not (ROOT / link).exists()] == []
