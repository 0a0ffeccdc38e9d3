"""Checking every file of a data set, and counting what it holds."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

from poda_nb.data.frames import Contents, FileFrame
from poda_nb.data.split import BadFiles, Dataset, Frame, NotDownloaded, Split
from poda_nb.data.weather import WeatheredFrame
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
    if isinstance(frame, WeatheredFrame):
        frame = frame.clear  # the same files and labels, without the cost of the weather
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


def for_each_split(dataset: Dataset, work: Callable[[Split], Result]) -> dict[str, Result]:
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


def check_split(split: Split) -> str:
    """Raise one InputError that names every bad file; else give the split's fingerprint."""
    return split.fingerprint


def check_dataset(dataset: Dataset) -> None:
    """Raise one InputError that names every bad file of every split."""
    for_each_split(dataset, check_split)
