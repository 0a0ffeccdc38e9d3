"""The chapters: their sources, parameters and committed outputs."""

import ast
import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import jupytext
import nbformat
import yaml
from nbformat import NotebookNode

from poda_nb.errors import unknown
from poda_nb.locations import book_file, book_folder
from poda_nb.tools.book.plain import as_written, for_readers, quotes_of

INSTALL_TAG = "install"


def is_install_cell(cell: NotebookNode) -> bool:
    """Whether it is the cell that installs the package on Colab. No source has one."""
    return INSTALL_TAG in cell["metadata"].get("tags", ())


def _code_of(cells: list[NotebookNode]) -> list[NotebookNode]:
    return [cell for cell in cells if cell["cell_type"] == "code" and not is_install_cell(cell)]


def _same_code(first: NotebookNode, second: NotebookNode) -> bool:
    ours, theirs = ([cell.source for cell in _code_of(own.cells)] for own in (first, second))
    return ours == theirs


def text_hash(relative: str) -> str:
    """Of a file of the book: the same on every system, whatever git did to the line ends."""
    path = book_file(relative)
    text = path.read_text("utf-8") if path.exists() else ""
    return hashlib.sha256(text.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Chapter:
    source: Path

    @property
    def name(self) -> str:
        return self.source.stem

    @property
    def executed(self) -> Path:
        return self.source.with_suffix(".ipynb")

    def read(self) -> NotebookNode:
        return jupytext.read(self.source, fmt="py:percent")

    @cached_property
    def defaults(self) -> dict[str, Any]:
        cell = next(c for c in self.read().cells if "parameters" in c.metadata.get("tags", ()))
        lines = [line for line in ast.parse(cell.source).body if isinstance(line, ast.Assign)]
        return {ast.unparse(line.targets[0]): ast.literal_eval(line.value) for line in lines}

    def committed(self) -> NotebookNode | None:
        """The source's prose with the committed outputs, as the site shows them.

        Outputs depend on the code alone, so a change to the prose needs no new run.
        """
        if not self.executed.exists():
            return None
        notebook = as_written(nbformat.read(self.executed, as_version=4))
        if not _same_code(notebook, source := self.read()):
            return notebook
        written, outputs = source.cells, iter(_code_of(notebook.cells))
        install = [*filter(is_install_cell, notebook.cells)]
        for number, cell in enumerate(written):
            tags = cell.metadata.get("tags")
            cell.update(next(outputs) if cell.cell_type == "code" else {})
            cell.update(id=f"cell-{number}", metadata={"tags": tags} if tags else {})
        notebook.cells = [written[0], *install, *written[1:]]
        return notebook

    def fault(self) -> str | None:
        """Why the committed output cannot be published, if it cannot."""
        notebook = self.committed()
        if notebook is None or "poda_nb" not in notebook["metadata"]:
            return "never ran"
        cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
        if any(out["output_type"] == "error" for cell in cells for out in cell["outputs"]):
            return "crashed"
        if any(cell["execution_count"] is None and not is_install_cell(cell) for cell in cells):
            return "never ran"
        for name, recorded in notebook["metadata"]["poda_nb"]["inputs"].items():
            if text_hash(name) != recorded:
                return f"is stale: {name} has changed"
        if not _same_code(notebook, self.read()):
            return f"is stale: its code is not that of {self.source.name}"
        return None


def readable(notebook: NotebookNode) -> NotebookNode:
    """An executed chapter as JupyterLab and Colab can show it."""

    def quotes(name: str) -> dict[str, str]:
        other = find_chapter(name).committed()
        return quotes_of(other) if other else {}

    return for_readers(notebook, quotes)


def _listed_files(entry: Any) -> list[str]:
    if isinstance(entry, dict):
        own = [entry["file"]] if "file" in entry else []
        return own + _listed_files(list(entry.values()))
    return (
        [name for item in entry for name in _listed_files(item)] if isinstance(entry, list) else []
    )


def all_chapters() -> dict[str, Chapter]:
    """In the order of the table of contents, followed by any that it does not list."""
    root = book_folder()
    listed = _listed_files(yaml.safe_load((root / "_toc.yml").read_bytes()))
    sources = [root / f"{name}.py" for name in listed if name.startswith("notebooks/")]
    return {path.stem: Chapter(path) for path in sources + sorted(root.glob("notebooks/*.py"))}


def find_chapter(name: str) -> Chapter:
    chapters = all_chapters()
    if name not in chapters:
        raise unknown("chapter", name, chapters)
    return chapters[name]
