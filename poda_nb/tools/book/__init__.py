"""Executing chapters and building the site. Here is what a chapter calls, inside its kernel."""

import ast
import os
import sys
import warnings
from typing import Any

from poda_nb.experiments.parameters import check_parameters
from poda_nb.locations import READ_LOG_VARIABLE

_INJECTED_CELL_START = "# Parameters\n"


def _injected_names() -> list[str]:
    """The names in the cell that papermill adds. By itself it only warns about a wrong one."""
    history = getattr(sys.modules["__main__"], "In", [])
    injected = [cell for cell in history if cell.startswith(_INJECTED_CELL_START)]
    lines = ast.parse(injected[-1]).body if injected else []
    return [ast.unparse(line.targets[0]) for line in lines if isinstance(line, ast.Assign)]


def is_live() -> bool:
    """Whether a reader is at the keyboard, rather than `poda-nb` executing the chapter."""
    return READ_LOG_VARIABLE not in os.environ


def parameters(**declared: Any) -> dict[str, Any]:
    """Check a chapter's parameters before any work, and return them parsed."""
    # Both would leave progress bars, or a warning about them, in the saved notebook.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", "IProgress not found")
    return check_parameters(dict.fromkeys(_injected_names()) | declared, declared)
