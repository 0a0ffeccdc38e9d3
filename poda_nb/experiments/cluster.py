"""Making a graph's stages on a Dask cluster whose workers share the run store."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, SimpleQueue
from tempfile import NamedTemporaryFile
from typing import Any

import pandas as pd

from poda_nb.errors import InputError
from poda_nb.experiments.graph import Graph, Job, Maker, Stage, graph_of, portable
from poda_nb.experiments.pool import Keep
from poda_nb.locations import store_folder
from poda_nb.progress import meter

CONNECT_SECONDS = 10
# PyTorch's random state belongs to the process, so a worker's threads must take turns.
_ONE_AT_A_TIME = threading.Lock()


def _on_worker(marker: str, work: Callable[[], Any], *_: Any) -> Any:
    """The trailing arguments are the results of the tasks that must come first."""
    if not (store_folder() / marker).exists():
        raise InputError(
            f"A worker's run store, {store_folder()}, is not this machine's. Give every worker a "
            "PODA_NB_CACHE that names the same shared folder."
        )
    with _ONE_AT_A_TIME:
        return work()


def _graph(jobs: Sequence[Job]) -> Graph:
    """A worker makes it, since this machine need not have the data."""
    return {number: stage.portable() for number, stage in graph_of(jobs, Maker()).items()}


def _make(stage: Stage) -> pd.DataFrame | None:
    return Maker().make(stage)


def _connect(scheduler: str) -> Any:
    if find_spec("distributed") is None:
        raise InputError("--scheduler needs Dask. Install it with `pip install '.[dask]'`.")
    from distributed import Client

    try:
        return Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as failure:
        raise InputError(f"No Dask scheduler answers at {scheduler!r}: {failure}") from failure


def run_on_cluster(jobs: Sequence[Job], keep: Keep, scheduler: str) -> None:
    """Dask gives a lost worker's tasks to another, which resumes from the store."""
    store_folder().mkdir(parents=True, exist_ok=True)
    with (
        _connect(scheduler) as client,
        NamedTemporaryFile(dir=store_folder(), prefix=".sweep-") as marker,
    ):
        name = Path(marker.name).name
        submit = partial(client.submit, _on_worker, name)
        graph = submit(partial(_graph, [*map(portable, jobs)]), key=f"plan{name}").result()
        places = {number: place for place, number in enumerate(graph)}
        tasks: dict[int, Any] = {}
        ended: SimpleQueue[int] = SimpleQueue()
        for number, stage in sorted(graph.items()):
            after, key = [tasks[other] for other in stage.after], f"{stage.kind}-{number}{name}"
            tasks[number] = submit(partial(_make, stage), *after, key=key, priority=-places[number])
            tasks[number].add_done_callback(lambda _, number=number: ended.put(number))

        with meter("Stages", len(graph)) as advance:
            for _ in graph:
                number = _next_of(ended, advance)
                if (rows := tasks[number].result()) is not None:
                    keep(graph[number].job.name, rows)
                advance(1)


def _next_of(ended: SimpleQueue[int], advance: Callable[[int], object]) -> int:
    while True:
        try:
            return ended.get(timeout=1)
        except Empty:
            advance(0)
