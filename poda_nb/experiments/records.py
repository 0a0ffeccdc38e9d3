"""results/measured/EXPERIMENT.csv: one row is one number."""

from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import Cell
from poda_nb.locations import results_file, work_folder
from poda_nb.outputs import FORMULA_START, QUOTE_ADDED, writing
from poda_nb.settings.recipe import Settings

FIRST_COLUMNS = ["experiment", "method", "dataset", "split", "profile", "seed", "metric", "value"]
LAST_COLUMNS = ["images", "device", "seconds", "versions", "commit", "recipe"]
_NUMBERS = {"seed": int, "value": float, "images": int, "seconds": float}


def as_text(value: object) -> str:
    """A setting as the records hold it: 20.0 is "20", layers are "1+3", None is "none"."""
    if isinstance(value, tuple | list):
        return "+".join(map(str, value))
    if isinstance(value, float):
        return f"{value:g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def describe_cell(experiment: str, cell: Cell) -> dict[str, Any]:
    settings = cell.settings
    return {
        "experiment": experiment,
        "method": settings.method,
        "split": cell.split,
        "profile": settings.profile,
        "seed": settings.seed,
        **{name: as_text(getattr(settings, name)) for name in cell.varied},
        "dataset": settings.dataset,
        "recipe": cell.recipe,
    }


def varied_columns(rows: pd.DataFrame) -> list[str]:
    return [
        name
        for name in rows.columns
        if name not in FIRST_COLUMNS + LAST_COLUMNS and name in Settings.model_fields
    ]


def arranged(rows: pd.DataFrame) -> pd.DataFrame:
    """Columns in the documented order. A varied setting is "" where a trial does not set it."""
    varied = [name for name in rows.columns if name not in FIRST_COLUMNS + LAST_COLUMNS]
    rows = rows.reindex(columns=FIRST_COLUMNS + varied + LAST_COLUMNS)
    return rows.fillna(dict.fromkeys(varied, "")).astype(_NUMBERS).reset_index(drop=True)


def read_records(experiment: str) -> pd.DataFrame:
    path = results_file("measured", experiment)
    if not path.exists():
        return arranged(pd.DataFrame())
    try:
        rows = pd.read_csv(path, dtype=str, keep_default_na=False, na_values={"value": [""]})
        if missing := set(FIRST_COLUMNS + LAST_COLUMNS) - set(rows.columns):
            raise ValueError(f"it lacks the columns {', '.join(sorted(missing))}")
        return arranged(rows.replace(QUOTE_ADDED, "", regex=True))
    except ValueError as failure:
        raise InputError(
            f"{path} is not as `poda-nb sweep` wrote it: {failure}. Restore it with "
            "`git restore`, or move it away to measure again."
        ) from failure


def add_records(experiment: str, new: pd.DataFrame) -> Path:
    """Add rows, replacing those of the same cells. Every other row is kept."""
    path = work_folder() / "results" / "measured" / f"{experiment}.csv"
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(path.with_suffix(".lock")):
        old = read_records(experiment)
        cell = ["profile", "recipe", "split"]
        kept = old[~old.set_index(cell).index.isin(new.set_index(cell).index)]
        rows = arranged(pd.concat([part for part in (kept, new) if len(part)]))
        rows = rows.replace(FORMULA_START, "'", regex=True)
        with writing(path, overwrite=True) as partial:
            rows.to_csv(partial, index=False, lineterminator="\n")
    return path
