"""The stages that some experiments still need, as one graph in which a shared stage is one node."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from math import prod
from typing import Any, Literal

import pandas as pd
import torch

from poda_nb.config.settings import SHARED_NAMES
from poda_nb.data.split import Dataset, Split
from poda_nb.distributed import from_every_process, process_count
from poda_nb.engine.caching import Cache, make_together
from poda_nb.engine.keys import Key, digest
from poda_nb.engine.resolve import dataset_of
from poda_nb.engine.run import Run
from poda_nb.experiments.measuring import FrameMarks, measure
from poda_nb.experiments.scoring import scores_key, with_frames
from poda_nb.experiments.trial import Trial
from poda_nb.methods import CONTROL, Method
from poda_nb.methods.style_bank import MiningOptions, style_crops, style_places

# The settings that decide a run's frames and how the published trunk sees them.
_SEEN_BY = ("dataset", "task", "backbone", "precision", "scale", "short_side")
# Caches are made together up to this many pixels in all, so that they stay in the store until used.
_PIXELS_TOGETHER = 2**27


@dataclass(frozen=True)
class Job:
    """Trials to measure under an experiment's name, by those metrics or else by all."""

    name: str
    trials: Sequence[Trial]
    metrics: Sequence[str] = ()


@dataclass(frozen=True)
class Stage:
    """To `read` is to turn scores that are stored already into rows."""

    kind: Literal["mine", "cache", "train", "score", "read"]
    job: Job  # the experiment that needs it first, with only the trials that it is made from
    depth: int = -1  # which of the trial's runs it mines for or trains
    layer: int = 0  # where it mines
    after: frozenset[int] = frozenset()  # the numbers of the stages that must come first

    @property
    def run(self) -> Run:
        return self.job.trials[0].run.stages[self.depth]

    def portable(self) -> "Stage":
        return replace(self, job=portable(self.job))


# Each stage by its number, in the order in which to take them.
Graph = Mapping[int, Stage]


def portable(job: Job) -> Job:
    """With data sets and methods by their names, for a process that has its own."""

    def name_of(value: Any) -> Any:
        return value.name if isinstance(value, Dataset | Method) else value

    def named(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: name_of(value) for name, value in settings.items()}

    trials = [
        Trial(name_of(t.method), t.splits, named(t.changes), named(t.common)) for t in job.trials
    ]
    return replace(job, trials=trials)


class Maker:
    """Makes stages in this process. It reads each set of frames for its fingerprint only once."""

    def __init__(self) -> None:
        self.marks = FrameMarks()
        self._sources: dict[object, Split] = {}
        self._dataset = cache(dataset_of)

    def _opened(self, trial: Trial) -> Trial:
        if not isinstance(name := trial.common["dataset"], str):
            return trial
        return replace(trial, common={**trial.common, "dataset": self._dataset(name)})

    def _sharing_frames(self, trials: Sequence[Trial]) -> list[Trial]:
        trials = [*map(self._opened, trials)]
        for run in (run for trial in trials for run in trial.run.stages):
            whole = run.whole_source
            kind = (run.dataset.name, whole.name, whole.labels, run.settings.frames.count)
            run.source_frames = self._sources.setdefault(kind, run.source_frames)
        return trials

    def keys(self, trials: Sequence[Trial]) -> list[Key]:
        """The key of each trial's scores on each split. Missing data or weights show here."""
        wanted = [(t.run, split) for t in self._sharing_frames(trials) for split in t.splits]
        return [scores_key(run, frames) for run, frames in with_frames(wanted)]

    def make(self, stage: Stage) -> pd.DataFrame | None:
        """The rows of the records, if it is a stage that gives any."""
        job = replace(stage.job, trials=self._sharing_frames(stage.job.trials))
        stage = replace(stage, job=job)
        if stage.kind == "mine":
            stage.run.styles(stage.layer)
        elif stage.kind == "cache":
            make_together([_cache_of(trial.run) for trial in job.trials])
        elif stage.kind == "train":
            stage.run.trained()
        else:
            return measure(job.name, job.trials, job.metrics, self.marks)
        return None


def style_blocks(run: Run, layer: int) -> list[tuple[str, int]]:
    """The blocks of styles that it mines, whatever its number of steps."""
    names = (*_SEEN_BY, *MiningOptions.names(), "method", "frames", "mining_crop")
    settings = [run.settings[name] for name in names if name != "mining_steps"]
    family = digest([layer, style_crops(run, run.mined_frames).stream, settings])
    places, size = style_places(run, run.mined_frames), run.settings["mining_batch"]
    return [(family, number) for number in sorted({place // size for place in places})]


def shared_features(run: Run, split: str | None = None) -> list[Hashable]:
    """Names the features that other seeds read too: of a test split, or of whole source frames."""
    is_whole = run.settings.is_cached and not run.in_effect.get("crop")
    if run.settings.model.frozen_layers < 4 or not (split or is_whole):
        return []
    return [digest([split, *(run.settings[name] for name in _SEEN_BY)])]


def _cache_of(run: Run) -> Cache:
    with torch.random.fork_rng([]):
        model = run.new_network()
    return run.cache(model, run.method.prepare(run, model, run.plain_training()))


def _cached_together(trials: Iterable[Trial]) -> Iterator[list[Trial]]:
    """Groups of runs that restyle the same crops, and so can share the trunk's early layers."""
    by_crops: dict[str, dict[str, list[Trial]]] = {}
    for trial in trials:
        run = trial.run
        can_share = run.settings.is_cached and run.settings.fine_tunes and run.source is None
        is_shared_anyway = run.method is CONTROL and shared_features(run)
        if can_share and run.method.only_restyles and not is_shared_anyway:
            key = run.cache_key
            common = {n: v for n, v in key.settings.items() if n in SHARED_NAMES and n != "method"}
            crops = digest([common, key.settings["embeds"], key.data["frames"]])
            by_crops.setdefault(crops, {}).setdefault(key.hash, []).append(trial)
    for by_cache in by_crops.values():
        users = list(by_cache.values())
        run = users[0][0].run
        pixels = prod(run.crops(run.source_frames).size) * len(run.source_frames)
        most = max(1, _PIXELS_TOGETHER // (pixels * run.settings["copies"]))
        for first in range(0, len(users), most):
            yield [trial for own in users[first : first + most] for trial in own]


class _Builder:
    """A stage waits for one that stores something it needs too, and so never on a store's lock."""

    def __init__(self, stored: set[str]) -> None:
        self._stored = stored
        self._stages: list[Stage] = []
        self._turns: list[int] = []
        self._turn = 0  # counts the seeds
        self._numbers: dict[Hashable, int] = {}  # of the stage that makes each thing

    def graph(self) -> Graph:
        numbers = sorted(range(len(self._stages)), key=self._turns.__getitem__)
        return {number: self._stages[number] for number in numbers}

    def add(self, stage: Stage, after: Iterable[int] = (), makes: Iterable[Hashable] = ()) -> int:
        number = len(self._stages)
        makers = {self._numbers.setdefault(thing, number) for thing in makes}
        self._stages.append(replace(stage, after=frozenset({*after, *makers} - {number})))
        # Mining is long and needs no model, so it goes before the previous seed's training. Short
        # stages then come last, and the processes finish together.
        self._turns.append(self._turn - 2 if stage.kind == "mine" else self._turn)
        return number

    def _mining(self, stage: Stage) -> int:
        blocks = style_blocks(stage.run, stage.layer)
        styles = (stage.run.settings["mining_steps"], *blocks)
        if styles not in self._numbers:
            # A block goes on from the steps that the stage before stored.
            number = self.add(stage, (), [styles, *blocks])
            self._numbers |= dict.fromkeys(blocks, number)
        return self._numbers[styles]

    def _styles(self, job: Job, depth: int) -> list[int]:
        run = job.trials[0].run.stages[depth]
        layers = run.settings["layers"] if run.has_one_style_bank and not run.saved_styles else ()
        return [self._mining(Stage("mine", job, depth, layer)) for layer in layers]

    def _caches(self, job: Job, trials: Iterable[Trial]) -> None:
        """Each group's caches, then at once the models that read them."""
        by_model = {trial.run.model_key.hash: trial for trial in trials}
        unmade = [
            t for key, t in by_model.items() if key not in self._stored and key not in self._numbers
        ]
        for group in _cached_together(unmade):
            jobs = [replace(job, trials=[trial]) for trial in group]
            depths = [len(trial.run.stages) - 1 for trial in group]
            after = [number for each in zip(jobs, depths) for number in self._styles(*each)]
            for own, depth in zip(jobs, depths):
                self._model(own, depth - 1)
            is_shared = len(group) > 1 and process_count() == 1
            cached = (
                [self.add(Stage("cache", replace(job, trials=group)), after)] if is_shared else []
            )
            for own, depth in zip(jobs, depths):
                self._model(own, depth, cached)

    def _model(self, job: Job, depth: int, after: Sequence[int] = ()) -> list[int]:
        """The stage that trains that run of the job's one trial, unless none has to."""
        stage = Stage("train", job, depth)
        run, key = stage.run, stage.run.model_key.hash
        if key in self._stored or (run.source is not None and not run.settings.fine_tunes):
            return []
        if key not in self._numbers:
            after = [*after, *self._styles(job, depth)]
            after += self._model(job, depth - 1) if depth else []
            self.add(stage, after, [key, *([] if run.method.mines else shared_features(run))])
        return [self._numbers[key]]

    def seed(self, job: Job, cells: Sequence[tuple[Trial, Key]]) -> None:
        """A seed's models are scored together, so that they share passes of their trunk."""
        self._caches(job, (trial for trial, _ in cells))
        by_split: dict[tuple[str, str], list[tuple[Trial, Key, list[int]]]] = {}
        for trial, key in cells:
            model = self._model(replace(job, trials=[trial]), len(trial.run.stages) - 1)
            tested = (trial.run.dataset.name, trial.splits[0])
            by_split.setdefault(tested, []).append((trial, key, model))
        for (_, split), own in by_split.items():
            trials = [trial for trial, _, _ in own]
            after = [number for _, _, model in own for number in model]
            features = [name for trial in trials for name in shared_features(trial.run, split)]
            makes = [*(key.hash for _, key, _ in own), *features]
            self.add(Stage("score", replace(job, trials=trials)), after, makes)
        self._turn += 1


def _stored(cells: Sequence[tuple[Trial, Key]]) -> set[str]:
    """The scores and models in the store. All of torchrun's processes take the first one's view."""
    found = {
        key.hash
        for trial, scores in cells
        for key in (scores, *(run.model_key for run in trial.run.stages))
        if trial.run.store.path(key).exists()
    }
    return from_every_process(found)[0]


def graph_of(jobs: Sequence[Job], maker: Maker) -> Graph:
    """Experiment by experiment and seed by seed, since a seed's runs share stored features."""
    cells = [(job, trial.on([s])) for job in jobs for trial in job.trials for s in trial.splits]
    keyed = list(zip(cells, maker.keys([trial for _, trial in cells])))
    stored = _stored([(trial, key) for (_, trial), key in keyed])
    builder = _Builder(stored)
    for job in jobs:
        own = [(trial, key) for (owner, trial), key in keyed if owner is job]
        if scored := [trial for trial, key in own if key.hash in stored]:
            builder.add(Stage("read", replace(job, trials=scored)))
        missing = [(trial, key) for trial, key in own if key.hash not in stored]
        for _, of_seed in groupby(missing, lambda cell: cell[0].common["seed"]):
            builder.seed(job, list(of_seed))
    return builder.graph()
