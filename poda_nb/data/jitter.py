"""Colour jitter for a whole batch at once, on the device that holds it."""

import torch
from torch import Tensor

_BRIGHTNESS, _CONTRAST = 0, 1  # and saturation is 2
_RED, _GREEN, _BLUE = 0.2989, 0.587, 0.114  # each colour's share of grey, as in torchvision


def drawn_jitter(strength: float, generator: torch.Generator) -> Tensor:
    """One image's three changes in a random order, 3×2: each one's kind and its factor."""
    factors = 1 + strength * (2 * torch.rand(3, generator=generator) - 1)
    kinds = torch.randperm(3, generator=generator)
    return torch.stack([kinds.float(), factors[kinds]], 1)


def jittered(images: Tensor, changes: Tensor) -> Tensor:
    """N×3×H×W uint8 images after their N×3×2 `changes`, rounded as torchvision rounds them.

    Each kind is a blend: brightness with black, contrast with the mean grey, saturation with grey.
    """
    pixels = images.float()
    red, green, blue = pixels.split(1, 1)
    for kind, factor in changes.to(images.device).permute(1, 2, 0)[..., None, None, None]:
        grey = (red * _RED).add_(green, alpha=_GREEN).add_(blue, alpha=_BLUE).floor_()
        other = torch.where(kind == _CONTRAST, grey.mean((2, 3), keepdim=True), grey)
        pixels.mul_(factor).addcmul_(other, (1 - factor) * (kind != _BRIGHTNESS))
        pixels.clamp_(0, 255).floor_()
    return pixels.to(torch.uint8)
