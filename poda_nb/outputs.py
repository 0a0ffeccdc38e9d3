"""Writing files so that each is whole or untouched, and users' text in them stays text."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poda_nb.errors import InputError, printable

_LONGEST_NAME_BYTES = 255
# A spreadsheet runs a cell that starts like a formula. A leading quote keeps it text.
FORMULA_START = r"^(?=\s*[=+\-@'])"
QUOTE_ADDED = "^'"


def as_cell(text: str) -> str:
    return re.sub(FORMULA_START, "'", text)


class Taken(InputError):
    """An output exists already, or another command is writing it."""


def draft_of(path: Path) -> Path:
    """In a hidden folder of its own, which also catches a library's temporary files."""
    return path.with_name(f".{path.name}.partial") / path.name


def move_into_place(draft: Path, path: Path) -> None:
    """A folder is merged into one that exists."""
    if draft.is_dir() and path.is_dir():
        for entry in list(draft.iterdir()):
            move_into_place(entry, path / entry.name)
        return
    for file in filter(Path.is_file, [draft, *draft.rglob("*")]):
        with file.open("r+b") as written:
            os.fsync(written.fileno())
    draft.replace(path)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block finishes.

    The caller must be the only writer of `path`. What a killed writer left is removed.
    """
    draft = draft_of(path)
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        move_into_place(draft, path)
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)


def check_output(file: str | Path, overwrite: bool = False) -> Path:
    """`file` as a path that can be written. Nothing is created."""
    path = Path(file).expanduser()
    shown = printable(str(path))
    names = (*path.parts, f".{path.name}.partial")
    if any(len(os.fsencode(name)) > _LONGEST_NAME_BYTES for name in names):
        raise InputError(f"{shown} cannot be written: its name is too long.")
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        raise InputError(f"{shown} is a folder. Name a file to write.")
    if os.path.lexists(path) and not overwrite:
        raise Taken(f"{shown} already exists. Choose another name, or pass --overwrite.")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{shown} cannot be written: {folder} is not a writable folder.")
    return path


@contextmanager
def write_errors(output: object) -> Iterator[None]:
    """Report a full disk, or the like, as a problem with `output`."""
    try:
        yield
    except OSError as failure:
        cause = failure.strerror or failure
        raise InputError(printable(f"{output} cannot be written: {cause}.")) from failure


@contextmanager
def writing(file: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """As `replacing`, with checks and plain errors. A user's output needs `guard.claim`."""
    with write_errors(file), replacing(check_output(file, overwrite)) as partial:
        yield partial
