"""The segmentation model."""

from collections.abc import Callable, Sequence
from itertools import product

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from poda_nb.data.sample import Sample
from poda_nb.data.sizing import Sizing
from poda_nb.data.views import Views
from poda_nb.models.heads import Features
from poda_nb.models.image_batches import check_images
from poda_nb.models.network import Network

_LOGITS_AT_ONCE = 2**24
_DETAIL_GRID = 8  # a detail crop starts on a whole cell of the context's logits


def at_two_resolutions(
    views: Views,
    levels_of: Callable[[Views], dict[int, Tensor]],
    resolutions: str,
    generator: torch.Generator | None = None,
) -> Features:
    """HRDA's passes: the halved frame, and detail crops at full resolution.

    With a `generator` there is one random crop; without, half-overlapping ones cover the frame.
    """
    half = Sizing(0.5).of(views.size)
    size = half if resolutions == "hrda" else views.size
    spare = [max(0, whole - part) for whole, part in zip(views.size, size)]
    if generator is None:
        starts = [sorted({0, room // 2, room}) for room in spare]
    else:
        drawn = (torch.randint(room // _DETAIL_GRID + 1, (), generator=generator) for room in spare)
        starts = [[int(step) * _DETAIL_GRID] for step in drawn]
    height, width = views.size
    details = tuple(
        (
            (top / height, left / width, (top + size[0]) / height, (left + size[1]) / width),
            levels_of(views.cropped(top, left, size)),
        )
        for top, left in product(*starts)
    )
    return Features(levels_of(views.resized(half)), details=details)


def bare_views(images: Tensor) -> Views:
    blank = torch.zeros(images.shape[2:], dtype=torch.uint8)
    return Views.join([Views.of(Sample("", image, blank)) for image in images])


class Segmenter(Network):
    def encode(self, images: Tensor) -> Features:
        if self.viewing.resolutions == "single":
            return super().encode(images)
        with self.autocast():
            views = bare_views(self.resize(images))
            return at_two_resolutions(
                views, lambda part: self.trunk(part.images), self.viewing.resolutions
            )

    def decode(self, features: Features, size: Sequence[int]) -> Tensor:
        """Float32 logits, N×K×`size`."""
        with self.autocast():
            logits = self.head(features).float()
        return logits if logits.shape[2:] == size else interpolate(logits, size, mode="bilinear")

    def classes_at(self, features: Features, size: Sequence[int]) -> Tensor:
        """The likeliest classes, N×`size`. Only a few classes' logits are full size at a time."""
        with self.autocast():
            logits = self.head(features).float()
        step = max(1, _LOGITS_AT_ONCE // (len(logits) * size[0] * size[1]))
        for first in range(0, logits.shape[1], step):
            # `max` is several times faster than `argmax` across channels on a CPU.
            top, place = interpolate(logits[:, first : first + step], size, mode="bilinear").max(1)
            if first == 0:
                best, classes = top, place
            else:
                classes, best = torch.where(top > best, first + place, classes), best.maximum(top)
        return classes

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images), images.shape[2:])

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Class indices, N×H×W on the CPU, for N×3×H×W images (uint8 or 0-1)."""
        check_images(images)
        return torch.cat(
            [self.classes_at(self.encode(one), one.shape[2:]).cpu() for one in images.split(1)]
        )
