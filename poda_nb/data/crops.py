"""Seeded training views. View number `i` is the same whatever was drawn before it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from poda_nb.data.split import Split
from poda_nb.data.views import Sizing, Views
from poda_nb.errors import InputError
from poda_nb.seeding import generator_for

# A set whose resized frames fit in this is decoded once.
_REMEMBERED_BYTES = 2**28
_COLOUR_CHANGES = (
    transforms.adjust_brightness,
    transforms.adjust_contrast,
    transforms.adjust_saturation,
)
_RARE_CLASS_REDRAWS = 10
_RARE_CLASS_TEMPERATURE = 0.01
# DAFormer asks for 3,000 pixels of a 2048×1024 frame, and then 1,500 in a 1024×512 view.
_SHARE_OF_FRAME = 3_000 / (2048 * 1024)
_SHARE_IN_CROP = 1_500 / (1024 * 512)


def shrink(images: Tensor, scale: float) -> Tensor:
    return transforms.resize(images, list(Sizing(scale).of(images.shape[-2:])))


@lru_cache(maxsize=8)
def _order(count: int, stream: tuple[object, ...], lap: int) -> Tensor:
    return torch.randperm(count, generator=generator_for(stream, "order", lap))


class RareClasses:
    """DAFormer's rare-class sampling: draw a class, then a frame that shows it."""

    def __init__(self, pixels: Tensor, areas: Tensor) -> None:
        """From each frame's pixel count for each class (N×K), and its area (N)."""
        self._shows = pixels > _SHARE_OF_FRAME * areas[:, None]
        if not self._shows.any():
            raise InputError("Rare-class sampling found no frame with enough labelled pixels.")
        rarity = 1 - pixels.sum(0) / pixels.sum()
        rarity = rarity.masked_fill(~self._shows.any(0), -torch.inf)
        self.chances = (rarity / _RARE_CLASS_TEMPERATURE).softmax(0)

    def draw(self, generator: torch.Generator) -> tuple[int, Callable[[Tensor, int], bool]]:
        """A frame, and a test of whether a crop's labels hold enough of the drawn class."""
        wanted = int(torch.multinomial(self.chances, 1, generator=generator))
        frame = int(torch.multinomial(self._shows[:, wanted].float(), 1, generator=generator))
        return frame, lambda labels, area: bool((labels == wanted).sum() > _SHARE_IN_CROP * area)


@dataclass(frozen=True)
class Crops(torch.utils.data.Dataset[Views]):
    """Endless views that visit every frame once per round, in a new order each round.

    They are square crops of `side`, or with None whole frames, fitted into the first one's size.
    """

    split: Split
    side: int | None
    stream: tuple[object, ...]  # names the random stream
    sizing: Sizing = field(default_factory=Sizing)
    jitter: float = 0.0
    flip: bool = False
    rare_classes: RareClasses | None = None  # draws the frames, in place of the rounds
    canvas: tuple[int, int] | None = None  # takes the place of the first frame's size
    stretch: float | None = None  # the width over the height that every whole frame is given
    least_scale: float | None = None

    @cached_property
    def size(self) -> tuple[int, int]:
        return (self.side, self.side) if self.side else self.canvas or self._first_size

    def __getitem__(self, index: int) -> Views:
        generator = generator_for(self.stream, "crop", index)
        if self.rare_classes is None:
            lap, position = divmod(index, len(self.split))
            frame = self._frame(int(_order(len(self.split), self.stream, lap)[position]))
            view = self._crop(frame, generator)
        else:
            number, holds_enough = self.rare_classes.draw(generator)
            view = self._crop_until(self._frame(number), holds_enough, generator)
        if self.flip and torch.rand((), generator=generator) < 0.5:
            view = view.flipped()
        if self.jitter:
            factors = 1 + self.jitter * (2 * torch.rand(3, generator=generator) - 1)
            for change in torch.randperm(3, generator=generator):
                changed = _COLOUR_CHANGES[change](view.images, float(factors[change]))
                view = replace(view, images=changed)
        return view

    def drawn_size(self, generator: torch.Generator) -> tuple[int, int]:
        """A batch is resized as a whole, since padding its frames would distort their styles."""
        if self.least_scale is None:
            return self.size
        factor = float(torch.empty(()).uniform_(self.least_scale, 1, generator=generator))
        return Sizing(factor, multiple=self.sizing.multiple).of(self.size)

    def images(self, indices: range) -> Tensor:
        return torch.cat([self[index].images for index in indices])

    @cached_property
    def _first_size(self) -> tuple[int, int]:
        height, width = self.split[0].image.shape[1:]
        return self.sizing.of((height, round(height * self.stretch) if self.stretch else width))

    @cached_property
    def _remembered(self) -> dict[int, Views]:
        return {}

    def _frame(self, number: int) -> Views:
        if number in self._remembered:
            return self._remembered[number]
        frame = Views.of(self.split[number])
        frame = frame.cropped(*self.sizing.window(frame.size))
        size = self.size if self.stretch else self.sizing.of(frame.size)
        if self.side is None:
            fit = min(1, self.size[0] / size[0], self.size[1] / size[1])
            frame = frame.resized([max(1, round(n * fit)) for n in size]).padded(self.size)
        else:
            frame = frame.resized(size)
        if len(self.split) * 4 * frame.labels.numel() <= _REMEMBERED_BYTES:
            self._remembered[number] = frame
        return frame

    def _crop(self, frame: Views, generator: torch.Generator) -> Views:
        if self.side is None:
            return frame
        top, left = (
            int(torch.randint(max(length - self.side, 0) + 1, (), generator=generator))
            for length in frame.size
        )
        return frame.cropped(top, left, self.size)

    def _crop_until(
        self, frame: Views, holds_enough: Callable[[Tensor, int], bool], generator: torch.Generator
    ) -> Views:
        for _ in range(1 + _RARE_CLASS_REDRAWS * bool(self.side)):
            view = self._crop(frame, generator)
            if holds_enough(view.labels, frame.labels.numel()):
                break
        return view
