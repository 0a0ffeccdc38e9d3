"""Writing the students' copies."""

from collections.abc import Sequence
from pathlib import Path

from poda_nb.errors import InputError
from poda_nb.tools.coursework.assignments import all_assignments, find_assignment


def hand_out(names: Sequence[str], out: Path) -> list[Path]:
    """One new folder in `out` for each assignment named, or for all if none is."""
    copies = {out / name: find_assignment(name) for name in names or all_assignments()}
    for folder in copies:
        if folder.exists():
            raise InputError(f"{folder} already exists. Move it, or choose another --out.")
    for folder, assignment in copies.items():
        try:
            assignment.write_student_copy(folder)
        except OSError as error:
            raise InputError(f"Cannot write {folder}: {error.strerror or error}.") from None
    return list(copies)
