"""Where data, stored stages and the book's own files live."""

import os
from pathlib import Path

from platformdirs import user_cache_path

from poda_nb.errors import InputError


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
