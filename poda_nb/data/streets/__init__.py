"""The built-in data set: seeded street scenes, as a dash camera would see them."""

from dataclasses import dataclass, replace
from functools import cache, lru_cache
from pathlib import Path
from random import Random

import numpy as np
import torch
from scipy import ndimage

from poda_nb.data import weather
from poda_nb.data.sample import STREET_CLASSES, Sample
from poda_nb.data.split import Dataset, Split
from poda_nb.data.streets.canvas import Canvas, Frame, shade
from poda_nb.data.streets.layout import draw_street
from poda_nb.errors import InputError, unknown

__all__ = ["CONDITIONS", "VERSION", "open_streets", "render_street"]

# Part of cache keys: raise it whenever a seed would give different pixels.
VERSION = 1

CONDITIONS = ("day", *weather.CONDITIONS)
_SUNNY = ("day", "old-film")
# Scene seeds. No scene is in two of these.
_TRAIN_SCENES = range(256)
_TEST_SCENES = range(10_000, 10_048)
_TUNE_SCENES = range(20_000, 20_048)


def render_street(seed: int, condition: str = "day", size: tuple[int, int] = (360, 480)) -> Sample:
    """Render scene `seed` at `size` (height, width). The condition changes only the image."""
    if condition not in CONDITIONS:
        raise unknown("condition", condition, CONDITIONS)
    if min(size) < 1:
        raise InputError(f"The size must be a positive height and width; got {size}.")
    seed = int(seed) % 2**64
    rng = Random(seed)
    canvas = Canvas(size, rng)
    draw_street(canvas, rng)
    frame = shade(canvas, np.random.default_rng(seed), sunny=condition in _SUNNY)
    instances, boxes, box_classes = _visible_objects(frame)
    sample = Sample(
        name=f"street-{seed:06d}-{condition}",
        image=torch.from_numpy(frame.image),
        label=torch.from_numpy(frame.label),
        instances=torch.from_numpy(instances),
        boxes=torch.tensor(boxes, dtype=torch.float32).reshape(-1, 4),
        box_classes=torch.tensor(box_classes, dtype=torch.int64),
        depth=torch.from_numpy(frame.depth),
        vanishing_point=canvas.vanishing_point,
    )
    if condition == "day":
        return sample
    return weather.simulate(sample, condition, seed, weather.Lights(frame.emission, canvas.lamps))


def _visible_objects(frame: Frame) -> tuple[np.ndarray, list[tuple[int, ...]], list[int]]:
    """Number the objects that show from 1 up, and box their visible pixels."""
    renumbered = np.zeros(frame.instances.max() + 1, np.int32)
    boxes: list[tuple[int, ...]] = []
    classes = []
    for drawn, extent in enumerate(ndimage.find_objects(frame.instances), start=1):
        if extent is None:
            continue
        rows, columns = extent
        boxes.append((columns.start, rows.start, columns.stop, rows.stop))
        classes.append(int(frame.label[extent][frame.instances[extent] == drawn][0]))
        renumbered[drawn] = len(boxes)
    return renumbered[frame.instances], boxes, classes


# Training comes back to each scene several times, and one takes about 2 MB.
_render = lru_cache(maxsize=len(_TRAIN_SCENES))(render_street)


@dataclass(frozen=True)
class StreetFrame:
    seed: int
    condition: str

    def load(self) -> Sample:
        shared = _render(self.seed, self.condition)
        return replace(shared, image=shared.image.clone(), label=shared.label.clone())

    def fingerprint(self) -> str:
        return f"streets {VERSION} {weather.VERSION} {self.seed} {self.condition}"


def _split(name: str, scenes: range, condition: str) -> Split:
    frames = tuple(StreetFrame(seed, condition) for seed in scenes)
    return Split(name, STREET_CLASSES, frames, simulated=True)


@cache
def open_streets(name: str, data: Path) -> Dataset:
    splits = [
        _split("day-train", _TRAIN_SCENES, "day"),
        _split("day-test", _TEST_SCENES, "day"),
        _split("sim-night-tune", _TUNE_SCENES, "night"),
        _split("sim-fog-tune", _TUNE_SCENES, "fog"),
        *(_split(split, _TEST_SCENES, condition) for condition, split in weather.SPLITS.items()),
    ]
    return Dataset(
        name,
        {split.name: split for split in splits},
        weather.SPLITS,
        "sim-night-tune",
        unlabelled={"fog": "sim-fog-tune"},
        is_made_up=True,
        version=f"streets {VERSION}, weather {weather.VERSION}",
    )
