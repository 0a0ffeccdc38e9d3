"""A pinhole camera that paints flat faces, far to near, into a map of face numbers.

The world is in metres: x to the right of the camera, y up from the road, z ahead.
"""

import math
from collections.abc import Sequence
from random import Random

from PIL import Image, ImageDraw

from poda_nb.data.sample import STREET_CLASSES
from poda_nb.data.streets.materials import UNLIT, Paint
from poda_nb.data.weather.depth import focal_length

Point = tuple[float, float, float]
Span = tuple[float, float]
Outline = Sequence[tuple[float, float]]

OVERSAMPLE = 2
NEAR = 1.5
_CIRCLE = [(math.cos(step * math.pi / 7), math.sin(step * math.pi / 7)) for step in range(14)]


def rectangle(first: Span, second: Span) -> Outline:
    (left, right), (bottom, top) = first, second
    return [(left, bottom), (right, bottom), (right, top), (left, top)]


def ellipse(x: float, y: float, half_width: float, half_height: float) -> Outline:
    return [(x + half_width * cos, y + half_height * sin) for cos, sin in _CIRCLE]


def stroke(start: Span, end: Span, width: float) -> Outline:
    """A thick line."""
    (start_x, start_y), (end_x, end_y) = start, end
    half = width / 2 / math.dist(start, end)
    across, up = (start_y - end_y) * half, (end_x - start_x) * half
    return [
        (start_x + across, start_y + up),
        (end_x + across, end_y + up),
        (end_x - across, end_y - up),
        (start_x - across, start_y - up),
    ]


class Canvas:
    def __init__(self, size: tuple[int, int], rng: Random) -> None:
        height, width = self.size = size
        self.focal = focal_length(size)
        self.eye_height = rng.uniform(1.35, 1.75)
        self.vanishing_point = width * rng.uniform(0.36, 0.64), height * rng.uniform(0.46, 0.6)
        bearing, slant = rng.uniform(0, math.tau), rng.uniform(0.45, 1.1)
        self.sun: Point = slant * math.cos(bearing), 1.0, slant * math.sin(bearing)
        self.lamps: list[Point] = []  # relative to the camera

        self.face_map = Image.new("I", (width * OVERSAMPLE, height * OVERSAMPLE))
        self.shadow_map = Image.new("L", self.face_map.size)
        self.contact_map = Image.new("L", self.face_map.size)
        self._face_pen = ImageDraw.Draw(self.face_map)
        self._shadow_pen = ImageDraw.Draw(self.shadow_map)
        self._contact_pen = ImageDraw.Draw(self.contact_map)
        # One entry a face, in each list. Face 0 is the sky.
        self.paints = [Paint(UNLIT)]
        self.owners = [(STREET_CLASSES.index("sky"), 0)]  # class and instance
        self.planes = [(0.0, 0.0, 1.0, 1.0, 1.0, 1.0)]  # normal, offset, nearest and farthest z
        self._owner = self.owners[0]
        self._instance_count = 0
        self._floor = 0.0

    def begin(self, class_name: str, *, instance: bool = False, floor: float = 0.0) -> None:
        """Faces from here on have this class, and make up one new object if `instance`.

        Their shadows fall at height `floor`.
        """
        self._floor = floor
        self._instance_count += instance
        self._owner = STREET_CLASSES.index(class_name), self._instance_count if instance else 0

    def front(self, z: float, outline: Outline, paint: Paint, *, casts: bool = False) -> None:
        """A face square to the camera, outlined in x and y."""
        self._paint([(x, y, z) for x, y in outline], (0, 0, 1), paint, casts)

    def side(self, x: float, outline: Outline, paint: Paint, *, casts: bool = False) -> None:
        """An upright face along the street, outlined in z and y."""
        self._paint([(x, y, z) for z, y in outline], (1, 0, 0), paint, casts)

    def level(self, y: float, outline: Outline, paint: Paint) -> None:
        """A horizontal face, outlined in x and z."""
        self._paint([(x, y, z) for x, z in outline], (0, 1, 0), paint, False)

    def face(self, points: Sequence[Point], paint: Paint, *, casts: bool = False) -> None:
        """A face at any angle. Its first three points must not be in line."""
        (x0, y0, z0), (x1, y1, z1), (x2, y2, z2) = points[:3]
        normal = (
            (y1 - y0) * (z2 - z0) - (z1 - z0) * (y2 - y0),
            (z1 - z0) * (x2 - x0) - (x1 - x0) * (z2 - z0),
            (x1 - x0) * (y2 - y0) - (y1 - y0) * (x2 - x0),
        )
        self._paint(points, normal, paint, casts)

    def shadow(self, points: Sequence[Point]) -> None:
        """Darken the ground where the sun would project these points."""
        sun_x, _, sun_z = self.sun
        floor = self._floor
        fallen = [(x - sun_x * (y - floor), floor, z - sun_z * (y - floor)) for x, y, z in points]
        self._shadow_pen.polygon(self._project(fallen), 255)

    def contact_shadow(self, footprint: Outline) -> None:
        """The dark patch under an object, which stays when the sun is hidden."""
        self._contact_pen.polygon(self._project([(x, self._floor, z) for x, z in footprint]), 255)

    def _project(self, points: Sequence[Point]) -> list[tuple[float, float]]:
        centre_x, centre_y = self.vanishing_point
        pixels = []
        for x, y, z in points:
            # Clamping stands in for clipping: the edges that reach this close run along z.
            zoom = self.focal / (z if z > NEAR else NEAR)
            column, row = centre_x + x * zoom, centre_y + (self.eye_height - y) * zoom
            pixels.append((column * OVERSAMPLE, row * OVERSAMPLE))
        return pixels

    def _paint(self, points: Sequence[Point], normal: Point, paint: Paint, casts: bool) -> None:
        if casts:
            self.shadow(points)
        self._face_pen.polygon(self._project(points), len(self.paints))
        x, y, z = points[0]
        offset = normal[0] * x + normal[1] * (y - self.eye_height) + normal[2] * z
        depths = [point[2] for point in points]
        self.planes.append((*normal, offset, max(min(depths), NEAR), max(*depths, NEAR)))
        self.paints.append(paint)
        self.owners.append(self._owner)
