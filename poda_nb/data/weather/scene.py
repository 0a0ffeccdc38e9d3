"""What an effect knows about a frame."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from poda_nb.data.sample import STREET_CLASSES, Sample
from poda_nb.data.weather.depth import (
    class_mask,
    estimate_depth,
    estimate_vanishing_point,
    focal_length,
)
from poda_nb.data.weather.fields import blur, luminance, mix, ramp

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
