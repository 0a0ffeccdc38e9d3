"""Seeded training crops. Crop number `i` is the same whatever was drawn before it."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import interpolate
from torchvision.transforms.v2 import functional as transforms

from poda_nb.data.split import Split
from poda_nb.seeding import generator_for

_SMALLEST_SIDE = 32
_COLOUR_CHANGES = (
    transforms.adjust_brightness,
    transforms.adjust_contrast,
    transforms.adjust_saturation,
)


def shrink(images: Tensor, scale: float) -> Tensor:
    """Resize by `scale`, but never below one cell of the trunk's last layer."""
    return transforms.resize(
        images, [max(_SMALLEST_SIDE, round(n * scale)) for n in images.shape[-2:]]
    )


def resize_labels(labels: Tensor, size: torch.Size) -> Tensor:
    """N×H×W labels at another size, each cell taking the label at its centre."""
    return interpolate(labels[:, None], size, mode="nearest-exact")[:, 0]


def _window(length: int, side: int, generator: torch.Generator) -> Tensor:
    """Indices of a random window. Past the edge they reflect: black would distort the style."""
    start = torch.randint(max(length - side, 0) + 1, (), generator=generator)
    folded = (start + torch.arange(side)) % (2 * length)
    return torch.minimum(folded, 2 * length - 1 - folded)


@dataclass(frozen=True)
class Crops(torch.utils.data.Dataset[tuple[Tensor, Tensor]]):
    """Endless square crops that visit every frame once per round, in a new order each round."""

    split: Split
    side: int
    stream: tuple[object, ...]  # names the random stream
    scale: float = 1.0
    jitter: float = 0.0
    flip: bool = False

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        lap, position = divmod(index, len(self.split))
        order = torch.randperm(len(self.split), generator=generator_for(self.stream, "order", lap))
        sample = self.split[int(order[position])]
        image = shrink(sample.image, self.scale)
        label = resize_labels(sample.label[None], image.shape[1:])[0]

        generator = generator_for(self.stream, "crop", index)
        rows, columns = (_window(length, self.side, generator) for length in label.shape)
        if self.flip and torch.rand((), generator=generator) < 0.5:
            columns = columns.flip(0)
        image, label = image[:, rows][:, :, columns], label[rows][:, columns]
        if self.jitter:
            factors = 1 + self.jitter * (2 * torch.rand(3, generator=generator) - 1)
            for change in torch.randperm(3, generator=generator):
                image = _COLOUR_CHANGES[change](image, float(factors[change]))
        return image, label

    def images(self, indices: range) -> Tensor:
        return torch.stack([self[index][0] for index in indices])
