"""Worker processes on this machine. This file imports no PyTorch, so a worker runs it at once."""

import os
import signal
from contextlib import suppress
from pathlib import Path
from threading import Thread

import loky
import psutil

from poda_nb.progress import SILENT_VARIABLE
from poda_nb.startup import import_quickly

# What a process needs for the `laptop` profile.
BYTES_PER_PROCESS = 3 * 2**30
_CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")


def processes_in_memory() -> int:
    """How many processes, with this one, the free memory holds."""
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    with suppress(OSError, ValueError):  # there is no container, or its limit is "max"
        free = min(free, int(_CONTAINER_MEMORY.read_text()))
    return free // BYTES_PER_PROCESS


def _serve(parent: int) -> None:
    """Ctrl-C is for the parent to handle, and a worker never outlives it."""

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            psutil.Process(parent).wait()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    Thread(target=watch, daemon=True).start()
    import_quickly("poda_nb.experiments.pool")


def new_worker(threads: int) -> loky.ProcessPoolExecutor:
    """Unlike the standard library's, loky's workers never run the user's script again."""
    variables = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS"), str(threads))
    # loky would take a worker that has loaded a network for one that leaks, and replace it.
    variables |= {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e15", SILENT_VARIABLE: "1"}
    return loky.ProcessPoolExecutor(1, initializer=_serve, initargs=(os.getpid(),), env=variables)
