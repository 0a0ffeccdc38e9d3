"""Each prior as a function from a batch of views to its warp."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from poda_nb.config.settings import WarpSettings
from poda_nb.data.views import Survey, Views
from poda_nb.warp.grid import Warp
from poda_nb.warp.saliency import (
    cone_saliency,
    instance_saliency,
    static_saliency,
    two_plane_saliency,
)
from poda_nb.warp.scale_bias import PAPER_INPUT, expansion_factor, pixel_scale, size_table


@dataclass(frozen=True)
class InstanceGuide:
    scale: float  # s, as at the paper's input size
    amplitude: float = 1.0

    def __call__(self, views: Views) -> Warp:
        scale = self.scale * pixel_scale(views.size)
        return Warp.of(
            instance_saliency(views.boxes, views.size, scale, self.amplitude), views.size
        )


@dataclass(frozen=True)
class FixedGuide:
    saliency: Tensor

    def __call__(self, views: Views) -> Warp:
        return Warp.of(self.saliency, views.size)


def two_plane_guide(views: Views) -> Warp:
    return Warp.of(two_plane_saliency(views.vanishing_points, views.size), views.size)


def pooled_saliency(survey: Survey, scale: float, amplitude: float = 1.0) -> Tensor:
    """The static prior of a split, whose frames may differ in size."""
    per_pixel = (torch.tensor(PAPER_INPUT) / survey.sizes).flip(1).repeat(1, 2)
    boxes = survey.boxes * per_pixel.repeat_interleave(survey.box_counts, 0)
    return static_saliency([boxes], PAPER_INPUT, scale, amplitude)


def guide_for(
    settings: WarpSettings, source: Callable[[], Survey], vanishing_points: bool
) -> Callable[[Views], Warp]:
    """`source` surveys the boxes of the source frames, for the priors that need them."""
    expansion = settings.expansion or expansion_factor(
        size_table(source().frames()).sum(0).tolist()
    )
    scale = settings.product / expansion
    if settings.prior == "instance":
        return InstanceGuide(scale, settings.amplitude)
    if settings.prior == "geometric" and vanishing_points:
        return two_plane_guide
    static = pooled_saliency(source(), scale, settings.amplitude)
    return FixedGuide(static if settings.prior == "static" else cone_saliency(static))
