"""Conditions in which the air itself hides the distance."""

import numpy as np

from poda_nb.data.weather.fields import billows, blur, luminance, mix, ramp, rgb
from poda_nb.data.weather.particles import particles
from poda_nb.data.weather.scene import Scene


def fog(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    banks = billows(rng, scene.shape, (4, 4), octaves=3)
    opacity = scene.opacity(rng.uniform(11, 18) * np.exp(0.14 * banks))
    air = rgb(0.77, 0.79, 0.81) * (rng.uniform(0.9, 1.06) + 0.012 * banks)
    return mix(scene.overcast(air, 0.8), air, 0.08 + 0.9 * opacity)


def sandstorm(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    gusts = billows(rng, scene.shape, (6, 3), octaves=5)
    dust = mix(rgb(0.68, 0.45, 0.22), rgb(0.86, 0.66, 0.39), ramp(gusts, -3, 3))
    drifts = ramp(billows(rng, scene.shape, (20, 5)), -0.5, 2) * scene.soft_mask("road", "pavement")
    image = mix(scene.overcast(dust, 0.6) * rgb(1, 0.8, 0.55), dust, 0.5 * drifts)
    opacity = scene.opacity(rng.uniform(15, 24) * np.exp(0.25 * gusts))
    image = mix(image, dust, 0.14 + 0.82 * opacity)
    grit = particles(scene, rng, 900, 0.6, (float(rng.choice([-22, 22])), 3))
    return mix(image, rgb(0.93, 0.78, 0.54), 0.4 * grit)


def fire(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    plumes = billows(rng, scene.shape, (4, 5), octaves=5)
    _, up = scene.rays()
    underlit = ramp(0.22 * plumes - 1.5 * np.abs(up), -0.9, 0.35)
    smoke = mix(rgb(0.13, 0.08, 0.07), rgb(0.8, 0.33, 0.08), underlit)
    heat = _flames(scene, rng)
    glow = blur(heat, 28 * scene.scale)

    image = scene.overcast(smoke, 0.6) * rgb(0.85, 0.5, 0.3) * (0.85 + 1.5 * glow)
    image = mix(image, smoke, scene.opacity(rng.uniform(30, 45) * np.exp(0.3 * plumes)))
    flame = np.stack([0.85 + 0.3 * heat, 0.2 + 0.68 * heat, 0.5 * heat**3])
    image = mix(image, flame, 0.9 * ramp(heat, 0, 0.45)) + rgb(0.6, 0.22, 0.03) * glow
    return image + rgb(1, 0.6, 0.15) * particles(scene, rng, 220, 1.3, (7, -9))


def _flames(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Heat in [0, 1]: tongues that rise from a few stretches of buildings and trees."""
    _, up = scene.rays()
    stretches = billows(rng, (1, scene.shape[1]), (1, 9), octaves=2)
    stretches = (stretches - stretches.mean()) / (stretches.std() + 1e-6)
    tongues = billows(rng, scene.shape, (9, 34))
    altitude = up * scene.depth.clip(max=30)
    heat = 0.42 * stretches.clip(max=1.2) + 0.24 * tongues - 0.13 * np.abs(altitude - 0.5) + 0.1
    # Bright surfaces burn a little brighter, which keeps the facade legible through the flames.
    fuel = blur(scene.mask("building", "tree"), 2 * scene.scale)
    return heat.clip(0, 1) * fuel * (0.85 + 0.3 * luminance(scene.image))
