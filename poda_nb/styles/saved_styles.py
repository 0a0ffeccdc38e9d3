"""Mined styles as a file."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated

from torch import Tensor

from poda_nb.config import fields as types
from poda_nb.errors import InputError, unknown
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.clip import clip_backbones
from poda_nb.models.described_file import (
    CHECKPOINT_SUFFIXES,
    is_model_file,
    read_described,
    write_described,
)
from poda_nb.styles.authors_pickles import read_authors_styles
from poda_nb.styles.mining import Styles


class StyleCard(types.Validated):
    layers: types.Layers
    prompt: types.Prompt | None = None
    backbone: Annotated[str, types.one_of("backbone", BACKBONES)] | None = None


@dataclass(frozen=True)
class SavedStyles:
    card: StyleCard
    by_layer: dict[int, Styles]


def _widths(layer: int, backbone: str | None) -> list[int]:
    """The channels that the layer has in that backbone, or else in any of CLIP's."""
    kinds = [BACKBONES[backbone]] if backbone else clip_backbones().values()
    return sorted({kind.channels[layer] for kind in kinds})


def _check_styles(styles: Styles, layer: int, backbone: str | None, where: object) -> None:
    shape, widths = styles.mean.shape, _widths(layer, backbone)
    if not (len(shape) == 2 and shape[0] and shape[1] in widths and styles.std.shape == shape):
        raise InputError(
            f"{where}: styles of layer {layer} are N×{' or N×'.join(map(str, widths))} with N ≥ 1; "
            f"got means of {list(styles.mean.shape)} and deviations of {list(styles.std.shape)}."
        )
    if not (styles.mean.isfinite().all() and styles.std.isfinite().all()):
        raise InputError(f"{where}: the styles hold NaN or infinity.")


def save_styles(
    styles: Styles | Mapping[int, Styles],
    file: str | Path,
    *,
    prompt: str | None = None,
    backbone: str | None = None,
    overwrite: bool = False,
) -> None:
    """Write one layer's styles, or several by layer, with what they were mined for."""
    # Styles do not know the model that their run started from, so every model is kept.
    path = Path(file).expanduser()
    if is_model_file(path) or (path.suffix.lower() in CHECKPOINT_SUFFIXES and path.exists()):
        raise InputError(f"{file} is a model, which styles never replace. Choose another name.")
    if isinstance(styles, Styles):
        fitting = (n for n in (1, 2, 3, 4) if styles.mean.shape[-1] in _widths(n, backbone))
        styles = {next(fitting, 1): styles}
    described = {"layers": tuple(styles), "prompt": prompt, "backbone": backbone}
    card = types.validated(StyleCard, described, "argument")
    tensors: dict[str, Tensor] = {}
    for layer, bank in styles.items():
        _check_styles(bank, layer, backbone, "save_styles")
        tensors |= {f"layer{layer}.{name}": t.clone() for name, t in vars(bank).items()}
    write_described(file, "styles", card, tensors, overwrite)


def read_styles(file_or_folder: str | Path) -> SavedStyles:
    path = Path(file_or_folder).expanduser()
    # Path's own methods raise for an overlong name.
    if not (os.path.isfile(path) or os.path.isdir(path)):  # noqa: PTH112, PTH113
        raise InputError(f"There is no styles file or folder {path}.")
    if path.is_dir():
        saved = SavedStyles(StyleCard(layers=(1,)), {1: read_authors_styles(path)})
    else:
        card, tensors = read_described(path, "styles", StyleCard)
        try:
            by_layer = {
                layer: Styles(*(tensors[f"layer{layer}.{f.name}"].float() for f in fields(Styles)))
                for layer in card.layers
            }
        except KeyError as missing:
            raise InputError(f"{path} is incomplete: {missing} is missing.") from None
        saved = SavedStyles(card, by_layer)
    for layer, styles in saved.by_layer.items():
        _check_styles(styles, layer, saved.card.backbone, path)
    return saved


def load_styles(file_or_folder: str | Path, layer: int | None = None) -> Styles:
    """Saved styles, or a folder of the authors' pickles. `layer` defaults to the lowest held."""
    by_layer = read_styles(file_or_folder).by_layer
    if layer is not None and layer not in by_layer:
        raise unknown("layer of these styles", layer, by_layer)
    return by_layer[layer or min(by_layer)]
