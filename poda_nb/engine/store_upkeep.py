"""Listing the run store, and deleting from it. Files with other names are never touched."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from poda_nb.engine.store import STAGES
from poda_nb.errors import InputError, unknown

_ENTRY = re.compile(r"[0-9a-f]{32}\.safetensors")
# What a run leaves when it is killed while writing: a folder or, up to 0.3.0, a file.
_UNFINISHED = re.compile(rf"\.{_ENTRY.pattern}(\.\d+)?\.partial|\.tmp[0-9A-Za-z]{{6}}")
# No write takes this long, so an unfinished file of this age has been abandoned.
_STALE_DAYS = 1 / 24


@dataclass(frozen=True)
class StoredFile:
    path: Path
    stage: str
    size: int
    days_old: float
    finished: bool


def stored_files(folder: Path) -> list[StoredFile]:
    found = []
    for stage in STAGES:
        for path in sorted([*folder.glob(f"{stage}/*"), *folder.glob(f"{stage}/.*.partial/*")]):
            name = path.relative_to(folder).parts[1]
            finished = bool(_ENTRY.fullmatch(name))
            if (finished or _UNFINISHED.fullmatch(name)) and path.is_file():
                with suppress(FileNotFoundError):  # a running job may have just dropped it
                    status = path.stat()
                    days = max(0, time.time() - status.st_mtime) / 86_400
                    found.append(StoredFile(path, stage, status.st_size, days, finished))
    return found


def prunable(folder: Path, stages: Collection[str], older_than: float = 0) -> list[StoredFile]:
    """Entries of `stages` that are at least `older_than` days old, and all abandoned writes."""
    for stage in stages:
        if stage not in STAGES:
            raise unknown("stage", stage, STAGES)
    return [
        file
        for file in stored_files(folder)
        if (file.finished and file.stage in stages and file.days_old >= older_than)
        or (not file.finished and file.days_old >= _STALE_DAYS)
    ]


def delete(files: list[StoredFile]) -> None:
    for file in files:
        try:
            file.path.unlink(missing_ok=True)
            if file.finished:
                file.path.with_suffix(".lock").unlink(missing_ok=True)
            elif _UNFINISHED.fullmatch(file.path.parent.name):
                with suppress(OSError):
                    file.path.parent.rmdir()
        except OSError as failure:
            raise InputError(f"{file.path} cannot be deleted: {failure.strerror}.") from failure
