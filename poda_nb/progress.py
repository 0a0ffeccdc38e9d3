"""Progress: bars in a terminal, a line a minute in a log, and nothing in a notebook's outputs."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from threading import Lock
from time import monotonic
from typing import TextIO

from tqdm import tqdm

from poda_nb.errors import printable

# `poda-nb run` names its terminal here, because a kernel's own output is saved in the notebook.
TERMINAL_VARIABLE = "PODA_NB_TERMINAL"
# Set in a sweep's workers, for which the process that started them speaks.
SILENT_VARIABLE = "PODA_NB_SILENT"
SECONDS_PER_LINE = 60.0


def duration(seconds: float) -> str:
    """As precise as an estimate deserves."""
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 90 * 60 else f"{seconds / 3600:.1f} h"


@dataclass(eq=False)
class _Work:
    label: str
    total: int | None
    started: float
    done: int = 0

    def described(self, now: float) -> str:
        if not self.total:
            return f"{self.label}: {self.done:,} done"
        words = f"{self.label}: {self.done:,} of {self.total:,}"
        if 0 < self.done < self.total:
            left = (now - self.started) * (self.total - self.done) / self.done
            words += f", about {duration(left)} left"
        return words


class _Log:
    """One clock serves all the work, so that many short steps in a row also give a line."""

    def __init__(self) -> None:
        self._under_way: list[_Work] = []
        self._lock = Lock()
        self._last_line = self._last_work = -SECONDS_PER_LINE

    @contextmanager
    def following(self, label: str, total: int | None) -> Iterator[Callable[[int], None]]:
        work = _Work(printable(label), total, monotonic())
        if not self._under_way and work.started - self._last_work >= SECONDS_PER_LINE / 2:
            self._last_line = work.started  # after a pause, this is new work

        def advance(count: int) -> None:
            with self._lock:
                work.done, now = work.done + count, monotonic()
                if now - self._last_line >= SECONDS_PER_LINE:
                    self._last_line = now
                    line = ". ".join(each.described(now) for each in self._under_way)
                    print(f"{line}.", file=sys.stderr, flush=True)

        self._under_way.append(work)
        try:
            yield advance
        finally:
            self._under_way.remove(work)
            self._last_work = monotonic()


_LOG = _Log()


@cache
def _terminal(device: str) -> TextIO:
    return open(device, "w", encoding="utf-8")  # noqa: PTH123


def _in_notebook() -> bool:
    return "IPython" in sys.modules and sys.modules["IPython"].get_ipython() is not None


@contextmanager
def meter(label: str, total: int | None) -> Iterator[Callable[[int], object]]:
    """Yields a function to call with each count of things done. 0 says that work goes on."""
    device = os.environ.get(TERMINAL_VARIABLE)
    # Under torchrun the first process speaks for all.
    follows = "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"
    if follows or os.environ.get(SILENT_VARIABLE):
        yield lambda count: None
    elif (stream := _terminal(device) if device else sys.stderr).isatty():
        with tqdm(desc=label, total=total, leave=False, file=stream, dynamic_ncols=True) as bar:
            yield bar.update
    elif _in_notebook():
        yield lambda count: None
    else:
        with _LOG.following(label, total) as advance:
            yield advance


def progress[Item](items: Iterable[Item], label: str, total: int | None = None) -> Iterator[Item]:
    with meter(label, len(items) if isinstance(items, Sized) else total) as advance:
        for item in items:
            yield item
            advance(1)
