"""What every stage of a run needs: its data, its hardware, CLIP and the store."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch

from poda_nb.data.catalogue import find_split, open_dataset
from poda_nb.data.split import Split
from poda_nb.errors import InputError
from poda_nb.experiments.store import Store
from poda_nb.models.clip import Clip
from poda_nb.models.hardware import choose_device, choose_dtype, mining_dtype
from poda_nb.models.segmenter import Segmenter
from poda_nb.models.trunk import Trunk
from poda_nb.models.weights import find_weights, load_open_clip, weights_fingerprint
from poda_nb.settings.recipe import Settings


@lru_cache(maxsize=1)
def _shared_clip(
    name: str, file: Path, fingerprint: str, device: torch.device, dtype: torch.dtype
) -> Clip:
    return Clip(load_open_clip(name, file), device, dtype)


@lru_cache(maxsize=2)
def _shared_trunk(clip: Clip, dtype: torch.dtype, dilate: bool) -> Trunk:
    if dtype == clip.dtype and not dilate:
        return clip.trunk
    return Trunk(clip.model.visual, dtype, dilate)


class Workbench:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.store = Store()
        self.dataset = open_dataset(settings.dataset)
        self.device = choose_device(settings.device)
        self.dtype = choose_dtype(self.device, settings.precision)

    @cached_property
    def source_frames(self) -> Split:
        return self.dataset[self.dataset.source_train].thinned(self.settings.frames)

    @property
    def target_frames(self) -> Split:
        """Unlabelled target images, for the baselines that are allowed some."""
        if self.dataset.target_tune is None:
            raise InputError(
                f"{self.settings.method} needs target images, and {self.dataset.name} has none."
            )
        return find_split(self.dataset, self.dataset.target_tune)

    def test_frames(self, split: str) -> Split:
        return find_split(self.dataset, split).thinned(self.settings.test_frames)

    @property
    def clip(self) -> Clip:
        name = self.settings.backbone
        file = find_weights(name)
        dtype = mining_dtype(self.device, self.settings.precision)
        return _shared_clip(name, file, weights_fingerprint(file), self.device, dtype)

    @cached_property
    def inputs(self) -> dict[str, Any]:
        """What decides every stage, besides the settings."""
        return {
            "data": self.source_frames.fingerprint,
            "weights": weights_fingerprint(find_weights(self.settings.backbone)),
            "hardware": f"{self.device.type} {self.dtype} {self.settings.precision}",
        }

    def new_segmenter(self) -> Segmenter:
        settings, clip = self.settings, self.clip
        if settings.frozen_layers < 4:
            trunk = Trunk(clip.model.visual, self.dtype, settings.dilate, settings.frozen_layers)
        else:
            trunk = _shared_trunk(clip, self.dtype, settings.dilate)
        return Segmenter(trunk, settings.head, self.dataset.classes, settings.scale)
