"""Building the site from a copy of the sources, so that a build never changes a tracked file.

Its launch buttons, and the cell that installs the package, follow the repository's address.
"""

import os
import re
import shutil
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from textwrap import indent
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode

from poda_nb.data.catalogue import name_or_folder
from poda_nb.errors import InputError
from poda_nb.locations import book_folder, data_folder, store_folder, work_folder
from poda_nb.outputs import write_errors
from poda_nb.tools.book.chapters import INSTALL_TAG, all_chapters, is_install_cell, readable
from poda_nb.tools.book.execute import save

# Colab opens notebooks from GitHub only. The address ends up in code, so it is matched whole.
_GITHUB = re.compile(
    r"(?:https?://(?:www\.)?github\.com/|git@github\.com:)([\w.-]+/[\w.-]+?)(?:\.git)?/?", re.ASCII
)
_BRANCH = re.compile(r"\w[\w./-]*", re.ASCII)

_INSTALL = """\
# On Colab, or wherever the book's package is missing, this installs it.
from importlib.util import find_spec

if not find_spec("poda_nb"):
    %pip install --quiet "poda-nb[onnx] @ git+{url}@{branch}"
"""
# Sphinx keeps nearly all that it makes, so looking for garbage only takes time.
_JUPYTER_BOOK = "import gc; gc.disable(); from jupyter_book.cli.main import main; main()"
_DRAFT = ".poda-nb-draft"
# Releases up to 0.4.0 also left the last three.
_BUILT = ("html", _DRAFT, "jupyter_execute", ".doctrees", "source")
_MARK = ".poda-nb"
_DOWNLOADS = "downloads"
_MAP_ROW = re.compile(r"\| (.+?) \| (.+?) \| \{doc\}`../notebooks/(\w+)` \|")


@dataclass(frozen=True)
class Repository:
    url: str
    branch: str


def read_config() -> dict[str, Any]:
    path = book_folder() / "_config.yml"
    try:
        return yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as failure:
        raise InputError(f"{path} is not valid YAML: {failure}") from None


def repository(config: dict[str, Any]) -> Repository | None:
    """The `repository` of _config.yml, or None while it has no address."""
    setting = config.get("repository") or {}
    if not isinstance(setting, dict):
        raise InputError("In _config.yml, the address goes under `repository`, as its `url`.")
    url, branch = str(setting.get("url") or "").strip(), str(setting.get("branch") or "main")
    if not url:
        return None
    if not (match := _GITHUB.fullmatch(url)):
        raise InputError(
            f"In _config.yml, the repository's url must be https://github.com/OWNER/NAME; "
            f"got {url!r}."
        )
    if not _BRANCH.fullmatch(branch):
        raise InputError(f"In _config.yml, {branch!r} is not a plain branch name.")
    return Repository(f"https://github.com/{match[1]}", branch)


def with_buttons(config: dict[str, Any]) -> dict[str, Any]:
    """`config` as Jupyter Book needs it, with every button off while there is no address."""
    found = repository(config)
    config["sphinx"]["config"]["html_theme_options"]["use_download_button"] = bool(found)
    config["html"]["use_repository_button"] = bool(found)
    if not found:
        return config | {"repository": {"url": ""}, "launch_buttons": {"colab_url": ""}}
    services = {
        "colab_url": "https://colab.research.google.com",
        "binderhub_url": "https://mybinder.org",
        "notebook_interface": "jupyterlab",
    }
    return config | {"repository": vars(found), "launch_buttons": services}


def set_install_cell(notebook: NotebookNode, found: Repository | None) -> bool:
    """Put the cell for this repository under the title, and say whether that changed anything."""
    before = list(notebook.cells)
    notebook.cells = [cell for cell in before if not is_install_cell(cell)]
    if found:
        source = _INSTALL.format(url=found.url, branch=found.branch).rstrip()
        tags = {"tags": [INSTALL_TAG, "remove-cell"]}
        notebook.cells.insert(1, nbformat.v4.new_code_cell(source, id=INSTALL_TAG, metadata=tags))
    return notebook.cells != before


def check_buildable(folder: Path | None = None, dataset: str | None = None) -> Path:
    """`folder`/_build, if a site can be built there. Nothing is written."""
    build = (folder or work_folder()) / "_build"
    # Releases up to 0.3.0 left no mark.
    ours = (build / _MARK).exists() or all(
        (build / "source" / name).is_dir() for name in ("notebooks", "book")
    )
    if build.is_file() or (not ours and any((build / name).exists() for name in _BUILT)):
        raise InputError(f"{build} was not made by this book. Move it, or work in another folder.")
    for kept in (name_or_folder(dataset or "streets"), data_folder(), store_folder()):
        if any(Path(kept).resolve().is_relative_to((build / name).resolve()) for name in _BUILT):
            raise InputError(f"{kept} is an input, and a build would delete it. Move it.")
    if found := repository(read_config()):
        committed = (chapter.committed() for chapter in all_chapters().values())
        if any(set_install_cell(notebook, found) for notebook in committed if notebook):
            raise InputError(
                f"The launch buttons would open notebooks that do not install from {found.url}. "
                "Run `poda-nb refresh`, and commit the notebooks."
            )
    return build


def _search_entries(chapter: str) -> str:
    """What the map of the papers leads to this chapter, such as "Table 5", finds it first."""
    rows = _MAP_ROW.findall((book_folder() / "book/map.md").read_text("utf-8"))
    entries = dict.fromkeys(entry for *own, name in rows if name == chapter for entry in own)
    lines = "".join(f"! single: {entry}\n" for entry in entries)
    return f"```{{eval-rst}}\n.. index::\n{indent(lines, '   ')}```" if lines else ""


def _add_chapter(name: str, notebook: NotebookNode, source: Path) -> None:
    set_install_cell(notebook, repository(read_config()))
    save(readable(notebook), source.with_name(_DOWNLOADS) / f"{name}.ipynb")
    # An entry leads to the paragraph after it, and the search shows that paragraph.
    title, _, opening = notebook.cells[0].source.partition("\n")
    notebook.cells[0].source = f"{title}\n\n{_search_entries(name)}\n{opening}"
    save(notebook, source / "notebooks" / f"{name}.ipynb")


def _copy_sources(awaited: Collection[str], source: Path) -> None:
    root, config = book_folder(), with_buttons(read_config())
    (source / "notebooks").mkdir(parents=True)
    source.with_name(_DOWNLOADS).mkdir()
    shutil.copytree(root / "book", source / "book", copy_function=shutil.copyfile)
    shutil.copyfile(root / "_toc.yml", source / "_toc.yml")
    for name, chapter in all_chapters().items():
        if name in awaited:
            (source / "notebooks" / f"{name}.ipynb").touch()
        elif notebook := chapter.committed():
            _add_chapter(name, notebook, source)
    config["sphinx"]["config"]["extensions"].append("poda_nb.tools.book.waiting")
    (source / "_config.yml").write_text(yaml.safe_dump(config), "utf-8")


def _run_sphinx(fresh: Mapping[str, Callable[[], NotebookNode]], draft: Path) -> None:
    options = ["-W", "-n", "--keep-going", "-q", "--path-output", str(draft)]
    command = [sys.executable, "-P", "-c", _JUPYTER_BOOK, "build", str(draft / "source"), *options]
    plain = os.environ | {"NO_COLOR": "1"}
    with Popen(command, env=plain, stdin=PIPE, stdout=DEVNULL, stderr=PIPE, text=True) as sphinx:
        try:
            for name, execute in fresh.items():
                _add_chapter(name, execute(), draft / "source")
            print("Building the site...", file=sys.stderr)
            _, complaints = sphinx.communicate()
        finally:
            sphinx.kill()
    if sphinx.returncode:
        raise InputError(f"The site did not build cleanly:\n{complaints}")


def _remove(build: Path, names: Iterable[str]) -> None:
    for name in names:
        if (build / name).exists():
            shutil.rmtree(build / name)


def build_site(fresh: Mapping[str, Callable[[], NotebookNode]], folder: Path | None = None) -> Path:
    """Build into `folder`/_build. An earlier site stays until the new one is whole.

    `fresh` gives the notebooks that replace committed ones. Sphinx reads the other pages meanwhile.
    """
    build = check_buildable(folder)
    draft = build / _DRAFT
    with write_errors(build):
        build.mkdir(exist_ok=True, parents=True)
        (build / _MARK).touch()  # first, so that an interrupted build is still known as ours
        _remove(build, [_DRAFT])
        draft.mkdir()
        _copy_sources(fresh, draft / "source")
    _run_sphinx(fresh, draft)
    with write_errors(build):
        sources = draft / "_build/html/_sources/notebooks"
        shutil.copytree(draft / _DOWNLOADS, sources, dirs_exist_ok=True)
        # This page only redirects. With no icon, a browser may ask for a missing favicon.ico.
        with (draft / "_build/html/index.html").open("a", encoding="utf-8") as redirect:
            redirect.write('<link rel="icon" href="data:,">\n')
        # Nothing of an earlier site is kept, since it may show a data set's photographs.
        _remove(build, set(_BUILT) - {_DRAFT})
        (draft / "_build" / "html").rename(build / "html")
        _remove(build, [_DRAFT])
    return build / "html" / "index.html"
