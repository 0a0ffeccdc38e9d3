"""Everything that decides a run, grouped by the first stage that it affects.

The defaults are those of PØDA's paper. A stage's key in the run store holds its whole group, so
a new field cannot be left out of the key.
"""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from poda_nb.settings import fields
from poda_nb.settings.combinations import check_combination


def _extra(default: Any, description: str) -> Any:
    """A setting that PØDA's own recipe has no use for. At its default it is left out of keys."""
    return Field(default, description=description, json_schema_extra={"extra": True})


class TrunkSettings(fields.Validated):
    backbone: fields.Backbone = Field(
        "RN50",
        description="CLIP's `RN50` or `RN101`; ImageNet's `resnet18`, `resnet50` or `mit-b5`",
    )
    dilate: bool = Field(True, description="Keep layer 4 at stride 16")
    frozen_layers: fields.FrozenLayers = Field(4, description="Layers that do not train")
    precision: fields.Precision = Field("auto", description="`auto`, `fastest` or `float32`")


class FrameSettings(fields.Validated):
    frames: fields.Count | None = Field(None, description="Source frames used; none means all")
    scale: Annotated[fields.Rate, Field(le=1)] = Field(1.0, description="Shrinks every frame")
    short_side: fields.Pixels | None = _extra(
        None, "Resize frames to this and train on them whole, in place of `scale` and `crop`"
    )
    objects: fields.Names | None = _extra(
        None, "The classes that get boxes, such as `car+pedestrian`; none finds them"
    )
    box_source: fields.BoxSource = _extra(
        "auto", "`masks` makes training boxes from masks even where true ones exist"
    )
    balanced_share: Annotated[fields.Rate, Field(le=1)] = _extra(
        1.0, "Train on the share of frames whose object sizes are most even"
    )


class CropSettings(fields.Validated):
    crop: fields.Pixels = Field(768, description="Side of a training crop")
    copies: fields.Count | None = Field(
        None, description="Cached crops of each frame (K); none trains without a cache"
    )
    points: fields.Count = Field(1024, description="Positions kept of each cached crop")
    flips: fields.Stages = _extra("source", "Stages that mirror half their frames")


class SourceSettings(fields.Validated):
    head: fields.Head = Field("deeplab", description="One of the task's [heads](#heads)")
    resolutions: fields.Resolutions = _extra(
        "single", "`hrda`, or `hrda-whole` for HRDA without its detail crop"
    )
    rate_decay: fields.RateDecay = _extra(
        "polynomial", "`polynomial` (power 0.9), `linear`, `constant`, or `drop` to a tenth at 7/8"
    )
    warmup_steps: fields.Steps = _extra(0, "Steps over which each stage's rate rises")
    decay_norms: bool = _extra(True, "Weight decay also acts on normalisation layers")
    night_aug: bool = _extra(False, "A detector also trains on NightAug copies of its frames")
    optimiser: fields.Optimiser = Field("sgd", description="`sgd` (momentum 0.9) or `adamw`")
    weight_decay: Annotated[fields.Real, Field(ge=0)] = Field(1e-4, description="Weight decay")
    trunk_rate_factor: fields.Rate = Field(1e-3, description="Trunk's rate over the head's")
    source_steps: fields.Steps = Field(200_000, description="Steps of source training")
    source_batch: Annotated[fields.Count, Field(ge=2)] = Field(2, description="Its batch size")
    source_rate: fields.Rate = Field(0.1, description="Its learning rate")
    jitter: Annotated[fields.Real, Field(ge=0, le=1)] = Field(0.5, description="Its colour jitter")
    style_noise_db: fields.Real | None = Field(
        None, description="Signal-to-noise ratio of noise on its layer 1 statistics"
    )


class WarpSettings(fields.Validated):
    warp: fields.Warp = _extra("none", "The prior: `instance`, `static` or `geometric`")
    warp_product: fields.Rate = _extra(256.0, "P; the saliency scale s is P/f at 1024×512")
    warp_expansion: fields.Rate | None = _extra(4.0, "f; none computes it by Eq. 6")
    warp_amplitude: fields.Weight = _extra(1.0, "U")


class MiningSettings(fields.Validated):
    prompt: fields.Prompt = Field("driving at night", description="Describes the target")
    mining_steps: fields.MiningSteps = Field(100, description="Gradient steps per style")
    mining_rate: fields.Rate = Field(1.0, description="Their learning rate")
    mining_start: fields.Start = Field("source", description="`source`, `identity` or `random`")
    mining_crop: fields.Pixels = Field(768, description="Side of the crop that is mined")
    mining_batch: fields.Count = Field(128, description="Styles mined, and stored, together")
    pool_first: bool = Field(True, description="Pool once before mining, not at every step")
    photo: str | None = _extra(
        None, "An image file to aim at in place of the prompt; `target` takes a tuning frame"
    )


class StyleSettings(fields.Validated):
    styles: fields.Count | None = Field(None, description="Styles used; none is one per frame")
    style_seed: fields.Seed | None = Field(
        None, description="Fixes which styles are used; none follows `seed`"
    )
    layers: fields.Layers = Field((1,), description="Layers restyled, such as `1+3`")
    style_mixing: bool = Field(False, description="Blend each style with the image's own")
    more_prompts: fields.Prompts = _extra((), "Further prompts, each with `styles` of its own")
    unstyled: fields.Share = _extra(0.0, "The share of images that keep their own style")
    class_prompts: fields.Prompts = _extra(
        (), "For a classifier, in place of `prompt`: class k takes the kth, counting round"
    )


class StylerSettings(fields.Validated):
    styler_networks: fields.Count | None = Field(
        None, description="CLIPstyler networks; none is one per frame"
    )
    styler_steps: fields.Count = Field(201, description="Steps for each network")
    styler_size: fields.Pixels = Field(512, description="Side of its training image")
    styler_patches: fields.Count = Field(64, description="Patches per step")
    styler_content: fields.ContentNetwork = Field("vgg19", description="Content loss network")


class AdaptSettings(fields.Validated):
    method: fields.Method = Field("poda", description="How the source model is adapted")
    adapt_steps: fields.Steps = Field(2_000, description="Steps of fine-tuning")
    adapt_batch: Annotated[fields.Count, Field(ge=2)] = Field(8, description="Its batch size")
    adapt_rate: fields.Rate = Field(0.01, description="Its learning rate")
    pretrain: bool = Field(
        True, description="False trains a new head, on the source schedule, with the method on"
    )
    start_from: fields.Method = _extra("source-only", "The method whose model is adapted")
    rare_classes: bool = _extra(False, "Adapt on frames drawn by DAFormer's rare-class sampling")
    warp_stages: fields.Stages = _extra("both", "Stages that warp: `source`, `adapt` or `both`")


class SelfTrainingSettings(fields.Validated):
    target_split: str | None = _extra(None, "The unlabelled images; none is the tuning split")
    teacher_rate: fields.Share = _extra(0.999, "What the teacher keeps of itself at each step")
    feature_distance: fields.Weight = _extra(0.005, "Weight of DAFormer's feature distance")
    mic: bool = _extra(False, "Add MIC's loss on masked images")
    warp_target: bool = _extra(False, "Warp target images too, by a fixed prior")


class ScoreSettings(fields.Validated):
    test_frames: fields.Count | None = Field(None, description="Frames scored; none means all")
    warp_test: bool = _extra(False, "Warp scored images too, by a fixed prior")


SHARED_GROUPS = (TrunkSettings, FrameSettings, CropSettings, SourceSettings)
METHOD_GROUPS: dict[str, tuple[type[fields.Validated], ...]] = {
    "poda": (StyleSettings, MiningSettings),
    "poda-plus": (StyleSettings, MiningSettings),
    "source-styles": (StyleSettings,),
    "target-styles": (StyleSettings,),
    "clipstyler": (StylerSettings,),
    "self-training": (SelfTrainingSettings,),
}


class Training(NamedTuple):
    """The schedule that a run's own training follows."""

    stage: str  # the prefix of its settings
    steps: int
    batch: int
    rate: float


class Settings(
    ScoreSettings,
    SelfTrainingSettings,
    AdaptSettings,
    StylerSettings,
    StyleSettings,
    MiningSettings,
    WarpSettings,
    SourceSettings,
    CropSettings,
    FrameSettings,
    TrunkSettings,
):
    dataset: fields.Dataset = Field("streets", description="The source data set or folder")
    profile: fields.Profile = Field("paper", description="Where the other defaults come from")
    task: fields.Task = Field(
        "segment", description="`segment`, `detect` or `classify`. Naming a `head` also sets it"
    )
    setup: fields.Setup = Field(
        "poda", description="[Whose defaults](#tasks-and-setups): `poda` or `instance-warp`"
    )
    seed: fields.Seed = Field(0, description="Seeds the head, the crops and the choice of styles")
    device: fields.Device = Field("auto", description="`auto`, `cpu`, `cuda`, `cuda:N` or `mps`")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        check_combination(self, restyles=StyleSettings in METHOD_GROUPS.get(self.method, ()))
        return self

    def but(self, **changes: Any) -> "Settings":
        """A validated copy with some settings changed."""
        return fields.validated(Settings, self.model_dump() | changes, "setting")

    def only(self, *groups: type[fields.Validated]) -> dict[str, Any]:
        names = {
            name
            for group in groups
            for name, field in group.model_fields.items()
            if not (field.json_schema_extra and getattr(self, name) == field.default)
        }
        return self.model_dump(mode="json", include=names)

    @property
    def style_draw(self) -> int:
        return self.seed if self.style_seed is None else self.style_seed

    @property
    def fine_tunes(self) -> bool:
        """Whether training goes on from an earlier model, rather than from a new head."""
        return self.method != "source-only" and self.pretrain

    @property
    def training(self) -> Training:
        """A new head takes the source schedule, whatever the method."""
        if self.fine_tunes:
            return Training("adapt", self.adapt_steps, self.adapt_batch, self.adapt_rate)
        return Training("source", self.source_steps, self.source_batch, self.source_rate)

    def in_this_stage(self, stages: str) -> bool:
        if self.method != "source-only" and not self.pretrain:  # its one stage is both
            return stages != "none"
        return stages in ("both", "source" if self.method == "source-only" else "adapt")

    @property
    def warps(self) -> bool:
        """Whether this run's own training stage warps its source frames."""
        return self.warp != "none" and self.in_this_stage(self.warp_stages)

    def earlier_stage(self) -> dict[str, Any]:
        """The changes that give the run whose model this one adapts."""
        changes: dict[str, Any] = {"method": self.start_from, "start_from": "source-only"}
        changes |= {"warp_target": False, "warp_test": False, "rare_classes": False}
        unwarped = {"warp": "none", "warp_stages": "both"}
        return changes | (unwarped if self.warp_stages == "adapt" else {})

    def method_settings(self) -> dict[str, Any]:
        """What decides the method's augmentation; settings that it ignores are left out."""
        groups = METHOD_GROUPS.get(self.method, ())
        used = {"method": self.method, **self.only(*groups)}
        if self.method == "clipstyler":
            used["prompt"] = self.prompt
        # Left out where it is the training size, as in every profile, so that old keys hold.
        usual_crop = self.short_side if self.task == "classify" else self.crop
        if groups == (StyleSettings,) and self.mining_crop != usual_crop:
            used["mining_crop"] = self.mining_crop
        if StyleSettings in groups or StylerSettings in groups:
            used["style_seed"] = self.style_draw
        return used | (self.only(WarpSettings) if self.warps else {})

    def model_settings(self) -> dict[str, Any]:
        """What decides the trained model, given the data, the weights and the hardware."""
        used = {"dataset": self.dataset, "seed": self.seed, **self.only(*SHARED_GROUPS)}
        if self.method == "source-only":
            return used | (self.only(WarpSettings) if self.warps else {})
        if self.start_from != "source-only":
            used |= self.but(**self.earlier_stage()).method_settings()
        used |= self.only(AdaptSettings) | self.method_settings()
        return used | (self.only(WarpSettings) if self.warp != "none" else {})
