"""A data set's object sizes, and what Instance-Warp derives from them (Eq. 6, Table 7b)."""

import math
from collections.abc import Iterable, Sequence

import torch
from torch import Tensor
from torchvision.ops import box_area

from poda_nb.errors import InputError

SIZES = ("small", "medium", "large")
COCO_SIDES = (32.0, 96.0)
# The paper's pixel constants hold for a network input of this size.
PAPER_INPUT = (512, 1024)
# Its size thresholds hold for frames as stored, of which BDD100K's are the smallest.
PAPER_FRAME = (720, 1280)


def pixel_scale(size: Sequence[int], reference: Sequence[int] = PAPER_INPUT) -> float:
    """What one pixel at the `reference` size becomes at `size`."""
    return math.sqrt(size[0] * size[1] / (reference[0] * reference[1]))


def threshold_scale(size: Sequence[int]) -> float:
    """COCO's thresholds shrink with frames that are smaller than the paper's."""
    return min(1.0, pixel_scale(size, PAPER_FRAME))


def size_classes(boxes: Tensor, size: Sequence[int]) -> Tensor:
    """For each box of a frame of `size`: 0 if small, 1 if medium, 2 if large."""
    limits = (torch.tensor(COCO_SIDES) * threshold_scale(size)).square()
    return torch.bucketize(box_area(boxes), limits, right=True)


def size_counts(boxes: Tensor, size: Sequence[int]) -> Tensor:
    return torch.bincount(size_classes(boxes, size), minlength=len(SIZES))


def size_table(frames: Iterable[tuple[Tensor, Sequence[int]]]) -> Tensor:
    """N×3 counts, from each frame's boxes and size."""
    return torch.stack([size_counts(boxes, size) for boxes, size in frames])


def expansion_factor(shares: Sequence[float]) -> int:
    """Eq. 6, from the shares or counts of small, medium and large objects."""
    small, medium, large = shares
    if min(medium, large) <= 0:
        raise InputError(
            "Eq. 6 divides by the shares of medium and large objects, and this data lacks one "
            "of the two. Give 'warp_expansion' a number."
        )
    return 2 ** max(math.floor(math.log2(small / medium + medium / large)), 0)


def balanced_subset(counts: Tensor, share: float) -> list[int]:
    """That share of N frames whose N×3 size counts add up most evenly, chosen greedily."""
    total, chosen = torch.zeros(len(SIZES)), torch.zeros(len(counts), dtype=torch.bool)
    for _ in range(max(1, round(share * len(counts)))):
        pooled = total + counts
        unevenness = (pooled / pooled.sum(1, keepdim=True).clamp(min=1) - 1 / len(SIZES)).norm(
            dim=1
        )
        # A frame with no objects never unbalances the set, so it would always win.
        unevenness += (counts.sum(1) == 0) * 2 + chosen * 4
        best = int(unevenness.argmin())
        total, chosen[best] = pooled[best], True
    return chosen.nonzero()[:, 0].tolist()
