"""The book's look. A published number is ochre, and a measured one has its method's colour."""

from collections.abc import Iterable, Mapping
from typing import Any

import seaborn as sns

from poda_nb.methods import METHODS

PUBLISHED = "#a8741a"
MEASURED = "#1f6fb2"

# CIConv is only in the published tables.
METHOD_NAMES = {name: method.label for name, method in METHODS.items()} | {"ciconv": "CIConv"}

WARP_NAMES = {
    "none": "no warp",
    "static": "static prior",
    "geometric": "geometric prior",
    "instance": "instance warp",
}

# Mostly Okabe and Ito's set. A test keeps them apart under each kind of colour blindness.
COLOURS = {
    "source-only": "#bbbbbb",
    "control": "#000000",
    "poda": "#0072b2",
    "poda-plus": "#009e73",
    "self-training": "#56b4e9",
    "instance-warp": "#d55e00",
    "fixed-warp": "#cc79a7",
    "other": "#882255",
}
COLOUR_NAMES = METHOD_NAMES | {
    "instance-warp": WARP_NAMES["instance"],
    "fixed-warp": "static or geometric prior",
    "other": "any other baseline",
}

# For methods that the book does not know: from Paul Tol's muted and bright sets.
_SPARE_COLOURS = ("#ee6677", "#332288", "#ccbb44", "#117733", "#aa4499", "#44aa99")

# From Paul Tol's muted set. A plot that uses them also gives each condition its own marker.
CONDITION_COLOURS = {
    "day": "#ddcc77",
    "night": "#332288",
    "snow": "#88ccee",
    "rain": "#117733",
    "fog": "#cc6677",
    "game": "#aa4499",
}


def colour_of(settings: Mapping[Any, Any]) -> str:
    """The colour of a row of the records: its warp's if it has one, and else its method's."""
    if settings.get("warp") in ("static", "geometric"):
        return COLOURS["fixed-warp"]
    name = "instance-warp" if settings.get("warp") == "instance" else settings["method"]
    return COLOURS.get(name, COLOURS["other"])


def spare_colours(methods: Iterable[str]) -> dict[str, str]:
    """A colour of its own for each method that is not the book's."""
    names = [name for name in dict.fromkeys(methods) if name not in METHOD_NAMES]
    enough = len(names) <= len(_SPARE_COLOURS)
    return dict(zip(names, _SPARE_COLOURS if enough else sns.husl_palette(len(names)).as_hex()))


def use_book_style() -> None:
    sns.set_theme(
        style="whitegrid",
        palette="colorblind",
        font_scale=0.9,
        rc={
            "figure.dpi": 100,
            "figure.figsize": (7.5, 3.2),
            "figure.constrained_layout.use": True,
            "grid.color": "#e6e6e6",
            "text.parse_math": False,  # a prompt with dollar signs is still a prompt
        },
    )
