"""Vision transformers: CLIP's ViT-B/16 from open_clip, and DINOv2 from timm.

A layer is a quarter of the blocks. Between layers the patch tokens are laid out as a map, so PIN,
the warp and the heads treat them as they treat a ResNet's. The class token is carried beside them.
"""

import math
from collections.abc import Sequence
from typing import Any

import open_clip
import timm
import torch
from open_clip.transformer import QuickGELU, VisionTransformer
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn
from torch.nn.functional import interpolate

from poda_nb.models.backbones import BACKBONES, Backbone
from poda_nb.models.backbones.clip import OpenAiClip

# Images are resized so that a token covers this many pixels, whatever the network's own patch.
STRIDE = 16


class _Patches(nn.Module):
    """From an image to its first tokens."""

    def __init__(
        self, project: nn.Conv2d, class_token: nn.Parameter, places: nn.Parameter, norm: nn.Module
    ) -> None:
        super().__init__()
        self.project, self.class_token, self.places, self.norm = project, class_token, places, norm

    def forward(self, images: Tensor) -> tuple[Tensor, list[int]]:
        grid = [(side + STRIDE - 1) // STRIDE for side in images.shape[2:]]
        size = [cells * self.project.kernel_size[0] for cells in grid]
        patches = self.project(interpolate(images, size, mode="bilinear")).flatten(2).mT
        width = patches.shape[2]
        first = self.class_token.view(1, 1, width).expand(patches.shape[0], -1, -1)
        side = math.isqrt(self.places.shape[-2])
        places = resample_abs_pos_embed(self.places.view(1, -1, width), grid, [side, side])
        return self.norm(torch.cat([first.to(patches), patches], 1) + places), grid


class _Blocks(nn.Module):
    def __init__(self, blocks: Sequence[nn.Module], patches: _Patches | None = None) -> None:
        super().__init__()
        self.patches, self.blocks = patches, nn.Sequential(*blocks)

    def forward(self, features: Tensor, class_token: Tensor) -> tuple[Tensor, Tensor]:
        if self.patches:
            tokens, grid = self.patches(features)
        else:
            tokens = torch.cat([class_token.to(features), features.flatten(2).mT], 1)
            grid = features.shape[2:]
        tokens = self.blocks(tokens)
        return tokens[:, 1:].mT.unflatten(2, grid), tokens[:, :1]


class _ClassToken(nn.Module):
    def __init__(self, projection: nn.Parameter | None = None) -> None:
        super().__init__()
        self.projection = projection

    def forward(self, features: Tensor, class_token: Tensor) -> Tensor:
        return class_token[:, 0] if self.projection is None else class_token[:, 0] @ self.projection


def _quarters(patches: _Patches, blocks: Sequence[nn.Module], norm: nn.Module) -> list[nn.Module]:
    first, second, third, last = (
        blocks[n * len(blocks) // 4 : (n + 1) * len(blocks) // 4] for n in range(4)
    )
    return [_Blocks(first, patches), _Blocks(second), _Blocks(third), _Blocks([*last, norm])]


class Transformer(Backbone):
    strides = (STRIDE,) * 4
    has_class_token = True

    def run(
        self, layer: nn.Module, features: Tensor, carried: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        return layer(features, carried)


class ClipTransformer(Transformer, OpenAiClip):
    def build(self, embeds: bool = False) -> nn.Module:
        shape = open_clip.get_model_config(self.name)["vision_cfg"]
        return VisionTransformer(
            **shape,
            heads=shape["width"] // 64,
            mlp_ratio=4,
            output_dim=self.widths[-1],
            act_layer=QuickGELU,
        )

    def split(self, network: Any) -> list[nn.Module]:
        embedded = (network.class_embedding, network.positional_embedding, network.ln_pre)
        blocks = [*network.transformer.resblocks]
        return _quarters(_Patches(network.conv1, *embedded), blocks, network.ln_post)

    def pool(self, network: Any) -> nn.Module:
        return _ClassToken(network.proj)


class TimmTransformer(Transformer):
    def build(self, embeds: bool = False) -> nn.Module:
        return timm.create_model(self.repository.removeprefix("timm/"), num_classes=0)

    def split(self, network: Any) -> list[nn.Module]:
        embedded = (network.cls_token, network.pos_embed, network.norm_pre)
        patches = _Patches(network.patch_embed.proj, *embedded)
        return _quarters(patches, [*network.blocks], network.norm)

    def pool(self, network: Any) -> nn.Module:
        return _ClassToken()


BACKBONES.add(ClipTransformer("ViT-B-16", "CLIP's ViT-B/16", (768, 768, 768, 768, 512)))
BACKBONES.add(
    TimmTransformer(
        "dinov2-small", "DINOv2's ViT-S/14", (384,) * 5, "timm/vit_small_patch14_dinov2.lvd142m"
    )
)
