"""Where a benchmark runs, its clocks, and the least time that a piece of work could take."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from statistics import median, quantiles
from typing import Any
from unittest.mock import patch

import torch
from torch.utils.flop_counter import FlopCounterMode
from torchvision.transforms.v2.functional import to_pil_image

from poda_nb.data.sample import STREET_CLASSES
from poda_nb.data.streets import render_street
from poda_nb.data.views import Views
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.tasks.painting import class_colours, write_class_list

Rows = Iterator[tuple[str, str, dict[str, float]]]  # name, work in words, metrics


@dataclass(frozen=True)
class Setting:
    profile: str  # smoke, laptop or gpu
    device: torch.device
    precision: str | None  # None is each operation's default
    scratch: Path

    def pick(self, smoke: Any, laptop: Any, gpu: Any) -> Any:
        return {"smoke": smoke, "laptop": laptop, "gpu": gpu}[self.profile]

    def run(self, profile: str | None = None, **changes: Any) -> Run:
        chosen = {"precision": self.precision} if self.precision else {}
        return Run(profile or self.profile, device=str(self.device), **chosen | changes)

    def folder_of_streets(self, count: int, size: tuple[int, int]) -> Path:
        """A data set on disk, as a user would have one."""
        folder = self.scratch / f"streets-{count}-{size[0]}"
        if folder.exists():
            return folder
        for part in ("images", "labels"):
            (folder / part).mkdir(parents=True)
        write_class_list(folder / "classes.csv", STREET_CLASSES, class_colours(STREET_CLASSES))
        scenes = [Views.of(render_street(seed)).resized(size) for seed in range(min(count, 4))]
        for number in range(count):
            scene = scenes[number % len(scenes)]
            for part, pixels in (("images", scene.images[0]), ("labels", scene.labels)):
                to_pil_image(pixels.roll(number, -1)).save(folder / part / f"{number:05}.png")
        return folder


def timed(work: Callable[[], Any], device: torch.device) -> tuple[float, Any]:
    finish = torch.get_device_module(device).synchronize
    finish()
    started = time.perf_counter()
    result = work()
    finish()
    return time.perf_counter() - started, result


def turns(
    works: Sequence[Callable[[], Any]], device: torch.device, rounds: int, warm_up: int = 0
) -> list[list[float]]:
    """Each one's seconds in each round, after `warm_up` rounds that do not count.

    They take turns in shuffled order, so that neither a busy moment nor a neighbour favours one.
    """
    seconds: list[list[float]] = [[] for _ in works]
    for number in range(warm_up + rounds):
        for place in Random(number).sample(range(len(works)), len(works)):
            seconds[place].append(timed(works[place], device)[0])
    return [own[warm_up:] for own in seconds]


def in_turn(works: Sequence[Callable[[], Any]], device: torch.device, rounds: int) -> list[float]:
    """Each one's median seconds, after a round to warm up."""
    return [median(own) for own in turns(works, device, rounds, warm_up=1)]


def ratio_of(name: str, over: Sequence[float], under: Sequence[float]) -> dict[str, float]:
    """The median of the rounds' own ratios and, of several, their 10th and 90th percentiles."""
    ratios = [first / second for first, second in zip(over, under, strict=True)]
    if len(ratios) == 1:
        return {name: ratios[0]}
    low, *_, high = quantiles(ratios, n=10, method="inclusive")
    return {name: median(ratios), f"{name}_low": low, f"{name}_high": high}


@cache
def _operations_per_second(device: torch.device, dtype: torch.dtype) -> float:
    """The best rate of a large matrix product, also as a 1×1 convolution, which CPUs tune apart."""
    side = 8192 if device.type == "cuda" else 1024
    square = torch.ones(side, side, device=device, dtype=dtype)
    maps = square.view(1, side // 32, 32, side).permute(0, 3, 1, 2)
    works = [lambda: square @ square, lambda: torch.conv2d(maps, square[..., None, None])]
    return 2 * side**3 / min(in_turn(works, device, 5))


def arithmetic_floor(work: Callable[[], Any], device: torch.device, dtype: torch.dtype) -> float:
    # The counter does not know oneDNN's fused kernels. The plain ones do the same arithmetic.
    unfused = patch("poda_nb.models.trunk.can_fuse", return_value=False)
    with unfused, FlopCounterMode(display=False) as counter:
        work()
    return counter.get_total_flops() / _operations_per_second(device, dtype)


@dataclass(frozen=True)
class Race:
    """One operation, timed both ways."""

    work: str  # what was done, in words
    plain_seconds: list[float]  # in each round
    seconds: list[float]
    compared: str  # what `difference` measures
    difference: float
    tolerance: float
    floor_seconds: float | None = None

    def metrics(self) -> dict[str, float]:
        if not self.difference <= self.tolerance:
            raise InputError(
                f"The two ways disagree on {self.work}: {self.compared} is {self.difference:.3g}, "
                f"and {self.tolerance:.3g} is allowed. Nothing is recorded for it."
            )
        floor = {"floor_seconds": self.floor_seconds} if self.floor_seconds else {}
        return {
            **ratio_of("speedup", self.plain_seconds, self.seconds),
            "our_seconds": median(self.seconds),
            "plain_seconds": median(self.plain_seconds),
            "difference": self.difference,
            "tolerance": self.tolerance,
            **floor,
        }
