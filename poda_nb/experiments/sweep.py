"""Running an experiment's cells, or reading them from the records."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from poda_nb.distributed import process_number
from poda_nb.experiments.catalogue import Cell, plan
from poda_nb.experiments.cluster import measure_on_cluster
from poda_nb.experiments.measuring import measure
from poda_nb.experiments.records import (
    add_records,
    arranged,
    describe_cell,
    read_records,
)
from poda_nb.settings.datasets import DATASETS

_MEASURED = ["metric", "value", "images", "device", "seconds", "versions", "commit"]


def recorded(name: str, cells: Sequence[Cell]) -> pd.DataFrame:
    """The records of those cells that have any."""
    wanted = pd.DataFrame([describe_cell(name, cell) for cell in cells])
    keys = ["profile", "recipe", "split"]
    return arranged(wanted.merge(read_records(name)[keys + _MEASURED], on=keys))


def results(name: str, recompute: bool = False, **options: Any) -> pd.DataFrame:
    """An experiment's rows: from the records where they exist, and computed here where not.

    `options` are those of `plan`. The added column `origin` says which is which.
    """
    cells = plan(name, **options)
    found = recorded(name, cells).assign(origin="records")
    # A folder's files may have changed since it was recorded. The store notices; records do not.
    if recompute or cells[0].settings.dataset not in DATASETS:
        found = found[:0]
    known = set(zip(found["recipe"], found["split"]))
    missing = [cell for cell in cells if (cell.recipe, cell.split) not in known]
    if not missing:
        return found
    computed = measure(name, missing).assign(origin="computed")
    rows = arranged(pd.concat([part for part in (found, computed) if len(part)]))
    rows = rows.reindex(columns=found.columns, fill_value="")
    order = {(cell.recipe, cell.split): place for place, cell in enumerate(cells)}
    places = pd.Series([order[key] for key in zip(rows["recipe"], rows["split"])])
    return rows.loc[places.sort_values(kind="stable").index].reset_index(drop=True)


def sweep(
    name: str, scheduler: str | None = None, **options: Any
) -> tuple[pd.DataFrame, Path | None]:
    """Measure an experiment and record it, unless the profile is `smoke`.

    `scheduler` is the address of a Dask cluster to measure it on.
    """
    cells = plan(name, **options)
    is_recorded = cells[0].settings.profile != "smoke" and process_number() == 0
    if is_recorded:
        read_records(name)  # a damaged file is reported before the work, not after it
    rows = measure(name, cells) if scheduler is None else measure_on_cluster(name, cells, scheduler)
    return rows, add_records(name, rows) if is_recorded else None
