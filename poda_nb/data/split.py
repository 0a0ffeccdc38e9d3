"""Data sets as named splits of frames that load on demand."""

import hashlib
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, Protocol

import torch

from poda_nb.data.legend import Legend
from poda_nb.data.sample import IGNORE, Colour, Sample
from poda_nb.errors import InputError, printable, unknown
from poda_nb.progress import progress

Labels = Literal["masks", "boxes", "image classes"]
# The shares of a Cityscapes frame that hold artefacts, above, and the car's bonnet, below.
BONNET_ROWS = (15 / 512, 120 / 512)
# Each holds a decoded frame in memory.
_MOST_THREADS = 8


class Frame(Protocol):
    def load(self) -> Sample: ...

    def fingerprint(self) -> str:
        """Changes whenever the content does. Raises InputError if the frame cannot be had."""


def _thread_count() -> int:
    return min(torch.get_num_threads(), _MOST_THREADS)


class NotDownloaded(InputError):
    """None of a split is there. People often download only the splits that they need."""


class BadFiles(InputError):
    def __init__(self, problems: Sequence[str]) -> None:
        self.problems = list(dict.fromkeys(problems))
        count = f"{len(self.problems):,} problem{'s' if len(self.problems) > 1 else ''}"
        super().__init__(printable("\n  ".join([f"{count} in the data:", *self.problems])))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.problems,)


class ListedOnUse(Sequence[Frame]):
    """Frames that are looked for only when needed, so a data set opens without its files."""

    def __init__(self, find: Callable[[], Sequence[Frame]]) -> None:
        self._find = find

    @cached_property
    def _frames(self) -> Sequence[Frame]:
        return self._find()

    def __len__(self) -> int:
        return len(self._frames)

    def __getitem__(self, index: Any) -> Any:
        return self._frames[index]


@dataclass(frozen=True)
class Split:
    name: str
    classes: tuple[str, ...]
    frames: Sequence[Frame]
    simulated: bool = False
    labels: tuple[Labels, ...] = ("masks",)  # none for bare images
    whole_count: int | None = None  # frames in a whole download of a published set
    objects: tuple[str, ...] | None = None  # the classes of its boxes, where masks have more

    def __len__(self) -> int:
        return len(self.frames)

    def __getitem__(self, index: int) -> Sample:
        return self.frames[index].load()

    def __iter__(self) -> Iterator[Sample]:
        return (frame.load() for frame in self.frames)

    def read_ahead(self) -> Iterator[Sample]:
        """The samples in order, each decoded while the ones before it are in use."""
        threads = _thread_count()
        with ThreadPoolExecutor(threads) as pool:
            waiting: deque[Future[Sample]] = deque()
            for frame in self.frames:
                waiting.append(pool.submit(frame.load))
                if len(waiting) > threads:
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)

    def thinned(self, count: int | None) -> "Split":
        """At most `count` evenly spaced frames: neighbours in a video are nearly alike."""
        if count is None or count >= len(self):
            return self
        return replace(
            self, frames=tuple(self.frames[i * len(self) // count] for i in range(count))
        )

    def require(self, labels: Labels) -> None:
        if labels not in self.labels:
            held = " and ".join(self.labels) or "only images"
            raise InputError(f"This task needs {labels}, and the split {self.name!r} has {held}.")

    def examine[Finding](self, look: Callable[[Frame], Finding]) -> Iterator[Finding]:
        """`look` at every frame in order, then raise one error for all that it refused."""

        def attempt(frame: Frame) -> Finding | InputError:
            try:
                return look(frame)
            except InputError as problem:
                # A new error, since the traceback would keep the decoded frame alive.
                return InputError(str(problem))

        problems = []
        pool = ThreadPoolExecutor(_thread_count())
        try:
            findings = pool.map(attempt, list(self.frames))
            for finding in progress(findings, f"Checking {self.name}", len(self)):
                if isinstance(finding, InputError):
                    problems += str(finding).splitlines()
                else:
                    yield finding
        finally:
            pool.shutdown(cancel_futures=True)  # so that Ctrl-C need not wait for the rest
        if problems:
            raise BadFiles(problems)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content. Making it checks every frame, and names all the bad files."""
        parts = (*self.classes, *self.examine(lambda frame: frame.fingerprint()))
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()


@dataclass(frozen=True)
class _ChangedFrame:
    inner: Frame
    change: Callable[[Sample], Sample]
    meaning: str

    def load(self) -> Sample:
        return self.change(self.inner.load())

    def fingerprint(self) -> str:
        return f"{self.inner.fingerprint()} {self.meaning}"


def changed(split: Split, change: Callable[[Sample], Sample], meaning: str) -> Split:
    """Applies `change` to each frame as it loads. `meaning` stands for it in fingerprints."""
    return replace(split, frames=tuple(_ChangedFrame(f, change, meaning) for f in split.frames))


def _unlabelled(sample: Sample) -> Sample:
    blank = torch.zeros_like(sample.label)
    return Sample(sample.name, sample.image, blank, vanishing_point=sample.vanishing_point)


def without_labels(split: Split) -> Split:
    """Every label reads 0, so that none can leak, and padding can still be told apart."""
    return replace(changed(split, _unlabelled, "unlabelled"), labels=())


def _renumbered(places: tuple[int, ...], sample: Sample) -> Sample:
    if sample.image_class is not None:
        return replace(sample, image_class=places[sample.image_class])
    table = torch.full((IGNORE + 1,), IGNORE, dtype=torch.uint8)
    table[: len(places)] = torch.tensor(places)
    label = table[sample.label.long()]
    return Sample(sample.name, sample.image, label, vanishing_point=sample.vanishing_point)


def with_classes(split: Split, classes: tuple[str, ...]) -> Split:
    """Its masks or image classes, numbered as in `classes` if that names them all.

    A test folder may lack some of a model's classes, or have them in another order.
    """
    found = Legend.counting(classes).indices_of(split.classes)
    places = tuple(place for name in split.classes if (place := found.get(name)) is not None)
    if split.classes == classes or len(places) < len(split.classes):
        return split
    meaning = hashlib.sha256(repr(places).encode()).hexdigest()
    return replace(changed(split, partial(_renumbered, places), meaning), classes=classes)


@dataclass(frozen=True)
class Dataset:
    name: str
    splits: Mapping[str, Split]
    # Condition to the split that tests it, here or in another data set ("streets/day-test").
    targets: Mapping[str, str]
    target_tune: str | None = None  # night frames for choosing settings and one-shot methods
    source_train: str = "day-train"
    source_test: str = "day-test"  # a user's folder may lack either
    colours: tuple[Colour, ...] | None = None
    notes: tuple[str, ...] = ()  # oddities that do not stop a run
    # Condition to unlabelled images of it, never its test frames. `target_tune` serves night.
    unlabelled: Mapping[str, str] = field(default_factory=dict)
    # Condition to the split that tests a detector, where that is not the one in `targets`.
    box_targets: Mapping[str, str] = field(default_factory=dict)
    # Conditions that this set's training frames do not suit, each with the set that does.
    other_sources: Mapping[str, str] = field(default_factory=dict)
    true_boxes_in: str | None = None  # a synthetic set that has the drawn boxes which this lacks
    scored_classes: tuple[str, ...] | None = None  # what means cover, for a model trained here
    # The shares of a frame's height, at the top and bottom, whose pseudo-labels are dropped.
    unreliable_rows: tuple[float, float] = (0.0, 0.0)
    is_made_up: bool = False  # we draw or paint it ourselves, so it teaches and gives no verdict
    version: str = ""  # changes whenever the frames that it generates do

    def __getitem__(self, split: str) -> Split:
        if split not in self.splits and split in (self.source_train, self.source_test):
            use = "train" if split == self.source_train else "score"
            example = list(self.splits)[0 if use == "train" else -1]
            remedy = f" Choose one in dataset.yaml, as in `{use}_on: {example}`."
            raise InputError(
                f"{self.name} has no {split!r} split to {use} on. It has: {', '.join(self.splits)}."
                + remedy * (self.is_folder and len(self.splits) > 1)
            )
        if split not in self.splits:
            raise unknown(f"{self.name} split", split, self.splits)
        return self.splits[split]

    @property
    def is_folder(self) -> bool:
        """Whether it is the user's own, and so named by its path."""
        return Path(self.name).is_absolute()

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of its masks. For boxes or whole images, ask a split."""
        first = next(iter(self.splits.values()))
        split = next((s for s in self.splits.values() if "masks" in s.labels), first)
        split.require("masks")
        return split.classes

    def target(self, condition: str) -> str:
        if other := self.other_sources.get(condition):
            raise InputError(
                f"{self.name} is not the source for {condition!r}. Set 'dataset' to {other}."
            )
        if condition not in self.targets:
            raise unknown(f"{self.name} condition", condition, self.targets)
        return self.targets[condition]
