"""Finding what was handed in, and taking nothing from it but the code."""

import json
import re
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from poda_nb.errors import InputError
from poda_nb.tools.coursework.assignments import Assignment


class Unmarkable(Exception):
    """One submission cannot be marked. The others still can."""

    def __init__(self, status: str, cause: str) -> None:
        super().__init__(cause)
        self.status = status


def _is_sheet_of_marks(path: Path) -> bool:
    if path.suffix.lower() != ".csv":
        return False
    with suppress(OSError), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.readline().startswith("submission,status,")
    return False


def find_submissions(given: Path) -> dict[str, Path]:
    """By name. A stray file or a folder with no notebook is listed too, so nobody is missed."""
    if given.is_file():
        return {given.name: given}
    if not given.is_dir():
        raise InputError(f"{given} is not a notebook or a folder of them.")
    found: list[Path] = []
    for entry in filterfalse(_is_sheet_of_marks, sorted(given.glob("[!.]*"))):
        inside = sorted(entry.rglob("[!.]*.ipynb"))
        found += [path for path in inside if path.parent.name != ".ipynb_checkpoints"] or [entry]
    if not found:
        raise InputError(f"{given} holds no submissions.")
    return {path.relative_to(given).as_posix(): path for path in found}


def code_of(path: Path, assignment: Assignment) -> list[str]:
    """The code cells' text. Saved outputs, tags and metadata count for nothing."""
    if not path.is_file():
        raise Unmarkable("unreadable", "There is no notebook here.")
    try:
        cells = json.loads(path.read_bytes())["cells"]
        code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
        text = "\n".join(code).encode().decode()  # a kernel cannot be sent half a character
    except OSError as error:
        raise Unmarkable("unreadable", f"{error.strerror}.") from None
    except (ValueError, KeyError, TypeError, RecursionError):
        raise Unmarkable("unreadable", "The file is damaged, or is not a notebook.") from None
    if not assignment.functions & set(re.findall(r"\bdef\s+(\w+)", text)):
        wanted = ", ".join(sorted(assignment.functions))
        raise Unmarkable("wrong assignment", f"It defines none of {wanted}.")
    return code
