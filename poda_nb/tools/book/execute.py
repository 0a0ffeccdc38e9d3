"""Running a chapter with papermill, and tidying the notebook that comes out."""

import logging
import os
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
import papermill
from nbformat import NotebookNode
from PIL import Image

from poda_nb.errors import InputError
from poda_nb.experiments.parameters import check_parameters
from poda_nb.locations import READ_LOG_VARIABLE
from poda_nb.outputs import writing
from poda_nb.progress import TERMINAL_VARIABLE
from poda_nb.tools.book.chapters import Chapter, text_hash
from poda_nb.tools.kernels import private_kernel

# Shutting a kernel down starts with an interrupt, which it would sometimes log as an error.
_QUIET_KERNEL = ["--IPKernelApp.log_level=CRITICAL"]
# Marks a cell that asserts what the prose says of the chapter's own run.
DEFAULTS_TAG = "with-defaults"


def _without_claims(notebook: NotebookNode) -> NotebookNode:
    notebook.cells = [c for c in notebook.cells if DEFAULTS_TAG not in c.metadata.get("tags", ())]
    return notebook


def execute(chapter: Chapter, given: Mapping[str, Any], with_claims: bool = False) -> NotebookNode:
    """The executed notebook. Parameters are checked before a kernel starts.

    A reader's parameters or processor may rightly give another result than the prose describes,
    and that must not stop their run. So only an author's refresh runs `with_claims`.
    """
    changes = check_parameters(given, chapter.defaults)
    started = time.perf_counter()
    with TemporaryDirectory() as folder:
        source, read_log = Path(folder, "chapter.ipynb"), Path(folder, "read.txt")
        nbformat.write(chapter.read() if with_claims else _without_claims(chapter.read()), source)
        read_log.touch()
        # IPython would keep its history in the home folder, and run the user's start-up files.
        variables = {READ_LOG_VARIABLE: str(read_log), "IPYTHONDIR": folder}
        notebook = _run(source, changes, variables)
        inputs = sorted(set(read_log.read_text("utf-8").splitlines()))

    _tidy(notebook)
    notebook.metadata["poda_nb"] = {
        "parameters": changes,
        "inputs": {name: text_hash(name) for name in inputs},
        "seconds": round(time.perf_counter() - started),
        "cores": os.environ.get("OMP_NUM_THREADS") or os.cpu_count(),
    }
    return notebook


def _run(source: Path, changes: dict[str, Any], variables: dict[str, str]) -> NotebookNode:
    if sys.stderr.isatty():
        terminal = "CONOUT$" if os.name == "nt" else os.ttyname(sys.stderr.fileno())
        variables = variables | {TERMINAL_VARIABLE: terminal}
    logging.getLogger("papermill").setLevel(logging.ERROR)
    # The kernel inherits this process's environment; papermill has no argument for it.
    earlier = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        return papermill.execute_notebook(
            str(source),
            None,
            changes,
            kernel_name="python3",
            progress_bar=False,
            config=private_kernel(source.parent),
            extra_arguments=_QUIET_KERNEL,
        )
    except papermill.PapermillExecutionError as failure:
        if failure.ename == InputError.__name__:
            raise InputError(failure.evalue) from None
        raise
    finally:
        for name in variables:
            del os.environ[name]
        os.environ.update(earlier)


def _tidy(notebook: NotebookNode) -> None:
    """Drop what changes on every run, so that a refreshed chapter shows only real changes."""
    notebook.metadata = nbformat.from_dict(
        {"kernelspec": notebook.metadata["kernelspec"], "language_info": {"name": "python"}}
    )
    for number, cell in enumerate(notebook.cells):
        cell.id = f"cell-{number}"
        tags = cell.metadata.get("tags")
        cell.metadata = nbformat.from_dict({"tags": tags} if tags else {})
        for output in cell.get("outputs", ()):
            if "image/png" in output.get("data", ()):
                output.data["image/png"] = _with_palette(output.data["image/png"])


def _with_palette(encoded: str) -> str:
    """A plot needs few colours, and takes a third of the space with 256 of them."""
    picture, smaller = Image.open(BytesIO(b64decode(encoded))).convert("RGB"), BytesIO()
    picture.quantize(method=Image.Quantize.FASTOCTREE).save(smaller, "png", optimize=True)
    return b64encode(smaller.getvalue()).decode()


def save(notebook: NotebookNode, path: Path) -> None:
    with writing(path, overwrite=True) as partial:
        nbformat.write(notebook, partial)


def printed_results(notebook: NotebookNode) -> str:
    """The text of the cells tagged `result`, for the terminal."""
    cells = [cell for cell in notebook.cells if "result" in cell.metadata.get("tags", ())]
    outputs = [output for cell in cells for output in cell.outputs]
    texts = [output.get("text") or output["data"].get("text/plain") for output in outputs]
    return "\n".join(text.rstrip() for text in texts if text)
