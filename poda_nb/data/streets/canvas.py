"""The renderer: a pinhole camera paints flat faces, far to near, into a map of face numbers.

`shade` turns that map into depth, labels and a lit, textured image.
The world is in metres: x to the right of the camera, y up from the road, z ahead.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from random import Random
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from poda_nb.data.sample import STREET_CLASSES
from poda_nb.data.weather.scene import billows, blur, focal_length, mix, ramp, rgb

Colour = tuple[float, float, float]  # 0 to 255

UNLIT: Colour = (0, 0, 0)
RUBBER: Colour = (26, 26, 28)
STEEL: Colour = (150, 153, 156)
WHITE: Colour = (232, 230, 222)


class Texture(NamedTuple):
    grain: float = 0.0  # contrast of fine speckle
    stains: float = 0.0  # contrast of broad blotches
    joints: float = 0.0  # contrast of the lines between blocks
    block_width: float = 1.0
    block_height: float = 1.0


SMOOTH = Texture(0.0, 0.04)
ASPHALT = Texture(0.05, 0.055)
WORN_PAINT = Texture(0.08, 0.08)
SLABS = Texture(0.03, 0.05, 0.28, 0.7, 0.6)
KERBSTONE = Texture(0.04, 0.05, 0.3, 3.0, 0.9)
BRICK = Texture(0.07, 0.06, 0.26, 0.42, 0.17)
ASHLAR = Texture(0.03, 0.06, 0.22, 1.0, 0.45)
PLASTER = Texture(0.02, 0.045)
BOARDS = Texture(0.05, 0.08, 0.45, 0.18, 9.0)
FOLIAGE = Texture(0.27, 0.12)
BARK = Texture(0.16, 0.1)
GLASS = Texture(0.0, 0.2)
CLOTH = Texture(0.07, 0.06)


class Paint(NamedTuple):
    colour: Colour
    texture: Texture = SMOOTH
    glow: Colour = UNLIT  # what it emits after dark


def tint(colour: Colour, gain: float) -> Colour:
    return colour[0] * gain, colour[1] * gain, colour[2] * gain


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


_NOISE_SIZE = 512


@dataclass(frozen=True)
class Frame:
    image: np.ndarray  # 3×H×W uint8
    emission: np.ndarray  # 3×H×W float32
    label: np.ndarray
    instances: np.ndarray  # numbered as drawn, hidden objects included
    depth: np.ndarray


def shade(canvas: Canvas, rng: np.random.Generator, *, sunny: bool) -> Frame:
    fine_faces = np.asarray(canvas.face_map).astype(np.intp)
    faces = np.ascontiguousarray(fine_faces[::OVERSAMPLE, ::OVERSAMPLE])
    rows, columns = (np.arange(count, dtype=np.float32) + 0.5 for count in canvas.size)
    right = (columns[None] - canvas.vanishing_point[0]) / canvas.focal
    up = (canvas.vanishing_point[1] - rows[:, None]) / canvas.focal

    planes = np.array(canvas.planes, np.float32).T
    normal_x, normal_y, normal_z, offset, nearest, farthest = planes.take(faces, axis=1)
    slope = normal_x * right + normal_y * up + normal_z
    depth = (offset / np.where(slope == 0, 1e-9, slope)).clip(nearest, farthest)
    altitude = up * depth + canvas.eye_height
    is_level = np.abs(normal_y) > np.abs(normal_x) + np.abs(normal_z)
    along = np.where(np.abs(normal_x) > np.abs(normal_z), depth, right * depth)
    texture = _texture(canvas, rng, faces, along, np.where(is_level, depth, altitude))

    sunshine = rng.uniform(0.35, 1) * sunny
    colours = np.array([paint.colour for paint in canvas.paints]) * _light(canvas, planes, sunshine)
    surfaces, cover = _antialiased(colours, fine_faces)
    cast, contact = (
        blur(np.asarray(mask.reduce(OVERSAMPLE)), canvas.focal / 450) / 255
        for mask in (canvas.shadow_map, canvas.contact_map)
    )
    shadow = 1 - (1 - 0.42 * sunshine * cast) * (1 - 0.6 * contact)
    shadow *= is_level & (altitude < 0.2)
    # Walls see less of the sky near their feet.
    texture *= np.where(is_level, 1, 0.84 + 0.16 * ramp(altitude, 0, 3))
    surfaces *= texture * (1 - shadow * rgb(1, 0.97, 0.88))

    haze = rgb(0.78, 0.83, 0.89)
    clarity = np.exp2(-depth / rng.uniform(160, 400))
    image = surfaces * clarity + haze * (cover * (1 - clarity))
    image += _sky(rng, up, haze, canvas.size) * (1 - cover)
    image *= rgb(1, 1, 1) * rng.uniform(0.9, 1.08) + rgb(1, 0, -1) * rng.uniform(-0.02, 0.04)
    image += 0.006 * rng.standard_normal(canvas.size, np.float32)

    emission, _ = _antialiased(np.array([paint.glow for paint in canvas.paints]), fine_faces)
    classes, instances = np.array(canvas.owners, np.int32).T
    return Frame(
        image=(image.clip(0, 1) * 255 + 0.5).astype(np.uint8, order="C"),
        emission=emission * texture,
        label=classes.astype(np.uint8)[faces],
        instances=instances[faces],
        depth=np.where(faces == 0, np.float32(np.inf), depth),
    )


def _light(canvas: Canvas, planes: np.ndarray, sunshine: float) -> np.ndarray:
    """Each face's colour gain: cool skylight plus warm sun."""
    towards_camera = np.where(planes[3] > 0, -1, 1)
    normals = planes[:3] * towards_camera / (np.linalg.norm(planes[:3], axis=0) + 1e-9)
    facing_sun = (np.array(canvas.sun) @ normals / np.linalg.norm(canvas.sun)).clip(0)
    skylight = (0.9 - 0.17 * sunshine + 0.08 * normals[1])[:, None] * (0.97, 1, 1.04)
    return skylight + 0.55 * sunshine * facing_sun[:, None] * (1.1, 1, 0.82)


def _antialiased(colours: np.ndarray, fine_faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average face colours over each pixel (the sky adds nothing), and the share not sky."""
    palette = np.full((len(colours), 4), 255, np.uint8)
    palette[:, :3] = colours.clip(0, 255)
    palette[0] = 0
    packed = palette.view(np.uint32).ravel().take(fine_faces)
    # Any four-channel mode but RGBA, which Pillow would weight by alpha.
    fine = Image.frombuffer("CMYK", fine_faces.shape[::-1], packed.tobytes(), "raw", "CMYK", 0, 1)
    channels = np.asarray(fine.reduce(OVERSAMPLE)).transpose(2, 0, 1).astype(np.float32, order="C")
    channels /= 255
    return channels[:3], channels[3]


@cache
def _tiling_noise(sigma: float) -> np.ndarray:
    white = np.random.default_rng(0).standard_normal((_NOISE_SIZE, _NOISE_SIZE), np.float32)
    noise = ndimage.gaussian_filter(white, sigma, mode="wrap")
    return (noise / noise.std()).ravel()


def _texture(
    canvas: Canvas, rng: np.random.Generator, faces: np.ndarray, along: np.ndarray, up: np.ndarray
) -> np.ndarray:
    """A brightness gain, from each pixel's position in metres on its own face."""
    textures = np.array([paint.texture for paint in canvas.paints], np.float32).T
    grain, stains, joints, block_width, block_height = textures.take(faces, axis=1)
    shift = int(rng.integers(_NOISE_SIZE))

    def noise(sigma: float, per_metre: float) -> np.ndarray:
        rows = (up * per_metre).astype(np.int32) & (_NOISE_SIZE - 1)
        columns = (along * per_metre + (shift + 8192)).astype(np.int32) & (_NOISE_SIZE - 1)
        return _tiling_noise(sigma).take(rows * _NOISE_SIZE + columns)

    courses = up / block_height
    blocks = along / block_width + 0.5 * np.floor(courses)
    seams = np.maximum(_seam(courses, up, block_height), _seam(blocks, along, block_width))
    return 1 + grain * noise(1.2, 36) + stains * noise(7, 16) - joints * seams


def _seam(phase: np.ndarray, metres: np.ndarray, period: np.ndarray) -> np.ndarray:
    """Lines at whole values of `phase`, fading out before they are dense enough to alias."""
    down = np.abs(np.diff(metres, axis=0, append=metres[-1:]))
    across = np.abs(np.diff(metres, axis=1, append=metres[:, -1:]))
    per_pixel = (down + across) / period
    half_width = np.maximum(per_pixel, 0.02 / period)
    line = (1 - np.abs(phase - np.rint(phase)) / half_width).clip(0)
    return line * ramp(per_pixel, 0.55, 0.1)


def _sky(
    rng: np.random.Generator, up: np.ndarray, haze: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    zenith = mix(rgb(0.27, 0.49, 0.85), rgb(0.55, 0.69, 0.88), rng.random())
    clear = mix(haze, zenith, ramp(up, 0, 0.42) ** 0.7)
    # Rows of the cloud layer crowd together towards the horizon.
    layer_rows = (36 / (up[:, 0].clip(0) + 0.1)).astype(int).clip(max=359)
    density = billows(rng, (360, size[1]), (14, 4), octaves=5)[layer_rows] + rng.uniform(-1, 1.2)
    cloud = mix(rgb(0.97, 0.97, 0.97), rgb(0.7, 0.73, 0.78), ramp(density, 0.7, 2.8))
    return mix(clear, cloud, ramp(density, -0.1, 1) * ramp(up, 0, 0.12))
