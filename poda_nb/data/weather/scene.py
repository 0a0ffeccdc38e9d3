"""What an effect knows about a frame, and the small operations that effects are made of.

Images are 3×H×W and fields H×W, both float32 in about [0, 1]. A labelled photograph gets a rough
depth: flat ground, with everything else standing on it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from poda_nb.data.sample import STREET_CLASSES, Sample


def rgb(red: float, green: float, blue: float) -> np.ndarray:
    """A colour that broadcasts over an image."""
    return np.array([red, green, blue], np.float32)[:, None, None]


def mix(start: np.ndarray, end: np.ndarray, amount: np.ndarray | float) -> np.ndarray:
    return start + (end - start) * amount


def ramp(field: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 at `low`, 1 at `high`, and flat beyond them."""
    return ((field - low) / (high - low)).clip(0, 1)


def luminance(image: np.ndarray) -> np.ndarray:
    return 0.3 * image[0] + 0.59 * image[1] + 0.11 * image[2]


def resize(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width = shape
    return np.asarray(Image.fromarray(field).resize((width, height), Image.Resampling.BICUBIC))


def blur(field: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur. A wide one runs at low resolution, where it is much cheaper."""
    field = field.astype(np.float32, copy=False)
    step = int(sigma / 1.5)
    if step < 2:
        return ndimage.gaussian_filter(field, sigma, truncate=2.5)
    small = np.asarray(Image.fromarray(field).reduce(step))
    return resize(ndimage.gaussian_filter(small, sigma / step), field.shape)


def billows(
    rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, int], octaves: int = 4
) -> np.ndarray:
    """Fractal noise of about unit spread, whose coarsest layer has `cells` rows and columns."""
    field = rng.standard_normal(cells, np.float32)
    for octave in range(1, octaves):
        finer = (cells[0] << octave, cells[1] << octave)
        field = resize(field, finer) + 0.55**octave * rng.standard_normal(finer, np.float32)
    return resize(field, shape)


CAMERA_HEIGHT = 1.5
FARTHEST = 90.0


def focal_length(shape: tuple[int, ...]) -> float:
    """In pixels, for a typical dash camera."""
    return max(0.9 * shape[1], 1.1 * shape[0])


def class_mask(label: np.ndarray, *names: str) -> np.ndarray:
    return np.logical_or.reduce([label == STREET_CLASSES.index(name) for name in names])


def estimate_vanishing_point(label: np.ndarray) -> tuple[float, float]:
    """Just above the far end of the ground, or the centre if there is no ground."""
    height, width = label.shape
    rows, columns = np.nonzero(class_mask(label, "road", "pavement"))
    if not len(rows):
        return width / 2, height / 2
    # A share of the pixels, so that a few stray labels cannot lift the horizon.
    far_end = len(rows) // 200 + 1
    return float(np.median(columns[:far_end])), float(rows[far_end - 1]) - 0.04 * height


def estimate_depth(label: np.ndarray, horizon: float) -> np.ndarray:
    """Metres along the view axis, inf for the sky."""
    height, width = label.shape
    rows = np.arange(height)[:, None]
    ground = class_mask(label, "road", "pavement")
    backdrop = class_mask(label, "building", "tree", "fence")
    # Inverse depth is linear across a plane, so it is the thing to interpolate and smooth.
    row_nearness = (np.arange(height) - horizon) / (focal_length(label.shape) * CAMERA_HEIGHT)
    row_nearness = row_nearness.clip(1 / FARTHEST).astype(np.float32)

    foot_row = np.minimum.accumulate(np.where(ground, rows, height - 1)[::-1])[::-1]
    standing = ndimage.uniform_filter1d(row_nearness[foot_row], width // 60 + 1, axis=1)

    # A wall behind a car is not at the car's depth: trust only columns where its foot shows.
    lowest = np.where(backdrop, rows, 0).max(axis=0)
    shows = (lowest > 0) & (foot_row[lowest, np.arange(width)] - lowest <= height // 60 + 1)
    wall = np.full(width, 1 / 30)
    if shows.any():
        wall = np.interp(np.arange(width), np.flatnonzero(shows), row_nearness[lowest[shows]])
    wall = ndimage.gaussian_filter1d(wall, width / 25).astype(np.float32)

    nearness = np.where(ground, row_nearness[:, None], np.where(backdrop, wall, standing))
    return np.where(class_mask(label, "sky"), np.float32(np.inf), 1 / nearness)


SKY_DISTANCE = 400.0


@dataclass(frozen=True)
class Lights:
    """What shines after dark."""

    emission: np.ndarray  # 3×H×W float32 in [0, 1]: lit windows, car lights, lamp heads
    lamps: list[tuple[float, float, float]]  # metres right of, above and ahead of the camera


@dataclass(frozen=True)
class Scene:
    image: np.ndarray  # 3×H×W float32 in [0, 1]
    label: np.ndarray
    depth: np.ndarray  # finite: the sky is at SKY_DISTANCE
    sky: np.ndarray  # the share of each pixel that shows sky
    vanishing_point: tuple[float, float]
    lights: Lights | None

    @classmethod
    def of(cls, sample: Sample, lights: Lights | None) -> Self:
        label = sample.label.numpy()
        point = sample.vanishing_point or estimate_vanishing_point(label)
        image = sample.image.numpy().astype(np.float32, order="C") / 255
        if sample.depth is None:
            sky = _sky_in_photograph(image, label, horizon=point[1])
            depth = np.where(sky > 0.6, SKY_DISTANCE, estimate_depth(label, horizon=point[1]))
        else:
            sky, depth = blur(class_mask(label, "sky"), 0.6), sample.depth.numpy()
        return cls(image, label, depth.clip(0.1, SKY_DISTANCE), sky, point, lights)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.label.shape

    @property
    def scale(self) -> float:
        """Sizes in pixels are given for a 360×480 frame and multiplied by this."""
        return focal_length(self.shape) / focal_length((360, 480))

    def mask(self, *names: str) -> np.ndarray:
        return class_mask(self.label, *names)

    def soft_mask(self, *names: str) -> np.ndarray:
        """Feathered, so that an effect does not print the label's exact outline on the image."""
        return blur(self.mask(*names), 1.2 * self.scale)

    def rays(self) -> tuple[np.ndarray, np.ndarray]:
        """Metres right (1×W) and up (H×1) for each metre of depth."""
        focal = focal_length(self.shape)
        rows, columns = (np.arange(count, dtype=np.float32) + 0.5 for count in self.shape)
        centre_x, centre_y = map(float, self.vanishing_point)
        return (columns[None] - centre_x) / focal, (centre_y - rows[:, None]) / focal

    def opacity(self, half_distance: float | np.ndarray) -> np.ndarray:
        """The share of light lost in air that halves it every `half_distance` metres."""
        return blur(1 - np.exp2(-self.depth / half_distance), self.scale)

    def overcast(self, sky: np.ndarray, saturation: float) -> np.ndarray:
        """The image with duller colours, under another sky."""
        dull = mix(luminance(self.image), self.image, saturation)
        return mix(dull, sky, 0.9 * self.sky)


def _sky_in_photograph(image: np.ndarray, label: np.ndarray, horizon: float) -> np.ndarray:
    """Labels are drawn loosely round branches and roofs: what is as bright as sky there is sky."""
    labelled = class_mask(label, "sky")
    if not labelled.any():
        return np.zeros(label.shape, np.float32)
    brightness = luminance(image)
    typical = max(float(np.median(brightness[labelled])), 0.1)
    porous = class_mask(label, "tree", "pole") | (label >= len(STREET_CLASSES))
    porous &= np.arange(len(label))[:, None] < horizon
    loose = porous | (blur(labelled, len(label) / 120) > 0.03)
    return np.maximum(blur(labelled, 0.6), loose * ramp(brightness, 0.4 * typical, 0.95 * typical))


def particles(
    scene: Scene, rng: np.random.Generator, count: int, radius: float, travel: tuple[float, float]
) -> np.ndarray:
    """Coverage by particles 2 to 14 m away, hidden where the scene is nearer than they are.

    `radius` and `travel` (right and down during the exposure) are in pixels at 2 m.
    """
    height, width = scene.shape
    layer = Image.new("L", (2 * width, 2 * height))
    pen = ImageDraw.Draw(layer)
    rows, columns = rng.integers(height, size=count), rng.integers(width, size=count)
    distance = np.sort(rng.uniform(2, 14, count))[::-1]
    zoom = 2 * scene.scale * 2 / distance
    shifts = zoom[:, None] * np.array(travel) * rng.uniform(0.7, 1.3, (count, 2))
    table = np.column_stack(
        [2 * columns, 2 * rows, shifts, zoom * radius, rng.uniform(120, 255, count)]
    )
    for x, y, right, down, size, ink in table[distance < scene.depth[rows, columns]].tolist():
        pen.line((x, y, x + right, y + down), int(ink), max(1, round(2 * size)))
        if size > 1:
            pen.circle((x, y), size, int(ink))
            pen.circle((x + right, y + down), size, int(ink))
    return blur(np.asarray(layer.reduce(2)), 0.6 * scene.scale) / 255
