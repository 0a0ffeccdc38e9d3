import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A copy of the book's own files, as the working folder."""
    folder = tmp_path / "clone"
    for name in ("book", "notebooks", "results"):
        shutil.copytree(ROOT / name, folder / name)
    for name in ("_config.yml", "_toc.yml"):
        shutil.copy(ROOT / name, folder)
    monkeypatch.chdir(folder)
    return folder
