"""One function for each condition, from a scene to its image in that condition."""

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from poda_nb.data.weather.scene import (
    CAMERA_HEIGHT,
    Lights,
    Scene,
    billows,
    blur,
    luminance,
    mix,
    particles,
    ramp,
    rgb,
)


def night(scene: Scene, rng: np.random.Generator) -> np.ndarray:
    """The daytime image serves as reflectance and is lit again."""
    lights = scene.lights or _guess_lights(scene, rng)
    right, up = scene.rays()
    across, altitude = right * scene.depth, up * scene.depth

    pools = np.zeros(scene.shape, np.float32)
    for lamp_x, lamp_y, lamp_z in lights.lamps:
        spread = (across - lamp_x) ** 2 + (scene.depth - lamp_z) ** 2
        pools += 1 / (1 + spread / 18 + (altitude - lamp_y + 5) ** 2 / 70) ** 2
    dipped = ramp(altitude, 0.3, -1.2)
    headlights = dipped * np.exp(-((right / 0.33) ** 2)) / (1 + (scene.depth / 11) ** 2)

    sodium_to_led = mix(rgb(1, 0.62, 0.26), rgb(0.9, 0.85, 0.7), rng.random() ** 2)
    light = (
        rgb(0.1, 0.115, 0.17) * rng.uniform(0.85, 1.2)
        + sodium_to_led * blur(0.75 * pools.clip(max=1.1), scene.scale)
        + rgb(0.55, 0.54, 0.5) * blur(headlights, scene.scale)
        + 0.25 * scene.soft_mask("sign")  # signs are retroreflective
    )
    sky = mix(rgb(0.075, 0.06, 0.07), rgb(0.015, 0.02, 0.045), ramp(up, 0, 0.35))
    image = mix(_reflectance(scene) * light, sky, scene.sky)

    emission = lights.emission * np.exp2(-scene.depth / 120)
    halos = [blur(plane**2, 3 * scene.scale) + blur(plane, 14 * scene.scale) for plane in emission]
    return _sensor_noise(image + emission + 0.6 * np.stack(halos), rng)


def _reflectance(scene: Scene) -> np.ndarray:
    """A photograph exposed for a bright sky understates how much light the street returns."""
    street = 1 - scene.sky
    mean = float((luminance(scene.image) * street).sum() / (street.sum() + 1))
    return (scene.image * min(max(0.36 / (mean + 1e-3), 1), 1.8)).clip(max=1)


def _sensor_noise(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Read noise, plus shot noise that grows with the signal."""
    spread = np.sqrt(0.011**2 + 0.0012 * image.clip(0))
    return image + spread * rng.standard_normal(image.shape, np.float32)


def _guess_lights(scene: Scene, rng: np.random.Generator) -> Lights:
    """Lamps on alternate sides of the road, and a pair of lights on each car-shaped region."""
    first, side = rng.uniform(6, 14), float(rng.choice([-4.5, 4.5]))
    lamps = [(side * (-1) ** index, 4.5, first + 13 * index) for index in range(5)]
    emission = np.zeros_like(scene.image)
    cars, _ = ndimage.label(scene.mask("car"))
    for index, (rows, columns) in enumerate(ndimage.find_objects(cars), start=1):
        height, width = rows.stop - rows.start, columns.stop - columns.start
        if not 0.7 < width / height < 2.2:
            continue
        colour = rgb(1, 0.12, 0.06) if rng.random() < 0.6 else rgb(1, 0.95, 0.8)
        down = np.linspace(-0.5, 0.5, height)[:, None] / 0.06
        outward = (np.abs(np.linspace(-0.5, 0.5, width)) - 0.3) / 0.07
        spots = np.exp(-(down**2) - outward**2) * (cars[rows, columns] == index)
        emission[:, rows, columns] += colour * (1.5 * spots).clip(max=1)
    # The brightest details of a facade pass for lit windows and shop signs.
    brightness = luminance(scene.image)
    details = ramp(brightness - blur(brightness, 6 * scene.scale), 0.12, 0.4)
    facades = ramp(blur(scene.mask("building"), 4 * scene.scale), 0.9, 1)
    return Lights(emission + rgb(0.4, 0.3, 0.15) * details * facades, lamps)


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
