import csv

import nbformat
import pytest

from poda_nb.tools.coursework.assignments import all_assignments, hand_out


@pytest.fixture(scope="session")
def student_copies(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copies")
    hand_out([], folder)
    return folder


@pytest.fixture(scope="session")
def assignments():
    """Each keeps its checks, so Otter derives them only once."""
    return all_assignments()


@pytest.fixture(scope="session")
def solved(assignments, student_copies):
    """The code cells of each student's copy, with the solution typed into its blanks."""
    copies = {}
    for name, assignment in assignments.items():
        code = [cell.source for cell in assignment.solution().cells if cell.cell_type == "code"]
        answers = [source for source in code if "SOLUTION" in source]
        notebook = nbformat.read(student_copies / name / f"{name}.ipynb", 4)
        cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
        blanks = [cell for cell in cells if cell.source.endswith("...")]
        for cell, answer in zip(blanks, answers, strict=True):
            assert cell.metadata.get("editable", True)
            cell.source = answer
        copies[name] = tuple(cell.source for cell in cells)
    return copies


@pytest.fixture
def grade(cli, tmp_path, assignments, monkeypatch):
    """Runs the command, and returns the sheet's rows by submission."""
    monkeypatch.setattr("poda_nb.tools.coursework.assignments.all_assignments", assignments.copy)

    def run(name, submissions, *options):
        sheet = tmp_path / "marks.csv"
        arguments = (name, submissions, "--out", sheet, "--profile", "smoke", *options)
        outcome = cli("coursework", "grade", *arguments)
        assert outcome.code == 0, outcome.err
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            return {row["submission"]: row for row in csv.DictReader(file)}

    return run
