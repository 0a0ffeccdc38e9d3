"""Checking every file of a data set, and saying what it holds."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import pandas as pd

from poda_nb.data.frames import Contents, FileFrame
from poda_nb.data.sample import IGNORE
from poda_nb.data.split import BadFiles, Dataset, Frame, Labels, NotDownloaded, Split
from poda_nb.data.weather import WeatheredFrame
from poda_nb.errors import InputError, printable

_MOST_ROWS = 300


@dataclass
class Census:
    """Counts by class index."""

    split: Split
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    pixels: Counter[int] = field(default_factory=Counter)
    boxes: Counter[int] = field(default_factory=Counter)
    images: Counter[int] = field(default_factory=Counter)
    crowds: int = 0
    image_hashes: set[str] = field(default_factory=set)


def contents_of(frame: Frame) -> Contents:
    if isinstance(frame, WeatheredFrame):
        frame = frame.clear  # the same files and labels, without the cost of the weather
    if isinstance(frame, FileFrame):
        return frame.contents()
    return Contents.of(frame.load(), frame.fingerprint())


def take_census(split: Split) -> Census:
    census = Census(split)
    for contents in split.examine(contents_of):
        census.sizes[contents.size[0], contents.size[1]] += 1
        census.pixels.update(dict(contents.pixels))
        census.boxes.update(dict(contents.boxes))
        census.crowds += contents.crowds
        if contents.image_class is not None:
            census.images[contents.image_class] += 1
        if contents.image_hash:
            census.image_hashes.add(contents.image_hash)
    return census


def for_each_split[Result](dataset: Dataset, work: Callable[[Split], Result]) -> dict[str, Result]:
    """Goes on past a bad split, then raises one error for all. Skips those not downloaded."""
    results, problems, absent = {}, [], []
    for name, split in dataset.splits.items():
        try:
            results[name] = work(split)
        except NotDownloaded as missing:
            absent.append(missing)
        except BadFiles as bad:
            problems += bad.problems
        except InputError as problem:
            problems.append(str(problem))
    if problems:
        raise BadFiles(problems)
    if not results:
        raise absent[0]
    return results


def notes_on(dataset: Dataset, censuses: Mapping[str, Census]) -> Iterator[str]:
    """What was left out, and what else a user should know before trusting a score."""
    yield from dataset.notes
    for name, census in censuses.items():
        if census.split.whole_count not in (None, len(census.split)):
            yield f"A whole download has {census.split.whole_count:,} frames in {name}."
        if census.crowds:
            yield (
                f"Crowds in {name}: {census.crowds:,}. A detector is not trained on them, and what "
                "it finds inside one is not scored."
            )
    if dataset.is_folder and dataset.source_train not in dataset.splits and len(censuses) > 1:
        yield f"To train, choose a split in dataset.yaml, as in `train_on: {next(iter(censuses))}`."
    if not (train := censuses.get(dataset.source_train)):
        return
    unseen = [name for i, name in enumerate(train.split.classes) if not train.pixels[i]]
    if unseen and "masks" in train.split.labels:
        yield f"No mask in {dataset.source_train} has {', '.join(unseen)}."
    for name, census in censuses.items():
        scored = name == dataset.source_test or (dataset.is_folder and name in dataset.targets)
        if scored and (shared := len(train.image_hashes & census.image_hashes)):
            yield f"{shared:,} of the images in {name} are also trained on."
    if train.split.labels and dataset.source_test not in dataset.splits:
        yield "No labelled split is called val or test, so none is scored unless it is named."


def check_for_use(dataset: Dataset, used: Split) -> tuple[str, ...]:
    """Refuses the user's folder if `data check` would, and gives the same notes.

    A named set is large, so only the split in use is looked at, and only for crowds.
    """
    if dataset.is_folder:
        censuses = for_each_split(dataset, take_census)
    else:
        part = replace(used, whole_count=None)  # it may be thinned
        censuses = {used.name: take_census(part)} if "boxes" in used.labels else {}
    return tuple(map(printable, notes_on(dataset, censuses)))


def _counts(census: Census, labels: Labels) -> Counter[int]:
    return {"masks": census.pixels, "boxes": census.boxes, "image classes": census.images}[labels]


def _split_line(census: Census) -> str:
    by_area = sorted(census.sizes, key=lambda size: size[0] * size[1])
    sizes = " to ".join(dict.fromkeys(f"{w}×{h}" for w, h in (by_area[0], by_area[-1])))
    labels = " and ".join(census.split.labels) or "no labels"
    frames = len(census.split)
    return f"{frames:,} frame{'s' if frames > 1 else ''}, {sizes}, {labels}"


def _shares(censuses: Mapping[str, Census], labels: Labels) -> Iterator[str]:
    columns = {}
    for name, census in censuses.items():
        if labels not in census.split.labels:
            continue
        counts, rows = _counts(census, labels), dict(enumerate(census.split.classes))
        if labels == "masks":
            rows[IGNORE] = "(unlabelled)"
        elif objects := set(census.split.objects or ()):
            rows = {index: name for index, name in rows.items() if name in objects}
        total = max(counts.total(), 1)
        cells = {i: f"{counts[i] / total:.1%}" for i in rows}
        if labels != "masks":
            cells = {i: f"{counts[i]:,} ({share})" for i, share in cells.items()}
        columns[name] = pd.Series([cells[i] if counts[i] else "-" for i in rows], [*rows.values()])
    if columns:
        title = {"masks": "Share of pixels", "boxes": "Boxes", "image classes": "Images"}[labels]
        table = pd.DataFrame(columns).to_string(line_width=100, max_rows=_MOST_ROWS)
        yield f"\n{title} by class:\n{table}"


def summarise(dataset: Dataset, censuses: Mapping[str, Census]) -> str:
    lines = [dataset.name]
    for name in dataset.splits:
        line = _split_line(censuses[name]) if name in censuses else "not downloaded"
        lines.append(f"  {name}: {line}")
    for labels in ("masks", "boxes", "image classes"):
        lines += _shares(censuses, labels)
    lines += ["", *(f"Note: {note}" for note in notes_on(dataset, censuses))]
    return printable("\n".join([*lines, "Every file reads correctly."]))
