"""The name that versions 0.1.0 to 0.3.0 gave a trial, so that their records are still found."""

from typing import Any

from poda_nb.config.settings import is_off
from poda_nb.engine.keys import digest
from poda_nb.engine.run import Run

# Their recipe was a hash of the settings that differed from these.
# fmt: off
_SHARED: dict[str, Any] = {
    "dataset": "streets", "seed": 0, "backbone": "RN50", "dilate": True, "frozen_layers": 4,
    "precision": "auto", "frames": None, "scale": 1.0, "short_side": None, "objects": None,
    "box_source": "auto", "balanced_share": 1.0, "crop": 768, "copies": None, "points": 1024,
    "flips": "source", "head": "deeplab", "resolutions": "single", "rate_decay": "polynomial",
    "warmup_steps": 0, "decay_norms": True, "night_aug": False, "optimiser": "sgd",
    "weight_decay": 1e-4, "trunk_rate_factor": 1e-3, "source_steps": 200_000, "source_batch": 2,
    "source_rate": 0.1, "jitter": 0.5, "style_noise_db": None, "test_frames": None,
    "warp_test": False,
}
_WARP: dict[str, Any] = {
    "warp": "none", "warp_product": 256.0, "warp_expansion": 4.0, "warp_amplitude": 1.0,
}
_ADAPTING: dict[str, Any] = {
    "method": "poda", "adapt_steps": 2_000, "adapt_batch": 8, "adapt_rate": 0.01,
    "pretrain": True, "start_from": "source-only", "rare_classes": False, "warp_stages": "both",
    "prompt": "driving at night", "mining_steps": 100, "mining_rate": 1.0,
    "mining_start": "source", "mining_crop": 768, "mining_batch": 128, "pool_first": True,
    "photo": None, "styles": None, "style_seed": None, "layers": (1,), "style_mixing": False,
    "more_prompts": (), "unstyled": 0.0, "class_prompts": (), "styler_networks": None,
    "styler_steps": 201, "styler_size": 512, "styler_patches": 64, "styler_content": "vgg19",
    "target_split": None, "teacher_rate": 0.999, "feature_distance": 0.005, "mic": False,
    "warp_target": False,
}
# fmt: on
# The data sets whose frames, as those versions read them, are still the same.
_DATA_VERSIONS = ("", "streets 1, weather 1", "weather 1", "digits 1")


def _has_changed(run: Run) -> bool:
    """Whether those versions computed something else for these settings."""
    settings = run.settings
    return (
        {*run.declared_key.code} != {1}
        or run.dataset.version not in _DATA_VERSIONS
        or run.dataset.scored_classes is not None
        or settings.stage == "both"  # the new head had no jitter or flips
        or settings.model.resolutions != "single"  # HRDA had other crops and attention
        or settings.model.head == "faster-rcnn-c5"  # it had fewer proposals
        or (settings.views.live and settings.views.copies is not None)
        or not (
            run.in_effect.get("bonnet", True) or any(run.dataset.unreliable_rows)
        )  # it was always on
        or (settings.frames.balanced_share < 1 and any("-boxes" in s for s in run.dataset.splits))
        or (run.method.mines and run.earlier is not None and run.earlier.method.mines)
    )


def old_recipe(run: Run) -> str | None:
    """None if no record of theirs can be of this run."""
    flat = {name: value for stage in run.stages for name, value in stage.settings.flat().items()}
    news = flat.keys() - {
        *_SHARED,
        *_WARP,
        *_ADAPTING,
        "profile",
        "setup",
        "task",
        "device",
        "live",
        "bonnet",
    }
    if any(map(_has_changed, run.stages)) or not all(is_off(flat[name]) for name in news):
        return None
    adapts = run.settings.stage != "source"
    usual = _SHARED | (_ADAPTING if adapts else {})
    if run.settings.warps or (adapts and flat["warp"] != "none"):
        usual |= _WARP
    if flat.get("style_seed", 0) is None:
        flat["style_seed"] = flat["seed"]
    if "prompt" not in flat and flat.get("mining_crop") in (flat["crop"], flat["short_side"]):
        flat.pop("mining_crop", None)
    return digest({n: flat[n] for n in usual if flat.get(n, usual[n]) != usual[n]})[:12]
