"""DAFormer's self-training (Hoyer and others, 2022), with MIC (2023) as an option."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d
from torchvision.transforms.v2 import functional as transforms

from poda_nb.data.sample import IGNORE
from poda_nb.data.views import Sizing, Views, resize_labels
from poda_nb.methods.self_training.teacher import follow
from poda_nb.models.trunk import Trunk
from poda_nb.tasks.network import Batch, Guide
from poda_nb.tasks.segment import Segmenter
from poda_nb.warp.scale_bias import pixel_scale

CONFIDENT = 0.968
JITTER, JITTER_CHANCE = 0.2, 0.8
BLUR_SIGMAS, BLUR_CHANCE = (0.15, 1.15), 0.5
OBJECT_SHARE = 0.75  # of a cell, for the feature distance to count it
MASKED_SHARE, MASK_BLOCK = 0.7, 32
HRDA_MARGIN = 15 / 1024  # of the width, at each side, whose pseudo-labels HRDA drops too


def pseudo_labels(
    logits: Tensor, real: Tensor, unreliable: tuple[float, float] = (0, 0)
) -> tuple[Tensor, Tensor]:
    """The likeliest class everywhere, weighted by the batch's share of confident pixels.

    `real` marks the pixels that are not padding. `unreliable` is the share of rows, at the top and
    at the bottom, that gets no weight: in Cityscapes, artefacts and the car's bonnet.
    """
    best, labels = logits.max(1)
    confident = ((logits - best[:, None]).exp().sum(1) <= 1 / CONFIDENT) & real
    weights = real * confident.sum() / real.sum()
    height = labels.shape[1]
    top, bottom = (round(share * height) for share in unreliable)
    weights[:, :top] = weights[:, height - bottom :] = 0
    return labels, weights


def class_mix_mask(labels: Tensor, generator: torch.Generator) -> Tensor:
    """For each image, the pixels of half of the whole batch's labels, rounded up."""
    present = torch.bincount(labels.flatten()).nonzero()[:, 0]
    chosen = torch.zeros(len(labels), IGNORE + 1, dtype=torch.bool)
    for row in chosen:
        order = torch.randperm(len(present), generator=generator)
        row[present[order[: (len(present) + 1) // 2]]] = True
    return chosen.gather(1, labels.flatten(1).long()).view(labels.shape)


def strong_colours(images: Tensor, generator: torch.Generator) -> Tensor:
    """Colour jitter and blur, each for the whole batch or not at all."""
    jitter_draw, blur_draw, sigma_draw = torch.rand(3, generator=generator).tolist()
    if jitter_draw < JITTER_CHANCE:
        changed = []
        for image in images:
            *factors, hue = (JITTER * (2 * torch.rand(4, generator=generator) - 1)).tolist()
            image = transforms.adjust_brightness(image, 1 + factors[0])
            image = transforms.adjust_contrast(image, 1 + factors[1])
            image = transforms.adjust_saturation(image, 1 + factors[2])
            changed.append(transforms.adjust_hue(image, hue))
        images = torch.stack(changed)
    if blur_draw < BLUR_CHANCE:
        low, high = BLUR_SIGMAS
        sigma = (low + sigma_draw * (high - low)) * pixel_scale(images.shape[2:])
        # The authors' kernel is a tenth of the frame wide, and all but this much of it is zero.
        taps = 2 * int(4 * sigma + 1) + 1
        images = transforms.gaussian_blur(images, [taps, taps], [sigma, sigma])
    return images


def mask_blocks(images: Tensor, fill: Sequence[float], generator: torch.Generator) -> Tensor:
    """MIC: most blocks take the colour that the trunk normalises to zero."""
    size = images.shape[2:]
    blocks = [max(1, round(n / (MASK_BLOCK * pixel_scale(size)))) for n in size]
    hidden = torch.rand(len(images), *blocks, generator=generator) < MASKED_SHARE
    hidden = resize_labels(hidden.to(torch.uint8), size).bool()[:, None].to(images.device)
    return torch.where(hidden, images.new_tensor(fill)[:, None, None], images)


def object_cells(labels: Tensor, objects: Sequence[int], size: Sequence[int]) -> Tensor:
    """N×`size`: the cells that are mostly one object class."""
    of_class = labels[:, None] == labels.new_tensor(objects)[:, None, None]
    return adaptive_avg_pool2d(of_class.float(), (size[0], size[1])).amax(1) >= OBJECT_SHARE


@dataclass(frozen=True)
class DAFormer:
    teacher: Segmenter
    teacher_rate: float
    pretrained: Trunk | None  # the feature distance's anchor, or None for no such loss
    objects: tuple[int, ...]
    distance_weight: float
    target_guide: Guide | None
    mic: bool
    unreliable_rows: tuple[float, float]

    def loss(self, model: Segmenter, batch: Batch) -> Tensor:
        """Eq. 7, and Eq. 10 where the batch's source features came through a warp."""
        source, target, generator = batch.views, batch.target, batch.generator
        assert target is not None and generator is not None
        device, truth = model.trunk.device, batch.labels
        if batch.part == 0:
            follow(self.teacher, model, min(1 - 1 / (batch.step + 1), self.teacher_rate))
        labels, weights = self._teach(target)
        ours, theirs = (
            transforms.to_dtype(views.images.to(device), torch.float32, scale=True)
            for views in (source, target)
        )

        pasted = class_mix_mask(source.labels, generator).to(device)
        mixed = strong_colours(torch.where(pasted[:, None], ours, theirs), generator)
        features = model.encode_views(
            replace(target, images=mixed), generator, guide=self.target_guide
        )
        total = model.loss(batch) + self._feature_distance(batch)
        total = total + model.weighted_loss(
            features, truth.where(pasted, labels), weights.masked_fill(pasted, 1)
        )
        if self.mic:
            # Half source and half target, as for ACDC. Never warped: the boxes fit only one half.
            half = len(ours) // 2
            images, labels, weights = (
                torch.cat([first[:half], second[half:]])
                for first, second in ((ours, theirs), (truth, labels), (weights * 0 + 1, weights))
            )
            views = replace(
                target, images=mask_blocks(images, model.trunk.backbone.mean, generator)
            )
            total = total + model.weighted_loss(
                model.encode_views(views, generator), labels, weights
            )
        return total

    @torch.no_grad()
    def _teach(self, target: Views) -> tuple[Tensor, Tensor]:
        # As in the authors' code, the head normalises with the target batch's own statistics.
        for module in self.teacher.head.modules():
            module.training = isinstance(module, nn.BatchNorm2d)
        logits = self.teacher.decode(
            self.teacher.encode_views(target, guide=self.target_guide), target.size
        )
        real = target.labels.to(logits.device) != IGNORE
        labels, weights = pseudo_labels(logits, real, self.unreliable_rows)
        if self.teacher.viewing.resolutions != "single" and any(self.unreliable_rows):
            width = target.size[1]
            margin = round(HRDA_MARGIN * width)
            weights[..., :margin] = weights[..., width - margin :] = 0
        return labels.to(torch.uint8), weights

    def _feature_distance(self, batch: Batch) -> Tensor | float:
        if self.pretrained is None:
            return 0.0
        views, learned = batch.views, batch.features.levels[4]
        cells = object_cells(views.labels, self.objects, learned.shape[2:])
        if not cells.any():  # the authors' mean over no cell is NaN
            return 0.0
        if batch.features.details:
            views = views.resized(Sizing(0.5).of(views.size))
        shown = cells.flatten(1).any(1)
        with torch.no_grad():
            anchor = self.pretrained(views.images[shown])[4]
        gaps = (learned[shown].float() - anchor.float()).permute(0, 2, 3, 1)[cells[shown]]
        return self.distance_weight * gaps.norm(dim=1).mean()
