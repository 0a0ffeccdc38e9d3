"""What each frame of a split holds, gathered in one pass."""

from dataclasses import dataclass

import torch
from torch import Tensor

from poda_nb.data.sample import IGNORE
from poda_nb.data.split import Frame, Split
from poda_nb.data.views import Views


@dataclass(frozen=True)
class Survey:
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
