"""Settings that are each valid, but not together."""

from typing import Any

from poda_nb.errors import InputError
from poda_nb.settings.fields import CACHEABLE_HEADS, CLIP_BACKBONES, HEAD_TASKS


def check_combination(s: Any, restyles: bool) -> None:
    heads = ", ".join(head for head, task in HEAD_TASKS.items() if task == s.task)
    self_trains = s.method == "self-training"
    fixed_prior = s.warp in ("static", "geometric")
    faults = {
        f"The head {s.head!r} does not {s.task}. That task's heads are: {heads}.": (
            HEAD_TASKS[s.head] != s.task
        ),
        "Cached features need a frozen trunk, and the slim head, a light detector or the linear "
        "probe. Set 'copies' to none.": (
            s.copies and (s.head not in CACHEABLE_HEADS or s.frozen_layers < 4)
        ),
        "Self-training, NightAug and HRDA need the images, not a cache. Set 'copies' to none.": (
            s.copies and (self_trains or s.night_aug or s.resolutions != "single")
        ),
        f"The method {s.method!r} needs one of CLIP's backbones, not {s.backbone!r}.": (
            (restyles or s.method == "clipstyler") and s.backbone not in CLIP_BACKBONES
        ),
        f"Styles belong to CLIP's own layer {max(s.layers)}, which must stay frozen; "
        f"'frozen_layers' is {s.frozen_layers}.": restyles and max(s.layers) > s.frozen_layers,
        "MiT-B5 has no dilated form. Set 'dilate' to false.": s.backbone == "mit-b5" and s.dilate,
        "A pyramid needs layer 4 at stride 32. Set 'dilate' to false.": (
            s.head == "faster-rcnn" and s.dilate
        ),
        "Only a segmenter can use HRDA, MIC, SM-PPM or rare-class sampling.": s.task != "segment"
        and (s.resolutions != "single" or s.mic or s.method == "sm-ppm" or s.rare_classes),
        "Only a detector can use NightAug.": s.night_aug and s.task != "detect",
        "Only a classifier can use 'class_prompts'.": s.class_prompts and s.task != "classify",
        "Detectors and classifiers see whole frames, so they need a 'short_side'.": (
            s.task != "segment" and s.short_side is None
        ),
        "A classifier's images have no boxes to warp or balance by.": (
            s.task == "classify" and (s.warp != "none" or s.balanced_share < 1)
        ),
        f"Self-training needs a segmenter or a Faster R-CNN; the head is {s.head!r}.": (
            self_trains and s.task != "segment" and not s.head.startswith("faster-rcnn")
        ),
        "Target and test images have no boxes, so only the static or geometric prior can warp "
        "them.": (s.warp_target or s.warp_test) and not fixed_prior,
        "'start_from' needs a model to start from, so 'pretrain' must be true.": (
            s.start_from != "source-only" and not s.pretrain
        ),
    }
    for message, broken in faults.items():
        if broken:
            raise InputError(message)
