"""From training views to features. This is where styles and warps plug in."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import to_dtype

from poda_nb.data.views import Views
from poda_nb.models.heads import Features
from poda_nb.models.network import Network
from poda_nb.models.segmenter import at_two_resolutions
from poda_nb.styles.augment import Augment, StylesByClass, no_augment
from poda_nb.warp.grid import Warp

Guide = Callable[[Views], Warp]


@dataclass(frozen=True)
class Encoding:
    augment: Augment | StylesByClass = no_augment
    guide: Guide | None = None

    def __call__(
        self, model: Network, views: Views, generator: torch.Generator | None = None
    ) -> Features:
        """Without a `generator` nothing is drawn at random, as for a teacher."""
        augment = self.augment
        if isinstance(augment, StylesByClass):
            augment = augment.given(views.image_classes)

        def backbone(images: Tensor) -> dict[int, Tensor]:
            if generator is None:
                return model.trunk(images)
            return model.trunk(images, lambda layer, level: augment(layer, level, generator))

        def levels_of(part: Views) -> dict[int, Tensor]:
            images = part.images.to(model.trunk.device, non_blocking=part.images.is_pinned())
            if self.guide is None:
                return backbone(images)
            return self.guide(part).around(backbone)(to_dtype(images, torch.float32, scale=True))

        with model.autocast():
            if model.viewing.resolutions == "single":
                return Features(levels_of(views))
            return at_two_resolutions(views, levels_of, model.viewing.resolutions, generator)
