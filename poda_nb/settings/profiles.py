"""Profiles: how much to compute. Each lists where it departs from the paper."""

import math
from typing import Any

from poda_nb.errors import unknown
from poda_nb.settings.fields import CACHEABLE_HEADS, HEAD_TASKS, validated
from poda_nb.settings.recipe import Settings
from poda_nb.settings.setups import SETUPS

_LAPTOP: dict[str, Any] = {
    "head": "slim",
    "dilate": False,
    "precision": "fastest",
    "frames": 128,
    "crop": 352,
    "copies": 1,
    "optimiser": "adamw",
    "source_steps": 300,
    "source_batch": 8,
    "source_rate": 0.01,
    "styles": 8,
    "mining_crop": 352,
    "mining_batch": 8,
    "adapt_steps": 200,
    "adapt_rate": 0.002,
    "styler_networks": 1,
    "styler_size": 256,
    "styler_patches": 4,
    "styler_content": "clip",
}

PROFILES: dict[str, dict[str, Any]] = {
    "smoke": _LAPTOP
    | {
        "frames": 4,
        "test_frames": 2,
        "scale": 0.25,
        "crop": 64,
        "copies": 1,
        "points": 128,
        "source_steps": 4,
        "source_batch": 2,
        "styles": 2,
        "mining_steps": 2,
        "mining_crop": 64,
        "mining_batch": 2,
        "adapt_steps": 2,
        "adapt_batch": 2,
        "styler_steps": 1,
        "styler_size": 64,
        "styler_patches": 1,
    },
    "laptop": _LAPTOP,
    "gpu": {
        "crop": 352,
        "source_steps": 2_500,
        "source_batch": 8,
        "mining_crop": 352,
        "adapt_steps": 500,
        "styler_networks": 8,
        "styler_size": 352,
    },
    "paper": {},
}

# A trunk that trains, or a head with 3×3 convolutions at stride 4, cannot use the cache.
# These changes keep such runs within the profile's time.
_WITHOUT_CACHE: dict[str, dict[str, Any]] = {
    "smoke": {"copies": None},
    "laptop": {
        "copies": None,
        "scale": 0.5,
        "crop": 160,
        "mining_crop": 160,
        "source_batch": 4,
        "adapt_steps": 100,
        "adapt_batch": 4,
    },
}

# The pyramid has no normalisation, and does not fit the source frames at the other heads' rate.
_LAPTOP_FPN = {"source_rate": 0.001, "adapt_rate": 0.0002}

# With a quarter of the profile's mining steps. Chosen on the tuning splits, and then frozen.
_PODA_PLUS = {"mining_rate": 4.0, "style_mixing": True}


def usual_method(setup: object = "poda") -> str:
    """What `poda-nb adapt` does when no method is named."""
    return "self-training" if setup == "instance-warp" else "poda-plus"


def make_settings(profile: str = "laptop", **changes: Any) -> Settings:
    """The profile's settings with `changes` applied, validated."""
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    # A head belongs to one task, so naming it is enough.
    task = changes.get("task", HEAD_TASKS.get(str(changes.get("head")), "segment"))
    setup = changes.get("setup", "poda")
    values = PROFILES[profile] | {"profile": profile, "task": task}
    values |= SETUPS.get((str(setup), str(task)), {}).get(profile, {})
    if "poda-plus" in (changes.get("method"), changes.get("start_from")):
        values |= _PODA_PLUS | {"mining_steps": math.ceil(int(values.get("mining_steps", 100)) / 4)}
    wanted = values | changes
    cacheable = wanted.get("head") in CACHEABLE_HEADS and wanted.get("frozen_layers", 4) == 4
    draws_anew = wanted.get("method") == "self-training" or wanted.get("night_aug")
    if draws_anew or not (cacheable and wanted.get("copies")):
        whole_frames = wanted.get("short_side")
        values |= {"copies": None} if whole_frames else _WITHOUT_CACHE.get(profile, {})
    if profile == "laptop" and wanted.get("head") == "fpn" and setup == "poda":
        values |= _LAPTOP_FPN
    return validated(Settings, values | changes, "setting")
