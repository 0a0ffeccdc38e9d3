"""Timing this version's commands and another checkout's, each in a process of its own."""

import compileall
import os
import shutil
import subprocess
import sys
import tomllib
from collections.abc import Callable, Sequence
from configparser import ConfigParser
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import mkdtemp
from typing import Any

from poda_nb.errors import InputError
from poda_nb.locations import clone_folder
from poda_nb.tools.bench import hide_bfloat16
from poda_nb.tools.bench.timing import Setting, ratio_of, turns

# Each library that chooses its own kernels has a variable of its own.
_ONLY_AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "FBGEMM_ENABLE_INSTRUCTIONS": "AVX2",
}
_NOT_SOURCE = shutil.ignore_patterns(".*", "__pycache__", "_build", "runs", "venv")
_LINES_OF_A_FAILURE = 10

Arguments = Sequence[object]


def _write_metadata(root: Path, project: dict[str, Any]) -> None:
    """Or the copy would find this version's plug-ins, which name modules that it may lack."""
    folder = root / f"poda_nb-{project['version']}.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: poda-nb\nVersion: {project['version']}\n", "utf-8")
    plug_ins = ConfigParser()
    plug_ins.read_dict(project.get("entry-points", {}))
    with (folder / "entry_points.txt").open("w", encoding="utf-8") as file:
        plug_ins.write(file)


@dataclass(frozen=True)
class Version:
    name: str
    root: Path  # holds its `poda_nb`

    @classmethod
    def copied(cls, checkout: Path, scratch: Path) -> "Version":
        """A copy runs in its place, so that not even Python's bytecode is written to it."""
        project = checkout / "pyproject.toml"
        if not (project.is_file() and (checkout / "poda_nb" / "__main__.py").is_file()):
            raise InputError(
                f"{checkout} is not a checkout of this project. Make one with "
                "`git worktree add FOLDER COMMIT`."
            )
        root = shutil.copytree(checkout, scratch / "against", ignore=_NOT_SOURCE)
        compileall.compile_dir(root / "poda_nb", quiet=2)
        described = tomllib.loads(project.read_text("utf-8"))["project"]
        _write_metadata(root, described)
        return cls(described["version"], root)


THIS_VERSION = Version("this version", Path(__file__).parents[3])


@dataclass(frozen=True)
class Duel:
    """Two versions, and how their commands are run."""

    setting: Setting
    against: Version
    without_bfloat16: bool = False
    rounds: int = 1
    seeds: int | None = None  # None is each experiment's own number

    def __post_init__(self) -> None:
        with chdir(self.setting.scratch):
            if clone := clone_folder():  # a command that runs in a clone writes to it
                raise InputError(f"Temporary files go inside {clone}. Set TMPDIR to another place.")

    def variables(self, version: Version, folder: Path) -> dict[str, str]:
        paths = [str(version.root)]
        if self.without_bfloat16:
            site = self.setting.scratch / "site"
            site.mkdir(exist_ok=True)
            shutil.copyfile(hide_bfloat16.__file__, site / "sitecustomize.py")
            paths.append(str(site))
        own = {"PYTHONPATH": os.pathsep.join(paths), "PODA_NB_CACHE": str(folder / "store")}
        return os.environ | own | (_ONLY_AVX2 if self.without_bfloat16 else {})

    def run(self, version: Version, arguments: Arguments) -> Path:
        """Run `poda-nb` with an empty store, in a new folder, and return that folder."""
        folder = Path(mkdtemp(dir=self.setting.scratch))
        finished = subprocess.run(
            [sys.executable, "-m", "poda_nb", *map(str, arguments)],
            cwd=folder,
            env=self.variables(version, folder),
            capture_output=True,
            text=True,
            check=False,
        )
        if finished.returncode:
            said = "\n".join(finished.stderr.splitlines()[-_LINES_OF_A_FAILURE:])
            raise InputError(f"`poda-nb {arguments[0]}` failed in {version.name}:\n{said}")
        return folder

    def race(
        self, arguments: Callable[[Version], Arguments]
    ) -> tuple[dict[str, float], list[Path]]:
        """The times and their ratio, and the folders that this version and the other wrote to."""
        versions, folders = (THIS_VERSION, self.against), {}

        def run(version: Version, own: Arguments) -> None:
            folders[version] = self.run(version, own)

        works = [partial(run, version, arguments(version)) for version in versions]
        ours, theirs = turns(works, self.setting.device, self.rounds)
        for store in self.setting.scratch.glob("*/store"):
            shutil.rmtree(store)  # cached features take gigabytes
        metrics = ratio_of("ratio", theirs, ours)
        metrics |= {"our_seconds": median(ours), "their_seconds": median(theirs)}
        return metrics, [folders[version] for version in versions]
