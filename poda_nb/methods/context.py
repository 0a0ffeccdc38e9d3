"""What a method may ask of its run, and what it gives back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import torch
from torch import Tensor

from poda_nb.config.fields import Validated
from poda_nb.config.settings import Settings, setting
from poda_nb.data.split import Dataset, Split
from poda_nb.data.views import Sizing, Survey, Views
from poda_nb.errors import InputError
from poda_nb.models.backbones import Backbone
from poda_nb.models.clip import Clip
from poda_nb.models.heads import Features
from poda_nb.models.trunk import Trunk
from poda_nb.styles.augment import Augment, by_class, in_turn, no_augment
from poda_nb.styles.saved_styles import SavedStyles
from poda_nb.tasks import Task
from poda_nb.tasks.network import Batch, Guide, Network

Loss = Callable[[Any, Batch], Tensor]  # from the model and a batch
Tensors = dict[str, Tensor]


class TargetOptions(Validated):
    target_split: str | None = setting(None, "The unlabelled images; none is the tuning split")


@dataclass(frozen=True)
class Training:
    """One stage of training. A method changes its frames, its features or its loss."""

    frames: Split
    loss: Loss
    guide: Guide | None = None
    augment: Augment = no_augment
    class_augments: tuple[Augment, ...] = ()  # for a classifier, one for each group of classes
    targets: Split | None = None  # unlabelled frames that come with each batch
    teacher: Network | None = None
    result: Network | None = None  # the model that is kept, if not the one that trains

    def augmenting(self, augment: Augment) -> "Training":
        return replace(self, augment=in_turn(self.augment, augment))

    def encode(self, model: Network, views: Views, generator: torch.Generator | None) -> Features:
        augment = self.augment
        if self.class_augments:
            augment = in_turn(augment, by_class(self.class_augments, views.image_classes))
        return model.encode_views(views, generator, augment, self.guide)


class Context(Protocol):
    """The part of `Run` that methods see."""

    settings: Settings
    task: Task
    backbone: Backbone
    dataset: Dataset
    device: torch.device
    dtype: torch.dtype
    saved_styles: SavedStyles | None

    @property
    def layer_count(self) -> int: ...

    @property
    def sizing(self) -> Sizing: ...

    @property
    def classes(self) -> tuple[str, ...]: ...

    @property
    def objects(self) -> tuple[str, ...]: ...

    @property
    def source_frames(self) -> Split: ...

    @property
    def mined_frames(self) -> Split: ...

    @property
    def guide(self) -> Guide | None: ...

    @property
    def clip(self) -> Clip: ...

    def target_frames(self, split: str | None = None) -> Split: ...

    def survey(self, frames: Split) -> Survey: ...

    def frozen_trunk(self) -> Trunk: ...

    def stored(self, stage: str, about: Mapping[str, Any], make: Callable[[], Tensors]) -> Tensors:
        """What `make` gives, made once. `about` holds its settings and its data's fingerprints."""

    def stored_path(self, stage: str, about: Mapping[str, Any]) -> Path: ...


def require_layers(run: Context, deepest: int) -> None:
    if run.layer_count < deepest:
        raise InputError(
            f"This run restyles the features of layer {deepest}, and it finds {run.layer_count} "
            "layers in your module. Name its submodules in order in 'source_layers', as in "
            "'stem+stage1+stage2+stage3'. A detector's layers cannot be reached."
        )
