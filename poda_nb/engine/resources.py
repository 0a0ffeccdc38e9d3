"""What a run works with: its frames, its networks and the store. It is all that a method sees."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import nn

from poda_nb.config.settings import Settings
from poda_nb.data.catalogue import find_split
from poda_nb.data.frames import FileFrame
from poda_nb.data.images import IMAGE_SUFFIXES, list_images
from poda_nb.data.split import Dataset, Split
from poda_nb.data.views import Sizing, Survey
from poda_nb.engine.keys import ENGINE_CODE, METHODS_CODE, Key, fingerprint
from poda_nb.engine.resolve import Given
from poda_nb.engine.saved_model import SavedModel, check_classes
from poda_nb.engine.store import Entry, Store
from poda_nb.errors import InputError
from poda_nb.methods import CONTROL, SOURCE_ONLY, Method
from poda_nb.methods.context import Tensors
from poda_nb.models.backbones import EMBEDDING, Backbone
from poda_nb.models.clip import Clip
from poda_nb.models.hardware import mining_dtype
from poda_nb.models.own_module import layers_of
from poda_nb.models.published import shared_clip, shared_network, shared_trunk
from poda_nb.models.trunk import LayeredTrunk, Trunk
from poda_nb.models.weights import weights_fingerprint
from poda_nb.styles.saved_styles import SavedStyles
from poda_nb.tasks import Task
from poda_nb.tasks.network import Guide, Network, Viewing
from poda_nb.warp.guides import guide_for


class Resources:
    """`Run` fills in the fields. Nothing is read until it is asked for."""

    given: Given
    settings: Settings
    method: Method
    task: Task
    backbone: Backbone
    dataset: Dataset
    source: SavedModel | nn.Module | None
    saved_styles: SavedStyles | None
    device: torch.device
    dtype: torch.dtype
    store: Store

    # Data

    @property
    def _uses_boxes(self) -> bool:
        settings = self.settings
        return (
            self.task.labels == "boxes" or settings.has_warp or settings.frames.balanced_share < 1
        )

    @cached_property
    def source_frames(self) -> Split:
        return self.whole_source.thinned(self.settings.frames.count)

    @property
    def whole_source(self) -> Split:
        annotated = self._uses_boxes and self.settings.frames.box_source == "auto"
        whole = find_split(self.dataset, self.dataset.source_train, "boxes" if annotated else None)
        if self.task.labels == "masks" and "masks" not in whole.labels:
            return self.dataset[self.dataset.source_train]  # VOC's list for boxes has no masks
        return whole

    @cached_property
    def mined_frames(self) -> Split:
        if (folder := self.given.get("mine_from")) is None:
            return self.source_frames
        if not (paths := list_images(Path(folder).expanduser())):
            raise InputError(f"{folder} holds no images to mine ({', '.join(IMAGE_SUFFIXES)}).")
        return Split("images to mine", (), [FileFrame(p.stem, p) for p in paths], labels=())

    def target_frames(self, split: str | None = None) -> Split:
        """Unlabelled target images, for the methods that are allowed some."""
        if (name := split or self.dataset.target_tune) is None:
            raise InputError(
                f"{self.method.name} needs target images, and {self.dataset.name} has none."
            )
        return find_split(self.dataset, name, labels=None)

    def test_frames(self, split: str) -> Split:
        whole = find_split(self.dataset, split, self.task.labels)
        frames = self.task.labelled(whole.thinned(self.settings.scoring.frames), self.classes)
        check_classes(self.classes, frames.classes, split)
        return frames

    @cached_property
    def objects(self) -> tuple[str, ...]:
        """The classes that have boxes."""
        source = self.dataset[self.dataset.source_train]
        return self.task.objects(source, self.settings.frames.objects)

    @cached_property
    def classes(self) -> tuple[str, ...]:
        source = self.dataset[self.dataset.source_train]
        classes = self.task.classes(source, self.settings.frames.objects)
        if isinstance(self.source, SavedModel):
            check_classes(self.source.card.classes, classes, self.dataset.name)
        return classes

    @property
    def sizing(self) -> Sizing:
        return self.task.sizing(self.settings.frames.scale, self.settings.frames.short_side)

    def boxed(self, frames: Split) -> Split:
        return self.task.boxed(frames, self.objects, self.settings.frames.box_source == "masks")

    def survey(self, frames: Split) -> Survey:
        key = Key("features", {"survey": True}, (), {"frames": frames.fingerprint}, [ENGINE_CODE])
        return Survey(**self.store.get_or_make(key, lambda: Entry(vars(Survey.of(frames)))).tensors)

    def source_objects(self) -> Survey:
        """The survey of the source frames with their boxes."""
        return self.survey(self.boxed(self.source_frames))

    @cached_property
    def guide(self) -> Guide | None:
        """What gives each batch its warp."""
        if self.settings.warp.prior == "none":
            return None
        return guide_for(self.settings.warp, self.source_objects, self.task.uses_vanishing_points)

    # Networks

    @property
    def weights_file(self) -> Path:
        return self.backbone.find_weights()

    @property
    def clip(self) -> Clip:
        dtype = mining_dtype(self.device, self.settings.model.precision)
        return shared_clip(self.backbone, self.device, dtype)

    @property
    def pretrained(self) -> nn.Module:
        """The backbone as published."""
        return self.backbone.image_tower(shared_network(self.backbone, self.device))

    @property
    def layer_count(self) -> int:
        """How many layers an augmentation can reach."""
        if not isinstance(self.source, nn.Module):
            return 4
        named = layers_of(self.source, self.settings.model.source_layers)
        return 0 if self.task.labels == "boxes" else len(named)

    def frozen_trunk(self) -> Trunk:
        return shared_trunk(self.backbone, self.device, self.dtype, self.settings.model.dilate)

    def new_network(self) -> Network:
        """The source model if one was given, and else the published backbone with a new head."""
        model, classes = self.settings.model, self.classes
        if isinstance(self.source, SavedModel):
            return self.source.model(self.device, model.precision)
        if self.source is not None:
            layers = layers_of(self.source, model.source_layers)
            trunk, head = self.task.own_parts(
                deepcopy(self.source), self.dtype, layers, len(classes)
            )
            viewing = Viewing(self.sizing, last=EMBEDDING)
            return self.task.network(trunk.to(self.device), head, classes, viewing).eval()
        if model.frozen_layers == 4:
            trunk = self.frozen_trunk()
        else:
            trunk = LayeredTrunk(
                self.backbone, self.pretrained, self.dtype, model.dilate, model.frozen_layers, True
            )
        return self.task.assemble(trunk, model, classes, self.sizing)

    # What a method stores

    @cached_property
    def _code(self) -> list[str]:
        """A plain stage does not depend on the methods' files, so editing one keeps its model."""
        plain = self.method in (SOURCE_ONLY, CONTROL)
        return [ENGINE_CODE] if plain else [ENGINE_CODE, METHODS_CODE, fingerprint(self.method)]

    @cached_property
    def _machine(self) -> dict[str, Any]:
        """The weights and the hardware, which decide every stage."""
        hardware = f"{self.device.type} {self.dtype} {self.settings.model.precision}"
        weights = weights_fingerprint(self.weights_file) if self.backbone.widths else None
        return {"weights": weights, "hardware": hardware}

    def _method_key(self, stage: str, about: Mapping[str, Any]) -> Key:
        return Key(stage, {**about, "backbone": self.backbone.name}, (), self._machine, self._code)

    def stored(self, stage: str, about: Mapping[str, Any], make: Callable[[], Tensors]) -> Tensors:
        return self.store.get_or_make(self._method_key(stage, about), lambda: Entry(make())).tensors

    def stored_path(self, stage: str, about: Mapping[str, Any]) -> Path:
        return self.store.path(self._method_key(stage, about))
