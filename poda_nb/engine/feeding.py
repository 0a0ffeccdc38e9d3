"""A run's training batches, from the trunk or from the features stage."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from poda_nb.adapt.batches import Batch, live_batches
from poda_nb.adapt.caching import Keeper, build_cache, cached_batches
from poda_nb.adapt.classify import MeanKeeper
from poda_nb.adapt.detect import BoxKeeper
from poda_nb.adapt.segment import PointKeeper
from poda_nb.data.crops import Crops
from poda_nb.data.rare_classes import RareClasses
from poda_nb.experiments.feature_cache import feature_cache
from poda_nb.experiments.methods import Method
from poda_nb.experiments.store import Key
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.network import Network
from poda_nb.settings.recipe import CropSettings, FrameSettings, TrunkSettings
from poda_nb.styles.augment import no_augment


def training_crops(bench: Workbench, method: Method) -> Crops:
    """Every way of adapting sees the same crops in the same order, so seeds pair up."""
    settings = bench.settings
    is_source = settings.method == "source-only"
    rare = None
    if settings.rare_classes and not is_source:
        survey = bench.survey(method.frames)
        rare = RareClasses(survey.pixels, survey.sizes.prod(1))
    return Crops(
        method.frames,
        None if settings.short_side else settings.crop,
        (settings.training.stage, settings.seed),
        bench.sizing,
        0.0 if settings.fine_tunes else settings.jitter,
        settings.in_this_stage(settings.flips),
        rare,
    )


def _keeper(bench: Workbench, crops: Crops) -> Keeper:
    if bench.settings.task == "segment":
        return PointKeeper(crops.size, bench.settings.points)
    if bench.settings.task == "detect":
        return BoxKeeper(crops.size, int(bench.survey(crops.split).box_counts.max()))
    return MeanKeeper()


def _cache_key(bench: Workbench, crops: Crops, inputs: dict[str, Any], is_plain: bool) -> Key:
    settings = bench.settings
    decided_by = inputs | settings.only(TrunkSettings, FrameSettings, CropSettings)
    if settings.task != "segment":
        decided_by["task"] = settings.task
    if is_plain:
        return Key("features", decided_by)
    decided_by |= settings.method_settings() | {"seed": settings.seed, "jitter": crops.jitter}
    if settings.method == "source-only":
        decided_by["style_noise_db"] = settings.style_noise_db
    if crops.rare_classes:
        decided_by["rare_classes"] = True
    return Key("features", decided_by)


def batches_for(
    bench: Workbench,
    model: Network,
    method: Method,
    inputs: dict[str, Any],
    size: int,
    steps: range,
) -> Iterable[Batch]:
    settings, crops = bench.settings, training_crops(bench, method)
    if settings.copies is None:
        targets = None
        if method.targets is not None:
            stream = ("target", settings.seed)
            targets = replace(
                crops, split=method.targets, stream=stream, rare_classes=None, canvas=crops.size
            )
        first, count = steps.start * size, steps.stop * size
        return live_batches(model, crops, method.encoding, count, size, first, targets, True)

    # Whole frames with nothing drawn at random: one cache serves every seed and stage.
    drawn = crops.side or crops.flip or crops.jitter or crops.rare_classes or settings.warps
    is_plain = method.encoding.augment is no_augment and not (method.repainted or drawn)
    cached, keeper = replace(crops, stream=("plain",)) if is_plain else crops, _keeper(bench, crops)
    cache = feature_cache(
        bench.store,
        _cache_key(bench, crops, inputs, is_plain),
        lambda first, stop: build_cache(model, cached, method.encoding, keeper, stop, first),
        settings.copies * len(method.frames),
        keeper.row_values(model.trunk.channels, settings.dilate) * bench.dtype.itemsize,
    )
    return cached_batches(cache, keeper, steps, size, crops.stream, bench.device)
