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


def _parse_layers(value: object) -> object:
    """Accept 1, "1+3" or [1, 3]."""
    return str(value).split("+") if isinstance(value, str | int) else value


_Profile = Literal["smoke", "laptop", "gpu", "paper"]
_Head = Literal["slim", "deeplab", "fpn"]
_Backbone = Literal["RN50", "RN101"]
_Start = Literal["source", "identity", "random"]
_Optimiser = Literal["sgd", "adamw"]
_Precision = Literal["auto", "fastest", "float32"]
_Content = Literal["vgg19", "clip"]
_Method = Literal[
    "source-only",
    "control",
    "poda",
    "source-styles",
    "target-styles",
    "darken",
    "clipstyler",
    "sm-ppm",
]

Profile = Annotated[_Profile, one_of("profile", _Profile)]
Dataset = Annotated[str, BeforeValidator(name_or_folder)]
Head = Annotated[_Head, one_of("head", _Head)]
Backbone = Annotated[_Backbone, one_of("backbone", _Backbone)]
MODELS = tuple(f"{name}/{head}" for name in get_args(_Backbone) for head in get_args(_Head))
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
    BeforeValidator(_parse_layers),
    Field(min_length=1),
    AfterValidator(lambda layers: tuple(sorted(set(layers)))),
]
Prompt = Annotated[str, BeforeValidator(clean_prompt)]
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
