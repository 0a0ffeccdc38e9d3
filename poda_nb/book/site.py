"""Building the site from a copy of the sources, so that a build never changes a tracked file."""

import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from nbformat import NotebookNode

from poda_nb.book.chapters import all_chapters
from poda_nb.book.execute import save
from poda_nb.errors import InputError
from poda_nb.locations import book_folder

_JUPYTER_BOOK = "from jupyter_book.cli.main import main; main()"


def build_site(fresh: Mapping[str, NotebookNode], destination: Path | None = None) -> Path:
    """Build into `destination`/_build, using `fresh` notebooks in place of committed ones."""
    root = book_folder()
    build = (destination or root) / "_build"
    source = build / "source"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(root / "book", source / "book")
    (source / "notebooks").mkdir()
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(root / name, source)
    for name, chapter in all_chapters().items():
        copy = source / "notebooks" / chapter.executed.name
        if name in fresh:
            save(fresh[name], copy)
        elif chapter.executed.exists():
            shutil.copy(chapter.executed, copy)

    # `--all` reads every page again: a cached page would not repeat its warnings.
    options = ["--all", "-W", "-n", "--keep-going", "-q", "--path-output", str(build.parent)]
    command = [sys.executable, "-c", _JUPYTER_BOOK, "build", str(source), *options]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    if finished.returncode:
        raise InputError(f"The site did not build cleanly:\n{finished.stderr}")
    return build / "html" / "index.html"
