"""The likeliest class of each pixel, without enlarging every class's logits to a large frame."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad

_LOGITS_AT_ONCE = 2**22


def _neighbours(cells: int, pixels: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Along one side: the cell before each pixel's centre, and the weight of the cell after it."""
    places = ((torch.arange(pixels, device=device) + 0.5) * (cells / pixels) - 0.5).clamp(min=0)
    return places.long(), places.frac()


def likeliest(logits: Tensor, size: Sequence[int]) -> Tensor:
    """The argmax of N×K×h×w logits after bilinear interpolation to `size`."""
    if logits.shape[1] * size[0] * size[1] > _LOGITS_AT_ONCE:
        return torch.stack([_by_borders(one, size) for one in logits])
    # `max` is several times faster than `argmax` across channels on a CPU.
    return interpolate(logits, size, mode="bilinear").max(1).indices


def _by_borders(logits: Tensor, size: Sequence[int]) -> Tensor:
    """A class that wins in the four cells around a pixel wins there too.

    So only the pixels on the borders between classes are interpolated.
    """
    count, height, width = logits.shape
    rows, down = _neighbours(height, size[0], logits.device)
    columns, across = _neighbours(width, size[1], logits.device)
    # The last row and column are repeated, so that every cell has one after it.
    cells = pad(logits[None], (0, 1, 0, 1), mode="replicate")[0].permute(1, 2, 0).contiguous()
    best = cells.max(2).indices
    own = best[:-1, :-1]
    is_border = (own != best[1:, :-1]) | (own != best[:-1, 1:]) | (own != best[1:, 1:])
    classes, on_border = (
        part.index_select(1, columns).index_select(0, rows) for part in (own, is_border)
    )
    cells = cells.flatten(0, 1)
    for part in on_border.nonzero().split(max(1, _LOGITS_AT_ONCE // count)):
        y, x = part.unbind(1)
        first, weight = rows[y] * (width + 1) + columns[x], across[x, None]
        upper, lower = (
            cells.index_select(0, left).lerp_(cells.index_select(0, left + 1), weight)
            for left in (first, first + width + 1)
        )
        classes[y, x] = upper.lerp_(lower, down[y, None]).max(1).indices
    return classes
