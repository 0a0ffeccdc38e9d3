"""The separable warp and its inverse (Instance-Warp, Eq. 1-4 and 8)."""

import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Self

import torch
from pydantic import Field
from torch import Tensor
from torch.nn.functional import interpolate

from poda_nb.config import fields
from poda_nb.errors import InputError
from poda_nb.warp.resample import resample
from poda_nb.warp.saliency import instance_saliency
from poda_nb.warp.wrapper import WarpedBackbone

KERNEL_WIDTH = 13  # in cells, at half its height
KERNEL_REACH = 30
MOST_OTHER_TOKENS = 17  # a class token and 16 registers


@cache
def _kernels(cells: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Eq. 3's denominator and numerator as matrices, with the reflected margin folded in."""
    with torch.inference_mode(False):
        offsets = torch.arange(-KERNEL_REACH, KERNEL_REACH + 1)
        places = torch.arange(cells)[:, None] + offsets
        bell = (-4 * math.log(2) * offsets.square() / KERNEL_WIDTH**2).exp().expand(cells, -1)
        mirrored = (cells - 1) - (places % (2 * cells - 2) - (cells - 1)).abs()
        blank, positions = torch.zeros(cells, cells), 2 * places / (cells - 1) - 1
        mass, moment = (blank.scatter_add(1, mirrored, part) for part in (bell, bell * positions))
        return mass.to(device), moment.to(device)


def _knots(marginal: Tensor) -> Tensor:
    mass, moment = (
        (k * marginal[:, None]).sum(2) for k in _kernels(marginal.shape[1], marginal.device)
    )
    # Exact arithmetic gives rising knots from -1 to 1. Rounding must not undo that.
    inner = (moment / mass)[:, 1:-1].clamp(-1, 1).cummax(1).values
    end = torch.ones_like(inner[:, :1])
    return torch.cat([-end, inner, end], 1)


def _invert(knots: Tensor, positions: Tensor) -> Tensor:
    """Where the warp puts each of N×P source positions."""
    last = knots.shape[1] - 1
    upper = torch.searchsorted(knots, positions.contiguous()).clamp(1, last)
    low, high = knots.gather(1, upper - 1), knots.gather(1, upper)
    cell = upper - 1 + (positions - low) / (high - low).clamp(min=1e-12)
    return torch.where(positions.abs() >= 1, positions.sign(), 2 * cell / last - 1)


def _stretched(knots: Tensor, length: int) -> Tensor:
    return interpolate(knots[:, None], length, mode="linear", align_corners=True)[:, 0]


def _only_grid(tokens: int, size: tuple[int, int]) -> tuple[int, int]:
    """The grid of square patches that tiles the image and accounts for the tokens, if just one."""
    largest = math.gcd(*size)
    grids = [(size[0] // p, size[1] // p) for p in range(1, largest + 1) if largest % p == 0]
    fitting = [grid for grid in grids if 0 <= tokens - math.prod(grid) <= MOST_OTHER_TOKENS]
    if len(fitting) != 1:
        options = " or ".join(f"{rows}×{columns}" for rows, columns in fitting)
        finding = f"could be {options} patches" if fitting else "fit no grid of square patches"
        raise InputError(
            f"Features of three dimensions are read as N×T×C tokens, and {tokens} tokens {finding} "
            f"of an image of height and width {size}. Pass grid=(rows, columns)."
        )
    return fitting[0]


def _given_grid(tokens: int, grid: Sequence[int]) -> tuple[int, int]:
    match grid:
        case (int(rows), int(columns)) if min(rows, columns) > 0 and rows * columns <= tokens:
            return rows, columns
    raise InputError(
        f"`grid` must be the rows and columns of patches among {tokens} tokens; got {grid!r}."
    )


@dataclass(frozen=True)
class Warp:
    """One warp for each of N images, or one for all. Positions run from -1 to 1."""

    knots_x: Tensor  # N×51: the source position that each lattice column reads
    knots_y: Tensor  # N×31
    size: tuple[int, int]  # height, width
    saliency: Tensor  # the maps that it was made from

    @classmethod
    def of(cls, saliency: Tensor, size: Sequence[int]) -> Self:
        """Eq. 3-4, for N×h×w saliency maps."""
        return cls(_knots(saliency.sum(1)), _knots(saliency.sum(2)), (size[0], size[1]), saliency)

    @property
    def x(self) -> Tensor:
        """N×W: the source position that each column of the warped image reads."""
        return _stretched(self.knots_x, self.size[1])

    @property
    def y(self) -> Tensor:
        return _stretched(self.knots_y, self.size[0])

    def inverse(self, size: Sequence[int]) -> tuple[Tensor, Tensor]:
        """The warped position that each column, and each row, of an unwarped map reads."""
        x, y = (
            _invert(knots, torch.linspace(-1, 1, n, device=knots.device).expand(len(knots), n))
            for knots, n in ((self.knots_x, size[1]), (self.knots_y, size[0]))
        )
        return x, y

    def __call__(self, images: Tensor) -> Tensor:
        """Warp N×C×H×W images. The result has their type."""
        self._check(images, "Images must be an N×C×H×W tensor")
        if images.shape[2:] != self.size:
            raise InputError(
                f"This warp is for images of height and width {self.size}; "
                f"got {tuple(images.shape[2:])}."
            )
        return resample(images, self.x, self.y)

    def undo(self, features: Any, grid: Sequence[int] | None = None) -> Any:
        """Unwarp N×C×h×w maps of any size or N×T×C tokens, or a list, tuple or dict of them.

        `grid` is the rows and columns of a ViT's patches, whose tokens follow any others.
        """

        def part(level: Any) -> Any:
            placeless = level is None or (isinstance(level, Tensor) and level.ndim < 3)
            return level if placeless else self.undo(level, grid)

        if isinstance(features, Mapping):
            same_kind = copy(features) if isinstance(features, dict) else {}
            for name, level in features.items():
                same_kind[name] = part(level)
            return same_kind
        if isinstance(features, list | tuple):
            rebuild = getattr(features, "_make", type(features))  # a named tuple has `_make`
            return rebuild([part(level) for level in features])
        if isinstance(features, Tensor) and features.ndim == 3:
            return self._undo_tokens(features, grid)
        self._check(features, "Features must be N×C×H×W maps or N×T×C tokens")
        return resample(features, *self.inverse(features.shape[2:]))

    def _undo_tokens(self, tokens: Tensor, grid: Sequence[int] | None) -> Tensor:
        count = tokens.shape[1]
        rows, columns = _only_grid(count, self.size) if grid is None else _given_grid(count, grid)
        others, patches = tokens.split([count - rows * columns, rows * columns], 1)
        maps = self.undo(patches.mT.unflatten(2, (rows, columns)))
        return torch.cat([others, maps.flatten(2).mT], 1)

    def around(
        self, backbone: Callable[..., Any], grid: Sequence[int] | None = None
    ) -> WarpedBackbone:
        """Eq. 8: `backbone`, seeing warped images and returning unwarped features."""
        return WarpedBackbone(backbone, self, grid)

    def move_boxes(self, boxes: Tensor, image: int = 0) -> Tensor:
        """Where K×4 boxes of that image lie once it is warped."""
        moved = torch.empty(len(boxes), 4, device=self.knots_x.device)
        for axis, knots in enumerate((self.knots_x, self.knots_y)):
            length = self.size[1 - axis]
            edges = 2 * boxes[:, axis::2].to(knots).reshape(1, -1) / length - 1
            moved[:, axis::2] = (_invert(knots[image][None], edges).view(-1, 2) + 1) * length / 2
        return moved

    def _check(self, maps: object, rule: str) -> None:
        if not isinstance(maps, Tensor) or maps.ndim != 4:
            found = tuple(maps.shape) if isinstance(maps, Tensor) else type(maps).__name__
            raise InputError(f"{rule}; got {found}.")
        if len(self.knots_x) not in (1, len(maps)):
            raise InputError(f"This warp is for {len(self.knots_x)} images; got {len(maps)}.")


_Side = Annotated[fields.Whole, Field(ge=2, le=65_536)]


class _Options(fields.Validated):
    size: tuple[_Side, _Side]
    scale: fields.Rate
    amplitude: fields.Weight


def instance_warp(
    boxes: Sequence[Tensor], size: Sequence[int], scale: float = 64.0, amplitude: float = 1.0
) -> Warp:
    """The warp that enlarges each image's boxes: K×4 (x1, y1, x2, y2), in pixels of `size` (H, W).

    `scale` is the paper's s, in pixels. 64 suits 1024×512; at half that size, halve it.
    """
    given = {"size": size, "scale": scale, "amplitude": amplitude}
    options = fields.validated(_Options, given, "argument")
    saliency = instance_saliency(boxes, options.size, options.scale, options.amplitude)
    return Warp.of(saliency, options.size)
