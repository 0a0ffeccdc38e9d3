"""The run store: each stage's result, kept under a hash of all that decides it."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from torch import Tensor

from poda_nb.distributed import from_every_process, process_count, process_number
from poda_nb.engine.keys import Key, fingerprint
from poda_nb.errors import InputError
from poda_nb.locations import store_folder
from poda_nb.models.described_file import Damaged, read_checksummed, write_checksummed
from poda_nb.outputs import replacing

FORMAT_VERSION = 2
# A checkpoint is of a model in training, and is removed once the model is stored.
STAGES = ("styles", "stylised", "features", "model", "scores", "checkpoint")
# Features are large and quick to make again, so only the most recently used are kept.
FEATURE_BUDGET_BYTES = 8 * 2**30


@dataclass(frozen=True)
class Entry:
    tensors: dict[str, Tensor]
    notes: dict[str, Any] = field(default_factory=dict)
    is_stored: bool = False  # it was found, and not made just now


def checkpoint_key(key: Key) -> Key:
    return Key("checkpoint", {}, [key])


class Store:
    def __init__(self, folder: Path | None = None) -> None:
        self.folder = folder or store_folder()

    def path(self, key: Key) -> Path:
        return self.folder / key.stage / f"{key.hash}.safetensors"

    def get(self, key: Key) -> Entry | None:
        """The stored entry. One that is damaged counts as missing, and is made again."""
        try:
            tensors, metadata = read_checksummed(self.path(key))
        except (FileNotFoundError, Damaged):
            return None
        return Entry(tensors, json.loads(metadata["notes"]), is_stored=True)

    def get_or_make(self, key: Key, make: Callable[[], Entry]) -> Entry:
        """Runs that share the store wait for one another, so an entry is made once."""
        if (entry := self.get(key)) is None:
            with self._lock(key):
                if (entry := self.get(key)) is None:
                    entry = make()
                    self.write(key, entry)
                    self.path(checkpoint_key(key)).unlink(missing_ok=True)
        if key.stage == "features":
            self._drop_old_features(self.path(key))
        return entry

    def mapped(self, key: Key, make: Callable[[], Entry]) -> dict[str, Tensor]:
        """As `get_or_make`, but read from the file as they are used, so they need little memory."""
        entry = self.get_or_make(key, make)
        return (entry if entry.is_stored else self.get(key) or entry).tensors

    def get_or_make_together(self, key: Key, make: Callable[[], Entry]) -> Entry:
        """As `get_or_make`, where every process of a run must take part in `make`."""
        if process_count() == 1:
            return self.get_or_make(key, make)

        def lead() -> Entry:
            from_every_process("make")
            return make()

        if process_number() == 0:
            self.get_or_make(key, lead)
            from_every_process("stored")
        else:
            while from_every_process(None)[0] == "make":
                make()
        if (entry := self.get(key)) is None:
            raise InputError(f"Every process must see the same run store, {self.folder}.")
        return entry

    def _lock(self, key: Key) -> FileLock:
        try:
            self.path(key).parent.mkdir(parents=True, exist_ok=True)
        except OSError as failure:
            raise self._unwritable(failure) from failure
        return FileLock(self.path(key).with_suffix(".lock"))

    def write(self, key: Key, entry: Entry) -> None:
        metadata = {
            "format_version": str(FORMAT_VERSION),
            "stage": key.stage,
            "settings": json.dumps(key.settings, default=fingerprint),
            "notes": json.dumps(entry.notes),
        }
        try:
            with replacing(self.path(key)) as partial:
                write_checksummed(partial, entry.tensors, metadata)
        except OSError as failure:
            raise self._unwritable(failure) from failure

    def _unwritable(self, failure: Exception) -> InputError:
        return InputError(
            f"The run store {self.folder} cannot be written: {failure}. Free some space, or "
            "set PODA_NB_CACHE to another folder. Finished stages are kept."
        )

    def _drop_old_features(self, in_use: Path) -> None:
        # Another run may be dropping, or on Windows reading, the same files.
        with suppress(OSError):
            os.utime(in_use)
            files = {path: path.stat() for path in in_use.parent.glob("*.safetensors")}
            total = 0
            for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
                total += files[path].st_size
                if total > FEATURE_BUDGET_BYTES and path != in_use:
                    path.unlink()


@dataclass(frozen=True)
class StoredCheckpoints:
    """The latest checkpoint of the entry `key`, whose lock the caller holds."""

    store: Store
    key: Key

    def load(self) -> dict[str, Tensor] | None:
        entry = self.store.get(checkpoint_key(self.key))
        return entry.tensors if entry else None

    def save(self, state: dict[str, Tensor]) -> None:
        if process_number() == 0:
            self.store.write(checkpoint_key(self.key), Entry(state))
