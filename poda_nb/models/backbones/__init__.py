"""Backbones. A file in this folder adds its own to `BACKBONES`, and that is all it takes."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from torch import Tensor, nn

from poda_nb.config.registry import Registry
from poda_nb.errors import InputError
from poda_nb.models.weights import WEIGHTS_VARIABLE, downloaded

EMBEDDING = 5  # the level after the four layers, which holds one vector for each image
Channels = dict[int, int]  # of each layer


class MeanPool(nn.Module):
    def forward(self, features: Tensor, carried: Tensor | None) -> Tensor:
        return features.float().mean((2, 3))


@dataclass(frozen=True)
class Backbone:
    """How a published network is built, fed, cut into four layers and loaded."""

    name: str
    description: str
    widths: tuple[int, ...]  # the channels of layers 1 to 4, and of the embedding
    repository: str = ""  # on huggingface.co

    # Raise it when the features change. The records made with this backbone are then out of date.
    version: ClassVar[int] = 1
    mean: ClassVar[tuple[float, ...]] = (0.485, 0.456, 0.406)
    std: ClassVar[tuple[float, ...]] = (0.229, 0.224, 0.225)
    strides: ClassVar[tuple[int, ...]] = (4, 8, 16, 32)
    weights_file: ClassVar[str] = "model.safetensors"
    is_clip: ClassVar[bool] = False  # it has a text tower, so styles can be mined for it
    is_resnet: ClassVar[bool] = False  # open_clip's or torchvision's, whose blocks can be fused
    can_dilate: ClassVar[bool] = False
    has_class_token: ClassVar[bool] = False
    rectified: ClassVar[bool] = False  # its layers end in a ReLU, so PIN is followed by one
    keeps_statistics: ClassVar[bool] = False  # its batch norms never learn new ones

    @property
    def channels(self) -> Channels:
        return dict(enumerate(self.widths[:4], 1))

    def build(self, embeds: bool = False) -> nn.Module:
        """With no trained weights. Unless it `embeds`, it may end after layer 4."""
        raise NotImplementedError

    def split(self, network: Any) -> list[nn.Module]:
        """Four layers that share the network's own tensors."""
        raise NotImplementedError

    def pool(self, network: Any) -> nn.Module:
        """What gives the embedding, from layer 4's output and what that layer carried."""
        return MeanPool()

    def run(
        self, layer: nn.Module, features: Tensor, carried: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """One layer. `carried` passes from layer to layer beside the map, as a class token does."""
        return layer(features), None

    def dilate(self, layer4: Any) -> None:
        raise NotImplementedError

    def find_weights(self) -> Path:
        """The file in the PODA_NB_WEIGHTS folder if that is set, and else a download."""
        where = f"huggingface.co/{self.repository}"
        if not (chosen := os.environ.get(WEIGHTS_VARIABLE)):
            remedy = f"save {self.weights_file} from {where} in FOLDER/{self.name}/"
            return downloaded(
                self.name, remedy, hf_hub_download, self.repository, self.weights_file
            )
        folder = Path(chosen).expanduser().absolute() / self.name
        for file in ("model.safetensors", self.weights_file):
            if (folder / file).is_file():
                return folder / file
        raise InputError(
            f"{folder} holds no {self.weights_file}. Save it there from {where}, or unset "
            f"{WEIGHTS_VARIABLE} to download it."
        )

    def read(self, path: Path) -> nn.Module:
        """The network with every weight taken from `path`. A classifier there is left out."""
        with torch.device("meta"):
            network = self.build(embeds=True)
        wanted = network.state_dict()
        network.load_state_dict(
            {n: t for n, t in load_file(path).items() if n in wanted}, assign=True
        )
        return network

    def image_tower(self, published: Any) -> nn.Module:
        """The part of what `read` gives that sees images."""
        return published


BACKBONES: Registry[Backbone] = Registry("backbone", __name__)
