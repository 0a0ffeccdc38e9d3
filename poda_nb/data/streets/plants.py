"""Trees and hedges."""

import math
from random import Random

from poda_nb.data.streets.canvas import Canvas, Outline, Span, ellipse, stroke
from poda_nb.data.streets.ground import KERB_HEIGHT
from poda_nb.data.streets.materials import BARK, FOLIAGE, Paint, tint

_GREENS = [(70, 102, 46), (56, 88, 50), (92, 116, 52), (48, 76, 44), (122, 116, 52)]
_SPOKES = [(math.cos(step * math.pi / 8), math.sin(step * math.pi / 8)) for step in range(16)]


def draw_tree(canvas: Canvas, rng: Random, x: float, z: float, radius: float) -> None:
    canvas.begin("tree", floor=KERB_HEIGHT)
    fork, half_height = rng.uniform(2.3, 3.2), radius * rng.uniform(0.95, 1.35)
    middle, girth = fork + 0.9 * half_height, 0.06 * radius + 0.04
    bark = Paint(tint((82, 68, 54), rng.uniform(0.7, 1.2)), BARK)
    trunk = [(-girth, KERB_HEIGHT), (girth, KERB_HEIGHT), (0.6 * girth, fork), (-0.6 * girth, fork)]
    canvas.front(z, [(x + across, y) for across, y in trunk], bark, casts=True)
    for lean in (-0.55, 0.05, 0.5):
        canvas.front(z, stroke((x, fork - 0.2), (x + lean * radius, middle), 0.7 * girth), bark)

    green = rng.choice(_GREENS)
    canvas.front(z, _clump(rng, x, middle, 0.8 * radius), Paint(tint(green, 0.55), FOLIAGE))
    count, size = (52, 0.26) if z < 32 else (18, 0.42)
    for index in range(count):
        bearing, reach = rng.uniform(0, math.tau), 0.85 * math.sqrt(rng.random())
        across, up = reach * math.cos(bearing), reach * math.sin(bearing)
        centre_x, centre_y = x + across * radius, middle + up * half_height
        outline = _clump(rng, centre_x, centre_y, radius * size * rng.uniform(0.7, 1.3))
        light = 0.7 + 0.35 * index / count + 0.3 * up + 0.2 * across * canvas.sun[0]
        paint = Paint(tint(green, light + rng.uniform(-0.08, 0.12)), FOLIAGE)
        canvas.front(z - 0.4 * index / count, outline, paint)
        if index < 12:
            patch = _clump(rng, centre_x, z + rng.uniform(-0.6, 0.6) * radius, 0.45 * radius)
            canvas.shadow([(patch_x, centre_y, patch_z) for patch_x, patch_z in patch])
    canvas.contact_shadow(ellipse(x, z, 2 * girth, 2 * girth))


def draw_hedge(canvas: Canvas, rng: Random, x: float, along: Span) -> None:
    canvas.begin("tree", floor=KERB_HEIGHT)
    green, radius = rng.choice(_GREENS), rng.uniform(0.9, 1.4)
    z = along[1]
    while z > max(along[0], 4):
        for height, light in ((0.7, 0.75), (1.4, 1.05)):
            paint = Paint(tint(green, light * rng.uniform(0.8, 1.15)), FOLIAGE)
            bush = _clump(rng, x, height * radius, radius * rng.uniform(0.8, 1))
            canvas.front(z, [(across, max(y, KERB_HEIGHT)) for across, y in bush], paint)
        z -= 0.5 + z / 25


def _clump(rng: Random, x: float, y: float, radius: float) -> Outline:
    reaches = [radius * (0.6 + 0.55 * rng.random()) for _ in _SPOKES]
    return [(x + reach * cos, y + reach * sin) for reach, (cos, sin) in zip(reaches, _SPOKES)]
