"""Writing the user's outputs: checked before any work, and never overwritten unasked."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poda_nb.errors import InputError, printable

# File systems allow 255 bytes, and `replacing` adds to the name while it writes.
_LONGEST_NAME_BYTES = 235
# A spreadsheet runs a cell that starts like a formula. A leading quote keeps it text.
FORMULA_START = r"^(?=\s*[=+\-@'])"
QUOTE_ADDED = "^'"


def as_cell(text: str) -> str:
    return re.sub(FORMULA_START, "'", text)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def check_output(file: str | Path, overwrite: bool = False) -> Path:
    """`file` as a path that can be written. Nothing is created."""
    path = Path(file).expanduser()
    shown = printable(str(path))
    if any(len(os.fsencode(part)) > _LONGEST_NAME_BYTES for part in path.parts):
        raise InputError(f"{shown} cannot be written: its name is too long.")
    if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises where it may not look)
        raise InputError(f"{shown} is a folder. Name a file to write.")
    if os.path.lexists(path) and not overwrite:
        raise InputError(f"{shown} already exists. Choose another name, or pass --overwrite.")
    folder = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise InputError(f"{shown} cannot be written: {folder} is not a writable folder.")
    return path


@contextmanager
def writing(file: str | Path, overwrite: bool = False) -> Iterator[Path]:
    """Yield a path to write to, which becomes `file` when the block finishes."""
    try:
        with replacing(check_output(file, overwrite)) as partial:
            yield partial
    except OSError as failure:
        raise InputError(f"{file} cannot be written: {failure.strerror or failure}.") from failure
