"""Cars, pedestrians and cyclists.

A car is a side profile swept across the body's width, then glazed and fitted out. People are
jointed cut-outs that face the camera.
"""

from dataclasses import dataclass
from itertools import pairwise
from random import Random

from poda_nb.data.streets.canvas import (
    CLOTH,
    GLASS,
    RUBBER,
    STEEL,
    UNLIT,
    WHITE,
    Canvas,
    Outline,
    Paint,
    Point,
    ellipse,
    rectangle,
    stroke,
    tint,
)


@dataclass(frozen=True)
class Shape:
    length: float
    half_width: float
    waist: float  # height at which the windows start
    roof: float
    cabin: tuple[float, float, float, float]  # from the tail: rear window foot, roof ends, screen


_SALOON = Shape(4.6, 0.89, 0.93, 1.42, (0.6, 1.25, 2.7, 3.45))
_HATCHBACK = Shape(3.9, 0.85, 0.93, 1.47, (0.08, 0.55, 2.2, 2.95))
_OFF_ROADER = Shape(4.5, 0.93, 1.1, 1.72, (0.08, 0.35, 2.7, 3.3))
_VAN = Shape(4.9, 0.97, 1.25, 2.1, (0.06, 0.14, 3.6, 4.25))
_CAR_SHAPES = [_SALOON, _SALOON, _HATCHBACK, _HATCHBACK, _OFF_ROADER, _VAN]
_CAR_COLOURS = [
    (226, 226, 224),
    (172, 176, 182),
    (110, 114, 120),
    (40, 42, 48),
    (164, 34, 34),
    (38, 66, 132),
    (96, 130, 164),
    (44, 82, 64),
    (200, 168, 76),
]
_FLOOR = 0.22
_WINDOW, _TRIM = Paint((46, 58, 70), GLASS), Paint(RUBBER)


@dataclass(frozen=True)
class _Car:
    """Its own axes run forward from the tail, sideways from the centre line, and up."""

    canvas: Canvas
    shape: Shape
    paint: Paint
    centre: tuple[float, float]
    heading: tuple[int, int]
    lights_on: bool

    def place(self, forward: float, sideways: float, y: float) -> Point:
        (x, z), (to_x, to_z) = self.centre, self.heading
        forward -= self.shape.length / 2
        return x + forward * to_x + sideways * to_z, y, z + forward * to_z - sideways * to_x

    def half_width(self, y: float) -> float:
        """The cabin leans inwards above the waist."""
        return self.shape.half_width - 0.3 * min(max(y - self.shape.waist, 0), 0.55)

    def flank(self, side: int, outline: Outline, paint: Paint) -> None:
        points = [self.place(forward, side * self.half_width(y), y) for forward, y in outline]
        self.canvas.face(points, paint, casts=paint is self.paint)

    def panel(self, edge: Outline, paint: Paint, inset: float = 0) -> None:
        """One edge of the side profile, swept from flank to flank."""
        points = [
            self.place(forward, side * (self.half_width(y) - inset), y)
            for side, (forward, y) in zip((-1, 1, 1, -1), (edge[0], edge[0], edge[1], edge[1]))
        ]
        self.canvas.face(points, paint, casts=not inset)

    def end(self, forward: float, outline: Outline, paint: Paint) -> None:
        self.canvas.face([self.place(forward, sideways, y) for sideways, y in outline], paint)


def draw_car(
    canvas: Canvas, rng: Random, x: float, z: float, heading: tuple[int, int], *, parked: bool
) -> None:
    """`heading` is the unit step in x and z that the car faces."""
    canvas.begin("car", instance=True)
    shape = rng.choice(_CAR_SHAPES)
    paint = Paint(tint(rng.choice(_CAR_COLOURS), rng.uniform(0.85, 1.05)))
    car = _Car(canvas, shape, paint, (x, z), heading, lights_on=not parked)
    eye_forward = shape.length / 2 - x * heading[0] - z * heading[1]
    eye_sideways = z * heading[0] - x * heading[1]
    near_side = 1 if eye_sideways > 0 else -1

    footprint = rectangle((-0.1, shape.length + 0.1), (-shape.half_width, shape.half_width))
    canvas.contact_shadow([car.place(*corner, 0)[::2] for corner in footprint])
    for axle in (0.8, shape.length - 0.85):
        for side in (-1, 1):
            tread = (side * (shape.half_width - 0.26), side * (shape.half_width - 0.02))
            car.end(axle, rectangle(tread, (0, 0.5)), _TRIM)
    _draw_top(car, (eye_forward, canvas.eye_height))
    if not 0 < eye_forward < shape.length:
        _draw_end(car, rng, is_nose=eye_forward > 0)
    if abs(eye_sideways) > shape.half_width:
        _draw_flank(car, near_side)
    for side in (-1, 1):
        if side == near_side or abs(eye_sideways) < 2:
            mirror = ellipse(side * (shape.half_width + 0.08), shape.waist + 0.08, 0.1, 0.06)
            car.end(shape.cabin[3] - 0.3, mirror, Paint(tint(paint.colour, 0.6)))


def _draw_top(car: _Car, eye: tuple[float, float]) -> None:
    shape = car.shape
    heights = (shape.waist, shape.roof, shape.roof, shape.waist)
    profile = [(0, shape.waist - 0.06), *zip(shape.cabin, heights)]
    profile.append((shape.length, shape.waist - 0.16))
    edges = list(pairwise(profile))
    # Boot and bonnet first: the cabin may hide either, and neither can hide it.
    for index in (0, 4, 1, 3, 2):
        (start, start_y), (stop, stop_y) = edges[index]
        if (eye[1] - start_y) * (stop - start) < (eye[0] - start) * (stop_y - start_y):
            continue
        car.panel(edges[index], car.paint)
        if index in (1, 3):
            run, rise = stop - start, stop_y - start_y
            glazed = [(start + run * share, start_y + rise * share) for share in (0.13, 0.87)]
            car.panel(glazed, _WINDOW, inset=0.09)


def _draw_end(car: _Car, rng: Random, *, is_nose: bool) -> None:
    half = car.shape.half_width
    at, top = (car.shape.length, car.shape.waist - 0.16) if is_nose else (0, car.shape.waist - 0.06)
    corner = [(half - 0.1, _FLOOR), (half, 0.36), (half, top)]
    car.end(at, corner + [(-sideways, y) for sideways, y in reversed(corner)], car.paint)
    car.end(at, rectangle((-half, half), (0.36, 0.52)), Paint(tint(car.paint.colour, 0.72)))
    car.end(at, rectangle((0.1 - half, half - 0.1), (_FLOOR, 0.33)), _TRIM)
    if is_nose:
        car.end(at, rectangle((-0.4, 0.4), (top - 0.2, top - 0.05)), _TRIM)
    colour, glow = ((240, 240, 228), (255, 250, 225)) if is_nose else ((176, 24, 24), (255, 36, 20))
    lamp = Paint(colour, glow=glow if car.lights_on else UNLIT)
    for side in (-1, 1):
        car.end(at, ellipse(side * (half - 0.21), top - 0.13, 0.19, 0.085), lamp)
    plate_y = 0.38 if is_nose else top - 0.3
    plate = Paint(rng.choice([WHITE, (224, 196, 64)]), glow=(30, 28, 22))
    car.end(at, rectangle((-0.25, 0.25), (plate_y, plate_y + 0.11)), plate)


def _draw_flank(car: _Car, side: int) -> None:
    length, waist, roof = car.shape.length, car.shape.waist, car.shape.roof
    rear, roof_rear, roof_front, screen = car.shape.cabin
    cabin = [(rear, waist), (roof_rear, roof), (roof_front, roof), (screen, waist)]
    car.flank(side, cabin, car.paint)
    body = [(0, 0.34), (0, waist - 0.06), (rear, waist), (screen, waist), (length, waist - 0.16)]
    car.flank(side, [*body, (length, 0.34), (length - 0.2, _FLOOR), (0.2, _FLOOR)], car.paint)
    crease = Paint(tint(car.paint.colour, 0.68))
    car.flank(side, rectangle((0.2, length - 0.2), (_FLOOR, 0.38)), crease)

    sill, head = waist + 0.04, roof - 0.08
    pillar = roof_front - 0.75
    front_window = [(pillar + 0.05, sill), (pillar + 0.05, head), (roof_front - 0.05, head)]
    car.flank(side, [*front_window, (screen - 0.22, sill)], _WINDOW)
    if car.shape is not _VAN:
        rear_window = [(rear + 0.35, sill), (roof_rear + 0.15, head), (pillar - 0.05, head)]
        car.flank(side, [*rear_window, (pillar - 0.05, sill)], _WINDOW)
    car.flank(side, rectangle((pillar - 0.01, pillar + 0.01), (0.38, waist)), crease)
    for forward, glow in ((0.1, (230, 30, 18)), (length - 0.12, (240, 230, 200))):
        lamp = Paint(tint(glow, 0.8), glow=glow if car.lights_on else UNLIT)
        car.flank(side, ellipse(forward, waist - 0.25, 0.1, 0.06), lamp)
    for axle in (0.8, length - 0.85):
        car.flank(side, ellipse(axle, 0.35, 0.37, 0.35), _TRIM)
        car.flank(side, ellipse(axle, 0.33, 0.19, 0.19), Paint(STEEL))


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
