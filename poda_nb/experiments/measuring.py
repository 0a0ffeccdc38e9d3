"""From an experiment's cells to its rows."""

from collections.abc import Sequence

import pandas as pd

from poda_nb.data.split import Split
from poda_nb.experiments.catalogue import Cell, find_experiment
from poda_nb.experiments.probes import PROBES, probe
from poda_nb.experiments.records import arranged, describe_cell
from poda_nb.experiments.run import Run
from poda_nb.experiments.scoring import score_frames, with_frames


def runs_of(cells: Sequence[Cell]) -> list[tuple[Run, Split]]:
    """Each cell's run and test frames."""
    runs = {s: Run(**s.model_dump()) for s in dict.fromkeys(cell.settings for cell in cells)}
    return with_frames([(runs[cell.settings], cell.split) for cell in cells])


def measure(name: str, cells: Sequence[Cell]) -> pd.DataFrame:
    """Score the cells on this machine. Only stages missing from the store are computed."""
    pairs = runs_of(cells)
    recorded_metrics, rows = find_experiment(name).metrics, []
    for cell, (run, frames), (scores, provenance) in zip(cells, pairs, score_frames(pairs)):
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
