"""The backbones by name: how each is built, fed, split into four layers and dilated."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from typing import Any

import open_clip
import torchvision
from open_clip.modified_resnet import ModifiedResNet
from torch import nn

from poda_nb.errors import InputError
from poda_nb.settings.fields import CLIP_BACKBONES

CHANNELS = {1: 256, 2: 512, 3: 1024, 4: 2048}
_CLIP_INPUT = {
    "colour": "RGB",
    "mean": open_clip.OPENAI_DATASET_MEAN,
    "std": open_clip.OPENAI_DATASET_STD,
}
_IMAGENET_INPUT = {"colour": "RGB", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_MIT_B5 = {"depths": [3, 6, 40, 3], "hidden_sizes": [64, 128, 320, 512], "drop_path_rate": 0.1}


@dataclass(frozen=True)
class Backbone:
    channels: dict[int, int]
    preprocessing: dict[str, Any]
    build: Callable[[], Any]  # with no trained weights, and nothing after layer 4
    split: Callable[[Any], list[nn.Module]]
    dilate: Callable[[Any], None] | None
    repository: str | None = None  # on huggingface.co; open_clip knows CLIP's
    # As in detectors. Statistics gathered on warped images would not suit plain ones.
    keeps_statistics: bool = False


def _clip(name: str) -> nn.Module:
    config = open_clip.get_model_config(name)
    network = ModifiedResNet(config["vision_cfg"]["layers"], config["embed_dim"], heads=32)
    del network.attnpool
    return network


def _split_clip(visual: Any) -> list[nn.Module]:
    stem = [getattr(visual, f"{part}{n}") for n in "123" for part in ("conv", "bn", "act")]
    first = nn.Sequential(*stem, visual.avgpool, visual.layer1)
    return [first, visual.layer2, visual.layer3, visual.layer4]


def _dilate_clip(layer4: Any) -> None:
    """As PØDA's authors do: drop the stride, and dilate only the last block."""
    layer4[0].avgpool = layer4[0].downsample[0] = nn.Identity()
    layer4[-1].conv2.dilation = layer4[-1].conv2.padding = (2, 2)


def _resnet(name: str) -> nn.Module:
    network = torchvision.models.get_model(name)
    del network.fc
    return network


def _split_resnet(net: Any) -> list[nn.Module]:
    first = nn.Sequential(net.conv1, net.bn1, net.relu, net.maxpool, net.layer1)
    return [first, net.layer2, net.layer3, net.layer4]


def _dilate_resnet(layer4: Any) -> None:
    for convolution in layer4.modules():
        if isinstance(convolution, nn.Conv2d):
            convolution.stride = (1, 1)
            if convolution.kernel_size == (3, 3):
                convolution.dilation = convolution.padding = (2, 2)


def mix_transformer_parts() -> tuple[Any, Any]:
    """transformers' class for MiT-B5, and its configuration."""
    if find_spec("transformers") is None:
        raise InputError("MiT-B5 needs transformers. Install it with `pip install '.[mit]'`.")
    from transformers import SegformerConfig, SegformerModel

    return SegformerModel, SegformerConfig(**_MIT_B5)  # type: ignore[arg-type]


def _mix_transformer() -> nn.Module:
    model, config = mix_transformer_parts()
    return model(config)


def _imagenet_resnet(name: str, widths: tuple[int, ...]) -> Backbone:
    build, channels = partial(_resnet, name), dict(enumerate(widths, 1))
    repository = f"timm/{name}.a1_in1k"
    return Backbone(
        channels, _IMAGENET_INPUT, build, _split_resnet, _dilate_resnet, repository, True
    )


BACKBONES = {
    **{
        name: Backbone(CHANNELS, _CLIP_INPUT, partial(_clip, name), _split_clip, _dilate_clip)
        for name in CLIP_BACKBONES
    },
    "resnet18": _imagenet_resnet("resnet18", (64, 128, 256, 512)),
    "resnet50": _imagenet_resnet("resnet50", (256, 512, 1024, 2048)),
    "mit-b5": Backbone(
        {1: 64, 2: 128, 3: 320, 4: 512},
        _IMAGENET_INPUT,
        _mix_transformer,
        lambda network: list(network.stages),
        None,
        "nvidia/mit-b5",
    ),
}
