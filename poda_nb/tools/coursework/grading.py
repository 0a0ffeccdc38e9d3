"""From a folder of submissions to a sheet of marks."""

import csv
import json
import re
from collections.abc import Callable
from contextlib import suppress
from itertools import filterfalse
from pathlib import Path

from poda_nb.errors import InputError, unknown
from poda_nb.guard import claim
from poda_nb.outputs import as_cell, write_errors
from poda_nb.tools.coursework.assignments import Assignment
from poda_nb.tools.coursework.execution import Unmarkable, mark_and_run

PROFILES = ("laptop", "smoke")
_LONGEST_TEXT = 4_000  # a student's exception can be of any length; a spreadsheet's cell cannot

Row = dict[str, str]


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


def grade(
    assignment: Assignment,
    submissions: Path,
    out: Path,
    profile: str = "laptop",
    seconds: int = 600,
    overwrite: bool = False,
    announce: Callable[[Row], None] = lambda row: None,
) -> None:
    """Write one row for each submission to `out`."""
    if profile not in PROFILES:
        raise unknown("coursework profile", profile, PROFILES)
    found = find_submissions(submissions)
    with claim([out], found.values(), overwrite) as draft:
        rows = []
        for name, path in found.items():
            rows.append({"submission": name} | _marks(assignment, path, profile, seconds))
            announce(rows[-1])
        with write_errors(out):
            _write_sheet(rows, assignment, draft(out))


def _marks(assignment: Assignment, path: Path, profile: str, seconds: int) -> Row:
    row, checks = {"out_of": str(sum(assignment.automatic_marks.values()))}, assignment.checks
    try:
        outcome = mark_and_run(code_of(path, assignment), checks, profile, seconds)
    except Unmarkable as failure:
        return row | {"status": failure.status, "cause": str(failure)}
    results = outcome.results
    row |= {"status": outcome.status, "cause": outcome.cause}
    row |= {f"automatic/{q}": f"{result['marks']:g}" for q, result in results.items()}
    row["automatic"] = f"{sum(result['marks'] for result in results.values()):g}"
    row["hints"] = "\n".join(f"{q}: {h}" for q in results for h in results[q]["hints"])
    return row


def _write_sheet(rows: list[Row], assignment: Assignment, out: Path) -> None:
    columns = [
        *("submission", "status", "automatic", "out_of"),
        *(f"automatic/{question}" for question in assignment.automatic_marks),
        *(f"written/{question}" for question in assignment.written_marks),
        *("cause", "hints"),
    ]
    with out.open("w", encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
        sheet = csv.DictWriter(file, columns)
        sheet.writeheader()
        for row in rows:
            sheet.writerow({name: as_cell(text[:_LONGEST_TEXT]) for name, text in row.items()})
