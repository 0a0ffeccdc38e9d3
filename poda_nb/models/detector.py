"""The detection model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from poda_nb.models.detection_heads import Maps, Objects
from poda_nb.models.hardware import autocast
from poda_nb.models.heads import Features
from poda_nb.models.image_batches import check_images
from poda_nb.models.network import Network


def rescale_boxes(boxes: Tensor, before: Sequence[int], after: Sequence[int]) -> Tensor:
    return boxes * boxes.new_tensor([after[1] / before[1], after[0] / before[0]] * 2)


class Detector(Network):
    def maps(self, features: Features) -> Maps:
        """In float32, which torchvision's anchors then take too."""
        with self.autocast():
            return {name: level.float() for name, level in self.head.neck(features.levels).items()}

    def box_autocast(self) -> torch.autocast:
        """bfloat16 has too few digits for box coordinates."""
        dtype = self.trunk.dtype
        return autocast(self.trunk.device, torch.float32 if dtype == torch.bfloat16 else dtype)

    def decode(self, features: Features, size: Sequence[int]) -> list[Objects]:
        """The objects, best first, in the pixels of images of `size`."""
        seen, maps = self.viewing.sizing.of(size), self.maps(features)
        with self.box_autocast():
            found = self.head.detect(maps, seen)
        return [o | {"boxes": rescale_boxes(o["boxes"].float(), seen, size)} for o in found]

    def forward(self, images: Tensor) -> list[Objects]:
        return self.decode(self.encode(images), images.shape[2:])

    @torch.no_grad()
    def predict(self, images: Tensor) -> list[Objects]:
        """`boxes`, `labels` and `scores` on the CPU, for each of N×3×H×W images (uint8 or 0-1)."""
        check_images(images, smallest=1)
        return [{name: t.cpu() for name, t in self(image[None])[0].items()} for image in images]
