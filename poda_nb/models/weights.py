"""Fetching published weights, and loading them without ever falling back to random ones."""

import hashlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import torch
from huggingface_hub import constants as hub
from torch import nn

from poda_nb.errors import InputError, blame_the_machine

WEIGHTS_VARIABLE = "PODA_NB_WEIGHTS"
_DAY_SECONDS = 86_400


@cache
def downloaded(name: str, remedy: str, download: Callable[..., str], *arguments: str) -> Path:
    # People set years to mean "never", and httpcore2 fails on a timeout of over 24 days.
    hub.HF_HUB_ETAG_TIMEOUT = min(hub.HF_HUB_ETAG_TIMEOUT, _DAY_SECONDS)
    try:
        return Path(download(*arguments))
    except OSError as failure:
        raise InputError(
            f"{name}'s weights could not be downloaded. Check the connection, or {remedy} and "
            f"set {WEIGHTS_VARIABLE} to FOLDER."
        ) from failure


@cache
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def weights_fingerprint(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns)


def load_frozen(name: str, read: Callable[[Path], nn.Module], path: Path) -> nn.Module:
    try:
        # Libraries first draw random weights, which must not disturb the caller's seed.
        with torch.random.fork_rng([]):
            return read(path).eval().requires_grad_(False)
    except InputError:
        raise
    except Exception as failure:  # each file format fails with an error type of its own
        blame_the_machine(failure, path)
        raise InputError(
            f"{path} does not hold the weights of {name} as a state dict. TorchScript archives, "
            "such as OpenAI's own, are refused because they contain code."
        ) from failure
