"""Making a graph's stages on this machine: in this process, and in workers beside it.

Each process takes the first stage that is ready. This one begins at once, so no time is lost while
the workers import PyTorch.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import contextmanager
from functools import cache
from threading import Condition, Thread

import loky
import pandas as pd
import torch

from poda_nb.data.catalogue import DATASETS
from poda_nb.distributed import process_count
from poda_nb.engine.resolve import FILES
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.experiments.graph import Graph, Job, Maker, Stage, graph_of, portable
from poda_nb.experiments.workers import new_worker, processes_in_memory
from poda_nb.methods import METHODS
from poda_nb.progress import meter

# Is given an experiment's name and some of its rows, as soon as they are measured.
Keep = Callable[[str, pd.DataFrame], None]

_KILLED = (
    "A worker process was killed, most often for lack of memory. Finished stages are kept. Run it "
    "again with fewer processes: give `sweep` --processes 1, or set OMP_NUM_THREADS lower."
)
_workers_maker = cache(Maker)


def usable_cores() -> int:
    """loky knows of affinity and a container's quota, and PyTorch of OMP_NUM_THREADS."""
    return min(loky.cpu_count(), torch.get_num_threads())


def _can_be_named(run: Run) -> bool:
    """Whether another process can make this run from names and plain values."""
    is_named = run.dataset.name in DATASETS or run.dataset.is_folder
    has_files = any(name in run.given for name in FILES)
    return is_named and not has_files and all(stage.method.name in METHODS for stage in run.stages)


def _width(graph: Graph) -> int:
    """How many processes it keeps busy. A seed's stages mostly wait for one another."""
    long_stages = (stage for stage in graph.values() if stage.kind in ("mine", "train"))
    return len({(stage.job.name, stage.run.settings.run.seed) for stage in long_stages})


def processes_for(graph: Graph, asked: int | None = None) -> int:
    runs = [trial.run for stage in graph.values() for trial in stage.job.trials]
    if process_count() > 1 or any(run.device.type != "cpu" for run in runs):
        if asked not in (None, 1):
            raise InputError("--processes shares out a CPU. Leave it out on a GPU or in torchrun.")
        return 1
    if not all(map(_can_be_named, runs)):
        return 1
    if asked:
        return max(1, min(asked, sum(stage.kind != "read" for stage in graph.values())))
    # `smoke` is over before a worker has started, and the larger profiles need far more memory.
    if any(run.settings.run.profile != "laptop" for run in runs):
        return 1
    return max(1, min(usable_cores(), processes_in_memory(), _width(graph)))


class _Queue:
    """Hands out each stage once those before it are made, until all are or one has failed."""

    def __init__(self, graph: Graph, keep: Keep, advance: Callable[[int], object]) -> None:
        self._graph, self._keep, self._advance = graph, keep, advance
        self._waiting, self._unmade = dict(graph), set(graph)
        self._changed = Condition()
        self.failure: BaseException | None = None

    def _take(self) -> int | None:
        with self._changed:
            while self._unmade and not self.failure:
                for number, stage in self._waiting.items():
                    if self._unmade.isdisjoint(stage.after):
                        del self._waiting[number]
                        return number
                self._changed.wait(timeout=1)
                self._advance(0)
        return None

    def work(self, make: Callable[[Stage], pd.DataFrame | None]) -> None:
        while (number := self._take()) is not None:
            rows = make(self._graph[number])
            with self._changed:
                if rows is not None:
                    self._keep(self._graph[number].job.name, rows)
                self._unmade.remove(number)
                self._advance(1)
                self._changed.notify_all()

    def stop(self, failure: BaseException) -> None:
        with self._changed:
            self.failure = self.failure or failure
            self._changed.notify_all()


def _sample(jobs: Sequence[Job]) -> Job:
    """A trial for each data set, split, method and backbone."""
    names = ("dataset", "method", "backbone")
    kinds = {
        (*trial.splits, *(trial.run.settings[name] for name in names)): trial
        for job in jobs
        for trial in job.trials
    }
    return Job("sample", list(kinds.values()))


def _identity(job: Job, maker: Maker | None = None) -> list[object]:
    """What this process takes those trials to be."""
    try:
        hashes = [key.hash for key in (maker or _workers_maker()).keys(job.trials)]
    except InputError:
        return []
    return [*hashes, *((trial.recipe, trial.run.dataset.scored_classes) for trial in job.trials)]


def _make(stage: Stage) -> pd.DataFrame | None:
    return _workers_maker().make(stage)


def _feed(worker: Executor, queue: _Queue, sample: Job, identity: list[object]) -> None:
    try:
        # A script may have changed a data set or a method in memory. A worker then makes other
        # keys, and takes no part.
        if worker.submit(_identity, portable(sample)).result() == identity:
            queue.work(lambda stage: worker.submit(_make, stage.portable()).result())
    except BrokenExecutor:
        queue.stop(InputError(_KILLED))
    except BaseException as failure:
        queue.stop(failure)


@contextmanager
def sharing_cores(processes: int) -> Iterator[int]:
    """Keeps this process to its share of the cores, and yields that number of threads."""
    usual = torch.get_num_threads()
    if processes == 1:
        yield usual
        return
    threads = max(1, usable_cores() // processes)
    torch.set_num_threads(threads)
    try:
        yield threads
    finally:
        torch.set_num_threads(usual)


@contextmanager
def _workers(count: int, threads: int, queue: _Queue, sample: Job, maker: Maker) -> Iterator[None]:
    identity = _identity(sample, maker) if count else []
    workers = [new_worker(threads) for _ in range(count)]
    feeders = [Thread(target=_feed, args=(worker, queue, sample, identity)) for worker in workers]
    try:
        for feeder in feeders:
            feeder.start()
        yield
    except BaseException as failure:
        queue.stop(failure)
        raise
    finally:
        for worker in workers:
            worker.shutdown(kill_workers=True)
        for feeder in filter(Thread.is_alive, feeders):
            feeder.join()


def run_here(jobs: Sequence[Job], keep: Keep, processes: int | None = None) -> None:
    maker = Maker()
    graph = graph_of(jobs, maker)
    count = processes_for(graph, processes)
    with sharing_cores(count) as threads, meter("Stages", len(graph)) as advance:
        queue = _Queue(graph, keep, advance)
        with _workers(count - 1, threads, queue, _sample(jobs), maker):
            queue.work(maker.make)
            if queue.failure:
                raise queue.failure
