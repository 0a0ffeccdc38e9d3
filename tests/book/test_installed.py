"""The wheel, used from an empty folder by someone who has no clone."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder
from huggingface_hub.constants import HF_HOME

from poda_nb.experiments.records import add_records, read_records, records_file
from poda_nb.locations import data_command

ROOT = Path(__file__).parents[2]


def files_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.long
def test_the_wheel_runs_the_book_and_writes_only_to_the_working_folder_and_the_cache(tmp_path):
    installed, home, work = (tmp_path / name for name in ("installed", "home", "work"))
    home.mkdir()
    work.mkdir()
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(installed)
    before = files_in(installed)
    assert not [path for path in before if b"# BEGIN SOLUTION" in path.read_bytes()]

    variables = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")}
    variables |= {"HOME": str(home), "HF_HOME": HF_HOME, "PODA_NB_DATA": str(tmp_path / "none")}
    variables |= {"PYTHONPATH": str(installed), "PYTHONDONTWRITEBYTECODE": "1"}

    def command(*words):
        line = [sys.executable, "-m", "poda_nb", *words]
        return subprocess.run(line, cwd=work, env=variables, capture_output=True, text=True)

    ran = command("run", "quickstart", "-p", "profile", "smoke")
    assert "PØDA-plus" in ran.stdout, ran.stderr
    # The other tests' kernels are warm, so only this one would show a warning from an import.
    assert '"stderr"' not in (work / "runs/quickstart-1.ipynb").read_text("utf-8")
    built = command("book", "--execute", "none")
    assert (work / "_build/html/notebooks/quickstart.html").is_file(), built.stderr
    missing = command("data", "check", "camvid")
    assert str(installed / "poda_nb/_book/data_scripts/camvid.py") in missing.stderr

    assert {path.name for path in work.iterdir()} == {"runs", "_build"}
    assert files_in(installed) == before
    assert [path for path in files_in(home) if "cache" not in str(path).lower()] == []


def test_outside_a_clone_new_records_are_read_beside_the_books(tmp_path, monkeypatch):
    committed = (ROOT / "results/measured/main.csv").read_bytes()
    monkeypatch.chdir(tmp_path)
    old = read_records("main")
    new = old[:1].assign(recipe="r0123456789ab", value=1.0)
    assert records_file("main") == tmp_path / "results/measured/main.csv"
    add_records(records_file("main"), new)
    pd.testing.assert_frame_equal(read_records("main"), pd.concat([old, new], ignore_index=True))
    assert (ROOT / "results/measured/main.csv").read_bytes() == committed


def test_a_data_script_is_named_as_the_working_folder_sees_it(monkeypatch):
    monkeypatch.chdir(ROOT)
    assert data_command("data_scripts/dawn.py") == "python data_scripts/dawn.py"
