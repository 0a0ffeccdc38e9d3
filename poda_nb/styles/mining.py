"""Style mining (PØDA, Algorithm 1): move each image's style towards a prompt."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from inspect import signature
from typing import Self

import torch
from torch import Tensor

from poda_nb.config import fields as types
from poda_nb.errors import InputError
from poda_nb.models.clip import NATIVE_SIDE, Clip
from poda_nb.models.hardware import spare_memory
from poda_nb.models.images import check_images, in_chunks
from poda_nb.progress import progress
from poda_nb.styles.pin import channel_statistics, rescale

MOMENTUM = 0.9
WEIGHT_DECAY = 1e-4
# The authors descend the mean loss of 16 images. A fixed 1/16 gives every image that same
# step, whatever the batch it is in.
IMAGES_PER_MEAN = 16
# Keeps float16 gradients above the smallest number it can hold. A power of two, so it is exact.
LOSS_SCALE = 1024.0
# What the backward pass keeps of one of the trunk's blocks, at most, on average.
_VALUES_PER_BLOCK = 1_000_000
_VALUES_PER_TRANSFORMER_BLOCK = 3_000_000

# From the N×D unit embeddings of restyled images and the prompt's, D, to each image's loss. One
# that also has a parameter `original` is given the embeddings of the images as they were.
MiningLoss = Callable[..., Tensor]


def cosine_distance(embeddings: Tensor, target: Tensor) -> Tensor:
    """PØDA's Eq. 3."""
    return 1 - embeddings @ target


@dataclass(frozen=True)
class Styles:
    """One mined style per image, in float32 on the CPU."""

    mean: Tensor  # N×C
    std: Tensor  # N×C
    loss: Tensor  # N×steps: the cosine distance to the prompt before each step
    velocity: Tensor  # N×2×C: the optimiser's momentum, so that mining can go on

    @classmethod
    def unmined(cls, mean: Tensor, std: Tensor) -> Self:
        """Styles with no history: no losses and no momentum."""
        count, channels = mean.shape
        return cls(mean, std, torch.empty(count, 0), torch.zeros(count, 2, channels))

    def __len__(self) -> int:
        return len(self.mean)

    def __getitem__(self, rows: slice | list[int]) -> Self:
        return type(self)(**{name: tensor[rows] for name, tensor in vars(self).items()})

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        names = [field.name for field in fields(cls)]
        return cls(**{name: torch.cat([getattr(part, name) for part in parts]) for name in names})


class _Options(types.Validated):
    steps: types.MiningSteps
    layer: types.Layer
    learning_rate: types.Rate
    start: types.Start
    batch_size: types.Count
    pool_first: bool
    stride: types.Count
    seed: types.Seed
    loss: MiningLoss


def mine_styles(
    clip: Clip,
    images: Tensor,
    prompt: str | Tensor,
    steps: int = 100,
    *,
    layer: int = 1,
    learning_rate: float = 1.0,
    start: str = "source",
    resume: Styles | None = None,
    batch_size: int | None = None,
    pool_first: bool = True,
    stride: int = 1,
    seed: int = 0,
    loss: MiningLoss = cosine_distance,
) -> Styles:
    """Mine one style for each of N×3×H×W images (uint8 or 0-1).

    `prompt` is text, or a 3×H×W photograph of the target.
    `start` is the image's own style, `identity` (mean 0, std 1) or `random` (drawn with `seed`).
    `resume` goes on from earlier styles of the same images, for `steps` more steps.
    `pool_first` pools to CLIP's native size once, before the ReLU; False pools after it at every
    step, exactly as the authors do.
    `stride` steps share one gradient, taken where momentum will carry the style halfway through
    them. Their losses are then read off that gradient. A stride of 1 is the authors' descent.
    """
    if batch_size is None:
        batch_size = 128 if clip.device.type == "cuda" else 16
    given = {name: value for name, value in locals().items() if name in _Options.model_fields}
    options = types.validated(_Options, given, "argument")
    check_images(images)
    if isinstance(prompt, Tensor):
        target = clip.embed_images(prompt[None])[0]
    else:
        target = clip.embed_prompt(prompt)

    channels = clip.backbone.channels[options.layer]
    if resume is None and options.start != "source":
        resume = _fixed_start(options, len(images), channels)
    if resume is not None and resume.mean.shape != (len(images), channels):
        raise InputError(
            f"`resume` must hold {len(images)}×{channels} styles; got {tuple(resume.mean.shape)}."
        )
    parts, each = [], bytes_per_image(clip, images.shape[2:], options.layer, options.pool_first)
    at_once = max(1, min(options.batch_size, spare_memory(clip.device) // each))
    for first in range(0, len(images), at_once):
        rows = slice(first, first + at_once)
        label = f"Mining styles {first + 1}-{first + len(images[rows])} of {len(images)}"
        begun = None if resume is None else resume[rows]
        parts.append(_mine_batch(clip, images[rows], target, begun, options, label))
    return Styles.join(parts)


def bytes_per_image(clip: Clip, size: Sequence[int], layer: int, pool_first: bool) -> int:
    """An upper estimate of what mining holds for each image of a batch."""
    pixels = NATIVE_SIDE**2 if pool_first else max(size[0] * size[1], NATIVE_SIDE**2)
    backbone = clip.backbone
    # The content, its restyled copy and two gradients, all in float32.
    restyled = 4 * 4 * backbone.channels[layer] * pixels // backbone.strides[layer - 1] ** 2
    later = [getattr(module, "blocks", module) for module in clip.trunk.layers[layer:]]
    each = _VALUES_PER_TRANSFORMER_BLOCK if backbone.has_class_token else _VALUES_PER_BLOCK
    return restyled + (2 + sum(map(len, later))) * each * clip.dtype.itemsize  # type: ignore[arg-type]


def _fixed_start(options: _Options, count: int, channels: int) -> Styles:
    if options.start == "identity":
        return Styles.unmined(torch.zeros(count, channels), torch.ones(count, channels))
    noise = torch.randn(count, 2, channels, generator=torch.Generator().manual_seed(options.seed))
    return Styles.unmined(noise[:, 0], noise[:, 1].clamp(min=0))


def _standardised(
    clip: Clip, images: Tensor, options: _Options
) -> tuple[Tensor, Styles, Tensor | None]:
    """The features with their style taken out, that style, and a transformer's class tokens."""
    contents, styles, tokens = [], [], []
    for chunk in in_chunks(images):
        features, token = clip.features_and_class_token(chunk, options.layer)
        tokens += [] if token is None else [token]
        mean, std = channel_statistics(features)
        if options.pool_first:
            features = clip.pool_to_native_size(features, options.layer)
        contents.append(
            rescale(features, (mean, std), torch.zeros_like(mean), torch.ones_like(std))
        )
        styles.append(Styles.unmined(mean.cpu(), std.cpu()))
    return torch.cat(contents), Styles.join(styles), torch.cat(tokens) if tokens else None


def _coasting(steps: int) -> float:
    """How far a unit of momentum has carried a style before each of those steps, on average."""
    return sum(MOMENTUM**age * (steps - age) for age in range(1, steps)) / steps


@torch.inference_mode(False)
@torch.enable_grad()
def _mine_batch(
    clip: Clip, images: Tensor, target: Tensor, begun: Styles | None, options: _Options, label: str
) -> Styles:
    content, own, class_token = _standardised(clip, images, options)

    def embedded(style: Tensor) -> Tensor:
        mean, std = style[..., None, None].unbind(1)
        styled = torch.addcmul(mean, content, std)
        styled = styled.relu_() if clip.backbone.rectified else styled
        return clip.embed_features(styled, options.layer, class_token)

    further = {}
    if "original" in signature(options.loss).parameters:
        further["original"] = embedded(torch.stack([own.mean, own.std], 1).to(clip.device))
    begun = own if begun is None else begun
    target = target.clone()
    style = torch.stack([begun.mean, begun.std], 1).to(clip.device)
    velocity = begun.velocity.to(clip.device)
    losses = torch.empty(len(images), options.steps, device=clip.device)

    for first in progress(range(0, options.steps, options.stride), label):
        steps = range(first, min(first + options.stride, options.steps))
        ahead = (style - options.learning_rate * _coasting(len(steps)) * velocity).requires_grad_()
        loss = options.loss(embedded(ahead), target, **further)
        if not isinstance(loss, Tensor) or loss.shape != (len(images),):
            raise InputError("A mining loss must return one value for each image, not their mean.")
        slope = torch.autograd.grad(loss.sum() * LOSS_SCALE, ahead)[0] / LOSS_SCALE

        for step in steps:
            losses[:, step] = loss.detach() + (slope * (style - ahead.detach())).sum((1, 2))
            velocity = MOMENTUM * velocity + (slope / IMAGES_PER_MEAN + WEIGHT_DECAY * style)
            style = style - options.learning_rate * velocity
            style[:, 1].clamp_(min=0)

    if not style.isfinite().all():
        raise InputError("Mining diverged. Lower its learning rate, or use precision 'float32'.")
    mean, std = (part.contiguous() for part in style.cpu().unbind(1))
    return Styles(mean, std, torch.cat([begun.loss, losses.cpu()], 1), velocity.cpu())
