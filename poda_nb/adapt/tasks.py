"""The three tasks, each as its loss and its metric, and scoring on any of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from poda_nb.adapt.box_scores import BoxScores, average_precisions
from poda_nb.adapt.classify import classification_loss, observe_class
from poda_nb.adapt.detect import detection_loss, observe_boxes
from poda_nb.adapt.loop import Loss
from poda_nb.adapt.scores import ClassScores, Scores
from poda_nb.adapt.segment import observe_pixels, segmentation_loss
from poda_nb.data.objects import for_detection
from poda_nb.data.sample import Sample
from poda_nb.data.split import Labels, Split
from poda_nb.distributed import from_every_process, process_count, process_number
from poda_nb.models.heads import Features
from poda_nb.models.network import Network
from poda_nb.progress import progress

Encode = Callable[[Network, Sample], Features]


@dataclass(frozen=True)
class Task:
    labels: Labels
    loss: Loss
    # What is noted of one frame. The notes of several frames are joined with +.
    observe: Callable[[Any, Features, Sample], Any]
    summarise: Callable[[Any, int], Tensor]  # the joined notes, and the number of classes
    scores: Callable[[Tensor, tuple[str, ...], int], Any]
    headline: str  # the metric that tables show


def _as_counted(confusion: Tensor, classes: int) -> Tensor:
    return confusion


TASKS = {
    "segment": Task("masks", segmentation_loss, observe_pixels, _as_counted, Scores, "miou"),
    "detect": Task("boxes", detection_loss, observe_boxes, average_precisions, BoxScores, "map50"),
    "classify": Task(
        "image classes", classification_loss, observe_class, _as_counted, ClassScores, "accuracy"
    ),
}


def labelled_for(task: str, split: Split, classes: Sequence[str]) -> Split:
    """The split with the labels that the task is scored against."""
    if task == "detect":
        return for_detection(split, classes)
    split.require(TASKS[task].labels)
    return split


def _encode(model: Network, sample: Sample) -> Features:
    return model.encode(sample.image[None])


def _joined(total: Any, notes: Any) -> Any:
    if total is None or notes is None:
        return notes if total is None else total
    total += notes
    return total


@torch.no_grad()
def evaluate(
    models: Sequence[Network], split: Split, task: str = "segment", encode: Encode = _encode
) -> list[Any]:
    """Score at each image's own size. Models that share a trunk share its pass over a frame."""
    kind = TASKS[task]
    count, number, processes = len(split), process_number(), process_count()
    own = range(count * number // processes, count * (number + 1) // processes)
    totals: list[Any] = [None] * len(models)
    frames = replace(split, frames=[split.frames[index] for index in own])
    for sample in progress(frames.read_ahead(), f"Scoring {split.name}", len(own)):
        encoded = {}
        for place, model in enumerate(models):
            shared = (model.trunk, model.viewing)
            if shared not in encoded:
                encoded[shared] = encode(model, sample)
            totals[place] = _joined(totals[place], kind.observe(model, encoded[shared], sample))

    results = []
    for total in totals:
        whole = None
        for part in from_every_process(total.cpu() if isinstance(total, Tensor) else total):
            whole = _joined(whole, part)
        results.append(kind.scores(kind.summarise(whole, len(split.classes)), split.classes, count))
    return results
