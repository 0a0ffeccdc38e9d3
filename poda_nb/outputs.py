"""Writing the user's outputs: checked before any work, and never overwritten unasked."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from poda_nb.errors import InputError, printable
from poda_nb.files import replacing

# File systems allow 255 bytes, and `replacing` adds to the name while it writes.
_LONGEST_NAME_BYTES = 235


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
