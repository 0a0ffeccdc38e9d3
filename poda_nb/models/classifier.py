"""The classification model: a linear probe on the mean of layer 4."""

import torch
from torch import Tensor, nn

from poda_nb.models.heads import Channels, Features
from poda_nb.models.image_batches import check_images
from poda_nb.models.network import Network


class LinearHead(nn.Linear):
    def __init__(self, classes: int, channels: Channels) -> None:
        super().__init__(channels[4], classes)

    def forward(self, features: Features) -> Tensor:  # type: ignore[override]
        return super().forward(features.levels[4].float().mean((2, 3)))


class Classifier(Network):
    def forward(self, images: Tensor) -> Tensor:
        """Logits, N×K."""
        return self.head(self.encode(images))

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """N class indices on the CPU, for N×3×H×W images (uint8 or 0-1)."""
        check_images(images, smallest=1)
        return torch.cat([self(image[None]).argmax(1).cpu() for image in images])
