"""From an experiment's cells to its rows."""

from collections.abc import Sequence

import pandas as pd

from poda_nb.experiments.catalogue import Cell, find_experiment
from poda_nb.experiments.probes import PROBES, probe
from poda_nb.experiments.records import arranged, describe_cell
from poda_nb.experiments.run import Run
from poda_nb.experiments.scoring import frames_of, score_all


def runs_of(cells: Sequence[Cell]) -> list[tuple[Run, str]]:
    runs = {s: Run(**s.model_dump()) for s in dict.fromkeys(cell.settings for cell in cells)}
    return [(runs[cell.settings], cell.split) for cell in cells]


def measure(name: str, cells: Sequence[Cell]) -> pd.DataFrame:
    """Score the cells on this machine. Only stages missing from the store are computed."""
    wanted = runs_of(cells)
    recorded_metrics, rows = find_experiment(name).metrics, []
    scored = zip(cells, wanted, frames_of(wanted), score_all(wanted))
    for cell, (run, _), frames, (scores, provenance) in scored:
        metrics = dict(scores.metrics)
        for extra in filter(PROBES.__contains__, recorded_metrics):
            metrics |= probe(extra, run, frames)
        shared = describe_cell(name, cell) | provenance | {"images": scores.images}
        rows += [
            shared | {"metric": metric, "value": round(value, 3)}
            for metric, value in metrics.items()
            if metric.partition("/")[0] in recorded_metrics
        ]
    return arranged(pd.DataFrame(rows))
