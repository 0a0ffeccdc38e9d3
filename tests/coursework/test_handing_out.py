import re
import shutil
import sys
from pathlib import Path

import nbformat
import otter
import pytest

from poda_nb.locations import book_folder
from poda_nb.tools.coursework import assignments
from poda_nb.tools.coursework.assignments import all_assignments

ASSIGNMENTS = all_assignments()
every_assignment = pytest.mark.parametrize("name", ASSIGNMENTS)


def secrets(name):
    """The longer lines of the answers and rubrics, and the hidden checks' names."""
    text = ASSIGNMENTS[name].source.read_text("utf-8")
    code = re.findall(r"^    # BEGIN SOLUTION\n(.*?)# END SOLUTION", text, re.M | re.S)
    code += re.findall(r'= (".*")  # SOLUTION', text)
    prose = re.findall(r"# BEGIN SOLUTION\n\n# %% \[markdown]\n(.*?)# %%", text, re.S)
    hidden = re.findall(r"# HIDDEN\s+def (\w+)", text)
    assert code and hidden and len(prose) == "".join(prose).count("**Rubric**") == 2
    lines = [line.strip("# ") for block in code + prose for line in block.splitlines()]
    return [line for line in lines if len(line) > 20] + hidden


@every_assignment
def test_the_student_copy_leaks_nothing(name, student_copies):
    folder, questions = student_copies / name, ASSIGNMENTS[name].automatic_marks
    checks = [folder / "tests" / f"{question}.py" for question in questions]
    assert {p for p in folder.rglob("*") if p.is_file()} == {folder / f"{name}.ipynb", *checks}

    notebook = nbformat.read(folder / f"{name}.ipynb", 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)
    texts = [cell.source for cell in notebook.cells] + [path.read_text("ascii") for path in checks]
    everything = "\n".join([*texts, str(notebook.metadata)])
    markers = ["SOLUTION", "Rubric", "hidden=True"]
    assert [secret for secret in secrets(name) + markers if secret in everything] == []
    assert everything.count("Type your answer here") == len(ASSIGNMENTS[name].written_marks)


@every_assignment
def test_the_sources_of_the_site_hold_no_solution(name):
    root = book_folder()
    pages = [root / "_toc.yml", *root.glob("book/**/*.md"), *root.glob("notebooks/*.ipynb")]
    site = "\n".join(page.read_text("utf-8") for page in pages)
    assert [secret for secret in secrets(name) if len(secret) > 45 and secret in site] == []
    assert "file: coursework" not in site


@every_assignment
def test_the_installed_checks_hold_no_solution(name):
    sources = Path(assignments.__file__).parent.glob("*.py")
    installed = "\n".join(source.read_text("utf-8") for source in sources)
    assert [secret for secret in secrets(name) if secret in installed] == []


@every_assignment
def test_the_student_copy_reads_whole_in_plain_jupyter(name, student_copies):
    cells = nbformat.read(student_copies / name / f"{name}.ipynb", 4).cells
    assert {cell.cell_type for cell in cells} == {"markdown", "code"}
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    # MyST's roles, directives, labels and equation numbers, which only the site renders.
    assert re.findall(r"\{[\w:-]+}`|```\{|^:::|^\(.*\)=$|\$\$ *\(", prose, re.M) == []
    (reading,) = re.findall(r"Read the book's chapters? (.*?) first", prose, re.S)
    chapters = re.findall(r"`(\w+)`", reading)
    assert chapters and all((book_folder() / f"notebooks/{c}.py").is_file() for c in chapters)


def test_the_only_records_that_an_assignment_reads_are_those_of_main():
    text = "\n".join(assignment.source.read_text("utf-8") for assignment in ASSIGNMENTS.values())
    readers = "book_records|read_records|results|judge|claims_table|quote_claims|tally"
    assert set(re.findall(rf"\b(?:{readers})\(([^,)]*)", text)) == {'"main"'}


def test_no_two_assignments_share_a_function():
    names = [name for assignment in ASSIGNMENTS.values() for name in assignment.functions]
    assert len(names) == len(set(names))


@every_assignment
def test_the_instructors_page_gives_the_marks(name):
    page = (book_folder() / "book/manual/teaching.md").read_text("utf-8")
    automatic, written = ASSIGNMENTS[name].automatic_marks, ASSIGNMENTS[name].written_marks
    marks = f"{sum(automatic.values())} + {sum(written.values())}"
    assert re.search(rf"^\| `{name}` \|.*\| {re.escape(marks)} \|", page, re.M)


def test_a_student_sees_the_hint_in_the_notebook(student_copies, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(student_copies / "ablation", tmp_path / "ablation"))
    grader = otter.Notebook("ablation.ipynb")
    shown = grader.check("verdict", {"verdict": lambda *_: "reproduced"})
    assert "wholly below zero" in repr(shown)


def test_nothing_is_written_if_one_folder_is_in_the_way(cli, tmp_path):
    assert cli("coursework", "hand-out", "warp", "--out", tmp_path).code == 0
    (tmp_path / "warp/warp.ipynb").write_text("begun")
    outcome = cli("coursework", "hand-out", "--out", tmp_path)
    assert outcome.code == 2 and "already exists" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["warp"]
    assert (tmp_path / "warp/warp.ipynb").read_text() == "begun"


def test_a_mistyped_name_gets_the_nearest(cli, tmp_path):
    outcome = cli("coursework", "hand-out", "pin", "wrap", "--out", tmp_path)
    assert outcome.code == 2 and "Did you mean 'warp'?" in outcome.err
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_no_place_for_the_copies(cli, tmp_path):
    (tmp_path / "file").touch()
    assert (
        "cannot be written" in cli("coursework", "hand-out", "pin", "--out", tmp_path / "file").err
    )


def test_without_otter_the_error_names_the_extra(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "otter", None)
    assert ".[coursework]" in cli("coursework", "hand-out", "--out", tmp_path).err


def test_without_the_solutions_the_error_asks_for_a_clone(cli, tmp_path, monkeypatch):
    monkeypatch.setattr(assignments, "book_folder", lambda: tmp_path)
    assert "inside a clone" in cli("coursework", "hand-out", "--out", tmp_path).err
