"""Where data, stored stages and the book's own files live."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from poda_nb.errors import InputError

# `poda-nb` names a file here to learn which results a chapter reads, and so when it goes stale.
READ_LOG_VARIABLE = "PODA_NB_READ_LOG"


def _folder(variable: str, default: str) -> Path:
    chosen = os.environ.get(variable)
    return Path(chosen).expanduser().absolute() if chosen else user_cache_path("poda-nb") / default


def data_folder() -> Path:
    return _folder("PODA_NB_DATA", "data")


def store_folder() -> Path:
    return _folder("PODA_NB_CACHE", "store")


def book_folder() -> Path:
    """The clone that holds the chapters and records: around the working folder, else the code."""
    here = Path.cwd()
    for folder in (here, *here.parents, Path(__file__).resolve().parents[1]):
        if (folder / "notebooks" / "quickstart.py").is_file():
            return folder
    raise InputError("The book's chapters were not found. Run this inside a clone of the book.")


def results_file(kind: str, name: str) -> Path:
    """results/KIND/NAME.csv, where KIND is `measured` or `published`."""
    relative = f"results/{kind}/{name}.csv"
    if log := os.environ.get(READ_LOG_VARIABLE):
        with Path(log).open("a", encoding="utf-8") as file:
            print(relative, file=file)
    return book_folder() / relative
