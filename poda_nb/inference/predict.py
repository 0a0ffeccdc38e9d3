"""Running a saved model over images and videos, one frame in memory at a time."""

import csv
import os
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from poda_nb.data.folder.files import CLASS_LIST, LEGEND, MASKS, OVERLAYS, TABLE
from poda_nb.data.images import is_picture, list_files, list_images, read_image
from poda_nb.data.sample import Colour
from poda_nb.data.split import BadFiles
from poda_nb.engine.saved_model import read_model
from poda_nb.errors import InputError, printable
from poda_nb.guard import Drafts, claim, protect_inputs
from poda_nb.inference import video
from poda_nb.inference.video import Frame
from poda_nb.outputs import as_cell, write_errors
from poda_nb.progress import progress
from poda_nb.tasks import Task, painting
from poda_nb.tasks.network import Network

_LEGENDS = {LEGEND: painting.write_legend, CLASS_LIST: painting.write_class_list}

AddRow = Callable[[list[Any]], object]


@dataclass(frozen=True)
class Job:
    source: Path
    name: str  # of its results, without an ending
    out: Path
    given_name: str  # its path under the folder that was given

    @property
    def is_video(self) -> bool:
        return video.is_video(self.source)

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


def _images_and_videos(folder: Path) -> list[Path]:
    """Any that would be skipped are refused."""
    others = [path for path in list_files(folder) if not is_picture(path)]
    problems = [video.why_unreadable(path) for path in others if not video.is_video(path)]
    try:
        images = list_images(folder)
    except BadFiles as failure:
        problems += failure.problems
    if any(problems):
        raise BadFiles(list(filter(None, problems)))
    return sorted([*images, *filter(video.is_video, others)])


def _sources(given: Path, out: Path) -> Iterator[tuple[Path, Path]]:
    """Each file, with its path under what was given."""
    if not os.path.exists(given):  # noqa: PTH110 (Path.exists raises for an overlong name)
        raise InputError(f"There is no image, video or folder {given}.")
    if not given.is_dir():
        known = is_picture(given) or video.is_video(given)
        if not known and (problem := video.why_unreadable(given)):
            raise BadFiles([problem])
        yield given, Path(given.name)
        return
    # Results that were written inside the folder are not its inputs.
    results = [out.resolve() / name for name in (MASKS, OVERLAYS, LEGEND)]
    results = [path for path in results if not given.resolve().is_relative_to(path)]
    found = [
        path
        for path in _images_and_videos(given)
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
        if stems[stem] == 1 and not (video.is_video(name) and stem in folders):
            name = name.with_suffix("")
        job = Job(source, name.as_posix(), out, found[source].as_posix())
        if (other := jobs.setdefault(_on_any_disk(name), job)) is not job:
            both = printable(f"{other.source} and {source}")
            raise InputError(
                f"{both} would share their results' name. Rename one, or "
                "give a folder that holds both."
            )
    return list(jobs.values())


def _files_to_write(jobs: list[Job], out: Path, task: Task) -> list[Path]:
    files = [out / name for name in _LEGENDS] if task.writes_overlays else []
    files += [out / TABLE] if task.columns else []
    files += [job.overlay for job in jobs] if task.writes_overlays else []
    for job in jobs if task.writes_masks else ():
        files += [job.frame_mask(0), *job.earlier_frame_masks()] if job.is_video else [job.mask]
    return files


def _check_other_files(out: Path, folders: list[Path]) -> None:
    """Pictures among which results landed would later be read with them, or be replaced.

    True masks look like predicted ones, but lack the legend that `predict` writes first.
    """
    if not (folders and out.is_dir()):
        return
    others = [path for path in out.glob("[!.]*") if is_picture(path) and path.name != LEGEND]
    if not (out / LEGEND).exists():
        others += [path for folder in folders if folder.is_dir() for path in list_files(folder)]
        others += out.glob(CLASS_LIST)
    if others:
        raise InputError(
            f"{printable(str(others[0]))} is not a result of `predict`. Results are never mixed "
            "with other pictures or labels, so give --out a folder of their own."
        )


def _frames(job: Job) -> Iterable[Frame]:
    return video.read_video(job.source) if job.is_video else [Frame(read_image(job.source))]


def _check_inputs(jobs: list[Job]) -> None:
    """Decoding costs little beside the model, and finds a bad file before hours are spent."""
    problems = []
    for job in progress(jobs, "Checking"):
        try:
            for _ in _frames(job):
                pass
        except InputError as problem:
            problems.append(str(problem))
    if problems:
        raise BadFiles(problems)


@contextmanager
def _table(path: Path, task: Task) -> Iterator[AddRow]:
    if not task.columns:
        yield lambda row: None
        return
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(("file", "frame", *task.columns))
        yield lambda row: rows.writerow([as_cell(c) if isinstance(c, str) else c for c in row])


@torch.no_grad()
def _run(
    model: Network, task: Task, job: Job, colours: Sequence[Colour], add_row: AddRow, draft: Drafts
) -> None:
    with ExitStack() as open_files:
        if task.writes_overlays:
            overlay = draft(job.overlay)
            overlay.parent.mkdir(parents=True, exist_ok=True)
            add = open_files.enter_context(video.video_writer(overlay)) if job.is_video else None
        frames = progress(_frames(job), "Frames") if job.is_video else _frames(job)
        for number, frame in enumerate(frames):
            found = model.outputs(frame.image, colours)
            if found.mask is not None:
                mask_file = draft(job.frame_mask(number) if job.is_video else job.mask)
                mask_file.parent.mkdir(parents=True, exist_ok=True)
                painting.mask_picture(found.mask, colours).save(mask_file, "PNG")
            for row in found.rows:
                add_row([printable(job.given_name), number, *row])
            if found.overlay is not None and add:
                add(frame._replace(image=found.overlay))
            elif found.overlay is not None:
                painting.colour_picture(found.overlay).save(overlay, "JPEG", quality=90)


def predict_files(
    model: str | Path,
    inputs: str | Path | Iterable[str | Path],
    out: str | Path,
    *,
    overwrite: bool = False,
    device: str = "auto",
    precision: str = "auto",
    task: str | None = None,
) -> list[Job]:
    """Write the task's results under `out`, and say where each input's went."""
    saved, folder = read_model(model), Path(out).expanduser()
    saved.require(task)
    kind = saved.card.architecture.task
    jobs = plan_jobs([inputs] if isinstance(inputs, str | Path) else inputs, folder)
    files = _files_to_write(jobs, folder, kind)
    folders = [folder / MASKS] * kind.writes_masks + [folder / OVERLAYS] * kind.writes_overlays
    sources = [model, *(job.source for job in jobs)]
    protect_inputs(files, sources)  # first, for its message says more
    _check_other_files(folder, folders)
    with claim(files, sources, overwrite, folders) as draft:
        network = saved.model(device, precision)
        _check_inputs(jobs)
        colours = saved.card.colours or painting.class_colours(network.classes)
        with write_errors(folder), _table(draft(folder / TABLE), kind) as add_row:
            for name, write in _LEGENDS.items() if kind.writes_overlays else ():
                write(draft(folder / name), network.classes, colours)
            for job in progress(jobs, "Predicting"):
                _run(network, kind, job, colours, add_row, draft)
            # These are the last masks of a longer video that had the same name.
            for stale in (file for file in files if not draft(file).exists()):
                stale.unlink(missing_ok=True)
    return jobs
