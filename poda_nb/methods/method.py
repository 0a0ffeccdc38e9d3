"""A way to adapt a model."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from inspect import Parameter, signature
from typing import Any

import torch
from pydantic import Field, create_model

from poda_nb.config.fields import Validated
from poda_nb.config.settings import SHARED_NAMES, Settings
from poda_nb.data.split import Split
from poda_nb.errors import InputError
from poda_nb.methods import style_bank
from poda_nb.methods.context import Context, Loss, Training, require_layers
from poda_nb.methods.style_bank import MiningOptions, StyleOptions
from poda_nb.styles.augment import Augment
from poda_nb.styles.mining import MiningLoss, Styles
from poda_nb.tasks.network import Network

_HOOKS = {
    "augment": ("layer", "features", "generator"),
    "loss": ("model", "batch"),
    "mining_loss": ("embeddings", "target"),
}
# A setting is a column of the results, which has these already.
_COLUMNS = ("split", "metric", "value", "images", "seconds", "recipe", "origin", "condition")
_TRIES = 200  # enough to see an augmentation that acts only now and then


class Method:
    """A method made of up to three functions. For more than these can do, subclass it.

    `augment(layer, features, generator)` changes the image (layer 0, from 0 to 1) or a layer's
    output. `loss(model, batch)` takes the place of `model.loss(batch)`. With
    `mining_loss(embeddings, target)`, styles are mined by that loss and used as PØDA uses its own.
    A further parameter of these functions that has a default becomes a setting of the method.

    `augment` and `loss` see new crops at every step. If they are `cacheable`, they use the cache
    of a profile that has one: that is far quicker, but each crop is then augmented only once.
    """

    # Raise it when the method's numbers change. Its records are then out of date.
    version = 1
    adapts = True
    own_options: tuple[type[Validated], ...] = ()

    def __init__(
        self,
        name: str,
        augment: Augment | None = None,
        *,
        loss: Loss | None = None,
        mining_loss: MiningLoss | None = None,
        cacheable: bool | None = None,
        label: str | None = None,
    ) -> None:
        if not (isinstance(name, str) and name.strip() and name.isprintable()):
            raise InputError(f"A method's first argument is its name, as text; got {name!r}.")
        self.name, self.label = name, label or name
        given = {"augment": augment, "loss": loss, "mining_loss": mining_loss}
        self.hooks: dict[str, Callable[..., Any]] = {
            n: f for n, f in given.items() if f is not None
        }
        self.cacheable = (augment is None and loss is None) if cacheable is None else cacheable
        self._keywords = {role: _keywords(role, hook) for role, hook in self.hooks.items()}

    def __repr__(self) -> str:
        return f"Method({self.name!r})"

    @property
    def mines(self) -> bool:
        return "mining_loss" in self.hooks

    @property
    def only_restyles(self) -> bool:
        """Whether it does no more than give features other styles, whatever the model's head."""
        return type(self).prepare is Method.prepare and self.hooks.keys() <= {"mining_loss"}

    @cached_property
    def options(self) -> tuple[type[Validated], ...]:
        """The groups of settings that it uses, besides those that every run has."""
        keywords: Any = {
            f"option_{name}": (Any, Field(default, alias=name))
            for of_hook in self._keywords.values()
            for name, default in of_hook.items()
        }
        of_hooks = [create_model("Options", __base__=Validated, **keywords)] if keywords else []
        return (
            *((MiningOptions, StyleOptions) if self.mines else ()),
            *self.own_options,
            *of_hooks,
        )

    def defaults(self, profile: Mapping[str, Any]) -> dict[str, Any]:
        """Its own values for its own options, given the profile's."""
        return {}

    def settled(self, settings: Settings) -> Settings:
        """The settings, with any that it decides for itself. It must call those idle."""
        return settings

    def check(self, run: Context) -> None:
        """Refuse a run that lacks what it needs. This reads no data and no weights."""
        if self.mines:
            style_bank.check_mining(run)
        if "augment" in self.hooks:
            # Layers that cannot be reached would silently be left as they are.
            for layer in range(run.layer_count + 1, 5):
                if _changes_features(self._hook("augment", run), layer):
                    require_layers(run, layer)

    def idle(self, run: Context) -> dict[str, str]:
        """Settings that have no effect on this run, each with the reason."""
        return style_bank.idle_options(run) if self.mines else {}

    def targets(self, run: Context) -> Split | None:
        """The unlabelled target images that it sees."""
        return style_bank.photo_frames(run) if self.mines else None

    def inputs(self, run: Context) -> dict[str, str]:
        """The fingerprints of any other files that it reads."""
        return style_bank.photo_inputs(run) if self.mines else {}

    def uses_objects(self, run: Context) -> bool:
        return False

    def styles(self, run: Context, layer: int, **part: Any) -> Styles:
        options = {name: run.settings[name] for name in self._keywords["mining_loss"]}
        return style_bank.mined_styles(run, layer, self._hook("mining_loss", run), options, **part)

    def prepare(self, run: Context, model: Network, training: Training) -> Training:
        """Change the plain `training`. Whatever must be mined or made is made here."""
        if self.mines:
            training = style_bank.restyled(run, training, partial(self.styles, run))
        if "augment" in self.hooks:
            training = training.augmenting(self._hook("augment", run))
        if "loss" in self.hooks:
            training = replace(training, loss=self._hook("loss", run))
        return training

    def _hook(self, role: str, run: Context) -> Callable[..., Any]:
        keywords = {name: run.settings[name] for name in self._keywords[role]}
        return partial(self.hooks[role], **keywords) if keywords else self.hooks[role]


def _changes_features(augment: Augment, layer: int) -> bool:
    generator = torch.Generator().manual_seed(0)
    features = torch.rand(2, 8, 4, 4, generator=generator)
    try:
        tries = (augment(layer, features.clone(), generator) for _ in range(_TRIES))
        return not all(torch.equal(tried, features) for tried in tries)
    except Exception:  # it expects other features, so it does work on them
        return True


def _keywords(role: str, hook: Callable[..., Any]) -> dict[str, Any]:
    """The hook's further parameters that have defaults."""
    expected = _HOOKS[role]
    try:
        parameters = list(signature(hook).parameters.values())
        further = {p.name: None for p in parameters[len(expected) :] if p.name == "original"}
        signature(hook).bind(*expected, **further)
    except TypeError as failure:
        raise InputError(
            f"`{role}` must be a function of ({', '.join(expected)}): {failure}."
        ) from None
    keywords = {
        p.name: p.default
        for p in parameters[len(expected) :]
        if p.default is not Parameter.empty and p.name not in further
    }
    taken = {*SHARED_NAMES, *MiningOptions.names(), *StyleOptions.names(), *_COLUMNS}
    if clashes := sorted(taken & set(keywords)):
        raise InputError(
            f"`{role}` has a parameter {clashes[0]!r}, a name that is taken. Rename it."
        )
    return keywords
