"""The chapters' parameters. A name has one type, whichever chapter declares it.

Values arrive as Python literals from a notebook and as text from a command line, so every
type also reads its text form: `false`, `none`, `1,2,4` or `[1, 2, 4]`.
"""

from collections.abc import Collection, Mapping
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from poda_nb.errors import InputError, unknown
from poda_nb.settings import fields

MAX_GRID = 1_000


def _none_from_text(value: object) -> object:
    return None if isinstance(value, str) and value.strip().lower() in ("none", "all") else value


def _bracketed_or_single(value: object) -> object:
    """A list from `[a, b]`. Other text is one item, commas and all."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            return yaml.load(value, yaml.BaseLoader)  # reads strings and lists, and nothing else
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{value[:80]!r} is not a list such as [a, b].") from None
    return value if isinstance(value, list | tuple | range) else [value]


def _listed(value: object) -> object:
    if isinstance(value, str) and not value.lstrip().startswith("["):
        return [item.strip() for item in value.split(",")]
    return _bracketed_or_single(value)


def _count_or_list(value: object) -> object:
    """`3` means seeds 0, 1 and 2; a list names them."""
    if isinstance(value, int | str) and str(value).strip().isdecimal():
        return range(min(int(value), MAX_GRID + 1))
    if isinstance(value, int | float):
        raise InputError(f"Expected a count of seeds, or a list of them; got {value}.")
    return _listed(value)


def _check_model(model: str) -> str:
    if model not in fields.MODELS:
        raise unknown("model", model, fields.MODELS)
    return model


_OR_NONE = BeforeValidator(_none_from_text)
_LISTED = BeforeValidator(_listed)
_SIZE = Field(min_length=1, max_length=MAX_GRID)
_Prompts = Annotated[list[fields.Prompt], _SIZE, BeforeValidator(_bracketed_or_single)]
_NONE_MEANS_ALL = ("prompts", "conditions")


class Parameters(fields.Validated):
    """Defaults live in each chapter's parameters cell; the None here is never read."""

    dataset: fields.Dataset | None = None
    pictures: fields.Dataset | None = None
    profile: fields.Profile | None = None
    device: fields.Device | None = None
    seed: fields.Seed | None = None
    seeds: Annotated[list[fields.Seed], _SIZE, BeforeValidator(_count_or_list)] | None = None
    recompute: bool | None = None
    corners: bool | None = None

    prompt: fields.Prompt | None = None
    condition: str | None = None
    layer: fields.Layer | None = None
    saliency_scale: fields.Rate | None = None
    frame: fields.Steps | None = None
    mining_steps: fields.MiningSteps | None = None

    prompts: Annotated[_Prompts | None, _OR_NONE] = None
    conditions: Annotated[Annotated[list[str], _SIZE, _LISTED] | None, _OR_NONE] = None
    layers: Annotated[list[fields.Layers], _SIZE, _LISTED] | None = None
    counts: Annotated[list[Annotated[fields.Count | None, _OR_NONE]], _SIZE, _LISTED] | None = None
    starts: Annotated[list[fields.Start], _SIZE, _LISTED] | None = None
    steps: Annotated[list[fields.MiningSteps], _SIZE, _LISTED] | None = None
    frozen_layers: Annotated[list[fields.FrozenLayers], _SIZE, _LISTED] | None = None
    noise_db: Annotated[list[fields.Real], _SIZE, _LISTED] | None = None
    models: Annotated[list[Annotated[str, AfterValidator(_check_model)]], _SIZE, _LISTED] | None = (
        None
    )
    priors: Annotated[list[fields.Warp], _SIZE, _LISTED] | None = None
    products: Annotated[list[fields.Rate], _SIZE, _LISTED] | None = None
    amplitudes: Annotated[list[fields.Weight], _SIZE, _LISTED] | None = None
    shares: Annotated[list[Annotated[fields.Rate, Field(le=1)]], _SIZE, _LISTED] | None = None
    strategies: Annotated[list[str], _SIZE, _LISTED] | None = None
    detectors: Annotated[list[str], _SIZE, _LISTED] | None = None
    methods: Annotated[list[fields.Method], _SIZE, _LISTED] | None = None


def check_parameters(given: Mapping[str, Any], declared: Collection[str]) -> dict[str, Any]:
    """`given` with its values parsed. A name that has no type here is passed through."""
    for name, value in given.items():
        if name not in declared:
            raise unknown("parameter", name, declared)
        if value is None and name in Parameters.model_fields and name not in _NONE_MEANS_ALL:
            raise InputError(f"Parameter {name!r} needs a value; got None.")
    typed = {name: value for name, value in given.items() if name in Parameters.model_fields}
    parsed = fields.validated(Parameters, typed, "parameter")
    return dict(given) | parsed.model_dump(mode="json", include=set(typed))
