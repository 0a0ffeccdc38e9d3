"""Small image operations. Images are 3×H×W and fields H×W, both float32 in about [0, 1]."""

import numpy as np
from PIL import Image
from scipy import ndimage


def rgb(red: float, green: float, blue: float) -> np.ndarray:
    """A colour that broadcasts over an image."""
    return np.array([red, green, blue], np.float32)[:, None, None]


def mix(start: np.ndarray, end: np.ndarray, amount: np.ndarray | float) -> np.ndarray:
    return start + (end - start) * amount


def ramp(field: np.ndarray, low: float, high: float) -> np.ndarray:
    """0 at `low`, 1 at `high`, and flat beyond them."""
    return ((field - low) / (high - low)).clip(0, 1)


def luminance(image: np.ndarray) -> np.ndarray:
    return 0.3 * image[0] + 0.59 * image[1] + 0.11 * image[2]


def resize(field: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    height, width = shape
    return np.asarray(Image.fromarray(field).resize((width, height), Image.Resampling.BICUBIC))


def blur(field: np.ndarray, sigma: float) -> np.ndarray:
    """Gaussian blur. A wide one runs at low resolution, where it is much cheaper."""
    field = field.astype(np.float32, copy=False)
    step = int(sigma / 1.5)
    if step < 2:
        return ndimage.gaussian_filter(field, sigma, truncate=2.5)
    small = np.asarray(Image.fromarray(field).reduce(step))
    return resize(ndimage.gaussian_filter(small, sigma / step), field.shape)


def billows(
    rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, int], octaves: int = 4
) -> np.ndarray:
    """Fractal noise of about unit spread, whose coarsest layer has `cells` rows and columns."""
    field = rng.standard_normal(cells, np.float32)
    for octave in range(1, octaves):
        finer = (cells[0] << octave, cells[1] << octave)
        field = resize(field, finer) + 0.55**octave * rng.standard_normal(finer, np.float32)
    return resize(field, shape)
