"""These answer one question of `ablation`, whose checks start without PyTorch."""

import os
import shutil

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_notebook

from poda_nb.tools.coursework.assignments import find_assignment

CELLS = find_assignment("ablation").solution().cells
VERDICT = next(cell.source for cell in CELLS if cell.source.startswith("def verdict"))


def write(path, *sources):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=[new_code_cell(source) for source in sources]), path)


def test_each_failure_is_named_and_stops_nobody_else(grade, tmp_path, student_copies, warm_kernels):
    folder = tmp_path / "handed-in"
    write(folder / "1-dies.ipynb", VERDICT, "import os\nos._exit(1)")
    (folder / "2-cut-short.ipynb").write_text('{"cells": [')
    (folder / "3-list.ipynb").write_text("[1]")
    (folder / "4-archive.zip").write_bytes(b"PK\x03\x04\xff")
    (folder / "5-empty").mkdir()
    shutil.copy(student_copies / "warp/warp.ipynb", folder / "6-other.ipynb")
    write(folder / "7/raises.ipynb", "1 / 0", "input()", VERDICT)
    write(folder / "7/.ipynb_checkpoints/raises.ipynb", VERDICT)
    (folder / "=1+1.ipynb").touch()

    rows = grade("ablation", folder)
    assert {name: (row["status"], row["automatic"]) for name, row in rows.items()} == {
        "1-dies.ipynb": ("crashed", "2"),
        "2-cut-short.ipynb": ("unreadable", ""),
        "3-list.ipynb": ("unreadable", ""),
        "4-archive.zip": ("unreadable", ""),
        "5-empty": ("unreadable", ""),
        "6-other.ipynb": ("wrong assignment", ""),
        "7/raises.ipynb": ("marked with errors", "2"),
        "'=1+1.ipynb": ("unreadable", ""),
    }
    assert all(row["cause"] for row in rows.values())
    assert rows["1-dies.ipynb"]["cause"] == "Python stopped in code cell 2."
    assert rows["7/raises.ipynb"]["cause"].startswith("In code cell 1: ZeroDivisionError")


def test_an_endless_cell_is_stopped_and_costs_no_marks(grade, tmp_path, warm_python, warm_kernels):
    limit = 4 if warm_python else 20  # the checks must finish first
    write(tmp_path / "in/first.ipynb", VERDICT + "\nwhile True:\n    print('again')")
    write(tmp_path / "in/second.ipynb", "")
    rows = grade("ablation", tmp_path / "in", "--time-limit", limit)
    assert [row["status"] for row in rows.values()] == ["timed out", "wrong assignment"]
    assert rows["first.ipynb"]["cause"] == f"Still in code cell 1 after {limit} s."
    assert rows["first.ipynb"]["automatic"] == "2"


def test_an_answer_that_stops_python_is_left_to_the_instructor(grade, tmp_path, warm_kernels):
    write(tmp_path / "first.ipynb", "import os\ndef verdict(*_):\n    os._exit(1)")
    row = grade("ablation", tmp_path / "first.ipynb")["first.ipynb"]
    assert (row["status"], row["automatic"]) == ("crashed", "")
    assert row["cause"] == "Python stopped in the checks."


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_the_grading_and_blames_no_student(tmp_path, run_python):
    press = "import os, signal, time\nos.kill(os.getppid(), signal.SIGINT)\ntime.sleep(60)"
    write(tmp_path / "first.ipynb", VERDICT, press)
    arguments = ["grade", "ablation", tmp_path / "first.ipynb", "--out", tmp_path / "marks.csv"]
    finished = run_python(
        "from poda_nb.cli import main\nmain()", "coursework", *map(str, arguments)
    )
    assert (finished.returncode, finished.stdout) == (130, "")
    assert not (tmp_path / "marks.csv").exists()


def test_edited_checks_and_metadata_change_no_mark(grade, tmp_path, student_copies, warm_kernels):
    folder = shutil.copytree(student_copies / "ablation", tmp_path / "in/first")
    for check in (folder / "tests").iterdir():
        check.write_text(check.read_text().replace("assert ", "assert True or "))
    notebook = nbformat.read(folder / "ablation.ipynb", 4)
    notebook.metadata.otter.assignment_name = "warp"
    notebook.metadata.kernelspec.name = "absent"
    notebook.cells = [
        notebook.cells[0],
        new_code_cell('profile = "paper"'),
        new_code_cell("assert profile == 'smoke'\ndef design(*_):\n    return {}"),
        new_code_cell(VERDICT, metadata={"tags": ["otter_ignore", "skip-execution"]}),
        new_code_cell('grader.check("design")'),
    ]
    nbformat.write(notebook, folder / "ablation.ipynb")
    before = sorted(folder.rglob("*"))

    row = grade("ablation", tmp_path / "in")["first/ablation.ipynb"]
    assert (row["status"], row["automatic/design"], row["automatic"]) == ("marked", "0", "2")
    assert sorted(folder.rglob("*")) == before


def test_marks_are_replaced_only_when_asked(cli, grade, tmp_path):
    sheet, submission = tmp_path / "marks.csv", tmp_path / "first.ipynb"
    sheet.write_text("written marks")
    submission.touch()
    outcome = cli("coursework", "grade", "pin", submission, "--out", sheet)
    assert (outcome.code, outcome.out, sheet.read_text()) == (2, "", "written marks")
    assert list(grade("pin", submission, "--overwrite")) == ["first.ipynb"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["pni", "."], "Did you mean 'pin'?"),
        (["pin", "absent"], "not a notebook or a folder"),
        (["pin", "."], "holds no submissions"),
        (["pin", ".", "--profile", "paper"], "laptop, smoke"),
    ],
)
def test_a_wrong_argument_is_named(cli, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    outcome = cli("coursework", "grade", *arguments, "--out", "marks.csv")
    assert outcome.code == 2 and message in outcome.err
    assert list(tmp_path.iterdir()) == []
