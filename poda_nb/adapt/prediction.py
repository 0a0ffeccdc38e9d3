"""Running a saved model over images and videos, one frame in memory at a time."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import to_pil_image

from poda_nb.adapt import painting
from poda_nb.adapt.prediction_plan import Job, plan_jobs
from poda_nb.adapt.video import read_video, video_writer
from poda_nb.data.images import read_image
from poda_nb.data.sample import Colour
from poda_nb.data.split import BadFiles, printable
from poda_nb.errors import InputError
from poda_nb.models.outputs import check_output, writing
from poda_nb.models.saved_model import read_model
from poda_nb.models.segmenter import Segmenter
from poda_nb.progress import progress

_LEGENDS = {"legend.png": painting.write_legend, "classes.csv": painting.write_class_list}


def _check_outputs(jobs: list[Job], out: Path, overwrite: bool) -> None:
    targets = [out / name for name in _LEGENDS]
    for job in jobs:
        masks = [job.frame_mask(0), *job.earlier_frame_masks()] if job.is_video else [job.mask]
        targets += [job.overlay, *masks]
    inputs = {job.source.resolve() for job in jobs}
    for target in targets:
        if check_output(target, overwrite=True).resolve() in inputs:
            shown = printable(str(target))
            raise InputError(f"{shown} is an input, and would be replaced. Choose another --out.")
        check_output(target, overwrite)


def _check_inputs(jobs: list[Job]) -> None:
    """Decoding costs little beside the model, and finds a bad file before hours are spent."""
    problems = []
    for job in progress(jobs, "Checking"):
        try:
            for _ in read_video(job.source) if job.is_video else [read_image(job.source)]:
                pass
        except InputError as problem:
            problems.append(str(problem))
    if problems:
        raise BadFiles(problems)


@torch.no_grad()
def _segment(model: Segmenter, image: Tensor, colours: Sequence[Colour], file: Path) -> Tensor:
    """Write the image's mask, and return its overlay."""
    mask = model(image[None]).max(1).indices[0].cpu()
    with writing(file, overwrite=True) as partial:
        painting.mask_picture(mask, colours).save(partial, "PNG")
    return painting.overlay(image, mask, colours)


def _run(model: Segmenter, job: Job, colours: Sequence[Colour]) -> None:
    with writing(job.overlay, overwrite=True) as partial:
        if not job.is_video:
            painted = _segment(model, read_image(job.source), colours, job.mask)
            to_pil_image(painted).save(partial, "JPEG", quality=90)
            return
        stale = set(job.earlier_frame_masks())
        with video_writer(partial) as add:
            for number, (image, seconds) in enumerate(progress(read_video(job.source), "Frames")):
                add(_segment(model, image, colours, job.frame_mask(number)), seconds)
                stale.discard(job.frame_mask(number))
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
) -> list[Job]:
    """Write `masks/`, `overlays/` and a legend under `out`, and say where each input's went."""
    saved, folder = read_model(model), Path(out).expanduser()
    jobs = plan_jobs([inputs] if isinstance(inputs, str | Path) else inputs, folder)
    _check_outputs(jobs, folder, overwrite)
    segmenter = saved.segmenter(device, precision)
    _check_inputs(jobs)

    colours = saved.card.colours or painting.class_colours(segmenter.classes)
    for name, write in _LEGENDS.items():
        with writing(folder / name, overwrite) as partial:
            write(partial, segmenter.classes, colours)
    for job in progress(jobs, "Predicting"):
        _run(segmenter, job, colours)
    return jobs
