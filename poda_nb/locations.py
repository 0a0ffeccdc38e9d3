"""Where data, stored stages and the book's own files live."""

import os
import shlex
from pathlib import Path

from platformdirs import user_cache_path

# `poda-nb` names a file here to learn which results a chapter reads, and so when it goes stale.
READ_LOG_VARIABLE = "PODA_NB_READ_LOG"

_PACKAGE = Path(__file__).resolve().parent
# Other projects have a quickstart too, and theirs must not be run as ours.
_SIGNS_OF_A_CLONE = ("notebooks/quickstart.py", "results/published/poda_table_01.csv")


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable)
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("poda-nb") / default


def data_folder() -> Path:
    return _folder("PODA_NB_DATA", "data")


def store_folder() -> Path:
    return _folder("PODA_NB_CACHE", "store")


def clone_folder() -> Path | None:
    """The clone of the book that the working folder lies in, if it does."""
    here = Path.cwd()
    clones = (
        folder
        for folder in (here, *here.parents)
        if all((folder / sign).is_file() for sign in _SIGNS_OF_A_CLONE)
    )
    return next(clones, None)


def book_folder() -> Path:
    """Where chapters are read: the clone, else a wheel's copy, else an editable install's clone."""
    in_wheel = _PACKAGE / "_book"
    return clone_folder() or (in_wheel if in_wheel.is_dir() else _PACKAGE.parent)


def work_folder() -> Path:
    """Where the site is written. An installed package is never written to."""
    return clone_folder() or Path.cwd()


def own_records_folder() -> Path:
    """Where a reader's sweeps are recorded. In a clone it is a folder that git ignores."""
    return work_folder() / ("runs" if clone_folder() else "results") / "measured"


def book_file(relative: str) -> Path:
    """A file of the book, or under `results/own/` one of the reader's own records."""
    own = relative.removeprefix("results/own/")
    return book_folder() / relative if own == relative else own_records_folder() / own


def results_file(kind: str, name: str) -> Path:
    """results/KIND/NAME.csv to read, where KIND is `measured`, `published` or `own`."""
    relative = f"results/{kind}/{name}.csv"
    if (log := os.environ.get(READ_LOG_VARIABLE)) and (
        kind != "own" or book_file(relative).exists()
    ):
        with Path(log).open("a", encoding="utf-8") as file:
            print(relative, file=file)
    return book_file(relative)


def data_command(script: str) -> str:
    """The command that runs a data script, as it must be typed in the working folder."""
    path, here = book_folder() / script, Path.cwd()
    shown = path.relative_to(here) if path.is_relative_to(here) else path
    return f"python {shlex.quote(shown.as_posix())}"
