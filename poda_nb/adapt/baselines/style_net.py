"""CLIPstyler's image-to-image network: a small residual U-Net."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

WIDTHS = (16, 32, 64, 128)


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for width in (inputs, outputs):
            # One group per channel is instance normalisation.
            layers += [nn.Conv2d(width, outputs, 3, padding=1), nn.GroupNorm(outputs, outputs)]
            layers += [nn.ReLU(inplace=True)]
        self.body = nn.Sequential(*layers)
        self.shortcut = nn.Conv2d(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        return self.body(features) + self.shortcut(features)


class StyleNet(nn.Module):
    """Images from 0 to 1 in, images from 0 to 1 out, at any size."""

    def __init__(self) -> None:
        super().__init__()
        self.entry = nn.Sequential(nn.Conv2d(3, WIDTHS[0], 1), _Block(WIDTHS[0], WIDTHS[0]))
        self.down = nn.ModuleList(
            nn.Sequential(nn.Conv2d(narrow, narrow, 4, stride=2, padding=1), _Block(narrow, wide))
            for narrow, wide in pairwise(WIDTHS)
        )
        self.up = nn.ModuleList(
            _Block(wide + narrow, narrow) for wide, narrow in pairwise(reversed(WIDTHS))
        )
        self.exit = nn.Conv2d(WIDTHS[0], 3, 1)

    def forward(self, images: Tensor) -> Tensor:
        skips = [self.entry(images)]
        for down in self.down:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for up, skip in zip(self.up, reversed(skips)):
            features = interpolate(features, skip.shape[2:], mode="bilinear")
            features = up(torch.cat([features, skip], 1))
        return self.exit(features).float().sigmoid()
