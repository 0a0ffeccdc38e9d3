"""Field types shared by settings and chapter parameters, and readable validation errors."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic.fields import FieldInfo

from poda_nb.errors import InputError, unknown

MAX_PROMPT_CHARACTERS = 2_000


def one_of(kind: str, choices: Collection[str]) -> BeforeValidator:
    """Check a name, and give the nearest choice when it is not one."""

    def check(value: object) -> object:
        if value not in choices:
            raise unknown(kind, value, choices)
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


# `--set warp=none` arrives as None.
_NONE_AS_TEXT = BeforeValidator(lambda value: "none" if value is None else value)
PROFILES = ("smoke", "laptop", "gpu", "paper")
PRECISIONS = ("auto", "fastest", "float32")

Profile = Annotated[str, one_of("profile", PROFILES)]
Precision = Annotated[str, one_of("precision", PRECISIONS)]
# HRDA as versions 0.1.0 to 0.3.0 had it, for their saved models.
EARLY_HRDA = {"hrda": "early-hrda", "hrda-whole": "early-hrda-whole"}
Resolutions = Annotated[
    str, one_of("choice of resolutions", ("single", *EARLY_HRDA, *EARLY_HRDA.values()))
]
Warp = Annotated[str, one_of("warp", ("none", "static", "geometric", "instance")), _NONE_AS_TEXT]
Stages = Annotated[
    str, one_of("choice of stages", ("none", "source", "adapt", "both")), _NONE_AS_TEXT
]
Start = Annotated[str, one_of("starting style", ("source", "identity", "random"))]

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
TestScale = Annotated[Rate, Field(ge=0.05, le=8)]
Share = Annotated[Real, Field(ge=0, le=1)]
Weight = Annotated[Real, Field(ge=0, le=1e6)]
Device = Annotated[str, AfterValidator(check_device_name)]


class Validated(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", serialize_by_alias=True)

    @classmethod
    def names(cls) -> dict[str, FieldInfo]:
        """Each field under the flat name that users set it by."""
        return {field.alias or name: field for name, field in cls.model_fields.items()}


def validated[Model: Validated](model: type[Model], values: Mapping[str, Any], kind: str) -> Model:
    """Build `model`, or raise one InputError that names every wrong value."""
    for name in values:
        if name not in model.names():
            raise unknown(kind, name, model.names())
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
