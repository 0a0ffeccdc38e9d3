"""What each profile changes for the other paper and the other tasks."""

from typing import Any

Values = dict[str, Any]


def _both_stages(**values: Any) -> Values:
    return {f"{stage}_{name}": v for name, v in values.items() for stage in ("source", "adapt")}


_SMOKE = {"source_steps": 2, "adapt_steps": 2, **_both_stages(batch=2), "short_side": 64}
_SMOKE |= {"warmup_steps": 0}

_TRAINED_BACKBONE = {
    "method": "self-training",
    "warp": "instance",
    "frozen_layers": 0,
    "copies": None,
    "flips": "both",
    "jitter": 0.0,
}

_DAFORMER = _TRAINED_BACKBONE | {
    "backbone": "mit-b5",
    "head": "daformer",
    "dilate": False,
    "short_side": 512,
    "optimiser": "adamw",
    "weight_decay": 0.01,
    "decay_norms": False,
    "trunk_rate_factor": 0.1,
    "rate_decay": "linear",
    "warmup_steps": 1_500,
    "rare_classes": True,
    "pretrain": False,
    **_both_stages(steps=40_000, batch=2, rate=6e-4),
}
_DAFORMER_PAPER = _DAFORMER | {"stretch": 2.0}
_DAFORMER_GPU = _DAFORMER | {"backbone": "resnet50", "short_side": 360, "pretrain": True}
_DAFORMER_GPU |= {"warmup_steps": 100, **_both_stages(steps=2_000, batch=8, rate=1e-3)}
_DAFORMER_LAPTOP = _DAFORMER_GPU | {
    "backbone": "resnet18",
    "head": "segformer",
    "frames": None,
    "short_side": 180,
    "warmup_steps": 10,
    **{"source_steps": 300, "source_batch": 4, "source_rate": 0.005},
    **{"adapt_steps": 150, "adapt_batch": 2, "adapt_rate": 0.001},
}

_TWO_PHASE = _TRAINED_BACKBONE | {
    "backbone": "resnet50",
    "head": "faster-rcnn-c5",
    "dilate": True,
    "frozen_layers": 1,
    "short_side": 600,
    "optimiser": "sgd",
    "trunk_rate_factor": 1.0,
    "rate_decay": "constant",
    "warmup_steps": 1_000,
    "warp_stages": "source",
    "teacher_rate": 0.9996,
    **_both_stages(steps=60_000, batch=15, rate=0.04),
}
_AS_2PCNET = {
    "keep_teacher": True,
    "frozen_norms": "all",
    "warm_up_once": True,
    "night_aug_exact": True,
}
# detectron2 tests at 800 by at most 1,333, which is 750 by 1,333 for frames of 16 by 9.
_TWO_PHASE_PAPER = _TWO_PHASE | _AS_2PCNET | {"test_scale": 750 / 600}
_TWO_PHASE_GPU = _TWO_PHASE | _AS_2PCNET | {"short_side": 360}
_TWO_PHASE_GPU |= {"warmup_steps": 200, "teacher_rate": 0.996}
_TWO_PHASE_GPU |= _both_stages(steps=2_000, batch=8, rate=0.02)
_TWO_PHASE_LAPTOP = _TWO_PHASE | {
    "backbone": "resnet18",
    "head": "faster-rcnn-light",
    "dilate": False,
    "frames": None,
    "short_side": 360,
    "frozen_layers": 2,
    "optimiser": "adamw",
    "trunk_rate_factor": 0.1,
    "rate_decay": "linear",
    "warmup_steps": 10,
    "teacher_rate": 0.97,
    **{"source_steps": 400, "source_batch": 2, "source_rate": 0.004},
    **{"adapt_steps": 100, "adapt_batch": 2, "adapt_rate": 0.001},
}

# Eight epochs, each of eight passes over Cityscapes, in MMDetection's usual batches of 8.
_DETECTOR = {
    "head": "faster-rcnn",
    "dilate": False,
    "short_side": 1024,
    "flips": "both",
    "jitter": 0.0,
    "rate_decay": "drop",
    "warmup_steps": 500,
    "least_scale": 800 / 1024,
    "skip_relu": True,
    **_both_stages(steps=23_800, batch=8, rate=0.01),
}
# Three stages of twenty epochs: the head, then the head with layers 3 and 4, and then PØDA.
_DIVERSE_WEATHER = {
    "backbone": "RN101",
    "frozen_layers": 2,
    "head_first": True,
    "start_from": "control",
    "frozen_norms": "statistics",
    "trunk_rate_factor": 1.0,
    "rate_decay": "early-drop",
    "warmup_steps": 0,
    "clip_norm": 35.0,
    "style_per_batch": True,
    **{"source_steps": 48_500, "source_rate": 0.002, "adapt_steps": 48_500, "adapt_rate": 0.0002},
}
_DETECTOR_GPU = _DETECTOR | {"short_side": 360, "warmup_steps": 100}
_DETECTOR_GPU |= {"source_steps": 2_000, "adapt_steps": 500, "adapt_rate": 0.002}
_DETECTOR_LAPTOP = {
    "head": "faster-rcnn-light",
    "frames": None,
    "short_side": 360,
    "jitter": 0.0,
    "flips": "none",
    "warmup_steps": 10,
    **{"source_steps": 600, "source_batch": 4, "source_rate": 0.003},
    **{"adapt_steps": 200, "adapt_batch": 4, "adapt_rate": 0.001},
}

# The paper gives no schedule for its probe, so these are ours in every profile.
_PROBE = {
    "head": "embedding",
    "dilate": False,
    "short_side": 224,
    "mining_crop": 224,
    "copies": 1,
    "flips": "none",
    "jitter": 0.0,
    "optimiser": "adamw",
    **{"source_steps": 2_000, "source_batch": 128, "source_rate": 0.03},
    **{"adapt_steps": 1_000, "adapt_batch": 128, "adapt_rate": 0.01},
}


def _by_profile(paper: Values, gpu: Values, laptop: Values, **smoke: Any) -> dict[str, Values]:
    smoke = laptop | _SMOKE | {"frames": 4, "test_frames": 2, "mining_crop": 64} | smoke
    return {"paper": paper, "gpu": gpu, "laptop": laptop, "smoke": smoke}


_PROBES = _by_profile(_PROBE, _PROBE, _PROBE | {"frames": 1_000, "test_frames": 1_000}, frames=8)

# By setup and task, then by profile. PØDA's segmenter is the profiles' own.
SETUPS: dict[tuple[str, str], dict[str, Values]] = {
    ("poda", "detect"): _by_profile(_DETECTOR, _DETECTOR_GPU, _DETECTOR_LAPTOP),
    ("poda", "classify"): _PROBES,
    ("instance-warp", "segment"): _by_profile(_DAFORMER_PAPER, _DAFORMER_GPU, _DAFORMER_LAPTOP),
    ("instance-warp", "detect"): _by_profile(_TWO_PHASE_PAPER, _TWO_PHASE_GPU, _TWO_PHASE_LAPTOP),
    ("instance-warp", "classify"): _PROBES,
}

# Where the authors' recipe depends on the source: by profile, setup, task and data set.
SOURCES: dict[tuple[str, str, str, str], Values] = {
    ("paper", "poda", "detect", "diverse-weather"): _DIVERSE_WEATHER,
}
