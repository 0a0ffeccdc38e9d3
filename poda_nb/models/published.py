"""Published networks, loaded once and shared by the runs of a process."""

from functools import lru_cache
from pathlib import Path

import torch
from torch import nn

from poda_nb.models.backbones import Backbone
from poda_nb.models.backbones.clip import OpenAiClip
from poda_nb.models.clip import Clip
from poda_nb.models.trunk import LayeredTrunk
from poda_nb.models.weights import load_frozen, weights_fingerprint


@lru_cache(maxsize=2)
def _network(backbone: Backbone, file: Path, fingerprint: str, device: torch.device) -> nn.Module:
    return load_frozen(backbone.name, backbone.read, file).to(device)


@lru_cache(maxsize=3)
def _trunk(
    backbone: Backbone, network: nn.Module, dtype: torch.dtype, dilate: bool
) -> LayeredTrunk:
    return LayeredTrunk(backbone, backbone.image_tower(network), dtype, dilate, embeds=True).eval()


_clip = lru_cache(maxsize=1)(Clip)


def shared_network(backbone: Backbone, device: torch.device) -> nn.Module:
    file = backbone.find_weights()
    return _network(backbone, file, weights_fingerprint(file), device)


def shared_trunk(
    backbone: Backbone, device: torch.device, dtype: torch.dtype, dilate: bool = False
) -> LayeredTrunk:
    return _trunk(backbone, shared_network(backbone, device), dtype, dilate)


def shared_clip(backbone: Backbone, device: torch.device, dtype: torch.dtype) -> Clip:
    assert isinstance(backbone, OpenAiClip)
    return _clip(shared_network(backbone, device), shared_trunk(backbone, device, dtype))


def forget_loaded_weights() -> None:
    for shared in (_network, _trunk, _clip):
        shared.cache_clear()
