"""What a newcomer waits for, in two versions: the book, `adapt` and `predict`."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import resize, to_pil_image

from poda_nb.data.streets import render_street
from poda_nb.inference.video import Frame, video_writer
from poda_nb.tools.bench.timing import Rows
from poda_nb.tools.bench.versions import Arguments, Duel, Version

_MODEL = "model.safetensors"
_FRAME = (360, 480)
_GRAIN = 8  # levels of noise; without any, a drawn scene compresses far better than a photograph
_FRAMES_A_SECOND = 25


def _shots(count: int, size: tuple[int, int]) -> Iterator[Tensor]:
    """A grainy street, as a camera that pans would see it."""
    scene = resize(render_street(0).image, list(size)).clamp(max=255 - _GRAIN)
    grain = torch.randint(_GRAIN, size, dtype=torch.uint8)
    for number in range(count):
        yield (scene + grain).roll(4 * number, -1)


def _adapting(duel: Duel, count: int) -> Arguments:
    setting = duel.setting
    command = ["adapt", "--dataset", setting.folder_of_streets(count, _FRAME), "--out", _MODEL]
    return [*command, "--profile", setting.profile, "--device", setting.device]


@cache
def _model(duel: Duel, version: Version) -> Path:
    """Each version predicts with a model of its own making. Its training does not matter."""
    short = ["--method", "source-only", "--set", "source_steps=20"]
    return duel.run(version, [*_adapting(duel, 8), *short]) / _MODEL


def _predicting(duel: Duel, given: Path) -> dict[str, float]:
    options = ["--out", "results", "--device", duel.setting.device]
    return duel.race(lambda version: ["predict", _model(duel, version), given, *options])[0]


def book(duel: Duel) -> Rows:
    command = ["book", *duel.setting.pick(["--profile", "smoke"], [], ["--profile", "gpu"])]
    yield "newcomer-book", " ".join(command), duel.race(lambda _: command)[0]


def adapt(duel: Duel) -> Rows:
    count = duel.setting.pick(4, 128, 128)
    command = [*_adapting(duel, count), "--prompt", "driving at night"]
    work = f"adapt on a folder of {count} frames of {_FRAME[1]}×{_FRAME[0]}"
    yield "newcomer-adapt", work, duel.race(lambda _: command)[0]


def photographs(duel: Duel) -> Rows:
    usual = (3, (3000, 4000))
    count, size = duel.setting.pick((2, _FRAME), usual, usual)
    folder = duel.setting.scratch / "photographs"
    folder.mkdir(exist_ok=True)
    for number, image in enumerate(_shots(count, size)):
        to_pil_image(image).save(folder / f"{number:02}.jpg", quality=92)
    work = f"predict on {count} JPEG photographs of {size[1]}×{size[0]}"
    yield "newcomer-photographs", work, _predicting(duel, folder)


def video(duel: Duel) -> Rows:
    usual = (2 * _FRAMES_A_SECOND, (720, 1280))
    count, size = duel.setting.pick((3, _FRAME), usual, usual)
    file = duel.setting.scratch / "video.mp4"
    with video_writer(file) as add:
        for number, image in enumerate(_shots(count, size)):
            add(Frame(image, number / _FRAMES_A_SECOND))
    work = f"predict on a video of {count} frames of {size[1]}×{size[0]}"
    yield "newcomer-video", work, _predicting(duel, file)


NEWCOMER = {f"newcomer-{wait.__name__}": wait for wait in (book, adapt, photographs, video)}
