"""Remembering what was learned from files until they change, so each is decoded once."""

import hashlib
import json
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from poda_nb.errors import InputError
from poda_nb.locations import store_folder

# Raise this when a reader comes to give other pixels or labels for the same file.
READER_VERSION = 2
# File times are coarse: a file this fresh could change again and keep them.
SETTLING_SECONDS = 2.0


def file_state(path: Path) -> tuple[str, int, int, int]:
    try:
        status = path.stat()
    except OSError as failure:
        raise InputError(f"{path}: {failure.strerror}.") from None
    return str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _execute(statement: str, *values: str) -> Any:
    path = store_folder() / "checked.sqlite"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("CREATE TABLE IF NOT EXISTS known (key TEXT PRIMARY KEY, answer TEXT)")
            return database.execute(statement, values).fetchone()
    except (OSError, sqlite3.Error) as failure:
        raise InputError(
            f"{path} cannot be used: {failure}. Delete it, or set PODA_NB_CACHE to another folder."
        ) from failure


def remembered(question: str, files: Sequence[Path], work: Callable[[], Any]) -> Any:
    """The result of `work`, as JSON types. A failure is not remembered."""
    states = [file_state(path) for path in files]
    settled = all(time.time() - state[3] / 1e9 > SETTLING_SECONDS for state in states)
    key = hashlib.sha256(json.dumps([READER_VERSION, question, states]).encode()).hexdigest()
    if row := _execute("SELECT answer FROM known WHERE key = ?", key):
        return json.loads(row[0])
    answer = json.dumps(work())
    if settled:
        _execute("INSERT OR REPLACE INTO known VALUES (?, ?)", key, answer)
    return json.loads(answer)
