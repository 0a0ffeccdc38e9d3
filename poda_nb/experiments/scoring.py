"""The scores stage: many runs, with one pass of their shared trunk over each split."""

import subprocess
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path

from poda_nb.adapt.segment import Scores, evaluate
from poda_nb.experiments.run import Run
from poda_nb.experiments.store import Entry, Key
from poda_nb.models.hardware import describe
from poda_nb.progress import progress

# Bounds both the memory held and the work lost to an interruption.
_WEIGHTS_PER_PASS = 30_000_000


@cache
def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=Path(__file__).parent, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def _provenance(run: Run) -> dict[str, object]:
    return {
        "device": describe(run.device, run.dtype),
        "seconds": round(run.trained().notes["seconds"], 1),
        "versions": f"poda-nb {version('poda-nb')}; torch {version('torch')}",
        "commit": _commit(),
    }


def _key(run: Run, split: str) -> Key:
    return Key("scores", {"model": run.model_key.hash, "data": run.test_frames(split).fingerprint})


def _score_together(runs: list[Run], split: str) -> None:
    scores = evaluate([run.model() for run in runs], runs[0].test_frames(split))
    for run, result in zip(runs, scores):
        entry = Entry({"confusion": result.confusion}, _provenance(run))
        run.store.get_or_make(_key(run, split), lambda: entry)  # noqa: B023


def score_all(wanted: Sequence[tuple[Run, str]]) -> list[tuple[Scores, dict[str, object]]]:
    """The scores of each (run, split), with how they were made. Trains whatever is missing."""
    # Making every key first finds missing data or weights before any training.
    keys = [_key(run, split) for run, split in wanted]
    missing = {k.hash: (run, s) for k, (run, s) in zip(keys, wanted) if run.store.get(k) is None}

    passes: dict[tuple[str, str], list[list[Run]]] = {}
    for run, split in progress(missing.values(), "Runs"):
        weights = sum(tensor.numel() for tensor in run.trained().tensors.values())
        groups = passes.setdefault((split, run.test_frames(split).fingerprint), [[]])
        if groups[-1] and weights * (len(groups[-1]) + 1) > _WEIGHTS_PER_PASS:
            groups.append([])
        groups[-1].append(run)
    for (split, _), groups in passes.items():
        for runs in groups:
            _score_together(runs, split)

    results = []
    for key, (run, split) in zip(keys, wanted):
        entry, frames = run.store.get(key), run.test_frames(split)
        assert entry is not None
        results.append(
            (Scores(entry.tensors["confusion"], frames.classes, len(frames)), entry.notes)
        )
    return results


def score(run: Run, split: str) -> Scores:
    return score_all([(run, split)])[0][0]
