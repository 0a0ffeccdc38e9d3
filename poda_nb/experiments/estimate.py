"""How long a graph's stages would take here, from timing a miniature of each kind of stage.

A miniature is the real run with a few frames and steps, in a store that is then thrown away.
"""

from collections.abc import Callable, Hashable
from copy import copy
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from poda_nb.engine.keys import Key, digest
from poda_nb.engine.run import Run
from poda_nb.engine.store import Entry, Store
from poda_nb.errors import InputError
from poda_nb.experiments.graph import Stage, shared_features, style_blocks
from poda_nb.experiments.scoring import score_all
from poda_nb.methods import CONTROL, SOURCE_ONLY

# Once timing has taken this long, a kind of stage that has not been timed is of unknown length.
BUDGET_SECONDS = 90.0
_FRAMES = 4
_SEEDS_PER_KIND = 5
_CACHED_STEPS, _LIVE_STEPS, _MINING_STEPS = 20, 2, 4

# The settings that decide the cost of one frame or step. Runs that agree in them share a timing.
_NETWORK = ("task", "backbone", "head", "dilate", "precision", "resolutions", "scale", "short_side")
_TRAINING = (*_NETWORK, "frozen_layers", "crop", "points", "night_aug", "mic")
_MINING = ("backbone", "precision", "mining_crop", "pool_first")

Timing = tuple[float, ...]


class _NotStored(Exception):
    pass


class _ReadOnlyStore(Store):
    def get_or_make(self, key: Key, make: Callable[[], Entry]) -> Entry:
        if (entry := self.get(key)) is None:
            raise _NotStored
        return entry


def _has_styles(run: Run, layer: int) -> bool:
    reader = copy(run)
    reader.store = _ReadOnlyStore()
    try:
        reader.styles(layer)
    except _NotStored:
        return False
    return True


def _seconds(work: Callable[[], object]) -> float:
    started = perf_counter()
    work()
    return perf_counter() - started


def _kind(run: Run, names: tuple[str, ...], *more: object) -> str:
    settings = run.settings.flat()
    return digest([*more, *(settings.get(name) for name in names)])


def is_timed_whole(stage: Stage) -> bool:
    """False if its method has steps of its own outside the graph's stages, as CLIPstyler has."""
    if stage.kind != "train":
        return True
    own = (name for group in stage.run.method.own_options for name in group.names())
    return not (any(name.endswith("_steps") for name in own) or _mines_by_class(stage.run))


def _mines_by_class(run: Run) -> bool:
    return run.method.mines and not run.has_one_style_bank


class Estimator:
    """Give it a graph's stages in order: what one of them would store, a later one gets free."""

    def __init__(self, folder: Path) -> None:
        self._store = Store(folder)
        self._timings: dict[str, Timing] = {}
        self._spent = 0.0
        self._made: set[Hashable] = set()
        self._steps_mined: dict[Hashable, int] = {}

    def seconds(self, stage: Stage) -> float | None:
        """What one process would take, or None if that is not known."""
        if stage.kind in ("read", "cache"):  # a cache is counted with the model that reads it
            return 0.0
        try:
            of_kind = {"mine": self._mining, "train": self._training, "score": self._scoring}
            return of_kind[stage.kind](stage)
        except (TimeoutError, InputError):
            return None

    def _timed(self, kind: str, time: Callable[[], Timing]) -> Timing:
        if kind not in self._timings:
            if self._spent >= BUDGET_SECONDS:
                raise TimeoutError
            self._spent += _seconds(lambda: self._timings.update({kind: time()}))
        return self._timings[kind]

    def _new_seed(self) -> int:
        """No two kinds share a seed, so that none finds another's models in the store."""
        return _SEEDS_PER_KIND * len(self._timings)

    def _miniature(self, run: Run, **changes: Any) -> Run:
        small = {"frames": _FRAMES, "test_frames": _FRAMES, "source_steps": 0, "adapt_steps": 0}
        small |= {"balanced_share": 1, "seed": self._new_seed()}
        made = Run.offered({**run.given, "start_from": SOURCE_ONLY, **small, **changes})
        for stage in made.stages:
            stage.store = self._store
        return made

    def _is_first(self, *things: Hashable) -> bool:
        is_first = not (things and self._made.issuperset(things))
        self._made.update(things)
        return is_first

    def _mining(self, stage: Stage) -> float:
        run, settings = stage.run, stage.run.settings
        steps, size = settings["mining_steps"], settings["mining_batch"]
        blocks = style_blocks(run, stage.layer)
        done = [self._steps_mined.get(block, -1) for block in blocks]
        self._steps_mined |= dict.fromkeys(blocks, steps)
        if _has_styles(run, stage.layer):
            return 0.0
        kind = _kind(run, _MINING, stage.layer)
        to_start, per_step = self._timed(kind, partial(self._time_mining, run, stage.layer))
        seconds = 0.0
        for (_, number), earlier in zip(blocks, done):
            if earlier != steps:
                left = steps - earlier if 0 <= earlier < steps else steps
                images = min(size, len(run.mined_frames) - number * size)
                seconds += images * (to_start + left * per_step)
        return seconds * (1 + len(settings["more_prompts"]))

    def _time_mining(self, run: Run, layer: int) -> Timing:
        """For one image: the seconds to start, and those of a step."""
        size = run.settings["mining_batch"]
        size = min(size, len(run.mined_frames), _FRAMES if run.device.type == "cpu" else size)
        fixed = {"frames": size, "styles": size, "mining_batch": size, "more_prompts": ()}

        def mine(steps: int) -> float:
            small = self._miniature(run, **fixed, mining_steps=steps)
            return _seconds(partial(small.styles, layer)) / size

        # The first call loads CLIP. Each later one goes on from the steps before it, which are
        # even, since two steps may share a gradient.
        _, one, more = mine(2), mine(4), mine(6 + _MINING_STEPS)
        per_step = max(0.0, more - one) / _MINING_STEPS
        return max(0.0, one - 2 * per_step), per_step

    def _training(self, stage: Stage) -> float:
        run, settings = stage.run, stage.run.settings
        if not settings.schedule.steps:
            return 0.0
        # An augmentation adds little to a step, so the control stands for the methods that are one.
        method = CONTROL if run.method.cacheable and run.method.adapts else run.method
        own = "" if method.cacheable else method.name
        kind = _kind(run, _TRAINING, own, settings.is_cached, settings.schedule.batch)
        if method is CONTROL:
            run = run.but(method=CONTROL)
        per_view, per_step = self._timed(kind, partial(self._time_training, run))
        views = (settings.views.copies or 0) * len(stage.run.source_frames)
        is_plain = stage.run.method in (SOURCE_ONLY, CONTROL)
        own_cache = [stage.run.cache_key.hash] if settings.is_cached else []
        caches = self._is_first(*((is_plain and shared_features(run)) or own_cache))
        return settings.schedule.steps * per_step + caches * views * per_view

    def _time_training(self, run: Run) -> Timing:
        """The seconds to cache one view, and those of a step."""
        settings, prefix = run.settings, "adapt" if run.settings.fine_tunes else "source"
        steps = _CACHED_STEPS if settings.is_cached else _LIVE_STEPS

        def train(steps: int, **changes: Any) -> float:
            small = self._miniature(run, **{f"{prefix}_steps": steps}, **changes)
            return small.trained().notes["seconds"]

        train(1)  # a network's first passes are slow
        per_step = train(steps) / steps
        if not settings.is_cached:
            return 0.0, per_step
        views = min(2 * _FRAMES, len(run.whole_source))
        return max(0.0, train(1, frames=views, copies=1) - per_step) / views, per_step

    def _scoring(self, stage: Stage) -> float:
        seconds, passes = 0.0, set()
        for trial in stage.job.trials:
            run, (split,) = trial.run, trial.splits
            if self._is_first((trial.recipe, split)):
                shared = shared_features(run, split)
                kind = _kind(run, (*_NETWORK, "test_scale", "dataset"), bool(shared))
                once, per_pass, each = self._timed(kind, partial(self._time_scoring, run, split))
                each += once if shared and self._is_first(*shared) else 0.0
                each += 0.0 if kind in passes else per_pass
                passes.add(kind)
                seconds += len(run.test_frames(split)) * each
        return seconds

    def _time_scoring(self, run: Run, split: str) -> Timing:
        """For one frame: the seconds of the first pass alone, of every pass, and of each model."""
        seeds = (self._new_seed() + number for number in range(_SEEDS_PER_KIND))
        runs = [self._miniature(run, method=SOURCE_ONLY, seed=seed) for seed in seeds]
        for small in runs:
            small.trained()
        frames = len(runs[0].test_frames(split))
        first, later, several = (
            _seconds(partial(score_all, [(small, split) for small in together])) / frames
            for together in (runs[:1], runs[1:2], runs[2:])
        )
        each = max(0.0, several - later) / (len(runs[2:]) - 1)
        return max(0.0, first - later), max(0.0, later - each), each
