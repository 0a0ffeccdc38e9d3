"""Snow and rain: what falls, and what it does to the ground."""

import numpy as np
from scipy import ndimage

from poda_nb.data.weather.depth import CAMERA_HEIGHT
from poda_nb.data.weather.fields import billows, blur, luminance, mix, ramp, rgb
from poda_nb.data.weather.particles import particles
from poda_nb.data.weather.scene import Scene


def snow(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    air = rgb(0.8, 0.82, 0.86) * rng.uniform(0.92, 1.05)
    image = scene.overcast(air, 0.55) * rgb(0.95, 0.98, 1.04)
    patches = _ground_patches(scene, rng)
    # Some of the old shading shows through, so that kerbs remain as relief.
    relief = 0.8 + 0.25 * luminance(scene.image) + 0.02 * patches
    image = mix(image, rgb(0.95, 0.97, 1.02) * relief, _snow_cover(scene, rng, patches))
    image = mix(image, air, 0.05 + 0.85 * scene.opacity(rng.uniform(35, 60)))
    flakes = particles(scene, rng, int(rng.integers(900, 1700)), 2.2, (rng.uniform(-4, 4), 5))
    return mix(image, rgb(0.98, 0.98, 1), 0.9 * flakes)


def rain(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    air = rgb(0.55, 0.59, 0.64) * (1 + 0.06 * billows(rng, scene.shape, (5, 4)))
    ground = scene.soft_mask("road", "pavement")
    image = scene.overcast(air * 1.3, 0.7) * rgb(0.72, 0.76, 0.82) * (1 - 0.35 * ground)
    if scene.lights is not None:
        image += 0.45 * scene.lights.emission
    puddles = ramp(_ground_patches(scene, rng), -0.4, 1)
    image = mix(image, _reflection(scene, rng, image), ground * (0.25 + 0.35 * puddles))
    image = mix(image, air, 0.05 + 0.85 * scene.opacity(rng.uniform(40, 70)))
    drops = particles(scene, rng, int(rng.integers(1100, 1900)), 0.5, (rng.uniform(-16, 16), 60))
    return mix(image, rgb(0.82, 0.85, 0.9), 0.5 * drops)


def _ground_patches(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """Noise laid on the ground, so that it shrinks with distance."""
    right, _ = scene.rays()
    texture = billows(rng, (384, 384), (12, 12), octaves=6)
    rows = (np.log(scene.depth) * 130).astype(np.int32) % 384
    columns = (right * scene.depth * 24 + 192).astype(np.int32) % 384
    return blur(texture[rows, columns], scene.scale)


def _snow_cover(scene: Scene, rng: np.random.Generator, patches: np.ndarray) -> np.ndarray:
    right, up = scene.rays()
    across = right * scene.depth + 0.06 * patches
    ruts = ramp(np.cos((across - rng.uniform(0.6, 0.9)) * (2 * np.pi / CAMERA_HEIGHT)), 0.2, 1)
    road = (rng.uniform(0.55, 0.75) + 0.14 * patches) * (1 - 0.6 * ruts)
    cover = road * scene.mask("road") + (0.9 + 0.06 * patches) * scene.mask("pavement")

    # Snow lies on level surfaces, and on top edges: where the pixel above is much farther.
    above = np.maximum(np.arange(scene.shape[0]) - max(1, round(2 * scene.scale)), 0)
    recession = scene.depth[above] - scene.depth
    altitude = up * scene.depth
    level = np.abs(altitude[above] - altitude) < 0.5 * np.abs(up[above] - up) * scene.depth
    holds = scene.mask("building", "tree", "fence", "car", "sign")
    cover += 0.85 * (holds & (level | (recession > 0.15 * scene.depth)))

    brightness = luminance(scene.image)
    lit_leaves = ramp(brightness - blur(brightness, 4 * scene.scale), 0, 0.06)
    cover += 0.6 * lit_leaves * scene.mask("tree")
    return blur(cover.clip(0, 0.95) * (1 - scene.sky), 0.8 * scene.scale)


def _reflection(scene: Scene, rng: np.random.Generator, image: np.ndarray) -> np.ndarray:
    """Each column mirrored about the line where the thing above it meets the ground."""
    height, width = scene.shape
    rows = np.arange(height)[:, None]
    foot = np.maximum.accumulate(np.where(scene.mask("road", "pavement"), 0, rows))
    ripple = (rng.normal(0, 1.2 * scene.scale, (height, 1))).round().astype(int)
    source = (2 * foot - rows).clip(0) * width + (np.arange(width) + ripple).clip(0, width - 1)
    mirrored = image.reshape(3, -1).take(source, axis=1)
    smear = (1, 1 + round(12 * scene.scale), 1 + round(4 * scene.scale))
    return ndimage.uniform_filter(mirrored, smear)
