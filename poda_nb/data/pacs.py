"""PACS (Li and others, 2017): seven classes as photographs, paintings, cartoons and sketches."""

import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from poda_nb.data.frames import FileFrame, Flaw, ImageClass
from poda_nb.data.published import Frames, Layout, Step, annotated, roles
from poda_nb.data.published.pinned import NO_LICENCE, Part, Pinned, listed_rows

_CLASSES = ("dog", "elephant", "giraffe", "guitar", "horse", "house", "person")
_DOMAINS = ("photo", "art_painting", "cartoon", "sketch")
_ROWS = listed_rows("pacs_checksums.csv")


def _classed(root: Path, frames: Frames) -> Iterator[FileFrame]:
    for frame in frames:
        if (folder := frame.image.parent).name in _CLASSES:
            yield annotated(frame, ImageClass(_CLASSES.index(folder.name)))
        else:
            yield annotated(frame, Flaw(f"{folder}: label outside the class list."))


def _photographs(held_out: bool, root: Path, frames: Frames) -> Iterator[FileFrame]:
    """A fifth is held out. Its name decides, so that a missing file moves no other one."""
    return (f for f in frames if (zlib.crc32(f.image.stem.encode()) % 5 == 0) == held_out)


def _layout(domain: str, count: int, *choose: Step) -> Layout:
    return Layout(f"{domain}/*", count, ("image classes",), (*choose, _classed))


def _part(domain: str) -> Part:
    checksums = {row["class"]: row["sha256"] for row in _ROWS if row["domain"] == domain}
    return Part(domain, domain, checksums)


PACS = Pinned(
    "Li, Yang, Song and Hospedales (ICCV 2017)",
    NO_LICENCE,
    "9,991 images (about 180 MB) from a third party's copy, or from its authors' archive of the "
    "folder kfold",
    _CLASSES,
    {
        "photo-train": _layout("photo", 1344, partial(_photographs, False)),
        "photo-test": _layout("photo", 326, partial(_photographs, True)),
        "art-painting": _layout("art_painting", 2048),
        "cartoon": _layout("cartoon", 2344),
        "sketch": _layout("sketch", 3929),
    },
    roles(
        targets={name: name for name in ("cartoon", "sketch")},
        target_tune="art-painting",
        source_train="photo-train",
        source_test="photo-test",
    ),
    parts=tuple(map(_part, _DOMAINS)),
    archive_url="https://github.com/MachineLearning2020/Homework3-PACS/archive/"
    "d586a6cf3db84896fb6cc465c7bf51bdaf6d65d8.zip",
)
