"""Checking a caller's batch of images, cutting it into chunks, and pooling its features."""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d

from poda_nb.data.views import SMALLEST_SIDE
from poda_nb.errors import InputError

# Images pass through the first layers in chunks of about this many pixels, to bound memory.
_PIXELS_PER_CHUNK = 2**20


def check_images(images: Tensor, smallest: int = SMALLEST_SIDE) -> None:
    if not isinstance(images, Tensor):
        raise InputError(f"Images must be an N×3×H×W tensor; got a {type(images).__name__}.")
    if images.ndim != 4 or images.shape[1] != 3 or len(images) == 0:
        raise InputError(f"Images must be N×3×H×W with N ≥ 1; got {tuple(images.shape)}.")
    if min(images.shape[2:]) < smallest:
        raise InputError(f"Images need {smallest} pixels a side; got {tuple(images.shape)}.")
    if images.dtype == torch.uint8:
        return
    if not images.is_floating_point():
        raise InputError(f"Images must be uint8, or floats from 0 to 1; got {images.dtype}.")
    low, high = (float(value) for value in images.detach().aminmax())
    # Resampling overshoots a little; normalised or 0-255 images miss by far more.
    if not (low >= -0.25 and high <= 1.25):
        raise InputError(
            f"Float images must run from 0 to 1, not normalised; got {low:.3g} to {high:.3g}."
        )


def in_chunks(images: Tensor) -> tuple[Tensor, ...]:
    return images.split(max(1, _PIXELS_PER_CHUNK // images[0, 0].numel()))


def pooled_to(features: Tensor, side: int) -> Tensor:
    if features.shape[2:] == (side, side):
        return features
    # MPS pools adaptively only between sizes that divide evenly.
    where = "cpu" if features.is_mps else features.device
    return adaptive_avg_pool2d(features.to(where), side).to(features.device)
