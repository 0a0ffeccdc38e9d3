"""ResNets trained on ImageNet, as Instance-Warp's smaller models and its detector use."""

from typing import Any

import torchvision
from torch import nn

from poda_nb.models.backbones import BACKBONES, Backbone


class ResNet(Backbone):
    is_resnet = can_dilate = rectified = True
    # As in detectors. Statistics gathered on warped images would not suit plain ones.
    keeps_statistics = True

    def build(self, embeds: bool = False) -> nn.Module:
        network = torchvision.models.get_model(self.name)
        del network.fc
        return network

    def split(self, network: Any) -> list[nn.Module]:
        stem = (network.conv1, network.bn1, network.relu, network.maxpool)
        return [
            nn.Sequential(*stem, network.layer1),
            network.layer2,
            network.layer3,
            network.layer4,
        ]

    def dilate(self, layer4: Any) -> None:
        for convolution in layer4.modules():
            if isinstance(convolution, nn.Conv2d):
                convolution.stride = (1, 1)
                if convolution.kernel_size == (3, 3):
                    convolution.dilation = convolution.padding = (2, 2)


for name, widths in (("resnet18", (64, 128, 256, 512)), ("resnet50", (256, 512, 1024, 2048))):
    description = f"ResNet-{name[-2:]}, trained on ImageNet"
    BACKBONES.add(ResNet(name, description, (*widths, widths[-1]), f"timm/{name}.a1_in1k"))
