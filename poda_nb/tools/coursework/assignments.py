"""The assignments in a clone, what Otter derives from each solution, and the students' copies."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent
from typing import Any

import jupytext
import nbformat
import yaml
from nbformat import NotebookNode

from poda_nb.errors import InputError, unknown
from poda_nb.guard import claim
from poda_nb.locations import book_folder
from poda_nb.outputs import write_errors
from poda_nb.tools.coursework.stand_ins import STAND_INS

_OTTER_SETTINGS = {
    "export_cell": False,  # students hand in the notebook itself
    "show_question_points": True,
    "strip_solutions_from_all_cells": True,  # even from a cell outside a solution block
    "tests": {"files": True, "ok_format": False},
}
# Otter gives a test the notebook's whole namespace if its parameter is named `env`.
_TEST = """{comment}def {name}(env):
    from poda_nb.tools.coursework.checks import run_check

{check}

    run_check(check, env, earlier={earlier!r})"""


def _functions_in(source: str) -> list[str]:
    return re.findall(r"^def (\w+)", source, re.MULTILINE)


def _isolate_checks(master: NotebookNode) -> None:
    """Make each check run through `run_check`, with stand-ins for the answers above its own."""
    answered: list[str] = []
    earlier: list[str] = []
    in_tests = False
    for cell in master.cells:
        if cell.cell_type == "raw":
            in_tests = cell.source.startswith("# BEGIN TESTS")
            if cell.source.startswith("# BEGIN QUESTION"):
                earlier = [name for name in answered if name in STAND_INS]
        elif cell.cell_type == "code" and in_tests:
            comment, name, rest = re.split(r"^def (\w+)", cell.source, maxsplit=1, flags=re.M)
            check = indent(f"def check{rest}", "    ")
            cell.source = _TEST.format(comment=comment, name=name, check=check, earlier=earlier)
        elif "SOLUTION" in cell.source:
            answered += _functions_in(cell.source)


@dataclass(frozen=True)
class Assignment:
    source: Path

    @property
    def name(self) -> str:
        return self.source.stem

    def solution(self) -> NotebookNode:
        return jupytext.read(self.source, fmt="py:percent")

    @cached_property
    def _questions(self) -> list[dict[str, Any]]:
        raw = [cell.source for cell in self.solution().cells if cell.cell_type == "raw"]
        return [yaml.safe_load(text) for text in raw if text.startswith("# BEGIN QUESTION")]

    @property
    def automatic_marks(self) -> dict[str, int]:
        return {q["name"]: q["points"] for q in self._questions if not q.get("manual")}

    @property
    def written_marks(self) -> dict[str, int]:
        return {q["name"]: q["points"] for q in self._questions if q.get("manual")}

    @cached_property
    def functions(self) -> set[str]:
        """The names of the functions that a student writes."""
        answers = [cell.source for cell in self.solution().cells if "SOLUTION" in cell.source]
        return set(_functions_in("\n".join(answers)))

    @cached_property
    def checks(self) -> dict[str, str]:
        """Each automatic question's Otter test file, hidden checks included."""
        with TemporaryDirectory() as scratch:
            tests = self._assign(Path(scratch)) / "autograder" / "tests"
            return {
                name: (tests / f"{name}.py").read_text("utf-8") for name in self.automatic_marks
            }

    def write_student_copy(self, folder: Path) -> None:
        with TemporaryDirectory() as scratch:
            shutil.copytree(self._assign(Path(scratch)) / "student", folder)

    def _assign(self, scratch: Path) -> Path:
        if not find_spec("otter"):
            raise InputError("Coursework needs Otter. Install it: pip install -e '.[coursework]'")
        from otter.assign import main as assign

        master, settings = self.solution(), yaml.safe_dump(_OTTER_SETTINGS | {"name": self.name})
        _isolate_checks(master)
        master.cells.insert(0, nbformat.v4.new_raw_cell(f"# ASSIGNMENT CONFIG\n{settings}"))
        master.metadata.pop("jupytext", None)
        file, derived = scratch.resolve() / f"{self.name}.ipynb", scratch.resolve() / "derived"
        nbformat.write(master, file)
        assign(str(file), str(derived), no_pdfs=True, no_run_tests=True)
        return derived


def all_assignments() -> dict[str, Assignment]:
    sources = sorted(book_folder().glob("coursework/*.py"))
    if not sources:
        raise InputError(
            "The assignments are not in the installed package. Run this inside a clone of the "
            "book that has its coursework folder."
        )
    return {source.stem: Assignment(source) for source in sources}


def find_assignment(name: str) -> Assignment:
    assignments = all_assignments()
    if name not in assignments:
        raise unknown("assignment", name, assignments)
    return assignments[name]


def hand_out(names: Sequence[str], out: Path) -> list[Path]:
    """One new folder in `out` for each assignment named, or for all if none is."""
    copies = {out / name: find_assignment(name) for name in names or all_assignments()}
    with claim([], folders=copies) as draft:
        for folder in copies:
            if os.path.lexists(folder):
                raise InputError(f"{folder} already exists. Move it, or choose another --out.")
        for folder, assignment in copies.items():
            with write_errors(folder):
                assignment.write_student_copy(draft(folder))
    return list(copies)
