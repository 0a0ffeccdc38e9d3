"""A trunk and a head, joined."""

from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from poda_nb.data.crops import shrink
from poda_nb.models.clip import check_images
from poda_nb.models.hardware import autocast
from poda_nb.models.heads import HEADS, Features
from poda_nb.models.trunk import Trunk


class Segmenter(nn.Module):
    """Several segmenters may share one frozen trunk. Images are shrunk by `scale` on the way in."""

    def __init__(
        self, trunk: Trunk, head: str, classes: tuple[str, ...], scale: float = 1.0
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head = HEADS[head](len(classes)).to(trunk.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes = classes
        self.scale = scale

    def autocast(self) -> torch.autocast:
        return autocast(self.trunk.device, self.trunk.dtype)

    def encode(self, images: Tensor) -> Features:
        with self.autocast():
            return Features(self.trunk(shrink(images, self.scale)))

    def decode(self, features: Features, size: torch.Size) -> Tensor:
        """Float32 logits, N×K×`size`."""
        with self.autocast():
            logits = self.head(features).float()
        return logits if logits.shape[2:] == size else interpolate(logits, size, mode="bilinear")

    def forward(self, images: Tensor) -> Tensor:
        return self.decode(self.encode(images), images.shape[2:])

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """Class indices, N×H×W on the CPU, for N×3×H×W images (uint8 or 0-1)."""
        check_images(images)
        return torch.cat([self(image[None]).argmax(1).cpu() for image in images])

    def learned_state(self) -> dict[str, Tensor]:
        """Every tensor that training changes. The rest are CLIP's own."""
        frozen = tuple(f"trunk.layers.{index}." for index in range(self.trunk.frozen_layers))
        return {name: t for name, t in self.state_dict().items() if not name.startswith(frozen)}

    def load_learned_state(self, state: dict[str, Tensor]) -> Self:
        """Load `learned_state()`, which must be complete, and switch to evaluation mode."""
        learned = self.learned_state()
        frozen = {name: t for name, t in self.state_dict().items() if name not in learned}
        self.load_state_dict(frozen | state)
        return self.eval()
