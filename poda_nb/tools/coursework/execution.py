"""One submission in a kernel of its own, under a time limit, which `otter run` lacks.

Its answers are marked first. Only then does the whole notebook run, to see whether it can.
"""

import asyncio
import json
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from poda_nb.tools.coursework.marking import Result
from poda_nb.tools.kernels import private_kernel

# The notebook's own calls to `grader` do nothing, since our copy of the checks has run.
_FIRST_CELL = """import otter, unittest.mock
otter.Notebook = unittest.mock.Mock()
from poda_nb.tools.coursework.marking import save_marks
save_marks({!r}, {!r}, {!r})"""
_PROFILE_LINE = re.compile(r"""^profile\s*=\s*(["'])\w*\1""", re.MULTILINE)


class Unmarkable(Exception):
    """One submission cannot be marked. The others still can."""

    def __init__(self, status: str, cause: str) -> None:
        super().__init__(cause)
        self.status = status


@dataclass(frozen=True)
class Outcome:
    results: dict[str, Result]  # by question
    status: str  # how the whole notebook ran
    cause: str


class _Client(NotebookClient):
    """Keeps errors and drops all other output, which an endless loop could fill memory with."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.errors: dict[int, str] = {}

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> None:
        if msg["msg_type"] == "error":
            self.errors[cell_index] = "{ename}: {evalue}".format_map(msg["content"])
        elif msg["msg_type"] == "status":
            super().process_message(msg, cell, cell_index)


def _let_signals_through(notebook: object) -> None:
    """nbclient answers Ctrl-C by ending only the kernel, which would read as a student's crash."""
    if os.name == "posix":
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().remove_signal_handler(number)


def mark_and_run(
    code: Sequence[str], checks: Mapping[str, str], profile: str, seconds: int
) -> Outcome:
    """An error in one cell does not stop the later cells, and no cell can undo the marks."""
    deadline, started = time.monotonic() + seconds, []

    def place(index: int) -> str:
        return f"code cell {index}" if index else "the checks"

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, saved = Path(scratch, "home"), Path(scratch, "marks.json")
        home.mkdir()
        own_cells = [_PROFILE_LINE.sub(f"profile = {profile!r}", source) for source in code]
        sources = [_FIRST_CELL.format(dict(checks), own_cells, str(saved)), *own_cells]
        client = _Client(
            new_notebook(cells=[new_code_cell(source) for source in sources]),
            config=private_kernel(Path(scratch)),
            kernel_name="python3",
            allow_errors=True,
            shutdown_kernel="immediate",
            timeout_func=lambda _: max(1, math.ceil(deadline - time.monotonic())),
            on_notebook_start=_let_signals_through,
            on_cell_start=lambda cell, cell_index: started.append(cell_index),
        )
        client.log.disabled = True  # the row says what went wrong
        try:
            client.execute(cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        except CellTimeoutError:
            status, cause = "timed out", f"Still in {place(started[-1])} after {seconds} s."
        except DeadKernelError:
            status, cause = "crashed", f"Python stopped in {place(started[-1])}."
        else:
            errors = (f"In {place(index)}: {error}" for index, error in client.errors.items())
            cause = next(errors, "")
            status = "marked with errors" if cause else "marked"
        if not saved.is_file():
            raise Unmarkable(status if status == "timed out" else "crashed", cause)
        return Outcome(json.loads(saved.read_bytes()), status, cause)
