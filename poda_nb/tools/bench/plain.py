"""The benchmark's baselines: both papers as they read, with no regard for speed.

PØDA is eager float32 on open_clip's own modules, with their batch norms and whole attention pool.
The warp has LZU's 2-D inverse, as in Instance-Warp's Eq. 2.
"""

from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from typing import Any

import open_clip
import torch
from torch import Tensor, nn
from torch.nn.functional import (
    adaptive_avg_pool2d,
    cosine_similarity,
    cross_entropy,
    grid_sample,
    interpolate,
)

from poda_nb.data.sample import IGNORE, Sample
from poda_nb.models.backbones.clip_resnet import RN50
from poda_nb.models.heads import Features
from poda_nb.models.text import sentences_for
from poda_nb.models.trunk import normalise_for
from poda_nb.warp.grid import instance_warp

BATCH = 16
_SLACK = 1e-4  # lets a border cell hold its last point despite rounding
Style = tuple[Tensor, Tensor]


def statistics(features: Tensor) -> Style:
    mean = features.mean((2, 3), keepdim=True)
    return mean, (features.var((2, 3), keepdim=True) + 1e-5).sqrt()


def restyle(features: Tensor, style: Style) -> Tensor:
    mean, std = statistics(features)
    return ((features - mean) / std * style[1] + style[0]).relu()


@torch.enable_grad()
def mine(clip: Any, images: Tensor, prompt: str, steps: int) -> tuple[Style, Tensor]:
    """The styles of at most 16 images, and each one's loss before each step."""
    device, layers = clip.logit_scale.device, RN50.split(clip.visual)
    target = clip.encode_text(open_clip.tokenize(sentences_for(prompt)).to(device)).mean(0)
    features = layers[0](normalise_for(RN50, images.to(device) / 255))
    mean, std = statistics(features)
    content = (features - mean) / std
    optimiser = torch.optim.SGD([mean.requires_grad_(), std.requires_grad_()], 1, 0.9, 0, 1e-4)
    losses = []
    for _ in range(steps):
        styled = adaptive_avg_pool2d((content * std + mean).relu(), 56)
        embedded = clip.visual.attnpool(nn.Sequential(*layers[1:])(styled))
        loss = 1 - cosine_similarity(embedded, target[None])
        optimiser.zero_grad()
        (loss.sum() / BATCH).backward()
        optimiser.step()
        std.data.clamp_(min=0)
        losses.append(loss.detach().cpu())
    return (mean.detach(), std.detach()), torch.stack(losses, 1)


class PlainSegmenter(nn.Module):
    def __init__(self, visual: nn.Module, head: nn.Module, dilate: bool) -> None:
        super().__init__()
        self.layers = nn.ModuleList(deepcopy(RN50.split(visual))).eval()
        if dilate:
            RN50.dilate(self.layers[3])
        self.head = deepcopy(head).to(memory_format=torch.contiguous_format)
        self.device = next(visual.parameters()).device

    def forward(self, images: Tensor, style: Style | None = None) -> Tensor:
        low = self.layers[0](normalise_for(RN50, images.to(self.device) / 255))
        low = low if style is None else restyle(low, style)
        high = nn.Sequential(*self.layers[1:])(low)
        return interpolate(
            self.head(Features({1: low, 4: high})), images.shape[2:], mode="bilinear"
        )

    @torch.enable_grad()
    def fit(
        self,
        batches: Iterable[tuple[Tensor, Tensor, Style | None]],
        optimiser: torch.optim.Optimizer,
        steps: int,
    ) -> list[float]:
        decay, losses = torch.optim.lr_scheduler.PolynomialLR(optimiser, steps, 0.9), []
        self.head.train()
        for images, labels, style in batches:
            truth = labels.to(self.device).long()
            loss = cross_entropy(self(images, style), truth, ignore_index=IGNORE)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            decay.step()
            losses.append(loss.item())
        self.head.eval()
        return losses

    @torch.no_grad()
    def confusion(
        self, samples: Iterable[Sample], classes: int, prepare: Callable[[Tensor], Tensor]
    ) -> Tensor:
        counts = torch.zeros(classes**2, dtype=torch.int64)
        for sample in samples:
            logits = self(prepare(sample.image[None]))
            if logits.shape[2:] != sample.label.shape:
                logits = interpolate(logits, sample.label.shape, mode="bilinear")
            predicted, known = logits.max(1).indices[0].cpu(), sample.label != IGNORE
            cells = sample.label[known].long() * classes + predicted[known]
            counts += torch.bincount(cells, minlength=classes**2)
        return counts.view(classes, classes)


def _inverse(grid: Tensor, size: Sequence[int]) -> Tensor:
    """Every cell of the H×W×2 grid covers a rectangle. Each point inside one gets its place."""
    far = grid.new_tensor([size[1] - 1, size[0] - 1])
    rows, columns = (torch.linspace(-1, 1, n, device=grid.device) for n in grid.shape[:2])
    warped = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), 2)
    source = (grid + 1) / 2 * far
    low, high = source[:-1, :-1].reshape(-1, 1, 2), source[1:, 1:].reshape(-1, 1, 2)
    first, last = warped[:-1, :-1].reshape(-1, 1, 2), warped[1:, 1:].reshape(-1, 1, 2)

    # As in LZU, every cell tries as many whole points as the largest one could touch.
    reach = (high.ceil() - low.floor()).amax((0, 1)).int().tolist()
    offsets = torch.cartesian_prod(*(torch.arange(n + 1, device=grid.device) for n in reach))
    points = low.floor() + offsets
    inside = ((points >= low - _SLACK) & (points <= high + _SLACK)).all(2)
    cell, points = inside.nonzero()[:, 0], points[inside]
    low, high, first, last = (corner[cell, 0] for corner in (low, high, first, last))
    inverse = grid.new_zeros(*size, 2)
    x, y = points.long().T
    inverse[y, x] = first.lerp(last, (points - low) / (high - low)).clamp(-1, 1)
    return inverse


def warp_and_unwarp(image: Tensor, boxes: Tensor, levels: Sequence[Tensor]) -> list[Tensor]:
    """The warped 1×3×H×W image, followed by each level unwarped."""
    warp = instance_warp([boxes], image.shape[2:])
    grid = torch.stack(torch.meshgrid(warp.x[0], warp.y[0], indexing="xy"), 2).to(image.device)
    grids = [grid, *(_inverse(grid, level.shape[2:]) for level in levels)]
    return [
        grid_sample(maps, own[None], align_corners=True)
        for maps, own in zip([image, *levels], grids)
    ]
