"""A Sphinx extension that lets the build start while chapters are still being executed.

Such a chapter is an empty file at first. It is read last, once standard input has been closed.
"""

import sys
from pathlib import Path

from sphinx.application import Sphinx
from sphinx.environment import BuildEnvironment


def _read_empty_files_last(app: Sphinx, env: BuildEnvironment, names: list[str]) -> None:
    names.sort(key=lambda name: Path(env.doc2path(name)).stat().st_size == 0)


def _wait_if_empty(app: Sphinx, name: str, text: list[str]) -> None:
    if not text[0]:
        sys.stdin.read()
        text[0] = Path(app.env.doc2path(name)).read_text("utf-8")


def setup(app: Sphinx) -> None:
    app.connect("env-before-read-docs", _read_empty_files_last)
    app.connect("source-read", _wait_if_empty)
