import shutil
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

ROOT = Path(__file__).parents[2]
BROWSERS = ("chromium", "chromium-browser", "google-chrome")
# Intercepting requests would do too, but it turns off the browser's cache.
NO_NETWORK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture
def browser():
    if not (program := next(filter(None, map(shutil.which, BROWSERS)), None)):
        pytest.skip("Chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=[NO_NETWORK])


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
