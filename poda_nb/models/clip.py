"""CLIP, ready to be split at any layer."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import to_dtype

from poda_nb.config.fields import clean_prompt
from poda_nb.errors import InputError, unknown
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.backbones.clip import OpenAiClip
from poda_nb.models.hardware import choose_device, mining_dtype
from poda_nb.models.images import check_images, in_chunks, pooled_to
from poda_nb.models.text import embed_prompt
from poda_nb.models.trunk import LayeredTrunk, normalise_for
from poda_nb.models.weights import load_frozen

NATIVE_SIDE = 224  # of the images that CLIP was trained on


class Clip:
    """A frozen CLIP. `model` is open_clip's own, in float32; `trunk` is its fast copy."""

    def __init__(self, model: Any, trunk: LayeredTrunk) -> None:
        self.model, self.trunk = model, trunk
        self.backbone, self.device, self.dtype = trunk.backbone, trunk.device, trunk.dtype
        # Every seed and layer of a sweep asks for the same prompt, at a second each on a CPU.
        self._embedded: dict[tuple[str, bool], Tensor] = {}

    def embed_prompt(self, prompt: str, templates: bool = True) -> Tensor:
        """The prompt's unit embedding, averaged over the 80 ImageNet templates."""
        asked = (clean_prompt(prompt), templates)
        if asked not in self._embedded:
            self._embedded[asked] = embed_prompt(self.model, *asked)
        return self._embedded[asked].clone()

    def features(self, images: Tensor, layer: int = 1) -> Tensor:
        """The output of `layer` (1 to 4) in float32, for N×3×H×W images, uint8 or 0-1."""
        return self.features_and_class_token(images, layer)[0]

    @torch.no_grad()
    def features_and_class_token(self, images: Tensor, layer: int = 1) -> tuple[Tensor, Any]:
        """A transformer also has a class token there, N×1×C. A ResNet has None."""
        check_images(images)
        if layer not in (1, 2, 3, 4):
            raise unknown("layer", layer, (1, 2, 3, 4))
        maps, tokens = [], []
        for chunk in in_chunks(images):
            pixels = to_dtype(chunk.to(self.device), torch.float32, scale=True)
            features, token = normalise_for(self.backbone, pixels), None
            for number in range(1, layer + 1):
                features, token = self.trunk.run(number, features, token)
            maps.append(features)
            tokens += [] if token is None else [token]
        return torch.cat(maps).float(), torch.cat(tokens) if tokens else None

    def pool_to_native_size(self, features: Tensor, layer: int = 1) -> Tensor:
        """Average-pool to the size that a 224×224 image has there: 56×56 at a ResNet's layer 1."""
        return pooled_to(features, NATIVE_SIDE // self.backbone.strides[layer - 1])

    def embed_features(
        self, features: Tensor, layer: int = 1, class_token: Tensor | None = None
    ) -> Tensor:
        """Unit embeddings, N×D, of the output of `layer`. Gradients flow back to `features`."""
        if class_token is None and self.backbone.has_class_token:
            raise InputError(
                f"{self.backbone.name} embeds an image through its class token. Pass "
                "`class_token`, which `features_and_class_token` gives."
            )
        return self.trunk.embed(self.pool_to_native_size(features, layer), class_token, layer)

    @torch.no_grad()
    def embed_images(self, images: Tensor) -> Tensor:
        """Unit embeddings, N×D, of images of any size, by the route that mining takes."""
        check_images(images)
        parts = map(self.features_and_class_token, in_chunks(images))
        return torch.cat([self.embed_features(features, 1, token) for features, token in parts])


def clip_backbones() -> dict[str, OpenAiClip]:
    return {name: kind for name, kind in BACKBONES.items() if isinstance(kind, OpenAiClip)}


def load_clip(
    name: str = "RN50",
    weights: str | Path | None = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
) -> Clip:
    """OpenAI's CLIP `name`, downloaded once, or read from the local file `weights`."""
    if name not in (known := clip_backbones()):
        raise unknown("CLIP model (a local file goes in `weights=`)", name, known)
    backbone, chosen = known[name], choose_device(device)
    dtype = mining_dtype(chosen, precision)
    model = load_frozen(f"CLIP {name}", backbone.read, backbone.find_weights(weights)).to(chosen)
    return Clip(
        model, LayeredTrunk(backbone, backbone.image_tower(model), dtype, embeds=True).eval()
    )
