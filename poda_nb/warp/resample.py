"""Bilinear sampling on a separable grid, with aligned corners."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

# Up to this side, two small matrix products beat gathering, above all in the backward pass.
_LARGEST_FOR_MATRICES = 64
_FEWEST_CHANNELS_FOR_MATRICES = 16


def _weights(positions: Tensor, length: int, dtype: torch.dtype) -> Tensor:
    places = (positions[..., None] + 1) * (length - 1) / 2
    return (1 - (places - torch.arange(length, device=places.device)).abs()).clamp(min=0).to(dtype)


def _by_matrices(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    count, channels, height, width = maps.shape
    rows = _weights(y, height, maps.dtype) @ maps.permute(0, 2, 3, 1).flatten(2)
    cells = _weights(x, width, maps.dtype)[:, None] @ rows.view(count, -1, width, channels)
    return cells.permute(0, 3, 1, 2)


def _by_gathering(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # Half precision cannot tell neighbouring positions apart.
    exact = maps.to(torch.promote_types(maps.dtype, torch.float32))
    grid = torch.complex(x[:, None], y[:, :, None])
    grid = torch.view_as_real(grid).to(exact.dtype).expand(len(maps), -1, -1, -1)
    sampled = grid_sample(exact, grid, align_corners=True)
    return (sampled if maps.is_floating_point() else sampled.round_()).to(maps.dtype)


def resample(maps: Tensor, x: Tensor, y: Tensor) -> Tensor:
    """N×C×H×W maps read at columns `x` (N×W') and rows `y` (N×H'), each from -1 to 1."""
    x, y = (positions.to(maps.device, non_blocking=maps.is_cuda) for positions in (x, y))
    small = max(maps.shape[2:]) <= _LARGEST_FOR_MATRICES
    if small and maps.is_floating_point() and maps.shape[1] >= _FEWEST_CHANNELS_FOR_MATRICES:
        return _by_matrices(maps, x, y)
    return _by_gathering(maps, x, y)
