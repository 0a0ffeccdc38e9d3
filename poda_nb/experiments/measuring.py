"""From trials to rows of the records."""

from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd
import pooch

from poda_nb.data.catalogue import DATASETS, find_split
from poda_nb.data.check import contents_of
from poda_nb.data.frames import FileFrame
from poda_nb.data.split import Frame, Split
from poda_nb.data.weather import WeatheredFrame
from poda_nb.engine.keys import digest
from poda_nb.engine.run import Run
from poda_nb.experiments.probes import PROBES, probe
from poda_nb.experiments.records import arranged
from poda_nb.experiments.scoring import score_frames, with_frames
from poda_nb.experiments.trial import Trial
from poda_nb.methods.style_bank import TARGET_PHOTO

PARTIAL = "partial-"


def _identity(frame: Frame) -> object:
    """Its image's bytes and a count of its labels, which no change to a reader's code moves."""
    if not isinstance(getattr(frame, "clear", frame), FileFrame):
        return frame.fingerprint()
    found = contents_of(frame)
    weather = frame.fingerprint().split()[1:] if isinstance(frame, WeatheredFrame) else None
    return found.image_hash, found.pixels, sorted(found.boxes), found.image_class, weather


class FrameMarks:
    """The records' `fingerprint`: a hash of the frames that a score was trained and taken on."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], str] = {}

    def of(self, run: Run, split: str) -> str:
        tested = find_split(run.dataset, split, run.task.labels)
        parts = [(split, tested, run.settings.scoring.frames)]
        for stage in run.stages:
            parts.append(("source", stage.whole_source, stage.settings.frames.count))
            if (targets := stage.method.targets(stage)) is not None:
                parts.append((stage.in_effect.get("target_split") or "target", targets, None))
        marks = [self._of_split(run, *part) for part in parts]
        is_partial = any(part.whole_count not in (None, len(part)) for _, part, _ in parts)
        # A photograph that is not one of those frames.
        if (photo := run.used_settings().get("photo")) and photo != TARGET_PHOTO:
            marks.append(pooch.file_hash(Path(photo).expanduser()))
        return f"{PARTIAL if is_partial else 'f'}{digest([*dict.fromkeys(marks)])[:12]}"

    def _of_split(self, run: Run, role: str, split: Split, count: int | None) -> str:
        asked = (run.dataset.name, role, split.name, count)
        if asked not in self._known:
            used, is_named = split.thinned(count), run.dataset.name in DATASETS
            self._known[asked] = (
                digest([*used.examine(_identity)]) if is_named else used.fingerprint
            )
        return self._known[asked]


def measure(
    name: str,
    trials: Sequence[Trial],
    metrics: Collection[str] = (),
    marks: FrameMarks | None = None,
) -> pd.DataFrame:
    """Score the trials in this process, by those metrics or else by all of their task's.

    Only the stages that the store lacks are computed.
    """
    cells = [(trial, split) for trial in trials for split in trial.splits]
    pairs = with_frames([(trial.run, split) for trial, split in cells])
    marks, rows = marks or FrameMarks(), []
    for (trial, split), (run, frames), (scores, notes) in zip(cells, pairs, score_frames(pairs)):
        found = scores.metrics | scores.resampled
        for extra in filter(PROBES.__contains__, metrics):
            found |= probe(extra, run, frames)
        shared = {"experiment": name, "split": split, **trial.described(), **notes}
        shared |= {"images": scores.images, "fingerprint": marks.of(run, split)}
        rows += [
            shared | {"metric": metric, "value": round(value, 3)}
            for metric, value in found.items()
            if not metrics or metric.partition("/")[0] in metrics
        ]
    return arranged(pd.DataFrame(rows))
