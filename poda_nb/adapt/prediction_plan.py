"""Which files a prediction reads, and what it calls their results."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from poda_nb.adapt.video import VIDEO_SUFFIXES
from poda_nb.data.images import IMAGE_SUFFIXES, list_files
from poda_nb.errors import InputError, printable

MASKS, OVERLAYS = "masks", "overlays"


@dataclass(frozen=True)
class Job:
    source: Path
    name: str  # of its results, without an ending
    out: Path
    given_name: str  # its path under the folder that was given

    @property
    def is_video(self) -> bool:
        return self.source.suffix.lower() in VIDEO_SUFFIXES

    @property
    def mask(self) -> Path:
        """A file, or for a video a folder with a file per frame."""
        return self.out / MASKS / (self.name if self.is_video else f"{self.name}.png")

    @property
    def overlay(self) -> Path:
        return self.out / OVERLAYS / f"{self.name}{'.mp4' if self.is_video else '.jpg'}"

    def frame_mask(self, number: int) -> Path:
        return self.mask / f"{number:06}.png"

    def earlier_frame_masks(self) -> list[Path]:
        return sorted(self.mask.glob(f"{'[0-9]' * 6}.png")) if self.is_video else []


def _sources(given: Path, out: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, with its path under what was given."""
    if not os.path.exists(given):  # noqa: PTH110 (Path.exists raises for an overlong name)
        raise InputError(f"There is no image, video or folder {given}.")
    if not given.is_dir():
        yield given, Path(given.name)
        return
    # Results that were written inside the folder are not its inputs.
    results = [out.resolve() / name for name in (MASKS, OVERLAYS, "legend.png")]
    results = [path for path in results if not given.resolve().is_relative_to(path)]
    found = [
        path
        for path in list_files(given, (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES))
        if not any(map(path.resolve().is_relative_to, results))
    ]
    if not found:
        raise InputError(f"{given} holds no images or videos.")
    yield from ((path, path.relative_to(given)) for path in found)


def _on_any_disk(name: Path) -> str:
    """Some file systems ignore case and the form of accents."""
    return unicodedata.normalize("NFC", name.as_posix()).casefold()


def plan_jobs(inputs: Iterable[str | Path], out: Path) -> list[Job]:
    """Results take their input's stem, or its whole name where stems are shared."""
    found = dict(pair for given in inputs for pair in _sources(Path(given).expanduser(), out))
    if not found:
        raise InputError("Give at least one image, video or folder.")
    stems = Counter(_on_any_disk(name.with_suffix("")) for name in found.values())
    # A video's masks make a folder, which its extracted frames may already have.
    folders = {_on_any_disk(name.parent) for name in found.values()}
    jobs: dict[str, Job] = {}
    for source, name in found.items():
        stem = _on_any_disk(name.with_suffix(""))
        if stems[stem] == 1 and not (name.suffix.lower() in VIDEO_SUFFIXES and stem in folders):
            name = name.with_suffix("")
        job = Job(source, name.as_posix(), out, found[source].as_posix())
        if (other := jobs.setdefault(_on_any_disk(name), job)) is not job:
            both = printable(f"{other.source} and {source}")
            raise InputError(
                f"{both} would share their results' name. Rename one, or "
                "give a folder that holds both."
            )
    return list(jobs.values())
