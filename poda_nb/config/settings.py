"""What decides one stage of training, in groups. The defaults are those of PØDA's paper.

Users set a field by its flat name, which is its alias if it has one: `adapt.rate` is `adapt_rate`.
A method's own options are declared in the method's file.
"""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from poda_nb.config import fields
from poda_nb.config.fields import Validated, one_of, validated
from poda_nb.errors import InputError

_Fraction = Annotated[fields.Rate, Field(le=1)]
_Batch = Annotated[fields.Count, Field(ge=2)]
_DECAYS = ("polynomial", "linear", "drop", "early-drop", "constant")


def setting(default: Any, description: str, name: str | None = None) -> Any:
    """A field, with its line in the manual, and its flat name where that is not its own."""
    return Field(default, description=description, alias=name)


class RunSettings(Validated):
    dataset: str = setting("streets", "The source data set or folder")
    profile: fields.Profile = setting("laptop", "Where the other defaults come from")
    task: str = setting("segment", "`segment`, `detect` or `classify`. Naming a `head` sets it too")
    setup: Annotated[str, one_of("setup", ("poda", "instance-warp"))] = setting(
        "poda", "[Whose defaults](#tasks-and-setups): `poda` or `instance-warp`"
    )
    method: str = setting("poda", "[How the source model is adapted](#methods)")
    pretrain: bool = setting(
        True, "False trains a new head as the source model is trained, with the method on"
    )
    start_from: str = setting("source-only", "The method whose model is adapted")
    seed: fields.Seed = setting(0, "Seeds the head, the crops and the choice of styles")
    device: fields.Device = setting("auto", "`auto`, `cpu`, `cuda`, `cuda:N` or `mps`")


class ModelSettings(Validated):
    backbone: str = setting("RN50", "One of the [backbones](#backbones)")
    head: str = setting("deeplab", "One of the task's [heads](#heads)")
    dilate: bool = setting(True, "Keep layer 4 at stride 16")
    frozen_layers: fields.FrozenLayers = setting(4, "Layers that do not train")
    resolutions: fields.Resolutions = setting(
        "single", "`hrda`, or `hrda-whole` for HRDA without its detail crop"
    )
    precision: fields.Precision = setting("auto", "`auto`, `fastest` or `float32`")
    source_layers: fields.Names | None = setting(
        None, "The submodules of your own module that count as layers 1 to 4, joined by `+`"
    )


class FrameSettings(Validated):
    count: fields.Count | None = setting(None, "Source frames used; none means all", "frames")
    scale: _Fraction = setting(1.0, "Shrinks every frame")
    short_side: fields.Pixels | None = setting(
        None, "Resize frames to this and train on them whole, in place of `scale` and `crop`"
    )
    objects: fields.Names | None = setting(
        None, "The classes that get boxes, such as `car+pedestrian`; none finds them"
    )
    box_source: Annotated[str, one_of("box source", ("auto", "masks"))] = setting(
        "auto", "`masks` makes training boxes from masks even where true ones exist"
    )
    balanced_share: _Fraction = setting(
        1.0, "Train on the share of frames whose object sizes are most even"
    )


class ViewSettings(Validated):
    crop: fields.Pixels = setting(768, "Side of a training crop")
    stretch: Annotated[float, Field(ge=0.5, le=2.25)] | None = setting(
        None, "Stretch whole training frames until their width is this many times their height"
    )
    least_scale: _Fraction | None = setting(
        None, "Shrink each batch of whole frames by a random factor, from this to 1"
    )
    copies: fields.Count | None = setting(
        None, "Cached crops of each frame; none trains without a cache"
    )
    points: fields.Count = setting(1024, "Positions kept of each cached crop")
    live: bool = setting(False, "Adapt on new crops at every step, even where there is a cache")
    flips: fields.Stages = setting("source", "Stages that mirror half their frames")
    jitter: fields.Share = setting(0.5, "Colour jitter, while a new head trains")
    style_noise_db: fields.Real | None = setting(
        None, "Signal-to-noise ratio of noise on layer 1's statistics, while a new head trains"
    )
    night_aug: bool = setting(False, "A detector also trains on NightAug copies of its frames")
    night_aug_exact: bool = setting(
        False, "NightAug restores patches as its authors' code does, a quarter as often as ours"
    )
    rare_classes: bool = setting(False, "Adapt on frames drawn by DAFormer's rare-class sampling")


class OptimiserSettings(Validated):
    kind: Annotated[str, one_of("optimiser", ("sgd", "adamw"))] = setting(
        "sgd", "`sgd` (momentum 0.9) or `adamw`", "optimiser"
    )
    weight_decay: fields.Weight = setting(1e-4, "Weight decay")
    decay_norms: bool = setting(True, "Weight decay also acts on normalisation layers")
    trunk_rate_factor: fields.Rate = setting(1e-3, "The trunk's learning rate over the head's")
    frozen_norms: Annotated[str, one_of("choice of norms", ("none", "statistics", "all"))] = (
        setting(
            "none", "What the trunk's batch norms keep: their `statistics`, or `all` their values"
        )
    )
    head_first: bool = setting(False, "The trunk stays frozen until the source stage is over")
    rate_decay: Annotated[str, one_of("rate decay", _DECAYS)] = setting(
        "polynomial",
        "`polynomial` (power 0.9), `linear`, `constant`, or a fall to a tenth: `drop` at 7/8 of "
        "the steps, `early-drop` at 2/5",
    )
    warmup_steps: fields.Steps = setting(0, "Steps over which each stage's rate rises")
    warm_up_once: bool = setting(False, "Fine-tuning does not warm up again")
    clip_norm: fields.Rate | None = setting(None, "The largest norm that a gradient may have")
    accumulate: fields.Count | None = setting(
        None, "Cut each batch into this many parts and add up their gradients, to save memory"
    )

    @property
    def parts(self) -> int:
        return self.accumulate or 1


class SourceSchedule(Validated):
    steps: fields.Steps = setting(200_000, "Steps of source training", "source_steps")
    batch: _Batch = setting(2, "Its batch size", "source_batch")
    rate: fields.Rate = setting(0.1, "Its learning rate", "source_rate")


class AdaptSchedule(Validated):
    steps: fields.Steps = setting(2_000, "Steps of fine-tuning", "adapt_steps")
    batch: _Batch = setting(8, "Its batch size", "adapt_batch")
    rate: fields.Rate = setting(0.01, "Its learning rate", "adapt_rate")


class WarpSettings(Validated):
    prior: fields.Warp = setting("none", "The prior: `instance`, `static` or `geometric`", "warp")
    stages: fields.Stages = setting(
        "both", "Stages that warp: `source`, `adapt` or `both`", "warp_stages"
    )
    product: fields.Rate = setting(
        256.0, "P, which gives the saliency's scale s = P/f at 1024×512", "warp_product"
    )
    expansion: fields.Rate | None = setting(
        4.0, "The expansion factor f; none computes it by the paper's Eq. 6", "warp_expansion"
    )
    amplitude: fields.Weight = setting(1.0, "U, the weight of each box's bump", "warp_amplitude")

    @property
    def is_fixed(self) -> bool:
        """Whether the prior needs no boxes of the image that it warps."""
        return self.prior in ("static", "geometric")


class ScoreSettings(Validated):
    frames: fields.Count | None = setting(None, "Frames scored; none means all", "test_frames")
    scale: fields.TestScale | None = setting(
        None, "Score at this multiple of the size that the model trains at", "test_scale"
    )
    runs: Annotated[fields.Whole, Field(ge=2, le=100)] | None = setting(
        None, "Cut the frames into this many runs, and also score without each", "test_runs"
    )
    warp: bool = setting(False, "Warp scored images too, by a fixed prior", "warp_test")


class Settings(Validated):
    run: RunSettings
    model: ModelSettings
    frames: FrameSettings
    views: ViewSettings
    optimiser: OptimiserSettings
    source: SourceSchedule
    adapt: AdaptSchedule
    warp: WarpSettings
    scoring: ScoreSettings
    options: tuple[Validated, ...]  # the method's own
    # A new head that is trained with a method on has a single stage, which counts as both.
    stage: Literal["source", "adapt", "both"]

    @classmethod
    def of(
        cls, flat: Mapping[str, Any], options: tuple[type[Validated], ...], adapts: bool
    ) -> Self:
        """Each group takes the values that it has a name for."""

        def filled[Group: Validated](group: type[Group]) -> Group:
            return validated(group, {n: flat[n] for n in group.names() if n in flat}, "setting")

        groups: dict[str, Any] = {name: filled(group) for name, group in GROUPS.items()}
        stage = "source" if not adapts else "adapt" if groups["run"].pretrain else "both"
        return cls(**groups, options=tuple(map(filled, options)), stage=stage)

    def flat(self) -> dict[str, Any]:
        groups = (*(getattr(self, name) for name in GROUPS), *self.options)
        return {name: value for group in groups for name, value in group.model_dump().items()}

    def __getitem__(self, name: str) -> Any:
        return self.flat()[name]

    def option[Group: Validated](self, group: type[Group]) -> Group:
        for options in self.options:
            if isinstance(options, group):
                return options
        first = next(iter(group.names()))
        raise InputError(f"The method {self.run.method!r} has no use for {first!r} and its like.")

    @property
    def fine_tunes(self) -> bool:
        """Whether training goes on from an earlier model, rather than from a new head."""
        return self.stage == "adapt"

    @property
    def schedule(self) -> SourceSchedule | AdaptSchedule:
        return self.adapt if self.fine_tunes else self.source

    def in_this_stage(self, stages: str) -> bool:
        return stages != "none" and ("both" in (stages, self.stage) or stages == self.stage)

    @property
    def warps(self) -> bool:
        """Whether this stage warps its source frames."""
        return self.warp.prior != "none" and self.in_this_stage(self.warp.stages)

    @property
    def has_warp(self) -> bool:
        """Whether anything may be warped: source frames, target frames or scored ones."""
        others = self.stage != "source" or self.scoring.warp
        return self.warps or (self.warp.prior != "none" and others)

    @property
    def is_cached(self) -> bool:
        return self.views.copies is not None and not (self.views.live and self.stage != "source")

    def idle(self) -> dict[str, str]:
        """The settings that have no effect on this stage, each with the reason."""
        new_head = (*SourceSchedule.names(), "jitter", "style_noise_db")
        fine_tuning = (*AdaptSchedule.names(), "start_from", "warm_up_once")
        of_trunk = ("trunk_rate_factor", "frozen_norms", "head_first")
        rules = [
            (self.fine_tunes, new_head, "no new head is trained"),
            (not self.fine_tunes, fine_tuning, "nothing is fine-tuned"),
            (self.stage != "source", ("head_first",), "there is no source stage"),
            (self.stage == "source", ("pretrain", "live", "rare_classes"), "nothing is adapted"),
            (self.frames.short_side, ("scale", "crop"), "'short_side' takes its place"),
            (not self.frames.short_side, ("stretch", "least_scale"), "there is no 'short_side'"),
            (self.is_cached, ("least_scale",), "the cache holds one size"),
            (not self.views.night_aug, ("night_aug_exact",), "'night_aug' is off"),
            (self.views.copies is None, ("live",), "there is no cache"),
            (not self.is_cached, ("points",), "there is no cache"),
            (self.views.copies and not self.is_cached, ("copies",), "'live' takes its place"),
            (self.model.frozen_layers == 4, of_trunk, "the whole trunk is frozen"),
            (not self.has_warp, WarpSettings.names(), "nothing is warped"),
        ]
        return {name: reason for holds, names, reason in rules if holds for name in names}


GROUPS: dict[str, Any] = {
    name: field.annotation
    for name, field in Settings.model_fields.items()
    if name not in ("options", "stage")
}
SHARED_NAMES = {name: field for group in GROUPS.values() for name, field in group.names().items()}


def is_off(value: object) -> bool:
    """Whether a setting's value asks for nothing."""
    return value is None or value is False or (isinstance(value, str | tuple) and value in _OFF)


_OFF = ("none", ())


def as_text(value: object) -> str:
    """A setting as the records hold it: 20.0 is "20", layers are "1+3", None is "none"."""
    if isinstance(value, tuple | list):
        return "+".join(map(str, value))
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)
