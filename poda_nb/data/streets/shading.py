"""Turn the map of face numbers into depth, labels and a lit, textured image."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

from poda_nb.data.streets.canvas import OVERSAMPLE, Canvas
from poda_nb.data.weather.fields import billows, blur, mix, ramp, rgb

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
