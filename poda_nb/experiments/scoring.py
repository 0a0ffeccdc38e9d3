"""The scores stage: many runs, with one pass of their shared trunk over each split."""

import subprocess
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from poda_nb.data.sample import Sample
from poda_nb.data.split import Split
from poda_nb.data.views import Views
from poda_nb.distributed import from_every_process, process_count
from poda_nb.engine.keys import SCORING_CODE, Key
from poda_nb.engine.run import Run
from poda_nb.engine.store import Entry
from poda_nb.models.hardware import describe
from poda_nb.models.heads import Features
from poda_nb.progress import progress
from poda_nb.tasks.network import Guide, Network
from poda_nb.tasks.scores import counted, notes_by_run

# Bounds both the memory held and the work lost to an interruption.
_WEIGHTS_PER_PASS = 60_000_000


@cache
def _commit() -> str:
    command = ["git", "describe", "--always", "--dirty", "--exclude=*"]
    clone = Path(__file__).parents[2]
    # An installed copy may lie inside the user's own repository, whose commit is not ours.
    if not (clone / ".git").exists():
        return "unknown"
    try:
        return subprocess.check_output(
            command, cwd=clone, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return "unknown"


def provenance(hardware: str, seconds: float) -> dict[str, object]:
    return {
        "device": hardware,
        "seconds": round(seconds, 1),
        "versions": f"poda-nb {version('poda-nb')}; torch {version('torch')}",
        "commit": _commit(),
    }


def scores_key(run: Run, frames: Split) -> Key:
    settings = run.settings.scoring.model_dump(exclude={"frames"})
    if run.settings.scoring.warp:
        settings |= run.settings.warp.model_dump()
    return Key("scores", settings, [run.model_key], {"frames": frames.fingerprint}, [SCORING_CODE])


def scored_model(run: Run) -> Network:
    return run.model().at_scale(run.settings.scoring.scale)


def _warped(guide: Guide | None, model: Network, sample: Sample) -> Features:
    view = Views.of(sample)
    return model.encode_views(view.resized(model.viewing.sizing.of(view.size)), guide=guide)


def _stores_features(run: Run) -> bool:
    """Whether its trunk is the published one, frozen, and its head reads little of it."""
    return run.settings.views.copies is not None and run.source is None and process_count() == 1


def _pass_of(run: Run, frames: Split) -> object:
    """Runs that agree in this can be scored in one pass."""
    if run.settings.scoring.warp:  # a pass has one warp, and runs that share a model may differ
        return scores_key(run, frames).hash
    if not _stores_features(run):
        return None
    model, embeds = run.settings.model, run.task.heads[run.settings.model.head].embeds
    trunk = (model.backbone, model.dilate, model.precision, run.device)
    return *trunk, embeds, run.sizing, run.settings.scoring.scale


def _score_together(runs: list[Run], frames: Split) -> None:
    first, models = runs[0], [scored_model(run) for run in runs]
    options: dict[str, Any] = {}
    if first.settings.scoring.warp:
        options["encode"] = partial(_warped, first.guide)
    elif _stores_features(first):
        options["encode"] = first.scored_features(models[0], frames)
    found = notes_by_run(models, frames, first.settings.scoring.runs or 1, **options)
    for run, parts in zip(runs, found):
        tensors = {"counts": counted(parts, frames, run.task.scores)}
        if len(parts) > 1:
            rests = (parts[:left_out] + parts[left_out + 1 :] for left_out in range(len(parts)))
            tensors["without_runs"] = torch.stack(
                [counted(r, frames, run.task.scores) for r in rests]
            )
        notes = provenance(describe(run.device, run.dtype), run.trained().notes["seconds"])
        entry = Entry(tensors, notes)
        run.store.get_or_make(scores_key(run, frames), partial(replace, entry))


def _passes(missing: Sequence[tuple[Run, Split]]) -> list[tuple[list[Run], Split]]:
    """Trains each run, and groups those that can be scored in one pass."""
    weights: dict[str, int] = {}
    latest: dict[object, list[Run]] = {}
    passes: list[tuple[list[Run], Split]] = []
    for run, frames in progress(missing, "Runs"):
        model = run.model_key.hash
        if model not in weights:
            weights[model] = sum(tensor.numel() for tensor in run.trained().tensors.values())
        kind = (frames.fingerprint, run.task.name, run.settings.scoring.runs, _pass_of(run, frames))
        held = sum(weights[other.model_key.hash] for other in latest.get(kind, ()))
        if kind not in latest or held + weights[model] > _WEIGHTS_PER_PASS:
            latest[kind] = []
            passes.append((latest[kind], frames))
        latest[kind].append(run)
    return passes


def with_frames(wanted: Sequence[tuple[Run, str]]) -> list[tuple[Run, Split]]:
    """Each run with its test frames. Equal splits are one object, and so fingerprinted once."""
    known: dict[object, Split] = {}
    pairs = []
    for run, name in wanted:
        kind = (id(run.dataset), name, run.task, run.classes, run.settings.scoring.frames)
        if kind not in known:
            known[kind] = run.test_frames(name)
        pairs.append((run, known[kind]))
    return pairs


def score_frames(pairs: Sequence[tuple[Run, Split]]) -> list[tuple[Any, dict[str, object]]]:
    """Each pair's scores, and how they were made. Their `origin` is "computed" or "stored"."""
    # Making every key first finds missing data or weights before any training.
    keys = [scores_key(*pair) for pair in pairs]
    absent = from_every_process([run.store.get(k) is None for k, (run, _) in zip(keys, pairs)])[0]
    missing = {key.hash: pair for key, pair, is_absent in zip(keys, pairs, absent) if is_absent}
    for runs, frames in _passes(list(missing.values())):
        _score_together(runs, frames)

    results = []
    for key, (run, frames) in zip(keys, pairs):
        entry = run.store.get(key)
        assert entry is not None
        about = (frames.classes, len(frames), frames.name, frames.simulated)
        scores = run.task.scores(
            entry.tensors["counts"], *about, run.dataset.scored_classes, run.settings.scoring.scale
        )
        scores = replace(scores, without_runs=tuple(entry.tensors.get("without_runs", ())))
        origin = "computed" if key.hash in missing else "stored"
        results.append((scores, entry.notes | {"origin": origin}))
    return results


def score_all(wanted: Sequence[tuple[Run, str]]) -> list[Any]:
    """The scores of each (run, split). Trains whatever is missing."""
    return [scores for scores, _ in score_frames(with_frames(wanted))]


def score(run: Run, split: str) -> Any:
    return score_all([(run, split)])[0]
