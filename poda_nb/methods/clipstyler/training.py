"""Training CLIPstyler's network on one prompt."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize
from torchvision.transforms import v2

from poda_nb.methods.clipstyler.networks import ContentLoss, StyleNet
from poda_nb.models.backbones.clip import OpenAiClip
from poda_nb.models.hardware import autocast
from poda_nb.models.text import embed_prompt
from poda_nb.models.trunk import normalise_for
from poda_nb.progress import progress

JUDGE = OpenAiClip("ViT-B-32", "CLIP's ViT-B/32", ())
SOURCE_TEXT = "a Photo"
GLOBAL_WEIGHT, PATCH_WEIGHT, CONTENT_WEIGHT, VARIATION_WEIGHT = 500, 9_000, 150, 0.002
# A patch this close to the prompt is left alone, which stops it from being over-painted.
PATCH_THRESHOLD = 0.7


def total_variation(images: Tensor) -> Tensor:
    """The norms of the differences across, down and along both diagonals."""
    differences = (
        images[..., 1:] - images[..., :-1],
        images[..., 1:, :] - images[..., :-1, :],
        images[..., 1:, 1:] - images[..., :-1, :-1],
        images[..., 1:, :-1] - images[..., :-1, 1:],
    )
    return torch.stack([difference.norm() for difference in differences]).sum()


def directional_loss(new: Tensor, original: Tensor, direction: Tensor) -> Tensor:
    """For each unit embedding: 0 if it moved along `direction`, 2 if against it."""
    return 1 - normalize(new - original, dim=1) @ direction


def _embed(judge: Any, images: list[Tensor]) -> Tensor:
    resized = torch.cat([v2.functional.resize(image, [224, 224]) for image in images])
    pixels = normalise_for(JUDGE, resized).to(judge.visual.conv1.weight.dtype)
    return normalize(judge.encode_image(pixels).float(), dim=1)


@torch.enable_grad()
def train_styler(
    judge: Any,
    content_loss: ContentLoss,
    image_at: Callable[[int], Tensor],
    prompt: str,
    steps: int,
    patches: int,
    dtype: torch.dtype,
) -> StyleNet:
    """Train on the square uint8 image `image_at(step)`, using PyTorch's global random state."""
    direction = normalize(embed_prompt(judge, prompt) - embed_prompt(judge, SOURCE_TEXT), dim=0)
    device = direction.device
    network = StyleNet().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    optimiser = torch.optim.Adam(network.parameters(), lr=5e-4)
    decay = torch.optim.lr_scheduler.StepLR(optimiser, step_size=100, gamma=0.5)
    scaler = torch.amp.GradScaler(device.type, init_scale=1.0, enabled=dtype == torch.float16)

    # With no fill the corners are black all the same, and gradients can pass.
    tilt = v2.RandomPerspective(0.5, p=1, fill=None)

    for step in progress(range(steps), "Training CLIPstyler"):
        image = image_at(step)[None].to(device) / 255
        cut = v2.RandomCrop(image.shape[-1] // 4)
        with autocast(device, dtype):
            stylised = network(image)
            content = content_loss(stylised, image)
        views = [stylised, *(tilt(cut(stylised)) for _ in range(patches))]
        losses = directional_loss(_embed(judge, views), _embed(judge, [image]), direction)
        whole_loss, patch_losses = losses[0], losses[1:]
        loss = (
            GLOBAL_WEIGHT * whole_loss
            + PATCH_WEIGHT * (patch_losses * (patch_losses >= PATCH_THRESHOLD)).mean()
            + CONTENT_WEIGHT * content
            + VARIATION_WEIGHT * total_variation(stylised)
        )
        optimiser.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimiser)
        scaler.update()
        decay.step()
    return network.eval()


@torch.no_grad()
def stylise(network: StyleNet, image: Tensor) -> Tensor:
    """A uint8 image repainted, then finished as the authors save theirs."""
    painted = network(image[None].to(network.exit.weight.device) / 255)[0]
    painted = v2.functional.adjust_contrast(painted, 1.5)
    painted = (painted - painted.min()) / (painted.max() - painted.min()).clamp(min=1e-5)
    return (painted * 255).round().byte().cpu()
