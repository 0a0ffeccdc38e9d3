"""What a seed costs in two versions, and whether their scores agree."""

from functools import partial

import pandas as pd

from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import find_experiment
from poda_nb.experiments.records import read_file, read_records, varied_columns
from poda_nb.tools.bench.timing import Rows
from poda_nb.tools.bench.versions import Duel

# Each experiment's number of seeds, and the part of its grid that is timed.
Sizes = dict[str, tuple[int, dict[str, str]]]
SIZES: Sizes = {
    "main": (4, {}),
    "ablation_layers": (2, {}),
    "detection": (1, {"conditions": "night,fog"}),
    "warp_results": (1, {"priors": "instance", "conditions": "night"}),
}
# The same work takes about three times as long in float32.
SIZES_WITHOUT_BFLOAT16: Sizes = {
    "main": (2, {}),
    "ablation_layers": (1, {"layers": "1,1+3"}),
    "detection": (1, {"conditions": "night"}),
    "warp_results": (1, {"priors": "none", "conditions": "night"}),
}


def agreement(experiment: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> dict[str, float]:
    """The gap between two sweeps' mean scores, beside the standard deviation over seeds.

    A cell is one arm on one split. A single seed has no spread, so the book's records give it.
    """
    headline = find_experiment(experiment).metrics[0]
    sweeps = [ours, theirs, read_records(experiment, prefer_own=False)]
    varied = sorted({name for rows in sweeps for name in varied_columns(rows)})
    cell = ["dataset", "profile", "split", "method", *varied]
    new, old, book = (
        rows[rows["metric"] == headline]
        .reindex(columns=[*cell, "value"], fill_value="")
        .groupby(cell)["value"]
        for rows in sweeps
    )
    gaps = (new.mean() - old.mean()).dropna()
    has_seeds = ours["seed"].nunique() > 1
    variances = (new.var() + old.var()) / 2 if has_seeds else book.var()
    return {
        "score_gap": gaps.mean(),
        "largest_score_gap": gaps.abs().max(),
        "seed_spread": variances.reindex(gaps.index).mean() ** 0.5,
        "our_cells": new.ngroups,
        "their_cells": old.ngroups,
        "shared_cells": len(gaps),
    }


def seeds(experiment: str, duel: Duel) -> Rows:
    usual, grid = (SIZES_WITHOUT_BFLOAT16 if duel.without_bfloat16 else SIZES)[experiment]
    count, setting = duel.seeds or usual, duel.setting
    command = ["sweep", experiment, "--seeds", str(count)]
    command += [word for pair in grid.items() for word in ("-p", *pair)]
    where = ["--profile", setting.profile, "--device", setting.device]
    metrics, folders = duel.race(lambda _: [*command, *where])
    for whose in ("our", "their"):
        metrics[f"{whose}_seeds_an_hour"] = 3600 * count / metrics[f"{whose}_seconds"]
    if setting.profile != "smoke":  # which leaves no records
        ours, theirs, their_book = (
            read_file(folder / "results" / "measured" / f"{experiment}.csv")
            for folder in (*folders, duel.against.root)
        )
        # 0.3.0 writes its book's rows beside the new ones.
        theirs = theirs[~theirs["commit"].isin(their_book["commit"])]
        devices = {*ours["device"], *theirs["device"]}
        if duel.without_bfloat16 and any("bfloat16" in device for device in devices):
            raise InputError(
                "A version found bfloat16 although it was hidden. Nothing is recorded."
            )
        metrics |= agreement(experiment, ours, theirs)
    yield f"seeds-{experiment}", " ".join(command), metrics


SEEDS = {f"seeds-{experiment}": partial(seeds, experiment) for experiment in SIZES}
