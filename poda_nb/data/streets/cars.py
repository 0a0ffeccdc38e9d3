"""Cars: a side profile swept across the body's width, then glazed and fitted out."""

from dataclasses import dataclass
from itertools import pairwise
from random import Random

from poda_nb.data.streets.canvas import Canvas, Outline, Point, ellipse, rectangle
from poda_nb.data.streets.materials import GLASS, RUBBER, STEEL, UNLIT, WHITE, Paint, tint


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
_SHAPES = [_SALOON, _SALOON, _HATCHBACK, _HATCHBACK, _OFF_ROADER, _VAN]
_COLOURS = [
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
    shape = rng.choice(_SHAPES)
    paint = Paint(tint(rng.choice(_COLOURS), rng.uniform(0.85, 1.05)))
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
