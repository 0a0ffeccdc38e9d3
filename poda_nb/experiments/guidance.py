"""The warp that a run's settings ask for."""

from poda_nb.adapt.encoding import Guide
from poda_nb.experiments.workbench import Workbench
from poda_nb.warp.guides import FixedGuide, InstanceGuide, pooled_saliency, two_plane_guide
from poda_nb.warp.saliency import cone_saliency
from poda_nb.warp.scale_bias import expansion_factor, size_table


def source_size_counts(bench: Workbench) -> list[int]:
    """How many small, medium and large objects the source frames hold."""
    return size_table(bench.source_objects.frames()).sum(0).tolist()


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
    static = pooled_saliency(bench.source_objects, scale, settings.warp_amplitude)
    return FixedGuide(static if settings.warp == "static" else cone_saliency(static))
