"""CLIPstyler's networks: the small U-Net that repaints, and those that judge what it has lost."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, mse_loss
from torchvision.models import VGG19_Weights, vgg19
from torchvision.transforms.v2.functional import normalize

from poda_nb.errors import InputError
from poda_nb.models.trunk import Trunk

WIDTHS = (16, 32, 64, 128)
# How far a repainted image has drifted from its original.
ContentLoss = Callable[[Tensor, Tensor], Tensor]

# Where torchvision's VGG-19 has passed the ReLUs after conv4_2 and conv5_2.
_CONV4_2, _CONV5_2 = 23, 32
# The substitute's errors are relative, so they need a scale. This one is our choice, made on no
# score: at 30, `streets` kept every edge and took only a tint.
_SUBSTITUTE_SCALE = 10.0


def load_vgg19() -> nn.Sequential:
    try:
        return vgg19(weights=VGG19_Weights.IMAGENET1K_V1).features.requires_grad_(False)
    except OSError as failure:
        raise InputError(
            "VGG-19's weights could not be downloaded. Check the connection, or set "
            "'styler_content' to 'clip' to use CLIP's own layers instead."
        ) from failure


def vgg_content_loss(features: nn.Sequential) -> ContentLoss:
    preprocessing = VGG19_Weights.IMAGENET1K_V1.transforms()

    def taps(images: Tensor) -> tuple[Tensor, Tensor]:
        middle = features[:_CONV4_2](normalize(images, preprocessing.mean, preprocessing.std))
        return middle, features[_CONV4_2:_CONV5_2](middle)

    def loss(stylised: Tensor, original: Tensor) -> Tensor:
        return torch.stack([mse_loss(*pair) for pair in zip(taps(stylised), taps(original))]).sum()

    return loss


def clip_content_loss(trunk: Trunk) -> ContentLoss:
    """A substitute with no further download: CLIP's layers 2 and 3, at VGG's strides 8 and 16."""

    def loss(stylised: Tensor, original: Tensor) -> Tensor:
        new, old = trunk(stylised, last=3), trunk(original, last=3)
        errors = [mse_loss(new[n], old[n]) / old[n].float().square().mean() for n in (2, 3)]
        return _SUBSTITUTE_SCALE * torch.stack(errors).sum()

    return loss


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
