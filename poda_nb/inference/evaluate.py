"""Scoring a saved model, or a user's own module, on a data set."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from poda_nb.config import fields
from poda_nb.data.catalogue import DATASETS, find_split, open_dataset
from poda_nb.data.check import check_for_use
from poda_nb.data.folder.description import WHOLE_FOLDER
from poda_nb.data.frames import FileFrame
from poda_nb.data.split import Dataset, Frame
from poda_nb.engine.keys import digest
from poda_nb.engine.resolve import dataset_of
from poda_nb.engine.run import Run
from poda_nb.engine.saved_model import check_classes, read_model
from poda_nb.errors import InputError
from poda_nb.methods import SOURCE_ONLY
from poda_nb.tasks import TASKS
from poda_nb.tasks.network import Network
from poda_nb.tasks.scores import count_scores


class _Options(fields.Validated):
    frames: fields.Count | None
    scale: fields.TestScale | None


def frame_identity(frame: Frame) -> str:
    """Follows the image's bytes, so renaming or relabelling does not hide a training frame."""
    known = frame.contents().image_hash if isinstance(frame, FileFrame) else frame.fingerprint()
    return digest(known)[:16]


def _held_out_split(dataset: Dataset) -> str:
    """A folder with no splits may be a test set; the model's own record shows whether it is."""
    return WHOLE_FOLDER if list(dataset.splits) == [WHOLE_FOLDER] else dataset.source_test


def evaluate_model(
    model: str | Path | nn.Module,
    dataset: Any,
    split: str | None = None,
    *,
    frames: int | None = None,
    scale: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    task: str | None = None,
) -> Any:
    """Score a model file or a module on `split`, or on at most `frames` evenly spaced frames.

    Frames that a saved model was trained on are scored only if `split` is named. With `scale`,
    the model sees each frame at that multiple of its usual size.
    """
    options = fields.validated(_Options, {"frames": frames, "scale": scale}, "argument")
    saved = None if isinstance(model, nn.Module) else read_model(model)
    data = dataset_of(dataset)
    name = _held_out_split(data) if split is None else split
    averaged, training = data.scored_classes, set()
    if saved:
        saved.require(task)
        network, training = saved.model(device, precision), set(saved.card.training_frames)
        if (source := saved.card.settings.get("dataset")) in DATASETS:
            averaged = open_dataset(source).scored_classes
    elif isinstance(model, Network):
        network = model.eval()
    else:
        scored_as_source = replace(data, source_train=name.rpartition("/")[2])
        own = {"task": task or "segment", "device": device, "precision": precision}
        network = Run(
            source=model, dataset=scored_as_source, method=SOURCE_ONLY, **own
        ).new_network()
    kind = next(kind for kind in TASKS.values() if isinstance(network, kind.network))

    chosen = find_split(data, name, kind.labels).thinned(options.frames)
    notes = check_for_use(data, chosen)
    scored = kind.labelled(chosen, network.classes)
    check_classes(network.classes, scored.classes, data.name)
    seen = sum(identity in training for identity in chosen.examine(frame_identity))
    if seen and split is None:
        raise InputError(
            f"The model was trained on {seen:,} of the {len(scored):,} frames of {name!r}, so its "
            f"score there would flatter it. Keep other frames in val/, or pass --split {name}."
        )
    (counts,) = count_scores([network.at_scale(options.scale)], scored, kind.scores)
    scores = kind.scores(
        counts,
        scored.classes,
        len(scored),
        name,
        scored.simulated,
        averaged,
        options.scale,
        seen,
        notes,
    )
    if math.isnan(scores.metrics[scores.headline]):
        raise InputError(f"The split {name!r} has no {scores.of_what} to score.")
    return scores
