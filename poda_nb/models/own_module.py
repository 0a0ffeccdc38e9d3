"""A user's own `nn.Module`, as a trunk and a head. It takes RGB images from 0 to 1."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from poda_nb.errors import InputError, unknown
from poda_nb.models.backbones import EMBEDDING, Backbone
from poda_nb.models.detection_heads import Maps, Objects
from poda_nb.models.heads import Features
from poda_nb.models.trunk import Levels, Restyle, Trunk

OWN_BACKBONE = Backbone("own", "your own module", ())


def layers_of(module: nn.Module, chosen: Sequence[str] | None) -> tuple[str, ...]:
    """The submodules that count as layers 1 to 4: `chosen`, or those named as in a ResNet."""
    names = [name for name, _ in module.named_modules() if name]
    for name in chosen or ():
        if name not in names:
            raise unknown("submodule", name, names)
    if chosen:
        return tuple(chosen[:4])
    usual = [[name for name in names if name.split(".")[-1] == f"layer{n}"] for n in (1, 2, 3, 4)]
    return tuple(found[0] for found in usual) if all(len(found) == 1 for found in usual) else ()


class WholeTrunk(Trunk):
    """The whole module is the trunk, and its output is the level after the layers."""

    def __init__(self, module: nn.Module, dtype: torch.dtype, layers: Sequence[str]) -> None:
        super().__init__()
        self.module, self.layer_names = module, layers
        self.backbone, self.dtype = OWN_BACKBONE, dtype

    def levels(self, pixels: Tensor, restyle: Restyle, last: int) -> Levels:
        levels: Levels = {}

        def tap(number: int, layer: nn.Module, inputs: Any, output: Any) -> Tensor:
            if not isinstance(output, Tensor) or output.ndim != 4:
                name = self.layer_names[number - 1]
                raise InputError(f"The submodule {name!r} does not give N×C×H×W features.")
            levels[number] = restyle(number, output)
            return levels[number].clone()  # the next layer may work in place

        with ExitStack() as hooks:
            for number, name in enumerate(self.layer_names, 1):
                layer = self.module.get_submodule(name)
                hooks.enter_context(layer.register_forward_hook(partial(tap, number)))
            output = self.module(pixels)
        if isinstance(output, Mapping):  # as torchvision's segmenters and transformers' give
            output = output.get("out", output.get("logits"))
        if not isinstance(output, Tensor):
            raise InputError("The module must give logits, or a dict with 'out' or 'logits'.")
        return levels | {EMBEDDING: output}


class LogitsHead(nn.Module):
    """Passes on a `WholeTrunk`'s output, once it has seen that this fits the data."""

    def __init__(self, classes: int, axes: int) -> None:
        super().__init__()
        self.classes, self.axes = classes, axes

    def forward(self, features: Features) -> Tensor:
        logits = features.levels[EMBEDDING]
        if logits.ndim != self.axes or logits.shape[1] != self.classes:
            wanted = "×".join(["N", str(self.classes), "h", "w"][: self.axes])
            raise InputError(
                f"The module gives logits of shape {tuple(logits.shape)}. This task and data need "
                f"{wanted}. Check 'task', and the data's classes."
            )
        return logits.float()


class PixelTrunk(Trunk):
    """For a detector, which needs the true boxes in its own forward pass and so is all head."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.place = nn.Parameter(torch.empty(0), requires_grad=False)  # it tells the device
        self.backbone, self.dtype = OWN_BACKBONE, dtype

    def levels(self, pixels: Tensor, restyle: Restyle, last: int) -> Levels:
        return {EMBEDDING: pixels}


class WholeDetector(nn.Module):
    """A detector that is called as torchvision's are, whose class 0 is the background."""

    def __init__(self, module: nn.Module, classes: int) -> None:
        super().__init__()
        self.module, self.classes = module, classes

    def neck(self, levels: Levels) -> Maps:
        return {"0": levels[EMBEDDING]}

    def losses(self, maps: Maps, size: Sequence[int], truth: list[Objects]) -> dict[str, Tensor]:
        return self.module([*maps["0"]], [o | {"labels": o["labels"] + 1} for o in truth])

    def detect(self, maps: Maps, size: Sequence[int]) -> list[Objects]:
        found = [o | {"labels": o["labels"] - 1} for o in self.module([*maps["0"]])]
        if any(((o["labels"] < 0) | (o["labels"] >= self.classes)).any() for o in found):
            raise InputError(f"The detector's labels must run from 1 to the data's {self.classes}.")
        return found
