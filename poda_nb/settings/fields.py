"""Field types shared by settings and chapter parameters, and readable validation errors."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from poda_nb.errors import InputError, unknown
from poda_nb.settings.datasets import name_or_folder

MAX_PROMPT_CHARACTERS = 2_000


def one_of(kind: str, choices: Any) -> BeforeValidator:
    """Check a Literal, naming the nearest choice when the value is not one."""

    def check(value: object) -> object:
        if value not in get_args(choices):
            raise unknown(kind, value, get_args(choices))
        return value

    return BeforeValidator(check)


def clean_prompt(prompt: str) -> str:
    if not isinstance(prompt, str):
        raise InputError(f"A prompt is text, such as 'driving at night'; got {prompt!r}.")
    if len(prompt) > MAX_PROMPT_CHARACTERS:
        raise InputError(f"The prompt is too long for CLIP: {len(prompt):,} characters.")
    if all(unicodedata.category(character)[0] in "CZ" for character in prompt):
        raise InputError("The prompt is empty. Describe the target, as in 'driving at night'.")
    return " ".join(prompt.split())


def check_device_name(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", name):
        raise unknown("device", name, ("auto", "cpu", "cuda", "cuda:0", "mps"))
    return name


def _refuse_booleans(value: object) -> object:
    if isinstance(value, bool):
        raise InputError(f"Expected a number, got {value}.")
    return value


def _split_at_plus(value: object) -> object:
    """Accept 1, "1+3" or [1, 3]."""
    return str(value).split("+") if isinstance(value, str | int) else value


_Profile = Literal["smoke", "laptop", "gpu", "paper"]
_Task = Literal["segment", "detect", "classify"]
_Setup = Literal["poda", "instance-warp"]
_PodaHead = Literal["slim", "deeplab", "fpn"]
_Segmenter = Literal[_PodaHead, "segformer", "daformer"]
_Detector = Literal[
    "faster-rcnn", "faster-rcnn-c5", "faster-rcnn-light", "one-stage", "one-stage-light"
]
_Head = Literal[_Segmenter, _Detector, "linear"]
_Clip = Literal["RN50", "RN101"]
_Backbone = Literal[_Clip, "resnet18", "resnet50", "mit-b5"]
_Resolutions = Literal["single", "hrda", "hrda-whole"]
_Warp = Literal["none", "static", "geometric", "instance"]
_Stages = Literal["none", "source", "adapt", "both"]
_BoxSource = Literal["auto", "masks"]
_RateDecay = Literal["polynomial", "linear", "drop", "constant"]
_Start = Literal["source", "identity", "random"]
_Optimiser = Literal["sgd", "adamw"]
_Precision = Literal["auto", "fastest", "float32"]
_Content = Literal["vgg19", "clip"]
_Method = Literal[
    "source-only",
    "control",
    "poda",
    "poda-plus",
    "source-styles",
    "target-styles",
    "darken",
    "clipstyler",
    "sm-ppm",
    "self-training",
]

Profile = Annotated[_Profile, one_of("profile", _Profile)]
Dataset = Annotated[str, BeforeValidator(name_or_folder)]
Head = Annotated[_Head, one_of("head", _Head)]
Backbone = Annotated[_Backbone, one_of("backbone", _Backbone)]
CLIP_BACKBONES = get_args(_Clip)
MODELS = tuple(f"{name}/{head}" for name in CLIP_BACKBONES for head in get_args(_PodaHead))
HEAD_TASKS = {
    **dict.fromkeys(get_args(_Segmenter), "segment"),
    **dict.fromkeys(get_args(_Detector), "detect"),
    "linear": "classify",
}
CACHEABLE_HEADS = ("slim", "faster-rcnn-light", "one-stage-light", "linear")
Task = Annotated[_Task, one_of("task", _Task)]
Setup = Annotated[_Setup, one_of("setup", _Setup)]
Resolutions = Annotated[_Resolutions, one_of("choice of resolutions", _Resolutions)]
# `--set warp=none` arrives as None.
_NONE_AS_TEXT = BeforeValidator(lambda value: "none" if value is None else value)
Warp = Annotated[_Warp, one_of("warp", _Warp), _NONE_AS_TEXT]
Stages = Annotated[_Stages, one_of("choice of stages", _Stages), _NONE_AS_TEXT]
BoxSource = Annotated[_BoxSource, one_of("box source", _BoxSource)]
RateDecay = Annotated[_RateDecay, one_of("rate decay", _RateDecay)]
Start = Annotated[_Start, one_of("starting style", _Start)]
Optimiser = Annotated[_Optimiser, one_of("optimiser", _Optimiser)]
PRECISIONS = get_args(_Precision)
Precision = Annotated[_Precision, one_of("precision", _Precision)]
ContentNetwork = Annotated[_Content, one_of("content network", _Content)]
Method = Annotated[_Method, one_of("method", _Method)]

Whole = Annotated[int, BeforeValidator(_refuse_booleans)]
Real = Annotated[float, BeforeValidator(_refuse_booleans), Field(allow_inf_nan=False)]
Count = Annotated[Whole, Field(ge=1, le=1_000_000)]
Steps = Annotated[Whole, Field(ge=0, le=10_000_000)]
MiningSteps = Annotated[Whole, Field(ge=0, le=10_000)]
Seed = Annotated[Whole, Field(ge=0, lt=2**32)]
Rate = Annotated[Real, Field(gt=0)]
Pixels = Annotated[Whole, Field(ge=64, le=4096)]
Layer = Annotated[Whole, Field(ge=1, le=4)]
FrozenLayers = Annotated[Whole, Field(ge=0, le=4)]
Layers = Annotated[
    tuple[Layer, ...],
    BeforeValidator(_split_at_plus),
    Field(min_length=1),
    AfterValidator(lambda layers: tuple(sorted(set(layers)))),
]
Prompt = Annotated[str, BeforeValidator(clean_prompt)]
PROMPTED = ("poda", "poda-plus")  # the methods that mine styles
Prompts = Annotated[
    tuple[Prompt, ...],
    Field(max_length=1_000),
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
]
Names = Annotated[
    tuple[str, ...],
    BeforeValidator(_split_at_plus),
    Field(min_length=1),
    AfterValidator(lambda names: tuple(dict.fromkeys(name.strip() for name in names))),
]
Share = Annotated[Real, Field(ge=0, le=1)]
Weight = Annotated[Real, Field(ge=0, le=1e6)]
Device = Annotated[str, AfterValidator(check_device_name)]


class Validated(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


Model = TypeVar("Model", bound=Validated)


def validated(model: type[Model], values: Mapping[str, Any], kind: str) -> Model:
    """Build `model`, or raise one InputError that names every wrong value."""
    for name in values:
        if name not in model.model_fields:
            raise unknown(kind, name, model.model_fields)
    try:
        return model(**values)
    except ValidationError as failure:
        lines = []
        for error in failure.errors():
            cause = error.get("ctx", {}).get("error") or f"{error['msg']}; got {error['input']!r}."
            lines.append(
                f"{kind.capitalize()} {error['loc'][0]!r}: {cause}" if error["loc"] else str(cause)
            )
        raise InputError("\n".join(lines)) from None
