"""Each method as what it changes in training: the frames, the features or the loss."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from torch import Tensor

from poda_nb.adapt.baselines.darken import darken
from poda_nb.adapt.baselines.sm_ppm import SmPpm
from poda_nb.adapt.batches import Batch
from poda_nb.adapt.encoding import Encoding
from poda_nb.adapt.loop import Loss
from poda_nb.adapt.self_training.daformer import DAFormer
from poda_nb.adapt.self_training.teacher import teacher_of
from poda_nb.adapt.self_training.two_phase import TwoPhase, with_night_copies
from poda_nb.adapt.tasks import TASKS
from poda_nb.data.split import Split, without_labels
from poda_nb.experiments.guidance import guide_for
from poda_nb.experiments.style_bank import class_benches, mined_styles, photographed_styles
from poda_nb.experiments.stylised_frames import stylised_frames
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.network import Network
from poda_nb.seeding import derive_seed
from poda_nb.settings.recipe import Settings
from poda_nb.styles.augment import RandomStyles, StyleNoise, StylesByClass
from poda_nb.styles.mining import Styles

SEES_TARGET_IMAGES = ("target-styles", "sm-ppm", "self-training")

StylesOf = Callable[[int], Styles]  # by layer


@dataclass(frozen=True)
class Method:
    frames: Split
    encoding: Encoding
    loss: Loss
    targets: Split | None = None  # unlabelled frames that come with each batch
    teacher: Network | None = None
    repainted: bool = False  # `frames` no longer hold the source's own pixels

    def augmenting(self, augment: Any) -> "Method":
        return replace(self, encoding=replace(self.encoding, augment=augment))


def _drawn_from(banks: dict[int, tuple[Tensor, Tensor]], settings: Settings) -> RandomStyles:
    return RandomStyles(banks, settings.style_mixing, settings.unstyled)


def _mined(bench: Workbench, styles_of: StylesOf) -> RandomStyles:
    mined = {layer: styles_of(layer) for layer in bench.settings.layers}
    return _drawn_from({layer: (s.mean, s.std) for layer, s in mined.items()}, bench.settings)


def _self_training(bench: Workbench, model: Any, plain: Method) -> Method:
    settings, teacher = bench.settings, teacher_of(model)
    of_target = Encoding(guide=guide_for(bench) if settings.warp_target else None)
    method = replace(plain, targets=without_labels(bench.target_frames), teacher=teacher)
    if settings.task == "detect":
        phases = TwoPhase(teacher, settings.teacher_rate, settings.training.steps, of_target)

        def loss(model: Any, batch: Batch) -> Tensor:
            return plain.loss(model, batch) + phases.target_loss(model, batch)

        return replace(method, loss=loss)

    anchored = settings.feature_distance > 0 and settings.frozen_layers < 4
    recipe = DAFormer(
        teacher,
        settings.teacher_rate,
        bench.frozen_trunk() if anchored else None,
        tuple(map(bench.classes.index, bench.objects)) if anchored else (),
        settings.feature_distance,
        of_target,
        settings.mic,
        "cityscapes" in f"{settings.dataset} {settings.target_split}",
    )
    return replace(method, loss=recipe.loss)


def prepare_method(bench: Workbench, model: Any, styles_of: StylesOf) -> Method:
    """Mine, or otherwise make, what the method needs before `model` is trained."""
    settings = bench.settings
    repainted = settings.method == "clipstyler"
    frames = stylised_frames(bench) if repainted else bench.source_frames
    encoding = Encoding(guide=guide_for(bench) if settings.warps else None)
    plain = Method(
        bench.for_training(frames), encoding, TASKS[settings.task].loss, repainted=repainted
    )
    if settings.night_aug:
        plain = replace(plain, loss=partial(with_night_copies, encoding=encoding))

    match settings.method:
        case "source-only" if settings.style_noise_db is not None:
            return plain.augmenting(StyleNoise(settings.style_noise_db))
        case "poda" | "poda-plus" if settings.class_prompts:
            groups = [_mined(part, partial(mined_styles, part)) for part in class_benches(bench)]
            return plain.augmenting(StylesByClass(groups))
        case "poda" | "poda-plus":
            return plain.augmenting(_mined(bench, styles_of))
        case "source-styles" | "target-styles":
            donors = frames if settings.method == "source-styles" else bench.target_frames
            banks = {layer: photographed_styles(bench, donors, layer) for layer in settings.layers}
            return plain.augmenting(_drawn_from(banks, settings))
        case "darken":
            return plain.augmenting(darken)
        case "sm-ppm":
            targets = bench.target_frames
            shot = SmPpm(
                model, targets[derive_seed("one shot", settings.seed) % len(targets)].image
            )
            return replace(plain.augmenting(shot.augment), loss=shot.loss)
        case "self-training":
            return _self_training(bench, model, plain)
    return plain
