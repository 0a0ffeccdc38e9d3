"""Deep night: the daytime image serves as reflectance and is lit again."""

import numpy as np
from scipy import ndimage

from poda_nb.data.weather.fields import blur, luminance, mix, ramp, rgb
from poda_nb.data.weather.scene import Lights, Scene


def night(scene: Scene, rng: np.random.Generator) -> np.ndarray:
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
