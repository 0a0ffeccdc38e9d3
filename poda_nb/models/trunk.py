"""A backbone as four layers that can be entered, left or restyled at any boundary."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from itertools import pairwise
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.transforms.v2.functional import normalize, to_dtype

from poda_nb.models.backbones import EMBEDDING, Backbone
from poda_nb.models.fused import can_fuse, run_fused

Levels = dict[int, Tensor]  # each layer's output, by its number
# Called with each layer's number and output; layer 0 is the image, scaled to 0-1.
Restyle = Callable[[int, Tensor], Tensor]


def keep_style(layer: int, features: Tensor) -> Tensor:
    return features


def normalise_for(backbone: Backbone, images: Tensor) -> Tensor:
    return normalize(images, list(backbone.mean), list(backbone.std))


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
    """The part of a network that turns images into levels."""

    backbone: Backbone
    dtype: torch.dtype
    frozen_layers: int = 0
    _passes: list[tuple[int, Tensor, Any]] | None = None  # a layer, its input and its outputs

    @contextmanager
    def remembering(self) -> Iterator[None]:
        """Meanwhile a frozen layer runs once for equal inputs. Its outputs must not be changed."""
        self._passes = []
        try:
            yield
        finally:
            self._passes = None

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def forward(self, images: Tensor, restyle: Restyle = keep_style, last: int = 4) -> Levels:
        """Levels 1 to `last` for N×3×H×W images, uint8 or 0-1."""
        pixels = restyle(0, to_dtype(images.to(self.device), torch.float32, scale=True))
        return self.levels(pixels, restyle, last)

    def levels(self, pixels: Tensor, restyle: Restyle, last: int) -> Levels:
        raise NotImplementedError


class LayeredTrunk(Trunk):
    """Layer 1 includes the stem. Frozen layers are folded and held in `dtype`."""

    def __init__(
        self,
        backbone: Backbone,
        network: nn.Module,
        dtype: torch.dtype,
        dilate: bool = False,
        frozen_layers: int = 4,
        embeds: bool = False,
    ) -> None:
        super().__init__()
        layers = deepcopy(backbone.split(network))
        if dilate:
            backbone.dilate(layers[3])
        for layer in layers[:frozen_layers]:
            _fold_batch_norms(layer)
            layer.to(dtype).requires_grad_(False)
        for layer in layers[frozen_layers:]:
            layer.requires_grad_(True)
        self.layers = nn.ModuleList(layers).to(memory_format=torch.channels_last)
        self.pool = deepcopy(backbone.pool(network)) if embeds else nn.Identity()
        self.pool.to(dtype).requires_grad_(False)
        self.backbone, self.dtype, self.frozen_layers = backbone, dtype, frozen_layers

    def train(self, mode: bool = True) -> Self:
        super().train(mode and not self.backbone.keeps_statistics)
        self.layers[: self.frozen_layers].eval()
        return self

    def levels(self, pixels: Tensor, restyle: Restyle, last: int) -> Levels:
        features, carried, levels = normalise_for(self.backbone, pixels), None, {}
        for number in range(1, min(last, 4) + 1):
            features, carried = self.run(number, features, carried)
            features = levels[number] = restyle(number, features)
        if last == EMBEDDING:
            levels[EMBEDDING] = self.embed(features, carried, after=4)
        return levels

    def embed(self, features: Tensor, carried: Tensor | None, after: int) -> Tensor:
        """Unit embeddings, N×D, from the output of layer `after`."""
        for number in range(after + 1, 5):
            features, carried = self.run(number, features, carried)
        embeddings = self.pool(features.to(self.dtype), carried)
        return nn.functional.normalize(embeddings.float(), dim=1)

    def run(
        self, number: int, features: Tensor, carried: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        features = features.to(self.dtype, memory_format=torch.channels_last)
        for seen, given, outputs in self._passes or ():
            if seen == number and torch.equal(given, features):
                return outputs
        layer, is_frozen = self.layers[number - 1], number <= self.frozen_layers
        if is_frozen and self.backbone.is_resnet and can_fuse(layer, features):
            outputs = run_fused(layer, features), None
        else:
            outputs = self.backbone.run(layer, features, carried)
        if is_frozen and self._passes is not None:
            self._passes.append((number, features, outputs))
        return outputs
