"""Rough depth for a labelled photograph: flat ground, with everything else standing on it."""

import numpy as np
from scipy import ndimage

from poda_nb.data.sample import STREET_CLASSES

CAMERA_HEIGHT = 1.5
FARTHEST = 90.0


def focal_length(shape: tuple[int, ...]) -> float:
    """In pixels, for a typical dash camera."""
    return max(0.9 * shape[1], 1.1 * shape[0])


def class_mask(label: np.ndarray, *names: str) -> np.ndarray:
    return np.logical_or.reduce([label == STREET_CLASSES.index(name) for name in names])


def estimate_vanishing_point(label: np.ndarray) -> tuple[float, float]:
    """Just above the far end of the ground, or the centre if there is no ground."""
    height, width = label.shape
    rows, columns = np.nonzero(class_mask(label, "road", "pavement"))
    if not len(rows):
        return width / 2, height / 2
    # A share of the pixels, so that a few stray labels cannot lift the horizon.
    far_end = len(rows) // 200 + 1
    return float(np.median(columns[:far_end])), float(rows[far_end - 1]) - 0.04 * height


def estimate_depth(label: np.ndarray, horizon: float) -> np.ndarray:
    """Metres along the view axis, inf for the sky."""
    height, width = label.shape
    rows = np.arange(height)[:, None]
    ground = class_mask(label, "road", "pavement")
    backdrop = class_mask(label, "building", "tree", "fence")
    # Inverse depth is linear across a plane, so it is the thing to interpolate and smooth.
    row_nearness = (np.arange(height) - horizon) / (focal_length(label.shape) * CAMERA_HEIGHT)
    row_nearness = row_nearness.clip(1 / FARTHEST).astype(np.float32)

    foot_row = np.minimum.accumulate(np.where(ground, rows, height - 1)[::-1])[::-1]
    standing = ndimage.uniform_filter1d(row_nearness[foot_row], width // 60 + 1, axis=1)

    # A wall behind a car is not at the car's depth: trust only columns where its foot shows.
    lowest = np.where(backdrop, rows, 0).max(axis=0)
    shows = (lowest > 0) & (foot_row[lowest, np.arange(width)] - lowest <= height // 60 + 1)
    wall = np.full(width, 1 / 30)
    if shows.any():
        wall = np.interp(np.arange(width), np.flatnonzero(shows), row_nearness[lowest[shows]])
    wall = ndimage.gaussian_filter1d(wall, width / 25).astype(np.float32)

    nearness = np.where(ground, row_nearness[:, None], np.where(backdrop, wall, standing))
    return np.where(class_mask(label, "sky"), np.float32(np.inf), 1 / nearness)
