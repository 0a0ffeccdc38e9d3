"""Published sets whose every file is known, so that a script can download and verify them."""

import csv
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from importlib.resources import files
from pathlib import Path

import pooch

from poda_nb.data.frames import Annotation
from poda_nb.data.images import list_images
from poda_nb.data.published import Layout, Published, label_files, named
from poda_nb.data.split import Labels

NO_LICENCE = "We found no licence text. Ask its authors before any use but research."
Rows = list[dict[str, str]]


def checksum(path: Path) -> str:
    """A file's SHA-256. For a folder, that of its images' own SHA-256 and names, a line each."""
    if path.is_file():
        return pooch.file_hash(path)
    images = list_images(path)
    lines = (f"{checksum(image)}  {image.relative_to(path).as_posix()}\n" for image in images)
    return hashlib.sha256("".join(lines).encode()).hexdigest()


@dataclass(frozen=True)
class Part:
    """One folder of a set."""

    folder: str  # its name in the set's own folder
    found_at: str  # its place in an archive, as a pattern
    checksums: Mapping[str, str]  # of the files or folders in it that are used
    url: str = ""  # where its files are, unless the set comes as one archive

    def lacking(self, folder: Path, checked: bool = True) -> list[str]:
        """What `folder` does not hold, or holds in another form."""
        return [
            name
            for name, expected in self.checksums.items()
            if not (folder / name).exists() or (checked and checksum(folder / name) != expected)
        ]


@dataclass(frozen=True)
class Pinned(Published):
    parts: tuple[Part, ...] = ()
    archive_url: str = ""  # a zip file that holds every part


def listed_rows(file: str) -> Rows:
    """The rows of a committed list of checksums."""
    return list(
        csv.DictReader(files("poda_nb.data").joinpath(file).read_text("utf-8").splitlines())
    )


def listed_checksums(rows: Rows, column: str, suffix: str) -> dict[str, str]:
    return {row["name"] + suffix: row[column] for row in rows}


def listed_layouts(
    rows: Rows, labels: Labels, suffix: str, read: Callable[[Path], Annotation]
) -> dict[str, Layout]:
    """Each split of the list, with its frames in images/ and their label files in labels/."""
    splits: dict[str, list[str]] = {}
    for row in rows:
        splits.setdefault(row["split"], []).append(row["name"])
    annotate = partial(label_files, f"labels/*{suffix}", read)
    return {
        split: Layout("images/*", len(names), (labels,), (partial(named, names), annotate))
        for split, names in splits.items()
    }
