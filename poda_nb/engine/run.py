"""One run: a source model, then its adaptation. Every stage comes from the store if it is there."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from poda_nb.config.profiles import profile_values
from poda_nb.config.settings import (
    SHARED_NAMES,
    FrameSettings,
    ModelSettings,
    OptimiserSettings,
    ScoreSettings,
    is_off,
)
from poda_nb.data.check import check_for_use
from poda_nb.data.crops import Crops, RareClasses
from poda_nb.data.split import Split
from poda_nb.distributed import process_count
from poda_nb.engine import feeding
from poda_nb.engine.caching import Cache
from poda_nb.engine.keys import ENGINE_CODE, ENGINE_VERSION, Key, fingerprint
from poda_nb.engine.loop import rate_at, train
from poda_nb.engine.resolve import (
    FILES,
    before,
    fixed_by_files,
    opened,
    resolve,
    setting_names,
)
from poda_nb.engine.resources import Resources
from poda_nb.engine.saved_model import SavedModel, check_is_published
from poda_nb.engine.scored_features import ScoredFeatures
from poda_nb.engine.store import Entry, Store, StoredCheckpoints
from poda_nb.errors import InputError, unknown
from poda_nb.methods import CONTROL, METHODS, style_bank
from poda_nb.methods.context import Training, require_layers
from poda_nb.methods.night_aug import with_night_copies
from poda_nb.methods.poda import PODA, PODA_PLUS
from poda_nb.models.hardware import choose_device, choose_dtype
from poda_nb.models.own_module import WholeTrunk
from poda_nb.seeding import derive_seed
from poda_nb.styles.augment import StyleNoise, no_augment
from poda_nb.styles.mining import Styles
from poda_nb.tasks.network import Batch, Network
from poda_nb.warp.scale_bias import balanced_subset, size_table

# They only choose other settings' defaults, or the hardware.
_OUTSIDE_KEYS = ("profile", "setup", "device", *ScoreSettings.names())
_OF_A_GIVEN_MODEL = {*_OUTSIDE_KEYS, *ModelSettings.names(), *FrameSettings.names()}
_OF_A_GIVEN_MODEL |= {"dataset", "task", "method", "seed"}


class Run(Resources):
    """`Run(profile="laptop", dataset="camvid", seed=1)`: a profile, and any changes to it.

    Besides settings it takes `source`, which is a saved model or your own `nn.Module`;
    `saved_styles`; and `mine_from`, a folder of images to mine in place of the source frames.
    Making a run reads no frames and trains nothing. A setting that it would ignore is refused.
    """

    def __init__(self, profile: str | None = None, **settings: Any) -> None:
        self._resolve(settings if profile is None else settings | {"profile": profile})
        self._refuse_ignored(settings)

    @classmethod
    def offered(cls, settings: Mapping[str, Any]) -> "Run":
        """A run that takes those of the settings that it has a use for."""
        run = cls.__new__(cls)
        run._resolve(settings)
        return run

    def but(self, **changes: Any) -> "Run":
        """This run with some settings changed. The two share every stage that they can."""
        kept = dict(self.given)
        if changes.get("method") in (CONTROL, CONTROL.name):
            kept["live"] = self.settings.views.live  # all else is the same whatever the method
        run = Run.offered(kept | changes)
        run._refuse_ignored(changes)
        return run

    def _resolve(self, asked: Mapping[str, Any]) -> None:
        self.given = opened(asked)
        self.settings, self.method, self.task, self.backbone = resolve(self.given)
        self.dataset = self.given["dataset"]
        self.source = self.given.get("source")
        self.saved_styles = self.given.get("saved_styles")
        self.device = choose_device(self.settings.run.device)
        self.dtype = choose_dtype(self.device, self.settings.model.precision)
        self.files: set[str | Path] = self.given["files"]  # those that it was given by name
        self.store = Store()
        self.method.check(self)
        if self.settings.views.style_noise_db is not None and "style_noise_db" in self.in_effect:
            require_layers(self, 1)
        # The run whose model this one fine-tunes.
        self.earlier: Run | None = None
        if self.settings.fine_tunes:
            self.earlier = Run.offered(before(self.given, self.settings))

    @property
    def stages(self) -> list["Run"]:
        """The runs that lead to this one's model, ending with itself."""
        return [*(self.earlier.stages if self.earlier else ()), self]

    # Which settings count

    @cached_property
    def _idle(self) -> dict[str, str]:
        idle = self.settings.idle() | self.method.idle(self)
        idle |= dict.fromkeys(self.task.lacks, f"the task {self.task.name!r} has no use for it")
        if not self._uses_boxes:
            names = ["box_source", *["objects"] * (not self.method.uses_objects(self))]
            idle |= dict.fromkeys(names, "nothing here uses boxes")
        if self.source is not None and not self.settings.fine_tunes:
            idle |= dict.fromkeys(
                SHARED_NAMES.keys() - _OF_A_GIVEN_MODEL, "the source model is given"
            )
        if not isinstance(self.source, nn.Module):
            idle["source_layers"] = "the source is not a module of your own"
        return idle

    @property
    def in_effect(self) -> dict[str, Any]:
        """The settings that decide this stage, by flat name."""
        return {name: v for name, v in self.settings.flat().items() if name not in self._idle}

    def used_settings(self) -> dict[str, Any]:
        """The settings that decide any stage. Where two stages differ, the last one's stands."""
        return {name: value for run in self.stages for name, value in run.in_effect.items()}

    def uses(self, name: str) -> bool:
        """Whether any stage has a use for that setting or file."""
        if name in FILES:
            return name == "source" or any(run.has_one_style_bank for run in self.stages)
        return name in fixed_by_files(self.given) or name in self.used_settings()

    @property
    def has_one_style_bank(self) -> bool:
        return self.method.mines and not self.settings["class_prompts"]

    def _refuse_ignored(self, asked: Mapping[str, Any]) -> None:
        known = [*setting_names(*(run.method for run in self.stages)), *FILES]
        for name, value in asked.items():
            if name not in known:
                raise unknown("setting", name, known)
            if not (is_off(value) or self.uses(name)):
                unused = f"the method {self.method.name!r} has no use for it"
                reasons = (run._idle[name] for run in self.stages if name in run._idle)
                reason = self._idle.get(name) if name in self.method.idle(self) else None
                raise InputError(
                    f"This run would ignore {name!r}: {reason or next(reasons, unused)}. "
                    "Leave it out."
                )

    # Keys

    @cached_property
    def _data(self) -> dict[str, Any]:
        data = self._machine | {"frames": self.source_frames.fingerprint} | self.method.inputs(self)
        if self.source is not None:
            is_file = isinstance(self.source, SavedModel)
            data["source"] = fingerprint(self.source.weights if is_file else self.source)
        if (targets := self.method.targets(self)) is not None:
            data["targets"] = targets.fingerprint
        if self.has_one_style_bank:
            styles = self.saved_styles
            data["styles"] = (
                fingerprint(styles.by_layer) if styles else self.mined_frames.fingerprint
            )
        return data

    @property
    def _stage_settings(self) -> dict[str, Any]:
        """A setting that is off is left out, so a new one that is off by default changes no key."""
        used = self.in_effect.items()
        return {n: v for n, v in used if n not in _OUTSIDE_KEYS and not is_off(v)}

    @cached_property
    def model_key(self) -> Key:
        parents = [self.earlier.model_key] if self.earlier else []
        # Batch norms see only their own process's images.
        data = self._data | {"processes": process_count()}
        # A warp of the scored frames alone is in the scores' key.
        trains_unwarped = self.settings.stage == "source" and not self.settings.warps
        unused = self.settings.warp.names() if trains_unwarped else ()
        about = {name: v for name, v in self._stage_settings.items() if name not in unused}
        return Key("model", about, parents, data, self._code)

    @cached_property
    def declared_key(self) -> Key:
        """As `model_key`, by declared versions: it needs no data, and outlives a refactoring."""
        own = self.method.version if self.method.name in METHODS else self._code[-1]
        versions = [ENGINE_VERSION, self.task.version, self.backbone.version, own]
        parents = [self.earlier.declared_key] if self.earlier else []
        return Key("model", self._stage_settings, parents, {"data": self.dataset.version}, versions)

    # Stages

    def styles(self, layer: int = 1) -> Styles:
        """The mined styles. For a method that mines none, they are PØDA's."""
        miner = self if self.method.mines else self.but(method=PODA)
        return miner.method.styles(miner, layer)

    def style_images(self) -> Tensor:
        """The crop that each of `styles()` was mined from."""
        return style_bank.mined_images(self if self.method.mines else self.but(method=PODA))

    def style_photo(self) -> Tensor | None:
        """The image that stands in for the prompt, if `photo` is set."""
        return style_bank.photo_of(self) if self.in_effect.get("photo") else None

    def model(self) -> Network:
        """The trained segmenter, detector or classifier, in evaluation mode."""
        state = dict(self.trained().tensors)
        del state["losses"]
        with torch.random.fork_rng([]):
            return self.new_network().load_learned_state(state)

    def module(self) -> nn.Module:
        """A copy of your own module, with its adapted weights."""
        if not isinstance(self.source, nn.Module):
            raise InputError("This run's source is not a module of your own. Use `model()`.")
        model = self.model()
        return (model.trunk if isinstance(model.trunk, WholeTrunk) else model.head).module

    def losses(self) -> Tensor:
        """The loss at each step of this run's last training stage."""
        return self.trained().tensors["losses"]

    def curves(self) -> pd.DataFrame:
        """The `loss` and learning `rate` at each `step` of every training `stage`."""
        rows = [
            (run.method.name, step + 1, loss, rate_at(run.settings, step))
            for run in self.stages
            for step, loss in enumerate(run.losses().tolist())
        ]
        return pd.DataFrame(rows, columns=["stage", "step", "loss", "rate"])

    def trained(self) -> Entry:
        if self.source is not None and not self.settings.fine_tunes:
            return self._train()  # it takes no step, so the store would only hold a copy
        return self.store.get_or_make_together(self.model_key, self._train)

    def plain_training(self) -> Training:
        """This stage without its method."""
        settings, frames = self.settings, self.source_frames
        if self._uses_boxes:
            frames = self.boxed(frames)
        if settings.frames.balanced_share < 1:
            counts = size_table(self.survey(frames).frames())
            kept = balanced_subset(counts, settings.frames.balanced_share)
            frames = replace(frames, frames=tuple(frames.frames[index] for index in kept))
        guide = self.guide if settings.warps else None
        at_night = partial(with_night_copies, guide=guide, exact=settings.views.night_aug_exact)
        loss = at_night if settings.views.night_aug else None
        training = Training(frames, loss or self.task.network.loss, guide)
        if (decibels := self.in_effect.get("style_noise_db")) is not None:
            return training.augmenting(StyleNoise(decibels, self.backbone.rectified))
        return training

    def crops(self, frames: Split) -> Crops:
        """Every way of adapting sees the same crops in the same order, so seeds pair up."""
        settings, rare = self.settings, None
        if self.in_effect.get("rare_classes"):
            survey = self.survey(frames)
            rare = RareClasses(survey.pixels, survey.sizes.prod(1))
        return Crops(
            frames,
            self.in_effect.get("crop"),
            ("adapt" if settings.fine_tunes else "source", settings.run.seed),
            self.sizing,
            self.in_effect.get("jitter", 0.0),
            settings.in_this_stage(settings.views.flips),
            rare,
            stretch=self.in_effect.get("stretch"),
            least_scale=self.in_effect.get("least_scale"),
        )

    def batches(self, model: Network, training: Training, first: int = 0) -> Iterator[Batch]:
        """The batches of this stage, from step `first` on."""
        settings, crops = self.settings, self.crops(training.frames)
        steps, size = range(first, settings.schedule.steps), settings.schedule.batch
        shares = feeding.shares_of(steps, size, settings.optimiser.parts)
        if settings.is_cached:
            return self.cache(model, training).batches(shares, crops.stream)
        return feeding.live_batches(model, training, crops, shares)

    @property
    def cache_key(self) -> Key:
        """The features do not depend on how the head is then trained."""
        unread = {"head", *OptimiserSettings.names(), *self.settings.schedule.names()}
        about = {name: v for name, v in self._stage_settings.items() if name not in unread}
        about["embeds"] = self.task.heads[self.settings.model.head].embeds
        # Any other method is prepared with the earlier stage's model.
        parents = () if self.method.only_restyles else self.model_key.parents
        return Key("features", about, parents, self._data, self._code)

    def cache(self, model: Network, training: Training) -> Cache:
        crops, key = self.crops(training.frames), self.cache_key
        key = replace(key, data={**key.data, "frames": crops.split.fingerprint})
        drawn = crops.side or crops.flip or crops.jitter or crops.rare_classes or training.guide
        if not (drawn or training.class_augments) and training.augment is no_augment:
            # Whole frames with nothing drawn at random: one cache serves every seed and stage.
            unread = {"seed", "method", "pretrain", "start_from", "jitter"}
            about = {name: value for name, value in key.settings.items() if name not in unread}
            key = Key("features", about, (), key.data, [ENGINE_CODE])
            crops = replace(crops, stream=("plain",))
        keeper = self.task.keeper(crops, self.settings, self.survey)
        count = (self.settings.views.copies or 1) * len(crops.split)
        return Cache(model, training, crops, keeper, count, key, self.store)

    def scored_features(self, model: Network, frames: Split) -> ScoredFeatures:
        """For a published, frozen trunk, which is the same whatever its seed, method and head."""
        layers = self.task.layers_read or (model.viewing.last,)
        about: dict[str, Any] = self.settings.model.model_dump(include={"backbone", "dilate"})
        about |= {"viewing": asdict(model.viewing), "layers": layers}
        data = self._machine | {"frames": frames.fingerprint}
        key = Key("features", about, (), data, [ENGINE_CODE])
        return ScoredFeatures(self.store, key, layers, len(frames))

    def _train(self) -> Entry:
        self.check()
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            # Seeds the new head and its dropout. Crops and styles have streams of their own.
            torch.manual_seed(derive_seed("head", self.settings.run.seed))
            model = self.earlier.model() if self.earlier else self.new_network()
            training = self.method.prepare(self, model, self.plain_training())
            started = time.perf_counter()
            losses = train(
                model,
                partial(self.batches, model, training),
                training.loss,
                self.settings,
                training.teacher,
                StoredCheckpoints(self.store, self.model_key),
            )
        kept = training.result or model
        learned = {name: tensor.clone() for name, tensor in kept.learned_state().items()}
        return Entry(learned | {"losses": losses}, {"seconds": time.perf_counter() - started})

    @cached_property
    def notes(self) -> tuple[str, ...]:
        """What `poda-nb data check` says of the data. A folder that it refuses is refused here."""
        return (
            self.earlier.notes if self.earlier else check_for_use(self.dataset, self.source_frames)
        )

    def check(self) -> "Run":
        """Read the data and weights that training needs, so that any fault shows before it."""
        for run in self.stages:
            feeding.check_shares(run.settings)
        _ = self.classes, self.notes
        self.task.check_trainable(self.plain_training().frames)
        _ = self.model_key
        if self.backbone.widths:
            published = self.pretrained
            if isinstance(self.source, SavedModel) and self.method.mines and not self.saved_styles:
                check_is_published(self.source, published, max(self.settings["layers"]))
        return self


def Adaptation(profile: str | None = None, **settings: Any) -> Run:
    """What `poda-nb adapt` runs: a checked `Run` whose method is ours, unless the setup has one."""
    has_own = "method" in profile_values(profile or "laptop", settings.get("setup", ""), "segment")
    run = Run(profile, **({} if has_own else {"method": PODA_PLUS}) | settings)
    _ = run.classes, run.notes, run.dataset[run.dataset.source_train].fingerprint
    return run.check()
