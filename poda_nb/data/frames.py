"""A frame on disk: an image file and its annotations, checked once until they change."""

import hashlib
import json
import sqlite3
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import pooch
import torch

from poda_nb.data.images import read_image, read_oriented
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.errors import InputError
from poda_nb.locations import store_folder

# Raise this when a reader comes to give other pixels or labels for the same file.
READER_VERSION = 2
# File times are coarse: a file this fresh could change again and keep them.
SETTLING_SECONDS = 2.0


def _file_state(path: Path) -> tuple[str, int, int, int]:
    try:
        status = path.stat()
    except OSError as failure:
        raise InputError(f"{path}: {failure.strerror}.") from None
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _execute(statement: str, *values: str) -> Any:
    path = store_folder() / "checked.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, answer TEXT)")
            return database.execute(statement, values).fetchone()
    except (OSError, sqlite3.Error) as failure:
        raise InputError(
            f"{path} cannot be used: {failure}. Delete it, or set PODA_NB_CACHE to another folder."
        ) from failure


def remembered(question: str, files: Sequence[Path], work: Callable[[], Any]) -> Any:
    """The result of `work`, as JSON types, kept until the files change. A failure is not kept."""
    states = [_file_state(path) for path in files]
    settled = all(time.time() - state[3] / 1e9 > SETTLING_SECONDS for state in states)
    key = hashlib.sha256(json.dumps([READER_VERSION, question, states]).encode()).hexdigest()
    if row := _execute("SELECT answer FROM known WHERE key = ?", key):
        return json.loads(row[0])
    answer = json.dumps(work())
    if settled:
        _execute("INSERT OR REPLACE INTO known VALUES (?, ?)", key, answer)
    return json.loads(answer)


class Annotation(Protocol):
    @property
    def path(self) -> Path | None:
        """The file that annotates this frame alone, if there is one."""

    @property
    def meaning(self) -> str:
        """Everything besides that file's bytes that decides the labels."""

    def read(self) -> object:
        """Raises InputError if the annotation is bad in itself."""

    def annotate(self, sample: Sample, image: Path) -> Sample: ...


@dataclass(frozen=True)
class Contents:
    """What a frame holds, as (class index, count) pairs."""

    fingerprint: str
    size: tuple[int, int]  # width, height
    pixels: list[tuple[int, int]]
    boxes: list[tuple[int, int]]
    image_class: int | None
    crowds: int
    image_hash: str | None = None

    @classmethod
    def of(cls, sample: Sample, fingerprint: str) -> "Contents":
        counts = torch.bincount(sample.label.flatten()).tolist()
        boxes = Counter([] if sample.box_classes is None else sample.box_classes.tolist())
        pixels = [(index, count) for index, count in enumerate(counts) if count]
        height, width = sample.label.shape
        crowds = 0 if sample.crowds is None else len(sample.crowds)
        size = width, height
        return cls(fingerprint, size, pixels, list(boxes.items()), sample.image_class, crowds)


@dataclass(frozen=True)
class FileFrame:
    name: str
    image: Path
    annotations: tuple[Annotation, ...] = ()

    @property
    def files(self) -> list[Path]:
        return [self.image, *(note.path for note in self.annotations if note.path)]

    def load(self) -> Sample:
        pixels, orientation = read_oriented(self.image)
        blank = torch.full_like(pixels[0], IGNORE)
        sample = Sample(self.name, pixels, blank, orientation=orientation)
        for annotation in self.annotations:
            sample = annotation.annotate(sample, self.image)
        return sample

    def fingerprint(self) -> str:
        return self.contents().fingerprint

    def contents(self) -> Contents:
        meaning = repr([(type(note).__name__, note.meaning) for note in self.annotations])

        def decode() -> dict[str, object]:
            sample = self.load()
            hashes = [pooch.file_hash(path) for path in self.files]
            fingerprint = hashlib.sha256(repr([READER_VERSION, meaning, hashes]).encode())
            contents = Contents.of(sample, fingerprint.hexdigest())
            return asdict(replace(contents, image_hash=hashes[0]))

        try:
            return Contents(**remembered(meaning, self.files, decode))
        except InputError as first:
            raise InputError("\n".join(self._problems_of_each_file()) or str(first)) from None

    def _problems_of_each_file(self) -> list[str]:
        """Loading stops at a bad image, and its mask may be bad too."""
        problems = []
        readers: list[Callable[[], object]] = [note.read for note in self.annotations]
        readers.insert(0, partial(read_image, self.image))
        for read in readers:
            try:
                read()
            except InputError as problem:
                problems.append(str(problem))
        return problems


@dataclass(frozen=True)
class Flaw:
    """Stands in for a frame or annotation that is missing or ambiguous, so checks can name it."""

    meaning: str
    path: None = None

    def read(self) -> Sample:
        raise InputError(self.meaning)

    def load(self) -> Sample:
        return self.read()

    def fingerprint(self) -> str:
        raise InputError(self.meaning)

    def annotate(self, sample: Sample, image: Path) -> Sample:
        return self.read()


@dataclass(frozen=True)
class ImageClass:
    index: int
    path: None = None

    @property
    def meaning(self) -> str:
        return str(self.index)

    def read(self) -> int:
        return self.index

    def annotate(self, sample: Sample, image: Path) -> Sample:
        return replace(sample, image_class=self.index)
