"""Writing the students' copies."""

import os
from collections.abc import Sequence
from pathlib import Path

from poda_nb.errors import InputError
from poda_nb.guard import claim
from poda_nb.outputs import write_errors
from poda_nb.tools.coursework.assignments import all_assignments, find_assignment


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
