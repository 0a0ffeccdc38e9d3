"""Looking inside a score: by object size, by place in the frame, and by Grad-CAM."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, interpolate

from poda_nb.data.objects import components
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.data.split import Split
from poda_nb.data.views import Views
from poda_nb.models.heads import Features
from poda_nb.tasks.detect import Detector, objects_of
from poda_nb.tasks.network import Network
from poda_nb.tasks.segment import Segmenter
from poda_nb.warp.scale_bias import SIZES, size_classes

REGIONS = (6, 8)


@torch.no_grad()
def _hits(model: Segmenter, split: Split) -> Iterator[tuple[Sample, Tensor]]:
    for sample in split.read_ahead():
        yield (
            sample,
            model.classes_at(model.encode(sample.image[None]), sample.label.shape)[0].cpu()
            == sample.label,
        )


def _percent(values: Sequence[float]) -> float:
    return 100 * math.fsum(values) / len(values) if values else math.nan


def object_recall(model: Segmenter, split: Split, objects: Sequence[int]) -> dict[str, float]:
    """The share of an object's pixels that are right, averaged over the objects of each size."""
    shares: dict[str, list[float]] = {size: [] for size in SIZES}
    for sample, hits in _hits(model, split):
        for _, box, mask in components(sample.label, objects):
            left, top, right, bottom = box.int().tolist()
            size = SIZES[int(size_classes(box[None], hits.shape))]
            shares[size].append(float(hits.numpy()[top:bottom, left:right][mask].mean()))
    return {size: _percent(values) for size, values in shares.items()}


def region_accuracy(model: Segmenter, split: Split, cells: tuple[int, int] = REGIONS) -> Tensor:
    """Pixel accuracy in each cell of the frame. As in Figure 11, the sky is left out."""
    sky = split.classes.index("sky") if "sky" in split.classes else IGNORE
    totals = torch.zeros(2, *cells)
    for sample, hits in _hits(model, split):
        counted = (sample.label != IGNORE) & (sample.label != sky)
        totals += adaptive_avg_pool2d(torch.stack([hits & counted, counted]).float(), cells)
    return 100 * totals[0] / totals[1]


@torch.enable_grad()
def _heat(model: Network, image: Tensor, score_of: Callable[[Features], Tensor]) -> Tensor:
    """Grad-CAM (Selvaraju and others, 2017) of layer 4: H×W, and not normalised."""
    with torch.no_grad():
        features = model.encode(image[None])
    last = features.levels[4].float().requires_grad_()
    score = score_of(replace(features, levels=features.levels | {4: last}))
    (gradient,) = torch.autograd.grad(score, last)
    heat = (gradient.mean((2, 3), keepdim=True) * last.detach()).sum(1, keepdim=True).relu()
    return interpolate(heat, image.shape[1:], mode="bilinear")[0, 0].cpu()


def grad_cam(model: Segmenter, image: Tensor, wanted: int, pixels: Tensor) -> Tensor:
    """For the class's logits, summed over `pixels`."""
    return _heat(
        model, image, lambda found: model.decode(found, pixels.shape)[0, wanted][pixels].sum()
    )


def detector_grad_cam(model: Detector, sample: Sample) -> Tensor:
    """For a Faster R-CNN's logit of each true box's own class, summed over the boxes."""
    view = Views.of(sample)
    view = view.resized(model.viewing.sizing.of(view.size))

    def score_of(features: Features) -> Tensor:
        boxes, classes = objects_of(view, model.trunk.device)[0].values()
        logits = model.head.classify(model.maps(features), view.size, [boxes])
        return logits.gather(1, classes[:, None] + 1).sum()

    return _heat(model, sample.image, score_of)


def focus(model: Segmenter, split: Split, wanted: int) -> float:
    """The share of a class's Grad-CAM heat that lies on it, over the frames that show it."""
    shares = []
    for sample in split.read_ahead():
        if (pixels := sample.label == wanted).any():
            heat = grad_cam(model, sample.image, wanted, pixels)
            shares.append(float(heat[pixels].sum() / heat.sum().clamp(min=1e-30)))
    return _percent(shares)
