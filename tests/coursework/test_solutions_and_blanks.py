import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from poda_nb.tools.coursework.assignments import all_assignments

pytestmark = pytest.mark.usefixtures("warm_kernels")

every_assignment = pytest.mark.parametrize("name", all_assignments())


@every_assignment
def test_the_solution_gets_full_marks_despite_a_scratch_cell(name, solved, grade, tmp_path):
    cells = [*solved[name], "import torch\ntorch.set_grad_enabled(False)"]
    nbformat.write(new_notebook(cells=list(map(new_code_cell, cells))), tmp_path / "first.ipynb")

    row = grade(name, tmp_path / "first.ipynb")["first.ipynb"]
    assert (row["status"], row["cause"], row["hints"]) == ("marked", "", "")
    assert row["automatic"] == row["out_of"] == "12"
    assert [mark for column, mark in row.items() if column.startswith("written/")] == ["", ""]


@every_assignment
def test_a_blank_copy_gets_no_marks(name, student_copies, grade):
    row = grade(name, student_copies / name / f"{name}.ipynb")[f"{name}.ipynb"]
    assert (row["status"], row["automatic"]) == ("marked with errors", "0")
    assert "returns nothing yet" in row["hints"]
