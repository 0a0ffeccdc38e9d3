"""A backbone as four layers that can be entered, left or restyled at any boundary."""

from collections.abc import Callable
from copy import deepcopy
from itertools import pairwise
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.transforms.v2.functional import normalize, to_dtype

from poda_nb.models.backbones import BACKBONES

# Called with each layer's number and output; layer 0 is the image, scaled to 0-1.
Restyle = Callable[[int, Tensor], Tensor]


def keep_style(layer: int, features: Tensor) -> Tensor:
    return features


def normalise_for(backbone: str, images: Tensor) -> Tensor:
    wanted = BACKBONES[backbone].preprocessing
    return normalize(images, list(wanted["mean"]), list(wanted["std"]))


def normalise_for_clip(images: Tensor) -> Tensor:
    return normalise_for("RN50", images)


def _fold_batch_norms(layer: nn.Module) -> None:
    """Merge each batch norm into the convolution before it, and drop 1×1 pooling."""
    for parent in list(layer.modules()):
        children = list(parent.named_children())
        for (name, child), (next_name, following) in pairwise(children):
            if isinstance(child, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(child, following))
                setattr(parent, next_name, nn.Identity())
            elif isinstance(child, nn.AvgPool2d) and child.kernel_size == 1:
                setattr(parent, name, nn.Identity())


class Trunk(nn.Module):
    """Layer 1 includes the stem. Frozen layers are folded and held in `dtype`."""

    def __init__(
        self,
        network: nn.Module,
        dtype: torch.dtype,
        dilate: bool = False,
        frozen_layers: int = 4,
        backbone: str = "RN50",
    ) -> None:
        super().__init__()
        kind = BACKBONES[backbone]
        layers = deepcopy(kind.split(network))
        if dilate and kind.dilate:
            kind.dilate(layers[3])
        for layer in layers[:frozen_layers]:
            _fold_batch_norms(layer)
            layer.to(dtype).requires_grad_(False)
        for layer in layers[frozen_layers:]:
            layer.requires_grad_(True)
        self.layers = nn.ModuleList(layers).to(memory_format=torch.channels_last)
        self.dtype = dtype
        self.frozen_layers = frozen_layers
        self.backbone = backbone
        self.channels = kind.channels

    def train(self, mode: bool = True) -> Self:
        super().train(mode and not BACKBONES[self.backbone].keeps_statistics)
        self.layers[: self.frozen_layers].eval()
        return self

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(
        self, images: Tensor, restyle: Restyle = keep_style, last: int = 4
    ) -> dict[int, Tensor]:
        """The outputs of layers 1 to `last` for N×3×H×W images, uint8 or 0-1."""
        images = restyle(0, to_dtype(images.to(self.device), torch.float32, scale=True))
        features = normalise_for(self.backbone, images)
        levels = {}
        for number in range(1, last + 1):
            features = levels[number] = restyle(number, self._run(number, features))
        return levels

    def finish(self, features: Tensor, after: int) -> Tensor:
        """Carry the output of layer `after` through the remaining layers."""
        for number in range(after + 1, 5):
            features = self._run(number, features)
        return features

    def _run(self, number: int, features: Tensor) -> Tensor:
        return self.layers[number - 1](features.to(self.dtype, memory_format=torch.channels_last))
