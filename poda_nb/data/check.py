"""Checking every file of a data set, and counting what it holds."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from poda_nb.data.frames import Contents, FileFrame
from poda_nb.data.split import BadFiles, Dataset, Frame, Split
from poda_nb.errors import InputError

Result = TypeVar("Result")


@dataclass
class Census:
    """Counts by class index."""

    split: Split
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)
    pixels: Counter[int] = field(default_factory=Counter)
    boxes: Counter[int] = field(default_factory=Counter)
    images: Counter[int] = field(default_factory=Counter)
    image_hashes: set[str] = field(default_factory=set)


def _contents(frame: Frame) -> Contents:
    if isinstance(frame, FileFrame):
        return frame.contents()
    return Contents.of(frame.load(), frame.fingerprint())


def take_census(split: Split) -> Census:
    census = Census(split)
    for contents in split.examine(_contents):
        census.sizes[contents.size[0], contents.size[1]] += 1
        census.pixels.update(dict(contents.pixels))
        census.boxes.update(dict(contents.boxes))
        if contents.image_class is not None:
            census.images[contents.image_class] += 1
        if contents.image_hash:
            census.image_hashes.add(contents.image_hash)
    return census


def for_each_split(splits: Iterable[Split], work: Callable[[Split], Result]) -> list[Result]:
    """Goes on past a bad split, and then raises one error for them all."""
    results, problems = [], []
    for split in splits:
        try:
            results.append(work(split))
        except BadFiles as bad:
            problems += bad.problems
        except InputError as missing:
            problems.append(str(missing))
    if problems:
        raise BadFiles(problems)
    return results


def check_split(split: Split) -> str:
    """Raise one InputError that names every bad file; else give the split's fingerprint."""
    return split.fingerprint


def check_dataset(dataset: Dataset) -> None:
    """Raise one InputError that names every bad file of every split."""
    for_each_split(dataset.splits.values(), check_split)
