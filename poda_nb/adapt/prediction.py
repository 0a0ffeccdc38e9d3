"""Running a saved model over images and videos, one frame in memory at a time."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms.v2.functional import to_pil_image

from poda_nb.adapt import painting
from poda_nb.adapt.prediction_plan import Job, plan_jobs
from poda_nb.adapt.prediction_writers import COLUMNS, WRITERS
from poda_nb.adapt.video import read_video, video_writer
from poda_nb.data.images import read_image
from poda_nb.data.sample import Colour
from poda_nb.data.split import BadFiles
from poda_nb.errors import InputError, printable
from poda_nb.models.saved_model import read_model
from poda_nb.outputs import check_output, writing
from poda_nb.progress import progress
from poda_nb.spreadsheet import as_cell

_LEGENDS = {"legend.png": painting.write_legend, "classes.csv": painting.write_class_list}
TABLE = "predictions.csv"

AddRow = Callable[[list[Any]], object]


def _targets(jobs: list[Job], out: Path, task: str) -> list[Path]:
    targets = [out / TABLE] if task in COLUMNS else []
    if task != "classify":
        targets += [*(out / name for name in _LEGENDS), *(job.overlay for job in jobs)]
    for job in jobs if task == "segment" else ():
        targets += [job.frame_mask(0), *job.earlier_frame_masks()] if job.is_video else [job.mask]
    return targets


def _check_outputs(jobs: list[Job], targets: list[Path], overwrite: bool) -> None:
    inputs = {job.source.resolve() for job in jobs}
    for target in targets:
        if check_output(target, overwrite=True).resolve() in inputs:
            shown = printable(str(target))
            raise InputError(f"{shown} is an input, and would be replaced. Choose another --out.")
        check_output(target, overwrite)


def _frames(job: Job) -> Iterable[tuple[torch.Tensor, Any]]:
    return read_video(job.source) if job.is_video else [(read_image(job.source), None)]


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
def _table(path: Path, task: str) -> Iterator[AddRow]:
    if task not in COLUMNS:
        yield lambda row: None
        return
    with (
        writing(path, overwrite=True) as partial,
        partial.open("w", encoding="utf-8-sig", newline="") as file,
    ):
        rows = csv.writer(file)
        rows.writerow(COLUMNS[task])
        yield lambda row: rows.writerow([as_cell(c) if isinstance(c, str) else c for c in row])


@torch.no_grad()
def _run(model: Any, task: str, job: Job, colours: Sequence[Colour], add_row: AddRow) -> None:
    stale = set(job.earlier_frame_masks() if task == "segment" else ())
    with ExitStack() as open_files:
        if task != "classify":
            partial = open_files.enter_context(writing(job.overlay, overwrite=True))
            add_frame = open_files.enter_context(video_writer(partial)) if job.is_video else None
        frames = progress(_frames(job), "Frames") if job.is_video else _frames(job)
        for number, (image, seconds) in enumerate(frames):
            mask_file = job.frame_mask(number) if job.is_video else job.mask
            rows, painted = WRITERS[task](model, image, colours, mask_file)
            stale.discard(mask_file)
            for row in rows:
                add_row([printable(job.given_name), number, *row])
            if painted is not None and add_frame:
                add_frame(painted, seconds)
            elif painted is not None:
                to_pil_image(painted).save(partial, "JPEG", quality=90)
    for path in stale:
        path.unlink()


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
    task = saved.card.architecture.task
    jobs = plan_jobs([inputs] if isinstance(inputs, str | Path) else inputs, folder)
    _check_outputs(jobs, _targets(jobs, folder, task), overwrite)
    network = saved.model(device, precision)
    _check_inputs(jobs)

    colours = saved.card.colours or painting.class_colours(network.classes)
    for name, write in _LEGENDS.items() if task != "classify" else ():
        with writing(folder / name, overwrite) as partial:
            write(partial, network.classes, colours)
    with _table(folder / TABLE, task) as add_row:
        for job in progress(jobs, "Predicting"):
            _run(network, task, job, colours, add_row)
    return jobs
