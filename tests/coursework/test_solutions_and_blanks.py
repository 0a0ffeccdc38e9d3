import nbformat
import pytest

from poda_nb.tools.coursework.assignments import all_assignments

pytestmark = pytest.mark.usefixtures("warm_kernels")

ASSIGNMENTS = all_assignments()
every_assignment = pytest.mark.parametrize("name", ASSIGNMENTS)


@every_assignment
def test_a_student_copy_filled_in_with_the_solution_gets_full_marks(
    name, student_copies, grade, tmp_path
):
    solved = [c.source for c in ASSIGNMENTS[name].solution().cells if c.cell_type == "code"]
    answers = [source for source in solved if "SOLUTION" in source]
    notebook = nbformat.read(student_copies / name / f"{name}.ipynb", 4)
    blanks = [c for c in notebook.cells if c.cell_type == "code" and c.source.endswith("...")]
    for cell, answer in zip(blanks, answers, strict=True):
        assert cell.metadata.get("editable", True)
        cell.source = answer
    nbformat.write(notebook, tmp_path / "first.ipynb")

    row = grade(name, tmp_path / "first.ipynb")["first.ipynb"]
    assert (row["status"], row["cause"], row["hints"]) == ("marked", "", "")
    assert row["automatic"] == row["out_of"] == "12"
    assert [mark for column, mark in row.items() if column.startswith("written/")] == ["", ""]


@every_assignment
def test_a_blank_copy_gets_no_marks(name, student_copies, grade):
    row = grade(name, student_copies / name / f"{name}.ipynb")[f"{name}.ipynb"]
    assert (row["status"], row["automatic"]) == ("marked with errors", "0")
    assert "returns nothing yet" in row["hints"]
