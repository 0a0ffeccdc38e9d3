"""The chapters' parameters. A name has one type, whichever chapter declares it.

Values arrive as Python literals from a notebook and as text from a command line, so every
type also reads its text form: `false`, `none`, `1,2,4` or `[1, 2, 4]`.
"""

import json
from collections.abc import Collection, Mapping
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, BeforeValidator, Field

from poda_nb.config import fields
from poda_nb.data.catalogue import name_or_folder
from poda_nb.errors import InputError, unknown

MAX_GRID = 1_000


def _none_from_text(value: object) -> object:
    return None if isinstance(value, str) and value.strip().lower() in ("none", "all") else value


def _bracketed_or_single(value: object) -> Any:
    """A list from `[a, b]`. Other text is one item, commas and all."""
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            return yaml.load(value, yaml.BaseLoader)  # reads strings and lists, and nothing else
        except (yaml.YAMLError, RecursionError):
            raise InputError(f"{value[:80]!r} is not a list such as [a, b].") from None
    return value if isinstance(value, list | tuple | range) else [value]


def _listed(value: object) -> Any:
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
    from poda_nb.models.clip import clip_backbones
    from poda_nb.tasks.segment import Segmentation

    models = [f"{name}/{head}" for name in clip_backbones() for head in Segmentation.heads]
    if model not in models:
        raise unknown("model", model, models)
    return model


def _check_method(name: str) -> str:
    from poda_nb.methods import METHODS

    return METHODS[name].name


def setting_value(text: str) -> Any:
    """A setting as it is typed on a command line: `none`, JSON, or else plain text."""
    if text.lower() == "none":
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def setting_grid(name: str, text: str) -> list[Any]:
    """The values of `-p NAME V1,V2`. A prompt may hold commas, so several need brackets."""
    if name.endswith("prompts"):
        return [_bracketed_or_single(text)]
    if name in ("prompt", "photo"):
        return list(_bracketed_or_single(text))
    return [setting_value(item) if isinstance(item, str) else item for item in _listed(text)]


_Dataset = Annotated[str, BeforeValidator(name_or_folder)]
# CamVid's dusk stands in for the papers' night.
_Condition = Annotated[str, AfterValidator(lambda name: "night" if name == "dusk" else name)]
_OR_NONE = BeforeValidator(_none_from_text)
_SIZE = Field(min_length=1, max_length=MAX_GRID)
type _Grid[Item] = Annotated[list[Item], _SIZE, BeforeValidator(_listed)]
_Prompts = Annotated[list[fields.Prompt], _SIZE, BeforeValidator(_bracketed_or_single)]
_NONE_MEANS_ALL = ("prompts", "conditions")


def _means(description: str) -> Any:
    """Defaults live in each chapter's parameters cell; the None here is never read."""
    return Field(None, description=description)


class Parameters(fields.Validated):
    dataset: _Dataset | None = _means("[A name](data.md) or [a folder](own-data.md)")
    pictures: _Dataset | None = _means("The data set that a table chapter's pictures show")
    profile: fields.Profile | None = _means("[How much to compute](settings.md#profiles)")
    device: fields.Device | None = _means(
        "`auto` (CUDA, else MPS, else the CPU), `cpu`, `cuda`, `cuda:N` or `mps`"
    )
    seed: fields.Seed | None = _means("One seed")
    seeds: Annotated[list[fields.Seed], _SIZE, BeforeValidator(_count_or_list)] | None = _means(
        "A count (`3` is seeds 0, 1 and 2), or a list such as `[4, 7]`"
    )
    recompute: bool | None = _means("`true` ignores the records, and measures on this machine")

    prompt: fields.Prompt | None = _means(
        "Not empty, and within CLIP's 77 tokens once inside the longest template"
    )
    condition: _Condition | None = _means(
        "`night` (or `dusk`), `snow`, `rain`, `fog`, `fire`, `sandstorm` or `old-film`; "
        "on CamVid also `deep-night` and `game`"
    )
    layer: fields.Layer | None = _means("The layer that is restyled, 1 to 4")
    mining_steps: fields.MiningSteps | None = _means("Gradient steps per style")
    saliency_scale: fields.Rate | None = _means("The warp's s, as at 1024×512")
    frame: fields.Steps | None = _means("Which source frame is shown")

    prompts: Annotated[_Prompts | None, _OR_NONE] = _means("Prompts; `all` is the paper's own")
    conditions: Annotated[_Grid[_Condition] | None, _OR_NONE] = _means(
        "Conditions, and in `main_results` also `real`; `all` is the chapter's own"
    )
    layers: _Grid[fields.Layers] | None = _means("The layers that each model restyles: `1,1+3`")
    counts: _Grid[Annotated[fields.Count | None, _OR_NONE]] | None = _means(
        "Numbers of styles; `all` is one for each frame"
    )
    starts: _Grid[fields.Start] | None = _means("Of `source`, `identity` and `random`")
    steps: _Grid[fields.MiningSteps] | None = _means("Numbers of mining steps")
    frozen_layers: _Grid[fields.FrozenLayers] | None = _means("Numbers of frozen layers, 0 to 4")
    noise_db: _Grid[fields.Real] | None = _means("Signal-to-noise ratios of style noise, in dB")
    models: _Grid[Annotated[str, AfterValidator(_check_model)]] | None = _means(
        "Trunks with heads, such as `RN50/fpn`"
    )
    methods: _Grid[Annotated[str, AfterValidator(_check_method)]] | None = _means(
        "[Methods](settings.md#methods)"
    )
    detectors: _Grid[str] | None = _means("Of `faster-rcnn` and `one-stage`")
    priors: _Grid[fields.Warp] | None = _means("Of `static`, `geometric` and `instance`")
    products: _Grid[fields.Rate] | None = _means("Values of the warp's P")
    amplitudes: _Grid[fields.Weight] | None = _means("Values of the warp's U")
    corners: bool | None = _means("`true` also runs the cells where both P and U change")
    shares: _Grid[Annotated[fields.Rate, Field(le=1)]] | None = _means(
        "Shares of the source frames that undersampling keeps"
    )
    chances: _Grid[fields.Share] | None = _means("Chances that a layer is restyled, from 0 to 1")
    cacheable: bool | None = _means("`false` gives your method new crops at every step")
    strategies: _Grid[str] | None = _means(
        "Of `daformer`, `mic`, `hrda`, `hrda-whole` and `mic-hrda`"
    )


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
