"""A worn print of an early film."""

import numpy as np
from PIL import Image, ImageDraw

from poda_nb.data.weather.fields import billows, blur, mix, rgb
from poda_nb.data.weather.scene import Scene


def old_film(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    height, width = scene.shape
    # Early stock was nearly blind to red, which is why its skies are white.
    exposure = blur((scene.image * rgb(0.15, 0.45, 0.4)).sum(axis=0), 0.9 * scene.scale)
    exposure = exposure.clip(0, 1) ** 0.8
    tone = mix(exposure, exposure**2 * (3 - 2 * exposure), 0.7)
    from_centre = np.linspace(-1, 1, height)[:, None] ** 2 + np.linspace(-1, 1, width) ** 2
    tone *= 1 - 0.27 * from_centre.astype(np.float32)
    tone *= rng.uniform(0.92, 1.12) + 0.05 * billows(rng, scene.shape, (3, 4), octaves=3)
    tone += 0.075 * blur(rng.standard_normal(scene.shape, np.float32), 0.6 * max(scene.scale, 1))
    tone = (tone + _wear(scene, rng)).clip(0, 1)
    return mix(rgb(0.1, 0.07, 0.04), rgb(1, 0.92, 0.75), tone)


def _wear(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Scratches along the reel, dust and hairs, as a signed change of tone."""
    height, width = scene.shape
    layer = Image.new("F", (width, height))
    pen = ImageDraw.Draw(layer)
    for x in rng.uniform(0, width, rng.integers(3, 9)):
        end = x + rng.normal(0, 2) * scene.scale
        pen.line((x, rng.uniform(-height, height / 2), end, height), rng.uniform(-0.4, 0.5))
    for x, y in rng.random((40, 2)) * (width, height):
        pen.circle((x, y), rng.exponential(0.8) * scene.scale, rng.uniform(-0.7, 0.5))
    for start in rng.random((3, 2)) * (width, height):
        heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.5, 12).cumsum()
        steps = 2.5 * scene.scale * np.column_stack([np.cos(heading), np.sin(heading)])
        pen.line((start + steps.cumsum(axis=0)).ravel().tolist(), -0.5)
    return blur(np.asarray(layer), 0.6 * scene.scale)
