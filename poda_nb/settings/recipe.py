"""Everything that decides a run, grouped by the first stage that it affects.

The defaults are the paper's. A stage's key in the run store holds its whole group, so a new
field cannot be left out of the key.
"""

from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from poda_nb.errors import InputError
from poda_nb.settings import fields


class TrunkSettings(fields.Validated):
    backbone: fields.Backbone = Field("RN50", description="CLIP image encoder")
    dilate: bool = Field(True, description="Keep layer 4 at stride 16")
    frozen_layers: fields.FrozenLayers = Field(4, description="Layers that do not train")
    precision: fields.Precision = Field("auto", description="`auto`, `fastest` or `float32`")


class FrameSettings(fields.Validated):
    frames: fields.Count | None = Field(None, description="Source frames used; none means all")
    scale: Annotated[fields.Rate, Field(le=1)] = Field(1.0, description="Shrinks every frame")


class CropSettings(fields.Validated):
    crop: fields.Pixels = Field(768, description="Side of a training crop")
    copies: fields.Count | None = Field(
        None, description="Cached crops of each frame (K); none trains without a cache"
    )
    points: fields.Count = Field(1024, description="Positions kept of each cached crop")


class SourceSettings(fields.Validated):
    head: fields.Head = Field("deeplab", description="`slim`, `deeplab` or `fpn`")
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


class MiningSettings(fields.Validated):
    prompt: fields.Prompt = Field("driving at night", description="Describes the target")
    mining_steps: fields.MiningSteps = Field(100, description="Gradient steps per style")
    mining_rate: fields.Rate = Field(1.0, description="Their learning rate")
    mining_start: fields.Start = Field("source", description="`source`, `identity` or `random`")
    mining_crop: fields.Pixels = Field(768, description="Side of the crop that is mined")
    mining_batch: fields.Count = Field(128, description="Styles mined, and stored, together")
    pool_first: bool = Field(True, description="Pool once before mining, not at every step")


class StyleSettings(fields.Validated):
    styles: fields.Count | None = Field(None, description="Styles used; none is one per frame")
    style_seed: fields.Seed | None = Field(
        None, description="Fixes which styles are used; none follows `seed`"
    )
    layers: fields.Layers = Field((1,), description="Layers restyled, such as `1+3`")
    style_mixing: bool = Field(False, description="Blend each style with the image's own")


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


class ScoreSettings(fields.Validated):
    test_frames: fields.Count | None = Field(None, description="Frames scored; none means all")


SHARED_GROUPS = (TrunkSettings, FrameSettings, CropSettings, SourceSettings)
METHOD_GROUPS: dict[str, tuple[type[fields.Validated], ...]] = {
    "poda": (StyleSettings, MiningSettings),
    "source-styles": (StyleSettings,),
    "target-styles": (StyleSettings,),
    "clipstyler": (StylerSettings,),
}


class Settings(
    ScoreSettings,
    AdaptSettings,
    StylerSettings,
    StyleSettings,
    MiningSettings,
    SourceSettings,
    CropSettings,
    FrameSettings,
    TrunkSettings,
):
    dataset: fields.Dataset = Field("streets", description="Source data set")
    profile: fields.Profile = Field("paper", description="Where the other defaults come from")
    seed: fields.Seed = Field(0, description="Seeds the head, the crops and the choice of styles")
    device: fields.Device = Field("auto", description="`auto`, `cpu`, `cuda`, `cuda:N` or `mps`")

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.copies and (self.head != "slim" or self.frozen_layers < 4):
            raise InputError(
                "Cached features need the slim head on a frozen trunk. Set 'copies' to none."
            )
        restyles = StyleSettings in METHOD_GROUPS.get(self.method, ())
        if restyles and max(self.layers) > self.frozen_layers:
            raise InputError(
                f"Styles belong to CLIP's own layer {max(self.layers)}, which must stay frozen; "
                f"'frozen_layers' is {self.frozen_layers}."
            )
        return self

    def but(self, **changes: Any) -> "Settings":
        """A validated copy with some settings changed."""
        return fields.validated(Settings, self.model_dump() | changes, "setting")

    def only(self, *groups: type[fields.Validated]) -> dict[str, Any]:
        names = {name for group in groups for name in group.model_fields}
        return self.model_dump(mode="json", include=names)

    @property
    def style_draw(self) -> int:
        return self.seed if self.style_seed is None else self.style_seed

    def method_settings(self) -> dict[str, Any]:
        """What decides the method's augmentation; settings that it ignores are left out."""
        used = {"method": self.method, **self.only(*METHOD_GROUPS.get(self.method, ()))}
        if self.method == "clipstyler":
            used["prompt"] = self.prompt
        if self.method in METHOD_GROUPS:
            used["style_seed"] = self.style_draw
        return used

    def model_settings(self) -> dict[str, Any]:
        """What decides the trained model, given the data, the weights and the hardware."""
        used = {"dataset": self.dataset, "seed": self.seed, **self.only(*SHARED_GROUPS)}
        if self.method == "source-only":
            return used
        return used | self.only(AdaptSettings) | self.method_settings()
