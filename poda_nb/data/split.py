"""Data sets as named splits of frames that load on demand."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from poda_nb.data.sample import Sample
from poda_nb.errors import unknown


class Frame(Protocol):
    def load(self) -> Sample: ...

    def fingerprint(self) -> str:
        """Changes whenever the content does. Raises InputError if the frame cannot be had."""


@dataclass(frozen=True)
class Split:
    name: str
    classes: tuple[str, ...]
    frames: tuple[Frame, ...]
    simulated: bool = False

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Sample:
        return self.frames[index].load()

    def __iter__(self) -> Iterator[Sample]:
        return (frame.load() for frame in self.frames)

    def thinned(self, count: int | None) -> "Split":
        """At most `count` evenly spaced frames: neighbours in a video are nearly alike."""
        if count is None or count >= len(self):
            return self
        return replace(
            self, frames=tuple(self.frames[i * len(self) // count] for i in range(count))
        )

    @cached_property
    def fingerprint(self) -> str:
        parts = (*self.classes, *(frame.fingerprint() for frame in self.frames))
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


@dataclass(frozen=True)
class Dataset:
    name: str
    splits: Mapping[str, Split]
    # Condition to the split that tests it, here or in another data set ("streets/day-test").
    targets: Mapping[str, str]
    target_tune: str | None = None  # night frames for choosing settings and one-shot methods
    source_train: str = "day-train"
    source_test: str = "day-test"

    def __getitem__(self, split: str) -> Split:
        if split not in self.splits:
            raise unknown(f"{self.name} split", split, self.splits)
        return self.splits[split]

    @property
    def classes(self) -> tuple[str, ...]:
        return self[self.source_train].classes

    def target(self, condition: str) -> str:
        if condition not in self.targets:
            raise unknown(f"{self.name} condition", condition, self.targets)
        return self.targets[condition]
