"""What every stage of a run needs: its data, its hardware, its backbone and the store."""

import hashlib
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torchvision.transforms.v2.functional import resize

from poda_nb.adapt.tasks import TASKS, labelled_for
from poda_nb.data.catalogue import find_split, open_dataset
from poda_nb.data.crops import Crops
from poda_nb.data.images import read_image
from poda_nb.data.objects import for_detection, object_classes, with_boxes
from poda_nb.data.sizing import Sizing
from poda_nb.data.split import Split
from poda_nb.data.survey import Survey
from poda_nb.errors import InputError
from poda_nb.experiments.store import Entry, Key, Store
from poda_nb.models.assembly import assemble, sizing_for
from poda_nb.models.clip import Clip
from poda_nb.models.hardware import choose_device, choose_dtype, mining_dtype
from poda_nb.models.imagenet_weights import find_imagenet_weights, load_imagenet_backbone
from poda_nb.models.model_card import Architecture
from poda_nb.models.trunk import Trunk
from poda_nb.models.weights import find_weights, load_open_clip, weights_fingerprint
from poda_nb.settings.fields import CLIP_BACKBONES, PROMPTED
from poda_nb.settings.recipe import Settings
from poda_nb.warp.scale_bias import balanced_subset, size_table


@lru_cache(maxsize=1)
def _shared_clip(
    name: str, file: Path, fingerprint: str, device: torch.device, dtype: torch.dtype
) -> Clip:
    return Clip(load_open_clip(name, file), device, dtype)


@lru_cache(maxsize=1)
def _shared_imagenet(name: str, file: Path, fingerprint: str, device: torch.device) -> nn.Module:
    return load_imagenet_backbone(name, file).to(device)


@lru_cache(maxsize=2)
def _shared_trunk(network: nn.Module, dtype: torch.dtype, dilate: bool, name: str) -> Trunk:
    return Trunk(network, dtype, dilate, backbone=name).eval()


def forget_loaded_weights() -> None:
    for shared in (_shared_clip, _shared_imagenet, _shared_trunk):
        shared.cache_clear()


class Workbench:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store()
        self.dataset = open_dataset(settings.dataset)
        self.device = choose_device(settings.device)
        self.dtype = choose_dtype(self.device, settings.precision)

    @cached_property
    def source_frames(self) -> Split:
        settings = self.settings
        wants_boxes = (
            settings.task == "detect" or settings.warps
        ) and settings.box_source == "auto"
        whole = find_split(
            self.dataset, self.dataset.source_train, "boxes" if wants_boxes else None
        )
        if settings.task == "segment" and "masks" not in whole.labels:
            whole = self.dataset[self.dataset.source_train]  # VOC's list for boxes has no masks
        return whole.thinned(settings.frames)

    @cached_property
    def objects(self) -> tuple[str, ...]:
        """The classes that have boxes. Signs guide a warp, but are not detected."""
        source = self.dataset[self.dataset.source_train]
        return object_classes(source, self.settings.objects, signs=self.settings.task != "detect")

    @property
    def classes(self) -> tuple[str, ...]:
        if self.settings.task == "detect":
            return self.objects
        return labelled_for(self.settings.task, self.dataset[self.dataset.source_train], ()).classes

    def boxed(self, frames: Split) -> Split:
        add = for_detection if self.settings.task == "detect" else with_boxes
        return add(frames, self.objects, self.settings.box_source == "masks")

    def survey(self, frames: Split) -> Survey:
        key = Key("features", {"survey": frames.fingerprint})
        return Survey(**self.store.get_or_make(key, lambda: Entry(vars(Survey.of(frames)))).tensors)

    @cached_property
    def source_objects(self) -> Survey:
        """The survey of the source frames with their boxes."""
        return self.survey(self.boxed(self.source_frames))

    def for_training(self, frames: Split) -> Split:
        """`frames`, with boxes if they are needed, and undersampled if that is asked for."""
        settings = self.settings
        if settings.task == "detect" or settings.warps or settings.balanced_share < 1:
            frames = self.boxed(frames)
        if settings.balanced_share == 1:
            return frames
        counts = size_table(self.survey(frames).frames())
        kept = balanced_subset(counts, settings.balanced_share)
        return replace(frames, frames=tuple(frames.frames[index] for index in kept))

    @cached_property
    def target_frames(self) -> Split:
        """Unlabelled target images, for the methods that are allowed some."""
        chosen = self.settings.target_split if self.settings.method == "self-training" else None
        if (name := chosen or self.dataset.target_tune) is None:
            raise InputError(
                f"{self.settings.method} needs target images, and {self.dataset.name} has none."
            )
        return find_split(self.dataset, name, labels=None)

    @cached_property
    def photo(self) -> Tensor | None:
        """The image that stands in for the prompt."""
        chosen = self.settings.photo
        if chosen is None or self.settings.method not in PROMPTED:
            return None
        if chosen == "target":
            crops = Crops(self.target_frames, self.settings.mining_crop, ("mining",), self.sizing)
            return crops[self.settings.style_draw % len(self.target_frames)].images[0]
        image = read_image(Path(chosen).expanduser())
        return resize(image, list(Sizing(short_side=self.settings.mining_crop).of(image.shape[1:])))

    @cached_property
    def photo_inputs(self) -> dict[str, str]:
        if self.photo is None:
            return {}
        return {"photo_pixels": hashlib.sha256(self.photo.numpy().tobytes()).hexdigest()}

    def test_frames(self, split: str) -> Split:
        task = self.settings.task
        whole = find_split(self.dataset, split, TASKS[task].labels)
        if task == "classify" and whole.classes != self.classes:
            raise InputError(f"{split} does not have the classes of {self.dataset.name}.")
        return labelled_for(task, whole.thinned(self.settings.test_frames), self.classes)

    @property
    def weights_file(self) -> Path:
        name = self.settings.backbone
        return find_weights(name) if name in CLIP_BACKBONES else find_imagenet_weights(name)

    @property
    def clip(self) -> Clip:
        if self.settings.backbone not in CLIP_BACKBONES:
            raise InputError(
                f"Styles need one of CLIP's backbones, not {self.settings.backbone!r}."
            )
        name, file = self.settings.backbone, self.weights_file
        dtype = mining_dtype(self.device, self.settings.precision)
        return _shared_clip(name, file, weights_fingerprint(file), self.device, dtype)

    @property
    def pretrained(self) -> nn.Module:
        """The backbone as published."""
        name, file = self.settings.backbone, self.weights_file
        if name in CLIP_BACKBONES:
            return self.clip.model.visual
        return _shared_imagenet(name, file, weights_fingerprint(file), self.device)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """What decides every stage, besides the settings."""
        return {
            "data": self.source_frames.fingerprint,
            "weights": weights_fingerprint(self.weights_file),
            "hardware": f"{self.device.type} {self.dtype} {self.settings.precision}",
        }

    @property
    def architecture(self) -> Architecture:
        return Architecture(**self.settings.model_dump(include={*Architecture.model_fields}))

    @property
    def sizing(self) -> Sizing:
        return sizing_for(self.settings.task, self.settings.scale, self.settings.short_side)

    def frozen_trunk(self) -> Trunk:
        name, dilate = self.settings.backbone, self.settings.dilate
        if name in CLIP_BACKBONES and self.dtype == self.clip.dtype and not dilate:
            return self.clip.trunk
        return _shared_trunk(self.pretrained, self.dtype, dilate, name)

    def new_network(self) -> Any:
        built = self.architecture
        if built.frozen_layers == 4:
            trunk = self.frozen_trunk()
        else:
            trunk = Trunk(
                self.pretrained, self.dtype, built.dilate, built.frozen_layers, built.backbone
            )
        return assemble(trunk, built, self.classes, self.sizing)
