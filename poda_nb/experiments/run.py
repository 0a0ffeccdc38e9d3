"""One run of Algorithm 2. Every stage comes from the store if it is there."""

import time
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from poda_nb.adapt.batches import (
    Batch,
    build_cache,
    cached_batches,
    cached_crop_bytes,
    live_batches,
)
from poda_nb.adapt.loop import Schedule, train
from poda_nb.data.crops import Crops
from poda_nb.experiments.feature_cache import feature_cache
from poda_nb.experiments.methods import SEES_TARGET_IMAGES, Method, prepare_method
from poda_nb.experiments.store import Entry, Key
from poda_nb.experiments.style_bank import mined_images, mined_styles
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.segmenter import Segmenter
from poda_nb.models.text import tokenise
from poda_nb.models.trunk import PREPROCESSING
from poda_nb.seeding import derive_seed
from poda_nb.settings.profiles import make_settings
from poda_nb.settings.recipe import CropSettings, FrameSettings, TrunkSettings
from poda_nb.styles.mining import Styles


class Run(Workbench):
    """`Run(profile="laptop", dataset="camvid", seed=1)`: a profile and any changes to it."""

    def __init__(self, profile: str = "laptop", **changes: Any) -> None:
        super().__init__(make_settings(profile, **changes))
        self._changes = {"profile": profile, **changes}
        if "prompt" in changes:
            tokenise(self.settings.prompt)  # refuses a long prompt before any training

    def but(self, **changes: Any) -> "Run":
        """This run with some settings changed. The two share every stage that they can."""
        return Run(**(self._changes | changes))

    def styles(self, layer: int = 1) -> Styles:
        return mined_styles(self, layer)

    def style_images(self) -> Tensor:
        """The crop that each of `styles()` was mined from."""
        return mined_images(self)

    def model(self) -> Segmenter:
        """The trained model, in evaluation mode."""
        state = dict(self.trained().tensors)
        del state["losses"]
        with torch.random.fork_rng([]):
            return self.new_segmenter().load_learned_state(state)

    def losses(self) -> Tensor:
        """The loss at each step of this run's last training stage."""
        return self.trained().tensors["losses"]

    def trained(self) -> Entry:
        return self.store.get_or_make(self.model_key, self._train)

    @cached_property
    def model_key(self) -> Key:
        return Key("model", self._method_inputs() | self.settings.model_settings())

    def _method_inputs(self) -> dict[str, Any]:
        inputs = dict(self.inputs)
        if self.settings.method in SEES_TARGET_IMAGES:
            inputs["target_data"] = self.target_frames.fingerprint
        return inputs

    def _source_model(self) -> Segmenter:
        return self.but(method="source-only").model()

    def _prepare_method(self, model: Segmenter) -> Method:
        return prepare_method(self, model)

    def _train(self) -> Entry:
        settings = self.settings
        fine_tuning = settings.method != "source-only" and settings.pretrain
        steps, size, rate = (
            (settings.adapt_steps, settings.adapt_batch, settings.adapt_rate)
            if fine_tuning
            else (settings.source_steps, settings.source_batch, settings.source_rate)
        )
        schedule = Schedule(
            steps, rate, settings.optimiser, settings.weight_decay, settings.trunk_rate_factor
        )
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            # Seeds the new head and its dropout. Crops and styles have streams of their own.
            torch.manual_seed(derive_seed("head", settings.seed))
            model = self._source_model() if fine_tuning else self.new_segmenter()
            method = self._prepare_method(model)
            started = time.perf_counter()
            batches = self._batches(model, method, steps, size)
            losses = train(model, batches, method.loss, schedule, f"Training {settings.method}")
        notes = {
            "classes": model.classes,
            "preprocessing": PREPROCESSING | {"scale": settings.scale},
            "seconds": time.perf_counter() - started,
        }
        return Entry(model.learned_state() | {"losses": losses}, notes)

    def _batches(self, model: Segmenter, method: Method, steps: int, size: int) -> Iterable[Batch]:
        """Every way of adapting sees the same crops in the same order, so seeds pair up."""
        settings = self.settings
        is_source = settings.method == "source-only"
        stream = ("source" if is_source else "adapt", settings.seed)
        jitter = settings.jitter if is_source else 0.0
        crops = Crops(method.frames, settings.crop, stream, settings.scale, jitter, flip=is_source)
        if settings.copies is None:
            return live_batches(model.trunk, crops, method.augment, steps * size, size)

        count = settings.copies * len(method.frames)
        decided_by = self._method_inputs() | settings.method_settings()
        decided_by |= settings.only(TrunkSettings, FrameSettings, CropSettings)
        decided_by |= {"seed": settings.seed, "jitter": jitter}
        if is_source:
            decided_by["style_noise_db"] = settings.style_noise_db
        cache = feature_cache(
            self.store,
            Key("features", decided_by),
            lambda first, stop: build_cache(
                model.trunk, crops, method.augment, stop, settings.points, first
            ),
            count,
            cached_crop_bytes(settings.crop, settings.points, settings.dilate, self.dtype),
        )
        return cached_batches(cache, steps, size, stream, self.device)
