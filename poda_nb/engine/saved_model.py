"""A model as a file: its card and all its weights, so it needs nothing else to run.

The backbone is kept as its own library has it, unfolded and in float32, so the file is the same
for every device and precision.
"""

import os
from dataclasses import dataclass
from functools import cached_property
from itertools import zip_longest
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn

from poda_nb.config.fields import EARLY_HRDA
from poda_nb.engine.authors_checkpoint import read_authors_checkpoint
from poda_nb.engine.model_card import ModelCard
from poda_nb.errors import InputError
from poda_nb.models.backbones import BACKBONES, Backbone
from poda_nb.models.described_file import CHECKPOINT_SUFFIXES, read_described, write_described
from poda_nb.models.hardware import choose_device, choose_dtype
from poda_nb.models.trunk import LayeredTrunk
from poda_nb.outputs import check_output
from poda_nb.tasks import TASKS
from poda_nb.tasks.network import Network


def saved_names(backbone: Backbone, network: nn.Module) -> dict[str, str]:
    """From a trunk's name for each tensor to the backbone's own."""
    own = {id(t): n for n, t in network.state_dict(prefix="backbone.", keep_vars=True).items()}
    layers = nn.ModuleList(backbone.split(network))
    in_trunk = layers.state_dict(prefix="trunk.layers.", keep_vars=True)
    return {name: own[id(tensor)] for name, tensor in in_trunk.items()}


def _empty_network(card: ModelCard) -> nn.ModuleDict:
    """The shapes of the card's architecture, with no weights in them."""
    built, backbone = card.architecture, BACKBONES[card.architecture.backbone]
    with torch.device("meta"):
        head = built.task.new_head(built.settings, backbone, len(card.classes))
        return nn.ModuleDict({"backbone": backbone.build(built.embeds), "head": head}).eval()


@dataclass(frozen=True)
class SavedModel:
    card: ModelCard
    weights: dict[str, Tensor]  # "backbone." and "head."

    @classmethod
    def of(cls, card: ModelCard, backbone: nn.Module, model: Network) -> Self:
        """`model`, whose frozen layers came from `backbone`."""
        names = saved_names(BACKBONES[card.architecture.backbone], backbone)
        weights = backbone.state_dict(prefix="backbone.")
        weights |= {names.get(name, name): t for name, t in model.learned_state().items()}
        return cls(card, {name: weights[name] for name in _empty_network(card).state_dict()})

    @cached_property
    def network(self) -> nn.ModuleDict:
        """`backbone` and `head` as plain modules."""
        network = _empty_network(self.card)
        network.load_state_dict(self.weights, assign=True)
        return network.float()

    def model(self, device: str | torch.device = "auto", precision: str = "auto") -> Network:
        """The segmenter, detector or classifier."""
        built, fed = self.card.architecture, self.card.preprocessing
        chosen = choose_device(device)
        trunk = LayeredTrunk(
            BACKBONES[built.backbone],
            self.network["backbone"],
            choose_dtype(chosen, precision),
            built.dilate,
            built.frozen_layers,
            built.embeds,
        )
        sizing = built.task.sizing(fed.scale, fed.short_side)
        with torch.random.fork_rng([]):
            model = built.task.assemble(trunk.to(chosen), built.settings, self.card.classes, sizing)
        model.head.load_state_dict(self.network["head"].state_dict())
        return model.eval()

    def require(self, task: str | None) -> None:
        own = self.card.architecture.task
        if task is not None and TASKS[task] is not own:
            raise InputError(f"This model's task is {own.name!r}, not {task!r}.")

    def save(self, file: str | Path, overwrite: bool = False) -> None:
        path = check_model_output(file, overwrite)
        write_described(path, "model", self.card, self.weights, overwrite)


def check_classes(of_model: tuple[str, ...], of_data: tuple[str, ...], data: str) -> None:
    for index, (ours, theirs) in enumerate(zip_longest(of_model, of_data)):
        if ours != theirs:
            raise InputError(
                f"{data} does not have the model's classes. The model has {len(of_model)} and the "
                f"data {len(of_data)}; class {index} is {ours!r} in the model and {theirs!r} in "
                f"the data. The model's are, in order: {', '.join(of_model)}. Give a folder "
                "those in its class list, and put any others under `ignore` in dataset.yaml."
            )


def check_is_published(source: SavedModel, published: nn.Module, deepest: int) -> None:
    """Styles that were mined with CLIP suit only CLIP's own layers, up to the restyled one."""
    backbone = BACKBONES[source.card.architecture.backbone]
    own = published.state_dict(prefix="backbone.")
    early = tuple(f"trunk.layers.{index}." for index in range(deepest))
    for in_trunk, name in saved_names(backbone, published).items():
        if in_trunk.startswith(early) and own[name].is_floating_point():
            theirs = source.weights[name].float()
            if not torch.allclose(theirs, own[name].cpu(), rtol=1e-3, atol=1e-5):
                raise InputError(
                    f"The source model's {name} is not CLIP {backbone.name}'s, so styles mined "
                    "with CLIP would not suit it."
                )


def check_model_output(file: str | Path, overwrite: bool = False) -> Path:
    if Path(file).suffix.lower() in CHECKPOINT_SUFFIXES:
        raise InputError(
            f"{file}: that ending marks the authors' checkpoints. End the name in .safetensors."
        )
    return check_output(file, overwrite)


def _check_weights(path: Path, card: ModelCard, weights: dict[str, Tensor]) -> None:
    wanted = _empty_network(card).state_dict()
    problems = [f"{name} is missing" for name in wanted if name not in weights]
    for name, tensor in weights.items():
        if name not in wanted:
            problems.append(f"{name!r} is not part of it")
        elif tensor.shape != wanted[name].shape:
            problems.append(f"{name} is {list(tensor.shape)}, not {list(wanted[name].shape)}")
        elif tensor.is_floating_point() != wanted[name].is_floating_point():
            problems.append(f"{name} holds {tensor.dtype}")
        elif not tensor.float().isfinite().all():
            problems.append(f"{name} holds NaN or infinity")
    if problems:
        built = card.architecture
        more = f", and {len(problems) - 1:,} more" if len(problems) > 1 else ""
        raise InputError(
            f"{path} does not hold a {built.head} head for {len(card.classes)} classes on "
            f"{built.backbone}: {problems[0]}{more}."
        )


def _with_early_hrda(card: ModelCard, weights: dict[str, Tensor]) -> ModelCard:
    """Up to version 0.3.0, HRDA's attention was a second head, and its crops had another shape."""
    early = EARLY_HRDA.get(card.architecture.resolutions)
    if early is None or any(name.startswith("head.attention.weigh.") for name in weights):
        return card
    built = card.architecture.model_copy(update={"resolutions": early})
    return card.model_copy(update={"architecture": built})


def read_model(file: str | Path) -> SavedModel:
    """A model from `save_model` or, by the ending .pth or .pt, a checkpoint of the authors'."""
    path = Path(file).expanduser()
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an overlong name)
        raise InputError(f"There is no model file {path}. `poda-nb adapt` makes one.")
    if path.suffix.lower() in CHECKPOINT_SUFFIXES:
        card, weights = read_authors_checkpoint(path)
    else:
        card, weights = read_described(path, "model", ModelCard)
        card = _with_early_hrda(card, weights)
    _check_weights(path, card, weights)
    return SavedModel(card, weights)


def load_model(
    file: str | Path, device: str | torch.device = "auto", precision: str = "auto"
) -> Network:
    """The model in `file`, ready to `predict`. Nothing in the file is run."""
    return read_model(file).model(device, precision)
