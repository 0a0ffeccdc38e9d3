"""Instance-Warp's segmentation heads: SegFormer's, DAFormer's, and HRDA around either."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.ops import Conv2dNormActivation

from poda_nb.models.backbones import Channels
from poda_nb.models.heads import Features, Window

_DILATIONS = (6, 12, 18)
_DROPOUT = 0.1


def _projections(channels: Channels, width: int) -> nn.ModuleList:
    return nn.ModuleList(nn.Conv2d(count, width, 1) for count in channels.values())


def _at_stride_4(projections: nn.ModuleList, features: Features) -> list[Tensor]:
    first, *rest = (project(level) for project, level in zip(projections, features.levels.values()))
    return [first, *map(features.beside_level1, rest)]


class SegFormerHead(nn.Module):
    """SegFormer's head (Xie and others, 2021), 64 wide. Its two linear steps are merged."""

    def __init__(self, classes: int, channels: Channels, width: int = 64) -> None:
        super().__init__()
        self.project = _projections(channels, width)
        self.classifier = nn.Sequential(
            nn.BatchNorm2d(width), nn.ReLU(), nn.Dropout2d(_DROPOUT), nn.Conv2d(width, classes, 1)
        )

    def forward(self, features: Features) -> Tensor:
        first, *rest = _at_stride_4(self.project, features)
        return self.classifier(sum(rest, first))


class DAFormerHead(nn.Module):
    """DAFormer's head (Hoyer and others, 2022): all levels, fused by a separable ASPP."""

    def __init__(self, classes: int, channels: Channels, width: int = 256) -> None:
        super().__init__()
        joined = width * len(channels)
        self.project = _projections(channels, width)
        self.branches = nn.ModuleList([Conv2dNormActivation(joined, width, 1)])
        for dilation in _DILATIONS:
            depthwise = Conv2dNormActivation(joined, joined, 3, dilation=dilation, groups=joined)
            self.branches.append(nn.Sequential(depthwise, Conv2dNormActivation(joined, width, 1)))
        self.classifier = nn.Sequential(
            Conv2dNormActivation(width * len(self.branches), width, 3),
            nn.Dropout2d(_DROPOUT),
            nn.Conv2d(width, classes, 1),
        )

    def forward(self, features: Features) -> Tensor:
        joined = torch.cat(_at_stride_4(self.project, features), 1)
        return self.classifier(torch.cat([branch(joined) for branch in self.branches], 1))


class AttentionHead(nn.Module):
    """HRDA's scale attention: DAFormer's head, with one 1×1 convolution in place of its ASPP."""

    def __init__(self, classes: int, channels: Channels, width: int = 256) -> None:
        super().__init__()
        self.project = _projections(channels, width)
        self.weigh = nn.Sequential(
            Conv2dNormActivation(width * len(channels), width, 1),
            nn.Dropout2d(_DROPOUT),
            nn.Conv2d(width, classes, 1),
        )

    def forward(self, features: Features) -> Tensor:
        return self.weigh(torch.cat(_at_stride_4(self.project, features), 1))


def cells_of(window: Window, maps: Tensor) -> Tensor:
    """The part of `maps` that the window covers."""
    height, width = maps.shape[-2:]
    top, left, bottom, right = (round(share * n) for share, n in zip(window, 2 * (height, width)))
    return maps[..., top:bottom, left:right]


class HrdaHead(nn.Module):
    """HRDA (Hoyer and others, 2022): learned attention chooses between two resolutions."""

    def __init__(self, shared: nn.Module, attention: nn.Module) -> None:
        super().__init__()
        self.shared, self.attention = shared, attention

    def forward(self, features: Features) -> Tensor:
        return self.fused_and_details(features)[0]

    def fused_and_details(self, features: Features) -> tuple[Tensor, list[Tensor]]:
        context, attention = (
            interpolate(logits.float(), scale_factor=2, mode="bilinear")
            for logits in (self.shared(features), self.attention(features).sigmoid())
        )
        details = [self.shared(Features(levels)).float() for _, levels in features.details]
        total, visits = torch.zeros_like(context), torch.zeros_like(context[:1, :1])
        for (window, _), logits in zip(features.details, details):
            cells = cells_of(window, total)
            cells += interpolate(logits, cells.shape[2:], mode="bilinear")
            cells_of(window, visits).add_(1)
        return context.lerp(total / visits.clamp(min=1), attention * (visits > 0)), details
