import atexit
import gc
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
from hypothesis import settings
from jupyter_client.provisioning import local_provisioner
from warm_python import WarmPython

from poda_nb.cli import main

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

BOOK = Path(__file__).parents[1]
# These folders' tests train models, and these fixtures start a kernel, a build or a browser.
LONG_FOLDERS = {"coursework", "engine", "experiments", "models", "tasks"}
LONG_FIXTURES = {"warm_python", "site", "browser"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name in LONG_FOLDERS or LONG_FIXTURES & set(item.fixturenames):
            item.add_marker("long")


def pytest_collection_finish():
    """Else each full collection of garbage walks through every library that was imported."""
    gc.freeze()
    atexit.register(gc.unfreeze)


@pytest.fixture(scope="session", autouse=True)
def shared_store(tmp_path_factory):
    """Tests share one store, and never touch the user's."""
    folder = tmp_path_factory.mktemp("store")
    os.environ["PODA_NB_CACHE"] = str(folder)
    return folder


@pytest.fixture
def tmp_path(tmp_path_factory):
    """pytest's own names, such as test_training0, would make their parent look like a data set."""
    return tmp_path_factory.mktemp("case")


@pytest.fixture
def empty_store(tmp_path, monkeypatch):
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / "store"))
    return tmp_path / "store"


@pytest.fixture(scope="session")
def device():
    """The one that `auto` chooses. On CUDA, float32 is made exact and convolutions repeatable."""
    import torch

    from poda_nb.models.hardware import choose_device

    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.deterministic = False, True
    return choose_device()


@pytest.fixture(scope="session")
def clip(device):
    import poda_nb

    return poda_nb.load_clip("RN50", device=device, precision="float32")


@pytest.fixture(scope="session")
def camvid_folder():
    from poda_nb.locations import data_folder

    folder = data_folder() / "camvid"
    if not folder.is_dir():
        pytest.skip("CamVid is not in PODA_NB_DATA; run `python data_scripts/camvid.py`")
    return folder


@pytest.fixture(scope="session")
def miniatures(tmp_path_factory):
    """A data folder, for PODA_NB_DATA, with every published set prepared in miniature."""
    from miniatures import prepare_all

    return prepare_all(tmp_path_factory.mktemp("miniatures"))


@pytest.fixture(scope="session")
def warm_python():
    """None where a fork is unsafe: outside Linux, and beside a GPU."""
    import torch

    if sys.platform != "linux" or torch.cuda.is_available():
        yield None
        return
    with closing(WarmPython()) as python:
        yield python


@pytest.fixture
def warm_kernels(warm_python, monkeypatch):
    """Each notebook still gets a kernel of its own, but ten seconds sooner."""
    if warm_python:
        monkeypatch.setattr(local_provisioner, "launch_kernel", warm_python.start)


@pytest.fixture
def run_python(warm_python):
    """As `subprocess.run`, for a script that needs the package in a process of its own."""
    run = (
        warm_python.run if warm_python else partial(subprocess.run, capture_output=True, text=True)
    )
    return lambda script, *words, env=None: run([sys.executable, "-c", script, *words], env=env)


@dataclass(frozen=True)
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capsys):
    """Runs `poda-nb` in this process, which saves importing PyTorch each time."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["poda-nb", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return run
