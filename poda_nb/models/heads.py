"""PØDA's segmentation heads. Each turns the trunk's levels into logits at stride 4."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import grid_sample, interpolate
from torchvision.models.segmentation.deeplabv3 import ASPP
from torchvision.ops import Conv2dNormActivation, FeaturePyramidNetwork

from poda_nb.models.backbones import Channels

Window = tuple[float, float, float, float]  # top, left, bottom, right, as shares of the frame


@dataclass(frozen=True)
class Features:
    """The trunk's outputs by layer.

    With `points` (N×P×1×2, x then y in -1 to 1), level 1 holds only those positions, N×C×P×1.
    """

    levels: dict[int, Tensor]
    points: Tensor | None = None
    # For HRDA, whose `levels` are of the halved frame: windows of it at full resolution.
    details: tuple[tuple[Window, dict[int, Tensor]], ...] = ()

    def beside_level1(self, coarse: Tensor) -> Tensor:
        """`coarse`, interpolated at the positions that level 1 holds."""
        if self.points is None:
            return interpolate(coarse, self.levels[1].shape[2:], mode="bilinear")
        # Clamping to the outer cells' centres is border padding, which MPS lacks.
        limit = 1 - 1 / self.points.new_tensor(coarse.shape[:1:-1])
        points = self.points.clamp(-limit, limit)
        return grid_sample(coarse.float(), points, align_corners=False).to(coarse.dtype)


class SlimHead(nn.Module):
    """DeepLabv3+ in outline, 0.35 million weights. At stride 4 it looks at single positions,
    so it can train on a sample of them."""

    def __init__(self, classes: int, channels: Channels) -> None:
        super().__init__()
        self.context = nn.Sequential(
            Conv2dNormActivation(channels[4], 128, 1), Conv2dNormActivation(128, 64, 3)
        )
        self.detail = Conv2dNormActivation(channels[1], 32, 1)
        self.classifier = nn.Sequential(Conv2dNormActivation(96, 64, 1), nn.Conv2d(64, classes, 1))

    def forward(self, features: Features) -> Tensor:
        context = features.beside_level1(self.context(features.levels[4]))
        return self.classifier(torch.cat([self.detail(features.levels[1]), context], 1))


class DeepLabHead(nn.Module):
    """The paper's DeepLabv3+ head, with the weight names of the authors' checkpoints."""

    def __init__(self, classes: int, channels: Channels) -> None:
        super().__init__()
        self.project = Conv2dNormActivation(channels[1], 48, 1)
        self.aspp = ASPP(channels[4], (6, 12, 18))
        self.aspp.project[-1] = nn.Dropout(0.1)
        self.classifier = nn.Sequential(
            *Conv2dNormActivation(304, 256, 3), nn.Conv2d(256, classes, 1)
        )
        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight)

    def forward(self, features: Features) -> Tensor:
        context = features.beside_level1(self.aspp(features.levels[4]))
        return self.classifier(torch.cat([self.project(features.levels[1]), context], 1))


def _fpn_branch(layer: int) -> nn.Sequential:
    """One 3×3 convolution and one doubling for each halving since stride 4."""
    steps: list[nn.Module] = []
    for step in range(max(1, layer - 1)):
        steps += [nn.Conv2d(128 if step else 256, 128, 3, padding=1, bias=False)]
        steps += [nn.GroupNorm(32, 128), nn.ReLU(inplace=True)]
        # The last doubling is left to `beside_level1`, which also fits odd sizes.
        if step < layer - 2:
            steps.append(nn.Upsample(scale_factor=2, mode="bilinear"))
    return nn.Sequential(*steps)


class SemanticFpnHead(nn.Module):
    """Semantic FPN (Kirillov and others, 2019)."""

    def __init__(self, classes: int, channels: Channels) -> None:
        super().__init__()
        self.pyramid = FeaturePyramidNetwork(list(channels.values()), 256)
        self.branches = nn.ModuleList(_fpn_branch(layer) for layer in channels)
        self.classifier = nn.Conv2d(128, classes, 1)

    def forward(self, features: Features) -> Tensor:
        pyramid = self.pyramid({str(layer): level for layer, level in features.levels.items()})
        maps = (branch(level) for branch, level in zip(self.branches, pyramid.values()))
        return self.classifier(sum(features.beside_level1(level) for level in maps))
