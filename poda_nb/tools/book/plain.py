"""A chapter in the form that JupyterLab and Colab can show, which know nothing of MyST.

Each cell that is made here takes the place of some of the source's cells, and keeps them in its
metadata. So one file serves both the reader and the site.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from copy import deepcopy
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import nbformat
import pybtex.database
from nbformat import NotebookNode
from nbformat.v4 import new_code_cell, new_markdown_cell, new_output
from pybtex.richtext import Text

from poda_nb.locations import book_folder
from poda_nb.quoting import QUOTED, with_numbers

# Is given a chapter's name, and returns the numbers that it quotes.
Quotes = Callable[[str], dict[str, str]]

_REPLACES = "replaces"
_HIDDEN_INPUT = {"hide-input", "remove-input", "remove-cell"}
_FOLDED: dict[str, Any] = {"jupyter": {"source_hidden": True}, "cellView": "form"}
_SOLUTION_START, _SOLUTION_END = "```{solution-start}", "```{solution-end}"
_EXERCISE = re.compile(r"```\{exercise\} (.+)\n:label: .+\n((?s:.*?))```")
_LABEL = re.compile(r"\$\$ \(([\w-]+)\)")
_GLUED = re.compile(r"(\*?)\{glue:text\}`(?:(\w+)\.ipynb::)?(\w+):?`\1")


def quotes_of(notebook: NotebookNode) -> dict[str, str]:
    outputs = (output for cell in notebook.cells for output in cell.get("outputs", ()))
    glued = (output for output in outputs if "scrapbook" in output.get("metadata", ()))
    return {o.metadata.scrapbook.name: next(iter(o.data.values()))[1:-1] for o in glued}


def _link(role: re.Match[str]) -> str:
    words, _, name = role[1].removesuffix(">").rpartition("<")
    page = book_folder() / "notebooks" / name
    is_chapter = page.with_suffix(".py").exists()
    # A chapter's lines are comments.
    title = r"(?m)^# # (.+)" if is_chapter else r"(?m)^# (.+)"
    text = page.with_suffix(".py" if is_chapter else ".md").read_text("utf-8")
    words = words.strip() or re.findall(title, text)[0]
    return f"[{words}]({name}{'.ipynb' if is_chapter else '.md'})"


@cache
def _references(file: Path) -> Any:
    return pybtex.database.parse_file(file).entries


def _citation(role: re.Match[str]) -> str:
    cited = []
    for key in role[2].split(","):
        entry = _references(book_folder() / "book/references.bib")[key]
        names = [
            " ".join(str(Text(part)) for part in (*own.rich_prelast_names, *own.rich_last_names))
            for own in entry.persons["author"]
        ]
        authors = " and ".join(names) if len(names) < 3 else f"{names[0]} and others"
        year = entry.fields["year"]
        cited.append(f"{authors} ({year})" if role[1] == "t" else f"{authors}, {year}")
    return "; ".join(cited) if role[1] == "t" else f"({'; '.join(cited)})"


def _plain(text: str, equations: Sequence[str], quotes: Quotes) -> str:
    """Markdown in which only this chapter's own numbers are still to be filled in."""

    def number(role: re.Match[str]) -> str:
        star, chapter, name = role.groups()
        place = f"{star}«{name}»{star}"
        return with_numbers(place, quotes(chapter)) if chapter else place

    changes: dict[str | re.Pattern[str], Any] = {
        r"<!--.*?-->\n?": "",
        _GLUED: number,
        r"\{doc\}`([^`]+)`": _link,
        r"\{cite:([pt])\}`([^`]+)`": _citation,
        r"\{eq\}`([\w-]+)`": lambda role: f"({equations.index(role[1]) + 1})",
        _LABEL: lambda label: f"\\tag{{{equations.index(label[1]) + 1}}}\n$$",
        _EXERCISE: r"### \1\n\2",
        r"```\{solution-start\}.*\n:class: dropdown\n```": "<details><summary>Solution</summary>",
        r"```\{solution-end\}\n```": "</details>",
    }
    for pattern, replacement in changes.items():
        text = re.sub(pattern, replacement, text)
    return text


def _as_text(cell: NotebookNode) -> str:
    """A solution's code and what it printed, as Markdown that can be folded with its prose."""
    lines = [f"```python\n{cell.source}\n```\n"]
    for output in cell.outputs:
        data = output.get("data", {})
        if kind := next((kind for kind in data if kind.startswith("image/")), None):
            lines.append(f"\n![The solution's picture](data:{kind};base64,{data[kind].strip()})\n")
        elif printed := output.get("text") or data.get("text/plain"):
            lines += [f"    {line}" for line in printed.splitlines()]
    return "\n".join(lines)


def _passages(cells: Sequence[NotebookNode]) -> Iterator[list[NotebookNode]]:
    """Each cell alone, except that a passage goes on to the end of any solution that it opens."""
    passage: list[NotebookNode] = []
    for cell in cells:
        passage.append(cell)
        text = "".join(own.source for own in passage if own.cell_type == "markdown")
        if text.count(_SOLUTION_START) == text.count(_SOLUTION_END):
            yield passage
            passage = []


def _prose_cells(text: str, numbers: dict[str, str]) -> Iterator[NotebookNode]:
    """Paragraphs that quote a number become a folded cell of code, so they follow a new run."""
    # A solution shows its recorded outputs, so its numbers stay those of the same run.
    prose, opening, solutions = text.partition("<details>")
    paragraphs = re.split(r"\n\s*\n", prose.strip())
    for has_numbers, own in groupby(paragraphs, lambda one: bool(QUOTED.search(one))):
        part = "\n\n".join(own)
        if has_numbers:
            shown = new_output("display_data", {"text/markdown": with_numbers(part, numbers)})
            source = f'report.say(r"""\n{part}\n""")'
            yield new_code_cell(source, outputs=[shown], metadata=deepcopy(_FOLDED))
        else:
            yield new_markdown_cell(part)
    if opening:
        yield new_markdown_cell(with_numbers(opening + solutions, numbers))


def for_readers(notebook: NotebookNode, quotes: Quotes) -> NotebookNode:
    cells, numbers, made = deepcopy(notebook.cells), quotes_of(notebook), []
    equations = _LABEL.findall("\n".join(c.source for c in cells if c.cell_type == "markdown"))
    for passage in _passages(cells):
        if (first := passage[0]).cell_type == "code":
            tags = set(first.metadata.get("tags", ()))
            if _HIDDEN_INPUT & tags and "parameters" not in tags:
                first.metadata.update(deepcopy(_FOLDED))
            made.append(first)
            continue
        text = "\n\n".join(
            _as_text(cell) if cell.cell_type == "code" else _plain(cell.source, equations, quotes)
            for cell in passage
        )
        for place, cell in enumerate(_prose_cells(text, numbers)):
            cell.id, cell.metadata[_REPLACES] = f"{first.id}-{place}", [] if place else passage
            made.append(cell)
    return nbformat.from_dict({**notebook, "cells": made})


def as_written(notebook: NotebookNode) -> NotebookNode:
    """The inverse of `for_readers`."""
    cells = [own for cell in notebook.cells for own in cell.metadata.get(_REPLACES, [cell])]
    for cell in cells:
        for name in _FOLDED:
            cell.metadata.pop(name, None)
    return nbformat.from_dict({**notebook, "cells": cells})
