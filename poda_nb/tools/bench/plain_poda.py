"""PØDA as its paper reads, with no regard for speed: the benchmark's baseline.

It is eager float32 on open_clip's own modules, with their batch norms and whole attention pool.
"""

from collections.abc import Callable, Iterable
from copy import deepcopy
from typing import Any

import open_clip
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, cosine_similarity, cross_entropy, interpolate

from poda_nb.data.sample import IGNORE, Sample
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.heads import Features
from poda_nb.models.text import sentences_for
from poda_nb.models.trunk import normalise_for_clip

BATCH = 16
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
    device, layers = clip.logit_scale.device, BACKBONES["RN50"].split(clip.visual)
    target = clip.encode_text(open_clip.tokenize(sentences_for(prompt)).to(device)).mean(0)
    features = layers[0](normalise_for_clip(images.to(device) / 255))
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
        kind = BACKBONES["RN50"]
        self.layers = nn.ModuleList(deepcopy(kind.split(visual))).eval()
        if dilate and kind.dilate:
            kind.dilate(self.layers[3])
        self.head = deepcopy(head).to(memory_format=torch.contiguous_format)
        self.device = next(visual.parameters()).device

    def forward(self, images: Tensor, style: Style | None = None) -> Tensor:
        low = self.layers[0](normalise_for_clip(images.to(self.device) / 255))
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
