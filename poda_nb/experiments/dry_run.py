"""What some sweeps would do, and about how long they would take on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from poda_nb.errors import InputError
from poda_nb.experiments.estimate import Estimator, is_timed_whole
from poda_nb.experiments.graph import Job, Maker, graph_of
from poda_nb.experiments.pool import processes_for, sharing_cores
from poda_nb.progress import progress


@dataclass
class Outlook:
    """What one experiment still needs. A shared stage counts for the first that needs it."""

    scores: int = 0
    models: int = 0
    seconds: float = 0.0  # with all the processes at work
    is_whole: bool = True  # False if some of the work could not be timed
    problem: str = ""  # why the store could not be looked into, such as missing weights


def outlooks(jobs: Sequence[Job], processes: int | None = None) -> tuple[dict[str, Outlook], int]:
    """Each job's outlook by its name, and the number of processes that would share the work."""
    maker, found = Maker(), {job.name: Outlook() for job in jobs}
    for job in progress(jobs, "Looking into the store"):
        try:
            maker.keys(job.trials)
        except InputError as error:
            scores = sum(len(trial.splits) for trial in job.trials)
            found[job.name] = Outlook(scores, is_whole=False, problem=str(error))
    graph = graph_of([job for job in jobs if not found[job.name].problem], maker)
    count = processes_for(graph, processes)
    with TemporaryDirectory() as folder, sharing_cores(count):
        estimator = Estimator(Path(folder))
        for stage in progress(graph.values(), "Timing"):
            outlook, seconds = found[stage.job.name], estimator.seconds(stage)
            outlook.scores += len(stage.job.trials) * (stage.kind == "score")
            outlook.models += stage.kind == "train"
            outlook.seconds += (seconds or 0.0) / count
            outlook.is_whole &= seconds is not None and is_timed_whole(stage)
    return found, count
