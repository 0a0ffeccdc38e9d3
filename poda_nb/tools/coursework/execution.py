"""Running one submission in a kernel of its own, under a time limit, which `otter run` lacks."""

import asyncio
import json
import math
import os
import re
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nbclient import NotebookClient
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat.v4 import new_code_cell, new_notebook

from poda_nb.tools.coursework.checks import Result
from poda_nb.tools.kernels import private_kernel

# The notebook's own calls to `grader` do nothing: our copy of the checks runs after it.
_FIRST_CELL = "import otter, unittest.mock\notter.Notebook = unittest.mock.Mock()"
_LAST_CELL = """from poda_nb.tools.coursework.checks import save_marks
save_marks({!r}, get_ipython().user_ns, {!r})"""
_PROFILE_LINE = re.compile(r"""^profile\s*=\s*(["'])\w*\1""", re.MULTILINE)


class Unmarkable(Exception):
    """One submission cannot be marked. The others still can."""

    def __init__(self, status: str, cause: str) -> None:
        super().__init__(cause)
        self.status = status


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


def run_and_mark(
    code: Sequence[str], checks: Mapping[str, str], profile: str, seconds: int
) -> tuple[dict[str, Result], str]:
    """Each question's result, and the first error, if any. An error does not stop later cells."""
    deadline, started = time.monotonic() + seconds, []

    def place(index: int) -> str:
        return "the checks" if index > len(code) else f"code cell {max(index, 1)}"

    with TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        home, saved = Path(scratch, "home"), Path(scratch, "marks.json")
        home.mkdir()
        own_cells = [_PROFILE_LINE.sub(f"profile = {profile!r}", source) for source in code]
        sources = [_FIRST_CELL, *own_cells, _LAST_CELL.format(dict(checks), str(saved))]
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
            cause = f"Still in {place(started[-1])} after {seconds} s."
            raise Unmarkable("timed out", cause) from None
        except DeadKernelError:
            raise Unmarkable("crashed", f"Python stopped in {place(started[-1])}.") from None
        errors = [f"In {place(index)}: {error}" for index, error in client.errors.items()]
        if not saved.is_file():
            raise Unmarkable("crashed", errors[-1] if errors else "The checks did not finish.")
        return json.loads(saved.read_bytes()), errors[0] if errors else ""
