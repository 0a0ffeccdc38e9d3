"""Scoring a saved model on a data set."""

import math
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from poda_nb.adapt.box_scores import BoxScores
from poda_nb.adapt.scores import ClassScores, Scores
from poda_nb.adapt.tasks import TASKS, evaluate, labelled_for
from poda_nb.data.catalogue import find_split, open_dataset
from poda_nb.data.check import check_for_use
from poda_nb.data.folder import WHOLE_FOLDER
from poda_nb.data.frames import FileFrame
from poda_nb.data.split import Dataset, Frame, with_classes
from poda_nb.errors import InputError
from poda_nb.experiments.store import digest
from poda_nb.models.saved_model import read_model
from poda_nb.settings import fields


@dataclass(frozen=True)
class _Circumstances:
    split: str
    simulated: bool
    trained_on: int  # how many of the frames the model was trained on
    notes: tuple[str, ...]  # as `poda-nb data check` prints them


@dataclass(frozen=True)
class Evaluation(_Circumstances, Scores):
    @property
    def lines(self) -> list[tuple[str, float]]:
        """The scores as `poda-nb evaluate` prints them."""
        return [*self.iou.items(), ("mIoU", self.miou)]


@dataclass(frozen=True)
class BoxEvaluation(_Circumstances, BoxScores):
    @property
    def lines(self) -> list[tuple[str, float]]:
        by_class = [(f"AP50 {name}", value) for name, value in self.ap50.items()]
        means = [(n.replace("map", "mAP").replace("/", " "), v) for n, v in self.metrics.items()]
        return by_class + [line for line in means if line[0].startswith("mAP")]


@dataclass(frozen=True)
class ClassEvaluation(_Circumstances, ClassScores):
    @property
    def lines(self) -> list[tuple[str, float]]:
        return [*self.class_accuracy.items(), ("accuracy", self.accuracy)]


_EVALUATIONS: dict[str, Any] = {
    "segment": Evaluation,
    "detect": BoxEvaluation,
    "classify": ClassEvaluation,
}


class _Options(fields.Validated):
    frames: fields.Count | None


def frame_identity(frame: Frame) -> str:
    """Follows the image's bytes, so renaming or relabelling does not hide a training frame."""
    known = frame.contents().image_hash if isinstance(frame, FileFrame) else frame.fingerprint()
    return digest(known)[:16]


def check_classes(of_model: tuple[str, ...], of_data: tuple[str, ...], data: str) -> None:
    for index, (ours, theirs) in enumerate(zip_longest(of_model, of_data)):
        if ours != theirs:
            raise InputError(
                f"{data} does not have the model's classes. The model has {len(of_model)} and the "
                f"data {len(of_data)}; class {index} is {ours!r} in the model and {theirs!r} in "
                f"the data. The model's are, in order: {', '.join(of_model)}. Give a folder "
                "those in its class list, and put any others under `ignore` in dataset.yaml."
            )


def _held_out_split(dataset: Dataset) -> str:
    """A folder with no splits may be a test set; the model's own record shows whether it is."""
    return WHOLE_FOLDER if list(dataset.splits) == [WHOLE_FOLDER] else dataset.source_test


def evaluate_model(
    model: str | Path,
    dataset: str | Path,
    split: str | None = None,
    *,
    frames: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    task: str | None = None,
) -> Any:
    """Score the model file on `split`, or on at most `frames` evenly spaced frames of it.

    Frames that the model was trained on are scored only if `split` is named.
    """
    frames = fields.validated(_Options, {"frames": frames}, "argument").frames
    saved, data = read_model(model), open_dataset(dataset)
    name = _held_out_split(data) if split is None else split
    saved.require(task)
    task = saved.card.architecture.task
    chosen = find_split(data, name, TASKS[task].labels).thinned(frames)
    notes = check_for_use(data, chosen)
    scored = with_classes(labelled_for(task, chosen, saved.card.classes), saved.card.classes)
    check_classes(saved.card.classes, scored.classes, data.name)

    training = set(saved.card.training_frames)
    seen = sum(identity in training for identity in chosen.examine(frame_identity))
    if seen and split is None:
        raise InputError(
            f"The model was trained on {seen:,} of the {len(scored):,} frames of {name!r}, so its "
            f"score there would flatter it. Keep other frames in val/, or pass --split {name}."
        )
    (scores,) = evaluate([saved.model(device, precision)], scored, task)
    if math.isnan(scores.metrics[TASKS[task].headline]):
        lacking = "box of the model's classes" if task == "detect" else "labelled pixel"
        raise InputError(f"The split {name!r} has no {lacking} to score.")
    circumstances = {"split": name, "simulated": scored.simulated, "trained_on": seen}
    return _EVALUATIONS[task](**vars(scores), **circumstances, notes=notes)
