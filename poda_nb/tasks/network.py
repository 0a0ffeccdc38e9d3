"""A trunk and a head, joined, and the batches that it trains on."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import crop, resize, to_dtype

from poda_nb.data.sample import Colour, Sample
from poda_nb.data.views import Sizing, Views
from poda_nb.errors import InputError
from poda_nb.models.hardware import autocast
from poda_nb.models.heads import Features
from poda_nb.models.trunk import Levels, Trunk
from poda_nb.styles.augment import Augment, no_augment
from poda_nb.warp.grid import Warp

Guide = Callable[[Views], Warp]


@dataclass(frozen=True)
class Viewing:
    """Models with the same trunk and viewing can share a pass over a frame."""

    sizing: Sizing
    resolutions: str = "single"
    last: int = 4  # the deepest level that the head reads


@dataclass(frozen=True)
class Batch:
    features: Features
    views: Views
    step: int = 0
    generator: torch.Generator | None = None  # this batch's own, for the loss to draw from
    target: Views | None = None  # unlabelled, for self-training
    part: int = 0  # of its step, where gradients are accumulated

    @property
    def labels(self) -> Tensor:
        """N×H×W, or N×P×1 beside `features.points`."""
        device = next(iter(self.features.levels.values())).device
        return self.views.labels.to(device, non_blocking=self.views.labels.is_pinned())


@dataclass(frozen=True)
class Outputs:
    """What `predict` writes for one frame."""

    rows: list[list[Any]] = field(default_factory=list)
    overlay: Tensor | None = None
    mask: Tensor | None = None


class Network(nn.Module):
    """Each task's network adds its loss and its predictions. Several may share a frozen trunk."""

    def __init__(
        self, trunk: Trunk, head: nn.Module, classes: tuple[str, ...], viewing: Viewing
    ) -> None:
        super().__init__()
        self.trunk = trunk
        self.head: Any = head.to(trunk.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.classes = classes
        self.viewing = viewing

    def loss(self, batch: Batch) -> Tensor:
        raise NotImplementedError

    def predict(self, images: Tensor) -> Any:
        raise NotImplementedError

    def observe(self, features: Features, sample: Sample) -> Any:
        """What scoring notes of one frame. The notes of several frames are joined with +."""
        raise NotImplementedError

    def outputs(self, image: Tensor, colours: Sequence[Colour]) -> Outputs:
        raise NotImplementedError

    def autocast(self) -> torch.autocast:
        return autocast(self.trunk.device, self.trunk.dtype)

    def at_scale(self, factor: float | None) -> Self:
        """The same weights, seeing images at `factor` times their usual size."""
        other = copy(self)
        other.viewing = replace(self.viewing, sizing=self.viewing.sizing.enlarged(factor))
        return other

    def resize(self, images: Tensor) -> Tensor:
        """Images as the trunk should see them."""
        top, left, size = self.viewing.sizing.window(images.shape[2:])
        return resize(crop(images, top, left, *size), list(self.viewing.sizing.of(size)))

    def encode(self, images: Tensor, last: int | None = None) -> Features:
        with self.autocast():
            return Features(self.trunk(self.resize(images), last=last or self.viewing.last))

    def encode_views(
        self,
        views: Views,
        generator: torch.Generator | None = None,
        augment: Augment = no_augment,
        guide: Guide | None = None,
    ) -> Features:
        """Training views' features. This is where styles and warps plug in.

        Without a `generator` nothing is drawn at random, as for a teacher.
        """

        def restyle(layer: int, level: Tensor) -> Tensor:
            changed = level if generator is None else augment(layer, level, generator)
            if not isinstance(changed, Tensor) or changed.shape != level.shape:
                found = tuple(changed.shape) if isinstance(changed, Tensor) else changed
                raise InputError(
                    f"An augmentation must return features of the shape that it was given. At "
                    f"layer {layer} it was given {tuple(level.shape)}, and returned {found}."
                )
            return changed

        def backbone(images: Tensor) -> Levels:
            return self.trunk(images, restyle, self.viewing.last)

        def levels_of(part: Views) -> Levels:
            images = part.images.to(self.trunk.device, non_blocking=part.images.is_pinned())
            if guide is None:
                return backbone(images)
            return guide(part).around(backbone)(to_dtype(images, torch.float32, scale=True))

        with self.autocast():
            return self.features_of(views, levels_of, generator)

    def features_of(
        self, views: Views, levels_of: Callable[[Views], Levels], generator: torch.Generator | None
    ) -> Features:
        return Features(levels_of(views))

    def learned_state(self) -> dict[str, Tensor]:
        """Every tensor that training changes. The rest are the backbone's own."""
        frozen = ("trunk.pool.", *(f"trunk.layers.{n}." for n in range(self.trunk.frozen_layers)))
        return {name: t for name, t in self.state_dict().items() if not name.startswith(frozen)}

    def load_learned_state(self, state: dict[str, Tensor]) -> Self:
        """Load `learned_state()`, which must be complete, and switch to evaluation mode."""
        if odd := sorted(self.learned_state().keys() ^ state.keys()):
            raise RuntimeError(f"The learned state lacks, or should not have: {', '.join(odd)}.")
        self.load_state_dict(state, strict=False)
        return self.eval()
