"""CLIP with a ResNet image encoder, ready to be split at any layer."""

from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from poda_nb.errors import unknown
from poda_nb.models.attention_pool import attention_pool
from poda_nb.models.hardware import choose_device, mining_dtype
from poda_nb.models.image_batches import check_images, in_chunks
from poda_nb.models.text import embed_prompt
from poda_nb.models.trunk import Trunk
from poda_nb.models.weights import find_weights, load_open_clip
from poda_nb.settings.fields import CLIP_BACKBONES, clean_prompt


class Clip:
    """A frozen CLIP. `model` is open_clip's own, in float32; `trunk` is its fast copy."""

    def __init__(self, model: Any, device: torch.device, dtype: torch.dtype) -> None:
        self.model = model.to(device)
        self.device = device
        self.dtype = dtype
        self.trunk = Trunk(model.visual, dtype)
        self._pool = deepcopy(model.visual.attnpool).to(dtype)
        # Every seed and layer of a sweep asks for the same prompt, at a second each on a CPU.
        self._embedded: dict[tuple[str, bool], Tensor] = {}

    def embed_prompt(self, prompt: str, templates: bool = True) -> Tensor:
        """The prompt's unit embedding, averaged over the 80 ImageNet templates."""
        asked = (clean_prompt(prompt), templates)
        if asked not in self._embedded:
            self._embedded[asked] = embed_prompt(self.model, *asked)
        return self._embedded[asked].clone()

    @torch.no_grad()
    def features(self, images: Tensor, layer: int = 1) -> Tensor:
        """The output of `layer` (1 to 4) in float32, for N×3×H×W images, uint8 or 0-1."""
        check_images(images)
        if layer not in (1, 2, 3, 4):
            raise unknown("layer", layer, (1, 2, 3, 4))
        outputs = [self.trunk(chunk, last=layer)[layer] for chunk in in_chunks(images)]
        return torch.cat(outputs).float()

    def pool_to_native_size(self, features: Tensor, layer: int = 1) -> Tensor:
        """Average-pool to the size that a 224×224 image has at `layer`: 56×56 at layer 1."""
        side = 112 >> layer
        if features.shape[2:] == (side, side):
            return features
        # MPS pools adaptively only between sizes that divide evenly.
        where = "cpu" if features.is_mps else features.device
        return adaptive_avg_pool2d(features.to(where), side).to(features.device)

    def embed_features(self, features: Tensor, layer: int = 1) -> Tensor:
        """Unit embeddings, N×D, of the output of `layer`. Gradients flow back to `features`."""
        last = self.trunk.finish(self.pool_to_native_size(features, layer), after=layer)
        return normalize(attention_pool(self._pool, last.to(self.dtype)).float(), dim=1)

    @torch.no_grad()
    def embed_images(self, images: Tensor) -> Tensor:
        """Unit embeddings, N×D, of images of any size, by the route that mining takes."""
        check_images(images)
        return torch.cat([self.embed_features(self.features(part)) for part in in_chunks(images)])


def load_clip(
    name: str = "RN50",
    weights: str | Path | None = None,
    device: str | torch.device = "auto",
    precision: str = "auto",
) -> Clip:
    """OpenAI's CLIP `name`, downloaded once, or read from the local file `weights`."""
    if name not in CLIP_BACKBONES:
        raise unknown("CLIP model (a local file goes in `weights=`)", name, CLIP_BACKBONES)
    chosen = choose_device(device)
    dtype = mining_dtype(chosen, precision)
    return Clip(load_open_clip(name, find_weights(name, weights)), chosen, dtype)
