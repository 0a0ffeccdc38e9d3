"""Seeded training views. View number `i` is the same whatever was drawn before it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, partial

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from poda_nb.data.held import HELD
from poda_nb.data.jitter import drawn_jitter, jittered
from poda_nb.data.split import Split
from poda_nb.data.views import Sizing, Views
from poda_nb.errors import InputError
from poda_nb.seeding import generator_for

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
    device: torch.device | str = "cpu"  # of the images; labels and boxes stay on the CPU

    @cached_property
    def size(self) -> tuple[int, int]:
        return (self.side, self.side) if self.side else self.canvas or self._first_size

    @cached_property
    def is_small(self) -> bool:
        """Whether its frames are decoded only once in this process, and then held on `device`."""
        return HELD.has_room_for(len(self.split), self._first_size if self.side else self.size)

    def __getitem__(self, indices: int | range) -> Views:
        """One view, or a batch of them."""
        indices = indices if isinstance(indices, range) else range(indices, indices + 1)
        generators = [generator_for(self.stream, "crop", index) for index in indices]
        views = Views.join(list(map(self._view, indices, generators)))
        if not self.jitter:
            return views
        changes = torch.stack([drawn_jitter(self.jitter, generator) for generator in generators])
        return replace(views, images=jittered(views.images, changes))

    def drawn_size(self, generator: torch.Generator) -> tuple[int, int]:
        """A batch is resized as a whole, since padding its frames would distort their styles."""
        if self.least_scale is None:
            return self.size
        factor = float(torch.empty(()).uniform_(self.least_scale, 1, generator=generator))
        return Sizing(factor, multiple=self.sizing.multiple).of(self.size)

    def images(self, indices: range) -> Tensor:
        return self[indices].images

    @cached_property
    def _first_size(self) -> tuple[int, int]:
        height, width = self.split[0].image.shape[1:]
        return self.sizing.of((height, round(height * self.stretch) if self.stretch else width))

    def _view(self, index: int, generator: torch.Generator) -> Views:
        if self.rare_classes is None:
            lap, position = divmod(index, len(self.split))
            frame = self._frame(int(_order(len(self.split), self.stream, lap)[position]))
            view = self._crop(frame, generator)
        else:
            number, holds_enough = self.rare_classes.draw(generator)
            view = self._crop_until(self._frame(number), holds_enough, generator)
        return view.flipped() if self.flip and torch.rand((), generator=generator) < 0.5 else view

    def _frame(self, number: int) -> Views:
        if not self.is_small:
            return self._decoded(number)
        whole = self.side is None
        geometry = (self.sizing, whole, self.size if whole or self.stretch else None, self.stretch)
        key = (self.split.fingerprint, number, geometry, str(self.device))
        frame = HELD.get(key, partial(self._decoded, number))
        # Joining views copies all but their boxes, and other runs will be given this frame too.
        boxes, classes = frame.boxes[0].clone(), frame.box_classes[0].clone()
        return replace(frame, boxes=(boxes,), box_classes=(classes,))

    def _decoded(self, number: int) -> Views:
        frame = Views.of(self.split[number])
        frame = frame.cropped(*self.sizing.window(frame.size))
        size = self.size if self.stretch else self.sizing.of(frame.size)
        if self.side is None:
            fit = min(1, self.size[0] / size[0], self.size[1] / size[1])
            frame = frame.resized([max(1, round(n * fit)) for n in size]).padded(self.size)
        else:
            frame = frame.resized(size)
        return replace(frame, images=frame.images.to(self.device))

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
