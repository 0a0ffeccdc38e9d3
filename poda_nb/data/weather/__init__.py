"""Simulated weather and light, for photographs and rendered streets alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch

from poda_nb.data.sample import Sample
from poda_nb.data.split import Frame
from poda_nb.data.weather.effects import fire, fog, night, old_film, rain, sandstorm, snow
from poda_nb.data.weather.scene import Lights, Scene
from poda_nb.errors import unknown

__all__ = ["CONDITIONS", "SPLITS", "VERSION", "Lights", "WeatheredFrame", "simulate"]

# Part of cache keys: raise it whenever a seed would give different pixels.
VERSION = 1

_EFFECTS: dict[str, Callable[[Scene, np.random.Generator], np.ndarray]] = {
    "night": night,
    "snow": snow,
    "rain": rain,
    "fog": fog,
    "sandstorm": sandstorm,
    "fire": fire,
    "old-film": old_film,
}
CONDITIONS = tuple(_EFFECTS)
SPLITS = {condition: f"sim-{condition}" for condition in CONDITIONS}


def simulate(sample: Sample, condition: str, seed: int, lights: Lights | None = None) -> Sample:
    """Return a daytime `sample`, labelled with STREET_CLASSES, as it would look in `condition`.

    Only the image changes. Depth and `lights` are guessed from the labels when not given.
    """
    if condition not in _EFFECTS:
        raise unknown("condition", condition, CONDITIONS)
    rng = np.random.default_rng([seed % 2**64, CONDITIONS.index(condition)])
    image = _EFFECTS[condition](Scene.of(sample, lights), rng)
    pixels = (image.clip(0, 1) * 255 + 0.5).astype(np.uint8, order="C")
    return replace(sample, image=torch.from_numpy(pixels))


@dataclass(frozen=True)
class WeatheredFrame:
    clear: Frame
    condition: str
    seed: int

    def load(self) -> Sample:
        return simulate(self.clear.load(), self.condition, self.seed)

    def fingerprint(self) -> str:
        return f"{self.clear.fingerprint()} {VERSION} {self.condition} {self.seed}"
