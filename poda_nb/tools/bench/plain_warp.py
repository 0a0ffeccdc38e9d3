"""The warp with LZU's 2-D inverse, as the paper's Eq. 2 reads: the benchmark's baseline."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from poda_nb.warp.grid import instance_warp

_SLACK = 1e-4  # lets a border cell hold its last point despite rounding


def _inverse(grid: Tensor, size: Sequence[int]) -> Tensor:
    """Every cell of the H×W×2 grid covers a rectangle. Each point inside one gets its place."""
    far = grid.new_tensor([size[1] - 1, size[0] - 1])
    rows, columns = (torch.linspace(-1, 1, n, device=grid.device) for n in grid.shape[:2])
    warped = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2)
    source = (grid + 1) / 2 * far
    low, high = source[:-1, :-1].reshape(-1, 1, 2), source[1:, 1:].reshape(-1, 1, 2)
    first, last = warped[:-1, :-1].reshape(-1, 1, 2), warped[1:, 1:].reshape(-1, 1, 2)

    # As in LZU, every cell tries as many whole points as the largest one could touch.
    reach = (high.ceil() - low.floor()).amax((0, 1)).int().tolist()
    offsets = torch.cartesian_prod(*(torch.arange(n + 1, device=grid.device) for n in reach))
    points = low.floor() + offsets
    inside = ((points >= low - _SLACK) & (points <= high + _SLACK)).all(2)
    cell, points = inside.nonzero()[:, 0], points[inside]
    low, high, first, last = (corner[cell, 0] for corner in (low, high, first, last))
    inverse = grid.new_zeros(*size, 2)
    x, y = points.long().T
    inverse[y, x] = first.lerp(last, (points - low) / (high - low)).clamp(-1, 1)
    return inverse


def warp_and_unwarp(image: Tensor, boxes: Tensor, levels: Sequence[Tensor]) -> list[Tensor]:
    """The warped 1×3×H×W image, followed by each level unwarped."""
    warp = instance_warp([boxes], image.shape[2:])
    grid = torch.stack(torch.meshgrid(warp.x[0], warp.y[0], indexing="xy"), 2).to(image.device)
    grids = [grid, *(_inverse(grid, level.shape[2:]) for level in levels)]
    return [
        grid_sample(maps, own[None], align_corners=True)
        for maps, own in zip([image, *levels], grids)
    ]
