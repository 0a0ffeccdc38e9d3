"""Profiles: how much to compute. Each lists where it departs from the paper."""

from collections.abc import Mapping
from typing import Any

from poda_nb.config.setups import SETUPS, SOURCES
from poda_nb.errors import unknown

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
    "pool_first": True,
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
        "pool_first": True,
        "adapt_steps": 500,
        "styler_networks": 8,
        "styler_size": 352,
    },
    "paper": {},
}

# A trunk that trains, or a head with 3×3 convolutions at stride 4, cannot use the cache.
# These changes keep such runs within the profile's time.
_WITHOUT_CACHE: dict[str, dict[str, Any]] = {
    "laptop": {
        "scale": 0.5,
        "crop": 160,
        "mining_crop": 160,
        "source_batch": 4,
        "adapt_steps": 100,
        "adapt_batch": 4,
    },
}

# The pyramid has no normalisation, and does not fit the source frames at the other heads' rate.
_BY_HEAD = {("laptop", "poda", "fpn"): {"source_rate": 0.001, "adapt_rate": 0.0002}}


def profile_values(profile: str, setup: str, task: str, source: str = "") -> dict[str, Any]:
    """Where the profile departs from PØDA's paper, by flat name."""
    if not isinstance(profile, str) or profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    of_setup = SETUPS.get((str(setup), task), {}).get(profile, {})
    return PROFILES[profile] | of_setup | SOURCES.get((profile, str(setup), task, source), {})


def values_for_model(wanted: Mapping[str, Any], can_cache: bool) -> dict[str, Any]:
    """What the profile changes for the `wanted` model. The method has no say in it."""
    profile, values = wanted["profile"], dict[str, Any]()
    if not (can_cache and wanted.get("copies")):
        values["copies"] = None
        if not wanted.get("short_side"):
            values |= _WITHOUT_CACHE.get(profile, {})
    return values | _BY_HEAD.get((profile, wanted["setup"], wanted["head"]), {})
