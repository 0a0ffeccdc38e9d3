"""Things that fly through the air: flakes, drops, grit and embers."""

import numpy as np
from PIL import Image, ImageDraw

from poda_nb.data.weather.fields import blur
from poda_nb.data.weather.scene import Scene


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
