"""A trunk and a head, joined. Each task's model adds how its predictions are read."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import crop, resize

from poda_nb.data.sizing import Sizing
from poda_nb.models.hardware import autocast
from poda_nb.models.heads import Features
from poda_nb.models.trunk import Trunk


@dataclass(frozen=True)
class Viewing:
    """Models with the same trunk and viewing can share a pass over a frame."""

    sizing: Sizing
    resolutions: str = "single"


class Network(nn.Module):
    """Several networks may share one frozen trunk."""

    def __init__(
        self, trunk: Trunk, head: nn.Module, classes: tuple[str, ...], viewing: Viewing
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head: Any = head.to(trunk.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes = classes
        self.viewing = viewing

    def autocast(self) -> torch.autocast:
        return autocast(self.trunk.device, self.trunk.dtype)

    def resize(self, images: Tensor) -> Tensor:
        """Images as the trunk should see them."""
        top, left, size = self.viewing.sizing.window(images.shape[2:])
        return resize(crop(images, top, left, *size), list(self.viewing.sizing.of(size)))

    def encode(self, images: Tensor) -> Features:
        with self.autocast():
            return Features(self.trunk(self.resize(images)))

    def predict(self, images: Tensor) -> Any:
        raise NotImplementedError

    def learned_state(self) -> dict[str, Tensor]:
        """Every tensor that training changes. The rest are the backbone's own."""
        frozen = tuple(f"trunk.layers.{index}." for index in range(self.trunk.frozen_layers))
        return {name: t for name, t in self.state_dict().items() if not name.startswith(frozen)}

    def load_learned_state(self, state: dict[str, Tensor]) -> Self:
        """Load `learned_state()`, which must be complete, and switch to evaluation mode."""
        learned = self.learned_state()
        frozen = {name: t for name, t in self.state_dict().items() if name not in learned}
        self.load_state_dict(frozen | state)
        return self.eval()
