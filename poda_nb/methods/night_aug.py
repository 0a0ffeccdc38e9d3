"""NightAug (Kennerley and others, 2023): a daytime image, darkened unevenly and given glare."""

from dataclasses import replace
from random import Random

import torch
from torch import Tensor
from torchvision.transforms.v2 import functional as transforms

from poda_nb.tasks.network import Batch, Guide, Network
from poda_nb.warp.scale_bias import pixel_scale

_DETECTOR_INPUT = (600, 1067)  # where the pixel constants hold
_RESTORE_CHANCE = 0.6
_GLARE_CHANCES = (0.5, 0.4, 0.3, 0.2, 0.1)


def _restore_patches(image: Tensor, original: Tensor, dice: Random, exact: bool) -> Tensor:
    image = image.clone()
    while dice.random() < _RESTORE_CHANCE:
        edges = (dice.choices(range(n), k=2) for n in image.shape[1:])
        # The authors leave the edges unsorted, so three of their rectangles in four are empty.
        (top, bottom), (left, right) = edges if exact else map(sorted, edges)
        image[:, top:bottom, left:right] = original[:, top:bottom, left:right]
    return image


def _glare(image: Tensor, sigma: float, dice: Random) -> Tensor:
    down, across = (
        (-0.5 * ((torch.arange(n, device=image.device) - dice.randrange(n)) / sigma) ** 2).exp()
        for n in image.shape[1:]
    )
    return image.lerp(image.new_ones(()), down[:, None] * across)


def night_aug(original: Tensor, generator: torch.Generator, exact: bool = False) -> Tensor:
    """One 3×H×W image, from 0 to 1. `exact` restores patches as Instance-Warp's code does."""
    dice = Random(int(torch.randint(2**31, (), generator=generator)))
    image, pixel = original, pixel_scale(original.shape[1:], _DETECTOR_INPUT)
    if dice.random() < 0.5:
        sigma = dice.uniform(0.1, 2) * pixel
        image = transforms.gaussian_blur(image, [11, 11], [sigma, sigma])
    clean = image

    def tone() -> float:
        return dice.uniform(0.2, 1)

    def patched(changed: Tensor) -> Tensor:
        return _restore_patches(changed, image if exact else clean, dice, exact)

    if has_gamma := dice.random() < 0.5:
        image = patched(transforms.adjust_gamma(image, 1 / tone()))
    if not has_gamma or dice.random() < 0.5:
        image = patched(transforms.adjust_brightness(image, tone()))
    if dice.random() < 0.5:
        image = patched(transforms.adjust_contrast(image, tone()))
    image = _restore_patches(image, original if exact else clean, dice, exact)
    for chance in _GLARE_CHANCES:
        if dice.random() >= chance:
            break
        image = _glare(image, dice.randint(1, 149) * pixel, dice)
    if dice.random() < 0.5:
        noise = torch.randn(image.shape, generator=generator).clamp(min=0).to(image.device)
        image = image + noise * dice.randrange(50) / 255
    return image.clamp(0, 1)


def with_night_copies(
    model: Network, batch: Batch, guide: Guide | None, exact: bool = False
) -> Tensor:
    """The supervised loss on the batch and a NightAug copy of it."""
    assert batch.generator is not None
    images = batch.views.images.to(model.trunk.device)
    images = transforms.to_dtype(images, torch.float32, scale=True)
    images = torch.stack([night_aug(image, batch.generator, exact) for image in images])
    dark = replace(batch.views, images=images)
    copies = Batch(model.encode_views(dark, batch.generator, guide=guide), dark)
    return (model.loss(batch) + model.loss(copies)) / 2
