"""Committed chapters as JupyterLab shows them, in a real browser."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

ROOT = Path(__file__).parents[2]
MARKUP = re.compile(r"\{[a-z:-]+\}|`|\$|\*\*|\]\(|<\w+[ >]|«|\\[a-z]+")
VISIBLE_PROSE = """(parts) => parts.map((part) => {
  const prose = part.cloneNode(true);
  prose.querySelectorAll("pre, code, mjx-container").forEach((own) => own.remove());
  return prose.textContent;
}).join(" ")"""
SETTINGS = {
    # Otherwise only the cells in view are drawn.
    "notebook-extension/tracker": {"windowingMode": "none"},
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
}


@pytest.fixture
def lab(tmp_path):
    """The address of a JupyterLab with a home of its own, which holds copies of the chapters."""
    shutil.copytree(ROOT / "notebooks", tmp_path / "lab")
    for name, values in SETTINGS.items():
        file = tmp_path / f"settings/@jupyterlab/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex()
    variables = {"HOME": str(tmp_path), "JUPYTER_TOKEN": token}
    variables |= {"JUPYTERLAB_SETTINGS_DIR": str(tmp_path / "settings")}
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"]
    command += ["--ip=127.0.0.1", "--port=0", "--LabApp.extension_manager=readonly"]
    with subprocess.Popen(
        command, cwd=tmp_path / "lab", env=os.environ | variables, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            addresses = (re.search(r"http://127\.0\.0\.1:[1-9]\d*", line) for line in server.stderr)
            yield f"{next(filter(None, addresses))[0]}/doc/tree/{{}}.ipynb?token={token}"
        finally:
            server.terminate()
            server.communicate()


def test_a_chapter_shows_numbers_links_and_equations_and_folds_its_solutions(lab, browser):
    page = browser.new_page()
    page.set_default_timeout(60_000)
    page.goto(lab.format("adaptation"))
    prose = page.locator(".jp-Notebook .jp-RenderedMarkdown")
    prose.get_by_text("poda-nb sweep main").wait_for(state="attached")
    prose.locator("mjx-container[display=true]").nth(1).wait_for(state="attached")

    text = prose.evaluate_all(VISIBLE_PROSE)
    assert MARKUP.findall(text) == []
    assert re.search(r"its gain over the control is [+−]\d", " ".join(text.split()))
    assert prose.locator("mjx-merror").count() == 0
    expect(prose.get_by_role("link", name="The last chapter")).to_have_attribute(
        "href", re.compile(r"style_mining\.ipynb")
    )

    solution = prose.locator("details").first
    expect(solution.locator("pre").first).to_be_hidden()
    solution.locator("summary").click()
    expect(solution.locator("pre").first).to_be_visible()
