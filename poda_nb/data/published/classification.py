"""Photographs of 200 bird species, and paintings of the same species."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path, PurePosixPath

from poda_nb.data.frames import FileFrame, Flaw, ImageClass
from poda_nb.data.published import (
    Frames,
    Layout,
    Published,
    annotated,
    chosen,
    locate,
    read_rows,
    roles,
)

# Named by number, which both sets' folders share, so that they open without their files.
_SPECIES = tuple(f"species {number:03}" for number in range(1, 201))


def _half(training: bool, root: Path, frames: Frames) -> Iterator[FileFrame]:
    """CUB numbers its images in one file, and flags the numbers for training in another."""
    listing = locate(root, "images.txt")
    flags = read_rows(locate(root, "train_test_split.txt"))
    numbers = {row[0] for row in flags if row[-1] == str(int(training))}
    stems = (PurePosixPath(row[-1]).stem for row in read_rows(listing) if row[0] in numbers)
    return chosen(stems, frames, listing)


def _species(root: Path, frames: Frames) -> Iterator[FileFrame]:
    """The class is the number that begins the folder's name, as in `001.Black_footed_Albatross`."""
    for frame in frames:
        number = frame.image.parent.name.partition(".")[0]
        if number.isdecimal() and 1 <= int(number) <= len(_SPECIES):
            yield annotated(frame, ImageClass(int(number) - 1))
        else:
            yield annotated(frame, Flaw(f"{frame.image.parent}: label outside the class list."))


def _photographs(training: bool, count: int) -> Layout:
    return Layout("images/*", count, ("image classes",), (partial(_half, training), _species))


CUB = Published(
    "Wah, Branson, Welinder, Perona and Belongie (2011)",
    "Non-commercial research and education; the photographers keep their copyright.",
    "CUB_200_2011.tgz from data.caltech.edu/records/65de6-vp158",
    _SPECIES,
    {"train": _photographs(True, 5994), "test": _photographs(False, 5794)},
    roles(targets={"painting": "cub-paintings/test"}, source_test="test"),
)
CUB_PAINTINGS = Published(
    "Wang, Chen, Wang, Long and Wang (CVPR 2020)",
    "We found no licence text. Ask its authors before any use but research.",
    "CUB-200-Paintings from the authors of github.com/thuml/PAN",
    _SPECIES,
    {"test": Layout("*", 3047, ("image classes",), (_species,))},
    roles(source_test="test"),
)
