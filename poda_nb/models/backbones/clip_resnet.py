"""CLIP's ResNets, which PØDA uses."""

from typing import Any

import open_clip
import torch
from open_clip.modified_resnet import ModifiedResNet
from torch import Tensor, nn

from poda_nb.models.backbones import BACKBONES
from poda_nb.models.backbones.clip import OpenAiClip
from poda_nb.models.images import pooled_to

_POOLED_SIDE = 7  # of layer 4, for the 224-pixel images that CLIP was trained on


def attention_pool(pool: Any, features: Tensor) -> Tensor:
    """Equal to open_clip's `AttentionPool2d.forward`, at about a fortieth of the arithmetic.

    Only the mean token asks a question. So the key weights can be applied to that one query,
    and the value weights to the one weighted sum, instead of to all 50 tokens. The key's bias
    moves every score alike and cancels in the softmax.
    """
    tokens = features.flatten(2).transpose(1, 2)
    tokens = torch.cat([tokens.mean(1, keepdim=True), tokens], 1) + pool.positional_embedding
    count, _, width = tokens.shape
    heads = pool.num_heads

    query = pool.q_proj(tokens[:, 0]).view(count, heads, -1) * (width // heads) ** -0.5
    probe = torch.einsum("nhd,hdc->nhc", query, pool.k_proj.weight.view(heads, -1, width))
    attention = torch.einsum("nhc,ntc->nht", probe, tokens).softmax(-1)
    summary = torch.einsum("nht,ntc->nhc", attention, tokens)
    values = torch.einsum("nhc,hdc->nhd", summary, pool.v_proj.weight.view(heads, -1, width))
    return pool.c_proj(values.flatten(1) + pool.v_proj.bias)


class _AttentionPool(nn.Module):
    def __init__(self, attnpool: nn.Module) -> None:
        super().__init__()
        self.attnpool = attnpool

    def forward(self, features: Tensor, carried: Tensor | None) -> Tensor:
        return attention_pool(self.attnpool, pooled_to(features, _POOLED_SIDE))


class ClipResNet(OpenAiClip):
    is_resnet = can_dilate = rectified = True

    def build(self, embeds: bool = False) -> nn.Module:
        config = open_clip.get_model_config(self.name)
        network = ModifiedResNet(config["vision_cfg"]["layers"], config["embed_dim"], heads=32)
        if not embeds:
            del network.attnpool
        return network

    def split(self, network: Any) -> list[nn.Module]:
        stem = [getattr(network, f"{part}{n}") for n in "123" for part in ("conv", "bn", "act")]
        first = nn.Sequential(*stem, network.avgpool, network.layer1)
        return [first, network.layer2, network.layer3, network.layer4]

    def pool(self, network: Any) -> nn.Module:
        return _AttentionPool(network.attnpool)

    def dilate(self, layer4: Any) -> None:
        """As PØDA's authors do: drop the stride, and dilate only the last block."""
        layer4[0].avgpool = layer4[0].downsample[0] = nn.Identity()
        layer4[-1].conv2.dilation = layer4[-1].conv2.padding = (2, 2)


RN50 = ClipResNet("RN50", "CLIP's ResNet-50", (256, 512, 1024, 2048, 1024))
BACKBONES.add(RN50)
BACKBONES.add(ClipResNet("RN101", "CLIP's ResNet-101", (256, 512, 1024, 2048, 512)))
