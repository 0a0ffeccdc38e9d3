"""Executing chapters and building the site. Here is what a chapter calls, inside its kernel."""

import ast
import os
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from poda_nb.errors import InputError
from poda_nb.experiments.parameters import Parameters, check_parameters
from poda_nb.startup import import_quickly

_INJECTED_CELL_START = "# Parameters\n"


def _cells(namespace: dict[str, Any]) -> list[str]:
    """The cells that IPython has run, or those of a chapter that is run as a script."""
    if "_ih" in namespace or "__file__" not in namespace:
        return namespace.get("_ih", [])
    return re.split(r"(?m)^# %%.*\n", Path(namespace["__file__"]).read_text("utf-8"))


def _assignments(cell: str) -> dict[str, str]:
    """The names that a cell assigns, each with its line."""
    try:
        lines = ast.parse(cell).body
    except SyntaxError:
        return {}
    return {
        target.id: ast.unparse(line)
        for line in lines
        if isinstance(line, ast.Assign | ast.AnnAssign)
        for target in ast.iter_child_nodes(line)
        if isinstance(target, ast.Name) and isinstance(target.ctx, ast.Store)
    }


def _replaces(cell: dict[str, str], declared: dict[str, str]) -> bool:
    """Whether this is the parameters cell again, and not one that only changes a few values."""
    known = Parameters.model_fields.keys()
    is_as_full = len(known & cell.keys()) >= len(known & declared.keys())
    keeps_most_lines = 2 * len(cell.items() & declared.items()) > len(declared)
    return "profile" in cell and (is_as_full or keeps_most_lines)


def parameters() -> dict[str, Any]:
    """Check a notebook's parameters before any work, parse them in place, and return them.

    They are the variables of its parameters cell, which is the one that assigns `profile`.
    """
    # Both would leave progress bars, or a warning about them, in the saved notebook.
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    warnings.filterwarnings("ignore", "IProgress not found")

    namespace = sys._getframe(1).f_globals
    declared: dict[str, str] = {}
    injected: dict[str, str] = {}  # by papermill, which only warns about a wrong name
    for cell in _cells(namespace):
        assigned = _assignments(cell)
        if declared and cell.startswith(_INJECTED_CELL_START):
            injected = assigned
        elif _replaces(assigned, declared):
            declared, injected = assigned, {}
    if not declared or not declared.keys() <= namespace.keys():
        raise InputError("Run the parameters cell first. It is the one that assigns `profile`.")
    chosen = check_parameters({name: namespace.get(name) for name in declared | injected}, declared)
    namespace.update(chosen)
    import_quickly("poda_nb.report")  # every chapter is about to
    return chosen
