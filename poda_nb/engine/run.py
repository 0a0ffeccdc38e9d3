"""One run: a source model, then its adaptation. Every stage comes from the store if it is there."""

import time
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from poda_nb.adapt.loop import train
from poda_nb.adapt.schedule import Schedule
from poda_nb.distributed import process_count
from poda_nb.errors import InputError
from poda_nb.experiments.feeding import batches_for
from poda_nb.experiments.methods import SEES_TARGET_IMAGES, prepare_method
from poda_nb.experiments.store import Entry, Key, StoredCheckpoints
from poda_nb.experiments.style_bank import mined_images, mined_styles
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.text import tokenise
from poda_nb.seeding import derive_seed
from poda_nb.settings.profiles import make_settings
from poda_nb.styles.mining import Styles


class Run(Workbench):
    """`Run(profile="laptop", dataset="camvid", seed=1)`: a profile and any changes to it."""

    def __init__(self, profile: str = "laptop", **changes: Any) -> None:
        super().__init__(make_settings(profile, **changes))
        self._changes = {"profile": profile, **changes}
        typed = [self.settings.prompt] if "prompt" in changes else []
        for prompt in (*typed, *self.settings.more_prompts, *self.settings.class_prompts):
            tokenise(prompt)  # refuses a long prompt before any training

    def but(self, **changes: Any) -> "Run":
        """This run with some settings changed. The two share every stage that they can."""
        return Run(**(self._changes | changes))

    def styles(self, layer: int = 1) -> Styles:
        return mined_styles(self, layer)

    def style_images(self) -> Tensor:
        """The crop that each of `styles()` was mined from."""
        return mined_images(self)

    def model(self) -> Any:
        """The trained segmenter, detector or classifier, in evaluation mode."""
        state = dict(self.trained().tensors)
        del state["losses"]
        with torch.random.fork_rng([]):
            return self.new_network().load_learned_state(state)

    def losses(self) -> Tensor:
        """The loss at each step of this run's last training stage."""
        return self.trained().tensors["losses"]

    def trained(self) -> Entry:
        return self.store.get_or_make_together(self.model_key, self._train)

    @cached_property
    def model_key(self) -> Key:
        shared_by = {"processes": process_count()} if process_count() > 1 else {}
        return Key("model", self._method_inputs() | self.settings.model_settings() | shared_by)

    def earlier(self) -> "Run":
        """The run whose model this one fine-tunes."""
        return Run(**(self.settings.model_dump() | self.settings.earlier_stage()))

    def schedule(self) -> tuple[Schedule, int]:
        """Of this run's last training stage, with its batch size."""
        stage, steps, size, rate = self.settings.training
        shared = ("optimiser", "weight_decay", "trunk_rate_factor", "rate_decay", "warmup_steps")
        options = self.settings.model_dump(include={*shared, "decay_norms"})
        if process_count() > 1 and (size % process_count() or size < 2 * process_count()):
            raise InputError(
                f"{process_count()} processes cannot share a batch of {size}: each needs the same "
                f"number of images, and at least two. Change '{stage}_batch'."
            )
        return Schedule(steps, rate, **options), size

    def _method_inputs(self) -> dict[str, Any]:
        inputs = self.inputs | self.photo_inputs
        if self.settings.start_from != "source-only":
            inputs["earlier_model"] = self.earlier().model_key.hash
        if self.settings.method in SEES_TARGET_IMAGES:
            inputs["target_data"] = self.target_frames.fingerprint
        return inputs

    def _source_model(self) -> Any:
        return self.earlier().model()

    def _train(self) -> Entry:
        settings, (schedule, size) = self.settings, self.schedule()
        checkpoints = StoredCheckpoints(self.store, self.model_key)
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            # Seeds the new head and its dropout. Crops and styles have streams of their own.
            torch.manual_seed(derive_seed("head", settings.seed))
            model = self._source_model() if settings.fine_tunes else self.new_network()
            method, inputs = prepare_method(self, model, self.styles), self._method_inputs()
            started = time.perf_counter()
            losses = train(
                model,
                lambda first: batches_for(
                    self, model, method, inputs, size, range(first, schedule.steps)
                ),
                method.loss,
                schedule,
                f"Training {settings.method}",
                method.teacher,
                checkpoints,
            )
        notes = {
            "classes": model.classes,
            "preprocessing": BACKBONES[settings.backbone].preprocessing | vars(self.sizing),
            "seconds": time.perf_counter() - started,
        }
        return Entry(model.learned_state() | {"losses": losses}, notes)
