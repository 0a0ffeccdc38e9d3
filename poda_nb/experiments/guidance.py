"""The warp that a run's settings ask for."""

import torch

from poda_nb.adapt.encoding import Guide
from poda_nb.experiments.workbench import Workbench
from poda_nb.warp.guides import FixedGuide, InstanceGuide, pooled_saliency, two_plane_guide
from poda_nb.warp.saliency import cone_saliency
from poda_nb.warp.scale_bias import expansion_factor, size_counts


def source_size_counts(bench: Workbench) -> list[int]:
    """How many small, medium and large objects the source frames hold."""
    frames = bench.survey(bench.boxed(bench.source_frames)).frames()
    return torch.stack([size_counts(*frame) for frame in frames]).sum(0).tolist()


def guide_for(bench: Workbench) -> Guide | None:
    settings = bench.settings
    if settings.warp == "none":
        return None
    expansion = settings.warp_expansion or expansion_factor(source_size_counts(bench))
    scale = settings.warp_product / expansion
    if settings.warp == "instance":
        return InstanceGuide(scale, settings.warp_amplitude)
    if settings.warp == "geometric" and settings.task == "detect":
        return two_plane_guide
    survey = bench.survey(bench.boxed(bench.source_frames))
    static = pooled_saliency(survey, scale, settings.warp_amplitude)
    return FixedGuide(static if settings.warp == "static" else cone_saliency(static))
