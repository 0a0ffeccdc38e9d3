"""The built-in data set: seeded street scenes, as a dash camera would see them."""

from random import Random

import numpy as np
import torch
from scipy import ndimage

from poda_nb.data import weather
from poda_nb.data.sample import Sample
from poda_nb.data.streets.canvas import Canvas, Frame, shade
from poda_nb.data.streets.layout import draw_street
from poda_nb.errors import InputError, unknown

__all__ = ["CONDITIONS", "VERSION", "render_street"]

# Part of cache keys: raise it whenever a seed would give different pixels.
VERSION = 1

CONDITIONS = ("day", *weather.CONDITIONS)
_SUNNY = ("day", "old-film")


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
