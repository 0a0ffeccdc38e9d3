"""The records: a CSV file for each experiment, in which one row is one number."""

import re
from pathlib import Path

import pandas as pd
from filelock import FileLock

from poda_nb.errors import InputError
from poda_nb.locations import book_folder, clone_folder, own_records_folder, results_file
from poda_nb.outputs import FORMULA_START, QUOTE_ADDED, writing

FIRST_COLUMNS = ["experiment", "method", "dataset", "split", "profile", "seed", "metric", "value"]
LAST_COLUMNS = ["images", "device", "seconds", "versions", "commit", "recipe", "fingerprint"]
# What names one model's scores on one split.
CELL = ["profile", "recipe", "split"]
# Only the last row fills it, with the number of rows, so a file that was cut short lacks it.
_COUNT = "rows"
_NUMBERS = {"seed": int, "value": float, "images": int, "seconds": float}
# Added to the records' columns by `results` and by tables, and never stored.
_DERIVED = ("origin", "condition")


def varied_columns(rows: pd.DataFrame) -> list[str]:
    return [name for name in rows.columns if name not in (*FIRST_COLUMNS, *LAST_COLUMNS, *_DERIVED)]


def arranged(*parts: pd.DataFrame) -> pd.DataFrame:
    """The parts, joined, with their columns in order. A setting is "" where it was not set."""
    filled = [part for part in parts if len(part)]
    rows = pd.concat(filled) if filled else pd.DataFrame()
    varied, origin = varied_columns(rows), ["origin"] * any("origin" in part for part in parts)
    rows = rows.reindex(columns=FIRST_COLUMNS + varied + LAST_COLUMNS + origin)
    text = [name for name in rows.columns if name not in _NUMBERS]
    rows = rows.astype(dict.fromkeys(text, object)).fillna(dict.fromkeys(text, ""))
    return rows.astype(dict.fromkeys(text, str) | _NUMBERS).reset_index(drop=True)


def _check(rows: pd.DataFrame) -> None:
    if missing := {*FIRST_COLUMNS, *LAST_COLUMNS} - {*rows.columns, "fingerprint"}:
        raise ValueError(f"it lacks the columns {', '.join(sorted(missing))}")
    # Files from before version 0.4.0 have neither the fingerprint nor the count.
    if rows.empty or ("fingerprint" in rows and str(len(rows)) not in {*rows.get(_COUNT, ())}):
        raise ValueError("it is cut short, or rows were added or removed")
    for recipe in rows["recipe"].unique():
        if not re.fullmatch("r?[0-9a-f]{12}", str(recipe)):
            raise ValueError(
                f"it is cut short, or a spreadsheet has rewritten the recipe {recipe!r}"
            )
    if (twice := rows.duplicated([*CELL, "metric"])).any():
        raise ValueError(f"line {int(twice.argmax()) + 2} repeats an earlier one")


def read_file(path: Path) -> pd.DataFrame:
    if not path.exists():
        return arranged()
    try:
        rows = pd.read_csv(path, dtype=str, keep_default_na=False, na_values={"value": [""]})
        _check(rows)
        rows = rows.drop(columns=_COUNT, errors="ignore")
        return arranged(rows.replace(QUOTE_ADDED, "", regex=True))
    except ValueError as failure:
        raise InputError(
            f"{path} is not as `poda-nb sweep` wrote it: {failure}. Restore it from a copy or "
            "with `git restore`, or move it away to measure again."
        ) from failure


def write_file(path: Path, rows: pd.DataFrame) -> None:
    rows = rows.drop(columns="origin", errors="ignore").replace(FORMULA_START, "'", regex=True)
    rows[_COUNT] = [""] * (len(rows) - 1) + [str(len(rows))]
    with writing(path, overwrite=True) as partial:
        rows.to_csv(partial, index=False, lineterminator="\n")


def _over(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """The rows of `first`, after those of `second` for the cells that `first` lacks."""
    return arranged(second[~second.set_index(CELL).index.isin(first.set_index(CELL).index)], first)


def read_records(experiment: str, prefer_own: bool = True) -> pd.DataFrame:
    """The book's records and the reader's own. Where both have a cell, one is preferred."""
    of_book, own = (read_file(results_file(kind, experiment)) for kind in ("measured", "own"))
    return _over(own, of_book) if prefer_own else _over(of_book, own)


def records_file(experiment: str, in_book: bool = False) -> Path:
    """Where a sweep writes. Only a maintainer who asks for it changes the book's own records."""
    if in_book and clone_folder() is None:
        raise InputError("--update-book rewrites the book's own records. Run it in a clone.")
    folder = book_folder() / "results" / "measured" if in_book else own_records_folder()
    return folder / f"{experiment}.csv"


def add_records(path: Path, new: pd.DataFrame) -> None:
    """Add rows, replacing those of the same cells. Every other row is kept."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        write_file(path, _over(new, read_file(path)))
