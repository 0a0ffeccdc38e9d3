"""Launch buttons, and the cell that installs the package. Both follow the repository's address."""

import re
from dataclasses import dataclass
from typing import Any

import nbformat
import yaml
from nbformat import NotebookNode

from poda_nb.errors import InputError
from poda_nb.locations import book_folder

_TAG = "install"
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


def is_install_cell(cell: NotebookNode) -> bool:
    return _TAG in cell["metadata"].get("tags", ())


def set_install_cell(notebook: NotebookNode, found: Repository | None) -> bool:
    """Put the cell for this repository under the title, and say whether that changed anything."""
    before = list(notebook.cells)
    notebook.cells = [cell for cell in before if not is_install_cell(cell)]
    if found:
        source = _INSTALL.format(url=found.url, branch=found.branch).rstrip()
        tags = {"tags": [_TAG, "remove-cell"]}
        notebook.cells.insert(1, nbformat.v4.new_code_cell(source, id=_TAG, metadata=tags))
    return notebook.cells != before
