"""From what a user asks for, by flat names, to the settings of one stage.

Later sources win: the paper's defaults, the profile, what the profile changes for the model, the
method's values for its own options, a source model's settings, and last what was asked for.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import nn

from poda_nb.config.profiles import profile_values, values_for_model
from poda_nb.config.settings import (
    SHARED_NAMES,
    FrameSettings,
    OptimiserSettings,
    Settings,
    ViewSettings,
)
from poda_nb.data.catalogue import name_or_folder, open_dataset
from poda_nb.data.pytorch import from_pytorch
from poda_nb.data.split import Dataset
from poda_nb.engine.saved_model import SavedModel, read_model
from poda_nb.errors import InputError
from poda_nb.methods import METHODS, SOURCE_ONLY, Method
from poda_nb.models.backbones import BACKBONES, Backbone
from poda_nb.models.own_module import OWN_BACKBONE
from poda_nb.styles.saved_styles import SavedStyles, read_styles
from poda_nb.tasks import TASKS, Task, task_of

Given = Mapping[str, Any]
FILES = ("source", "saved_styles", "mine_from")
# What the last stage alone does. The stage before it is resolved without them.
_LAST_STAGE_ONLY = ("live", "rare_classes", "warp_target", "warp_test")

_DEFAULTS = {name: field.default for name, field in SHARED_NAMES.items()}
# A user's own module is fine-tuned whole, gently, and at its images' own size.
_OWN_MODULE = {"backbone": OWN_BACKBONE.name, "head": OWN_BACKBONE.name, "dilate": False}
_OWN_MODULE |= {"frozen_layers": 0, "resolutions": "single", "copies": None}
_OWN_TRAINING = {"scale": 1.0, "optimiser": "adamw", "adapt_rate": 1e-4, "trunk_rate_factor": 1.0}


def method_of(wanted: object) -> Method:
    """A method by its name, the user's own, or a bare augmentation."""
    if callable(wanted):
        wanted = Method(getattr(wanted, "__name__", type(wanted).__name__), wanted)
    if not isinstance(wanted, Method):
        return METHODS[wanted]
    if wanted.name in METHODS and METHODS[wanted.name] is not wanted:
        raise InputError(f"The book has a method named {wanted.name!r}. Give yours another name.")
    return wanted


def dataset_of(wanted: Any) -> Dataset:
    """A data set by its name or folder, or PyTorch's own."""
    if isinstance(wanted, Dataset):
        return wanted
    if isinstance(wanted, str | Path | None):
        return open_dataset(name_or_folder(wanted))
    return from_pytorch(wanted)


def setting_names(*methods: Method) -> list[str]:
    """Every flat name, with the options of the built-in methods and of these."""
    groups = (group for method in (*METHODS.values(), *methods) for group in method.options)
    return [*dict.fromkeys([*SHARED_NAMES, *(name for group in groups for name in group.names())])]


def opened(asked: Given) -> dict[str, Any]:
    """With the data set, files and methods as objects, which a run shares with those made of it."""
    given = {name: value for name, value in asked.items() if value is not None or name not in FILES}
    paths = (given.get(name) for name in FILES)
    given["files"] = {*given.get("files", ()), *(p for p in paths if isinstance(p, str | Path))}
    given["dataset"] = dataset_of(given.get("dataset", _DEFAULTS["dataset"]))
    if not isinstance(given.get("source"), SavedModel | nn.Module | None):
        given["source"] = read_model(given["source"])
    if not isinstance(given.get("saved_styles"), SavedStyles | None):
        given["saved_styles"] = read_styles(given["saved_styles"])
    return given | {n: method_of(given[n]) for n in ("method", "start_from") if n in given}


def fixed_by_files(given: Given) -> dict[str, Any]:
    """The settings that a source model or saved styles decide. Others may not be asked for."""
    source, styles, owners = given.get("source"), given.get("saved_styles"), {}
    if isinstance(source, SavedModel):
        built, fed = source.card.architecture, source.card.preprocessing
        sizes = {"scale": fed.scale, "short_side": fed.short_side}
        owners["The source model"] = built.model_dump() | {"task": built.task.name} | sizes
    elif source is not None:
        owners["Your own module"] = _OWN_MODULE
    if styles:
        owners["The styles file"] = styles.card.model_dump(exclude_none=True)
    fixed: dict[str, Any] = {}
    for owner, values in owners.items():
        for name, value in values.items():
            if (asked := {**given, **fixed}.get(name, value)) != value:
                raise InputError(
                    f"{owner} has {name} {value!r}, so it cannot be {asked!r}. Leave it out."
                )
        fixed |= values
    return fixed


def _inherited(given: Given) -> dict[str, Any]:
    """A saved source model supplies its setup and, within its own profile, how it was trained."""
    if not isinstance(source := given.get("source"), SavedModel):
        return {} if source is None else _OWN_TRAINING
    saved, names = source.card.settings, {"setup"}
    if "profile" in saved and given.get("profile", saved["profile"]) == saved["profile"]:
        groups = (FrameSettings, ViewSettings, OptimiserSettings)
        names |= {"profile", *(name for group in groups for name in group.names())}
    return {name: saved[name] for name in saved.keys() & names - {*_LAST_STAGE_ONLY, "accumulate"}}


def before(given: Given, settings: Settings) -> dict[str, Any]:
    """What is asked of the stage whose model this one fine-tunes."""
    asked = {**given, **dict.fromkeys(_LAST_STAGE_ONLY, False)}
    del asked["live"]  # that stage's own method decides it
    asked |= {"method": given.get("start_from", settings.run.start_from), "start_from": SOURCE_ONLY}
    return asked | ({"warp": "none"} if settings.warp.stages == "adapt" else {})


def resolve(given: Given) -> tuple[Settings, Method, Task, Backbone]:
    """`given` is from `opened`."""
    asked = _inherited(given) | dict(given) | fixed_by_files(given)
    is_own = isinstance(given.get("source"), nn.Module)
    if "task" not in asked and "head" in asked and not is_own:
        asked["task"] = task_of(asked["head"]).name
    chosen = {name: asked.get(name, _DEFAULTS[name]) for name in ("profile", "setup", "task")}
    task = TASKS[chosen["task"]]
    values = _DEFAULTS | profile_values(**chosen, source=given["dataset"].name) | chosen
    asked = {name: value for name, value in asked.items() if name not in task.lacks}
    values |= {name: _DEFAULTS[name] for name in task.lacks}

    wanted, head = values | asked, None
    backbone = OWN_BACKBONE if is_own else BACKBONES[wanted["backbone"]]
    if not is_own:
        if task_of(wanted["head"]) is not task:
            raise InputError(
                f"The head {wanted['head']!r} does not {task.name}. That task's heads are: "
                f"{', '.join(task.heads)}."
            )
        head = task.heads[wanted["head"]]
    can_cache = bool(head and head.cacheable) and str(wanted["frozen_layers"]) == "4"
    values |= values_for_model(wanted, can_cache and not wanted["night_aug"])
    values["dilate"] = values["dilate"] and backbone.can_dilate

    method = method_of(wanted["method"])
    values |= method.defaults(values) | {"live": not method.cacheable} | asked
    values |= {"dataset": given["dataset"].name, "method": method.name}
    values["start_from"] = method_of(values["start_from"]).name
    if given.get("source") is not None:
        values["source_steps"] = 0  # it is the source model already
    settings = method.settled(Settings.of(values, method.options, method.adapts))

    model, views = settings.model, settings.views
    faults = {
        "Cached features need a frozen trunk, and the slim head, a light detector or a linear "
        "probe. Set 'copies' to none.": views.copies and not can_cache,
        "NightAug and HRDA need the images, not a cache. Set 'copies' to none.": (
            views.copies and (views.night_aug or model.resolutions != "single")
        ),
        f"The method {method.name!r} needs new crops at every step, so 'live' must be true.": (
            settings.is_cached and not method.cacheable
        ),
        f"{backbone.name} has no dilated form. Set 'dilate' to false.": (
            model.dilate and not backbone.can_dilate
        ),
        f"The head {model.head!r} needs each layer to halve the one before, so it takes neither "
        "'dilate' nor a vision transformer.": (
            head and head.needs_pyramid and (model.dilate or len({*backbone.strides}) < 4)
        ),
        "Detectors and classifiers see whole frames, so they need a 'short_side'.": (
            task.needs_short_side and settings.frames.short_side is None
        ),
        "Test images have no boxes, so only the static or geometric prior can warp them.": (
            settings.scoring.warp and not settings.warp.is_fixed
        ),
        "A warp is undone on a backbone's features, and those of your own detector cannot be "
        "reached. Wrap its backbone with `warp.around` in a loop of your own.": (
            is_own and task.labels == "boxes" and settings.has_warp
        ),
        "'start_from' needs a model to start from, so 'pretrain' must be true.": (
            settings.stage == "both" and settings.run.start_from != SOURCE_ONLY.name
        ),
        "With 'pretrain' false a new head is trained, so there can be no source model.": (
            settings.stage == "both" and given.get("source") is not None
        ),
        "Give saved styles or images to mine, not both.": (
            "saved_styles" in given and "mine_from" in given
        ),
    }
    for message, broken in faults.items():
        if broken:
            raise InputError(message)
    return settings, method, task, backbone
