"""Each method as what it changes in training: the frames, the features or the loss."""

from dataclasses import dataclass

from poda_nb.adapt.baselines.darken import darken
from poda_nb.adapt.baselines.sm_ppm import SmPpm
from poda_nb.adapt.loop import Loss
from poda_nb.adapt.segment import segmentation_loss
from poda_nb.data.split import Split
from poda_nb.experiments.style_bank import mined_styles, photographed_styles
from poda_nb.experiments.stylised_frames import stylised_frames
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.segmenter import Segmenter
from poda_nb.seeding import derive_seed
from poda_nb.styles.augment import Augment, RandomStyles, StyleNoise, no_augment

SEES_TARGET_IMAGES = ("target-styles", "sm-ppm")


@dataclass(frozen=True)
class Method:
    frames: Split
    augment: Augment = no_augment
    loss: Loss = segmentation_loss


def prepare_method(bench: Workbench, model: Segmenter) -> Method:
    """Mine, or otherwise make, what the method needs before `model` is trained."""
    settings, frames = bench.settings, bench.source_frames
    match settings.method:
        case "source-only" if settings.style_noise_db is not None:
            return Method(frames, StyleNoise(settings.style_noise_db))
        case "source-only" | "control":
            return Method(frames)
        case "poda":
            mined = {layer: mined_styles(bench, layer) for layer in settings.layers}
            banks = {layer: (styles.mean, styles.std) for layer, styles in mined.items()}
            return Method(frames, RandomStyles(banks, settings.style_mixing))
        case "source-styles" | "target-styles":
            donors = frames if settings.method == "source-styles" else bench.target_frames
            banks = {layer: photographed_styles(bench, donors, layer) for layer in settings.layers}
            return Method(frames, RandomStyles(banks, settings.style_mixing))
        case "darken":
            return Method(frames, darken)
        case "clipstyler":
            return Method(stylised_frames(bench))
        case "sm-ppm":
            targets = bench.target_frames
            shot = SmPpm(
                model, targets[derive_seed("one shot", settings.seed) % len(targets)].image
            )
            return Method(frames, shot.augment, shot.loss)
