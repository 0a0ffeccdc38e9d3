"""Pedestrians and cyclists, as jointed cut-outs that face the camera."""

from dataclasses import dataclass
from itertools import pairwise
from random import Random

from poda_nb.data.streets.canvas import Canvas, Outline, ellipse, stroke
from poda_nb.data.streets.materials import CLOTH, RUBBER, WHITE, Paint, tint

_SKIN = [(226, 184, 156), (198, 148, 114), (146, 100, 72), (96, 64, 48)]
_HAIR = [(30, 26, 24), (72, 48, 32), (160, 126, 76), (160, 158, 156)]
_TROUSERS = [(36, 38, 46), (48, 64, 98), (82, 82, 86), (140, 124, 98)]
_JACKETS = [
    *_TROUSERS,
    (166, 44, 44),
    (48, 98, 160),
    (214, 210, 200),
    (62, 104, 70),
    (208, 160, 56),
    (120, 66, 112),
]
_BLACK = Paint(RUBBER)


@dataclass(frozen=True)
class _Figure:
    """Outlines are in metres from the feet, for someone 1.75 m tall who faces right."""

    canvas: Canvas
    x: float
    floor: float
    z: float
    size: float
    facing: int

    def fill(self, outline: Outline, paint: Paint) -> None:
        stretch = self.size * self.facing
        placed = [(self.x + stretch * x, self.floor + self.size * y) for x, y in outline]
        self.canvas.front(self.z, placed, paint, casts=self.z < 35)

    def limb(self, joints: Outline, width: float, paint: Paint) -> None:
        for index, (start, end) in enumerate(pairwise(joints)):
            self.fill(stroke(start, end, width * 0.8**index), paint)

    def torso(self, hip: Outline, neck: tuple[float, float], half: float, paint: Paint) -> None:
        x, y = neck
        shoulders = [(x + half, y - 0.08), (x + 0.06, y), (x - 0.06, y), (x - half, y - 0.08)]
        self.fill([*hip, *shoulders], paint)

    def head(self, x: float, y: float, skin: Paint, hair: Paint, *, from_behind: bool) -> None:
        self.limb([(x, y - 0.17), (x, y)], 0.08, skin)
        self.fill(ellipse(x, y + 0.015, 0.095, 0.11), hair)
        if not from_behind:
            self.fill(ellipse(x + 0.02, y - 0.025, 0.072, 0.082), skin)


def _outfit(rng: Random) -> list[Paint]:
    """Jacket, trousers, skin and hair."""
    palettes = (_JACKETS, _TROUSERS, _SKIN, _HAIR)
    return [Paint(tint(rng.choice(choices), rng.uniform(0.85, 1.1)), CLOTH) for choices in palettes]


def draw_pedestrian(
    canvas: Canvas, rng: Random, x: float, floor: float, z: float, *, sideways: bool
) -> None:
    canvas.begin("pedestrian", instance=True, floor=floor)
    size = rng.uniform(0.9, 1.08) if rng.random() < 0.92 else 0.7
    figure = _Figure(canvas, x, floor, z, size, rng.choice([-1, 1]))
    jacket, trousers, skin, hair = _outfit(rng)
    stride = rng.uniform(0.1, 0.34) if sideways else rng.uniform(0, 0.04)
    half, hip = (0.14, 0.02) if sideways else (0.21, 0.085)
    canvas.contact_shadow(ellipse(x, z, 0.2 + stride, 0.15))
    for side in (-1, 1):
        foot = (side * (hip + stride), 0.05 + (side > 0 and not sideways) * rng.uniform(0, 0.12))
        knee = (side * (hip + stride / 2) + 0.05 * sideways, 0.5)
        figure.limb([(side * hip, 0.95), knee, foot], 0.16, trousers)
        figure.fill(
            ellipse(foot[0] + 0.04 * sideways, foot[1], 0.06 + 0.05 * sideways, 0.05), _BLACK
        )
    hem = rng.choice([0.88, 0.85, 0.62])
    figure.torso([(0.02 - half, hem), (half - 0.02, hem)], (0, 1.5), half, jacket)
    sleeve = Paint(tint(jacket.colour, 0.8), CLOTH)
    for side in (-1, 1):
        shoulder = 0 if sideways else side * half
        hand = (shoulder + side * (0.04 + 0.7 * stride), 0.86)
        figure.limb([(shoulder, 1.42), (shoulder + side * 0.05, 1.12), hand], 0.1, sleeve)
        figure.fill(ellipse(*hand, 0.04, 0.05), skin)
    if rng.random() < 0.3:
        figure.fill(ellipse(-half - 0.06, rng.choice([0.7, 1.2]), 0.11, 0.17), _outfit(rng)[0])
    figure.head(0.01, 1.63, skin, hair, from_behind=not sideways and rng.random() < 0.5)


def draw_cyclist(canvas: Canvas, rng: Random, x: float, z: float, *, sideways: bool) -> None:
    canvas.begin("bicyclist", instance=True)
    figure = _Figure(canvas, x, 0, z, rng.uniform(0.95, 1.06), rng.choice([-1, 1]))
    jacket, trousers, skin, _ = _outfit(rng)
    if rng.random() < 0.3:
        jacket = Paint((196, 220, 56), CLOTH)
    metal, helmet = Paint(rng.choice(_JACKETS)), Paint(rng.choice([WHITE, *_JACKETS]))
    canvas.contact_shadow(ellipse(x, z, 0.8 if sideways else 0.16, 0.15 if sideways else 0.6))
    if sideways:
        for hub in (-0.53, 0.53):
            outer, inner = ellipse(hub, 0.35, 0.35, 0.35), ellipse(hub, 0.35, 0.305, 0.305)
            figure.fill([*outer, outer[0], inner[0], *reversed(inner)], _BLACK)
        figure.limb([(-0.2, 1.0), (0.04, 0.66), (-0.14, 0.24)], 0.14, trousers)
        tubes = [(-0.2, 0.85), (-0.53, 0.35), (-0.06, 0.3), (0.38, 0.85), (-0.2, 0.85)]
        for tube in [*pairwise(tubes), ((0.53, 0.35), (0.34, 1.05))]:
            figure.limb(tube, 0.04, metal)
        figure.limb([(-0.22, 1.0), (0.16, 0.82), (0.04, 0.4)], 0.16, trousers)
        figure.torso([(-0.37, 0.98), (-0.08, 0.94)], (0.06, 1.5), 0.15, jacket)
        figure.limb([(0.08, 1.4), (0.2, 1.18), (0.38, 1.05)], 0.1, jacket)
        figure.head(0.14, 1.61, skin, helmet, from_behind=False)
        return
    figure.limb([(-0.33, 1.05), (0.33, 1.05)], 0.035, _BLACK)
    for side, pedal in ((-1, 0.2), (1, 0.46)):
        leg = [(side * 0.09, 1.02), (side * 0.18, pedal + 0.4), (side * 0.13, pedal)]
        figure.limb(leg, 0.15, trousers)
        figure.fill(ellipse(side * 0.13, pedal, 0.06, 0.05), _BLACK)
        figure.limb([(side * 0.19, 1.46), (side * 0.29, 1.24), (side * 0.29, 1.05)], 0.1, jacket)
    figure.limb([(0, 0.95), (0, 0.4)], 0.09, metal)
    figure.fill(ellipse(0, 0.35, 0.045, 0.35), _BLACK)
    figure.torso([(-0.18, 0.98), (0.18, 0.98)], (0, 1.54), 0.21, jacket)
    figure.fill(ellipse(0, 0.8, 0.04, 0.04), Paint((190, 30, 30), glow=(255, 40, 24)))
    figure.head(0, 1.65, skin, helmet, from_behind=rng.random() < 0.65)
