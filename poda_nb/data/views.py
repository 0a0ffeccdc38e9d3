"""Frames as a network sees them. Labels and boxes follow every change of geometry."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn.functional import interpolate, pad
from torchvision.transforms.v2.functional import resize

from poda_nb.data.sample import IGNORE, Sample
from poda_nb.data.split import Frame, Split

_GREY = 116
SMALLEST_SIDE = 32  # one cell of a trunk's last layer
# As in Faster R-CNN's 600 by 1333, a panorama's long side is held back.
LONGEST_SHAPE = 2.25


def resize_labels(labels: Tensor, size: Sequence[int]) -> Tensor:
    """N×H×W labels at another size, each cell taking the label at its centre."""
    return interpolate(labels[:, None], tuple(size), mode="nearest-exact")[:, 0]


def _reflected(first: int, count: int, length: int) -> Tensor:
    folded = (first + torch.arange(count)) % (2 * length)
    return torch.minimum(folded, 2 * length - 1 - folded)


@dataclass(frozen=True)
class Sizing:
    """The size at which a network sees a frame."""

    scale: float = 1.0
    short_side: int | None = None  # takes the place of `scale`
    multiple: int = 1
    square: bool = False  # the central square alone is seen

    def of(self, size: Sequence[int]) -> tuple[int, int]:
        scale = self.scale
        if self.short_side is not None:
            if self.square:
                return self.short_side, self.short_side
            scale = self.short_side / max(min(size), max(size) / LONGEST_SHAPE)
        height, width = (round(n * scale / self.multiple) * self.multiple for n in size)
        return max(SMALLEST_SIDE, height), max(SMALLEST_SIDE, width)

    def enlarged(self, factor: float | None) -> "Sizing":
        if not factor:
            return self
        short_side = self.short_side and max(SMALLEST_SIDE, round(self.short_side * factor))
        return replace(self, scale=self.scale * factor, short_side=short_side)

    def window(self, size: Sequence[int]) -> tuple[int, int, tuple[int, int]]:
        """The top, left and size of the part of a frame that is seen."""
        height, width = (min(size), min(size)) if self.square else size
        return (size[0] - height) // 2, (size[1] - width) // 2, (height, width)


@dataclass(frozen=True)
class Views:
    images: Tensor  # N×3×H×W, uint8 or 0-1
    labels: Tensor  # N×H×W uint8
    boxes: tuple[Tensor, ...]  # K×4 for each image
    box_classes: tuple[Tensor, ...]
    vanishing_points: Tensor  # N×2; the frame's centre where its data set has none
    image_classes: Tensor  # N; -1 where there is none

    @classmethod
    def of(cls, sample: Sample) -> Self:
        height, width = sample.image.shape[1:]
        return cls(
            sample.image[None],
            sample.label[None],
            (torch.empty(0, 4) if sample.boxes is None else sample.boxes,),
            (torch.empty(0).long() if sample.box_classes is None else sample.box_classes,),
            torch.tensor([sample.vanishing_point or (width / 2, height / 2)], dtype=torch.float32),
            torch.tensor([-1 if sample.image_class is None else sample.image_class]),
        )

    @classmethod
    def without_images(cls, count: int, size: Sequence[int] = (0, 0), **known: Any) -> Self:
        """What is `known` of images whose features came from a cache."""
        nothing = torch.empty(count, 0, *size)
        return replace(cls(nothing, nothing, (), (), nothing, nothing), **known)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        columns = ([getattr(part, field.name) for part in parts] for field in fields(cls))
        joined: Any = (torch.cat(c) if isinstance(c[0], Tensor) else sum(c, ()) for c in columns)
        return cls(*joined)

    def __len__(self) -> int:
        return len(self.images)

    @property
    def size(self) -> tuple[int, int]:
        return self.images.shape[2], self.images.shape[3]

    def pin_memory(self) -> Self:
        """A DataLoader calls this, so that the copy to a GPU need not wait."""
        images = self.images.pin_memory() if self.images.is_cpu else self.images
        return replace(self, images=images, labels=self.labels.pin_memory())

    def resized(self, size: Sequence[int]) -> Self:
        if tuple(size) == self.size:
            return self
        gain = (size[1] / self.size[1], size[0] / self.size[0])
        return self._moved(resize(self.images, list(size)), resize_labels(self.labels, size), gain)

    def cropped(self, top: int, left: int, size: Sequence[int]) -> Self:
        """Past the far edges the frame is reflected, since black would distort its style."""
        images, labels = self.images, self.labels
        for axis, first, count in ((-2, top, size[0]), (-1, left, size[1])):
            if first + count <= images.shape[axis]:
                images, labels = (part.narrow(axis, first, count) for part in (images, labels))
            else:
                kept = _reflected(first, count, images.shape[axis])
                images, labels = (p.index_select(axis, kept.to(p.device)) for p in (images, labels))
        return self._moved(images, labels, (1, 1), (-left, -top))

    def flipped(self) -> Self:
        return self._moved(self.images.flip(-1), self.labels.flip(-1), (-1, 1), (self.size[1], 0))

    def padded(self, size: Sequence[int]) -> Self:
        """Grey and unlabelled, below and to the right."""
        margins = (0, size[1] - self.size[1], 0, size[0] - self.size[0])
        images, labels = (
            pad(self.images, margins, value=_GREY),
            pad(self.labels, margins, value=IGNORE),
        )
        return replace(self, images=images, labels=labels)

    def _moved(
        self, images: Tensor, labels: Tensor, gain: Sequence[float], shift: Sequence[float] = (0, 0)
    ) -> Self:
        """Boxes are clipped to the new frame, and dropped if nothing of them is left."""
        factor, offset = torch.tensor(gain), torch.tensor(shift)
        far = torch.tensor([images.shape[3], images.shape[2]])
        boxes, classes = [], []
        for before, of_boxes in zip(self.boxes, self.box_classes):
            corners = (before.view(-1, 2, 2) * factor + offset).clamp(min=0).minimum(far)
            corners = corners.sort(1).values
            visible = (corners[:, 1] > corners[:, 0]).all(1)
            boxes.append(corners[visible].flatten(1))
            classes.append(of_boxes[visible])
        points = self.vanishing_points * factor + offset
        return type(self)(images, labels, (*boxes,), (*classes,), points, self.image_classes)


@dataclass(frozen=True)
class Survey:
    """What each frame of a split holds, gathered in one pass."""

    sizes: Tensor  # N×2: height, width
    pixels: Tensor  # N×K: each class's pixel count
    boxes: Tensor  # B×4, frame after frame
    box_counts: Tensor  # N
    image_classes: Tensor  # N; -1 where there is none

    @classmethod
    def of(cls, split: Split) -> "Survey":
        def look(frame: Frame) -> tuple[Tensor, ...]:
            view = Views.of(frame.load())
            pixels = torch.bincount(view.labels.flatten(), minlength=IGNORE)
            pixels = pixels[None, : min(len(split.classes), IGNORE)]
            (boxes,) = view.boxes
            size, count = torch.tensor([view.size]), torch.tensor([len(boxes)])
            return size, pixels, boxes, count, view.image_classes

        return cls(*map(torch.cat, zip(*split.examine(look))))

    def frames(self) -> list[tuple[Tensor, list[int]]]:
        """Each frame's boxes, and its size."""
        return list(zip(self.boxes.split(self.box_counts.tolist()), self.sizes.tolist()))
