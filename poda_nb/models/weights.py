"""Finding OpenAI's CLIP weights, and loading them without ever falling back to random ones."""

import hashlib
import os
from functools import cache
from pathlib import Path

import open_clip
import torch
from torch import nn

from poda_nb.errors import InputError, blame_the_machine

WEIGHTS_VARIABLE = "PODA_NB_WEIGHTS"


def architecture(name: str) -> str:
    # OpenAI trained with QuickGELU; open_clip's plain names have another activation.
    return f"{name}-quickgelu"


@cache
def _download(name: str) -> Path:
    source = open_clip.get_pretrained_cfg(architecture(name), "openai")
    try:
        return Path(open_clip.download_pretrained(source))
    except OSError as failure:
        raise InputError(
            f"CLIP {name}'s weights could not be downloaded. Check the connection, or save "
            f"open_clip_model.safetensors from huggingface.co/{source['hf_hub']} as "
            f"{name}.safetensors in a folder and set {WEIGHTS_VARIABLE} to that folder."
        ) from failure


def find_weights(name: str, file: str | Path | None = None) -> Path:
    """`file` if given, else the one in the PODA_NB_WEIGHTS folder, else a download."""
    if file is None and (folder := os.environ.get(WEIGHTS_VARIABLE)):
        file = Path(folder) / f"{name}.safetensors"
    if file is None:
        return _download(name)
    path = Path(file).expanduser().absolute()
    if not path.is_file():
        raise InputError(
            f"There is no weights file {path}. Correct the path, or give none (and unset "
            f"{WEIGHTS_VARIABLE}) to download {name}."
        )
    return path


@cache
def _digest(path: Path, size: int, modified: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def weights_fingerprint(path: Path) -> str:
    status = path.stat()
    return _digest(path, status.st_size, status.st_mtime_ns)


def load_open_clip(name: str, path: Path) -> nn.Module:
    """open_clip's model with every weight read from `path`, frozen, on the CPU."""
    try:
        # open_clip first draws random weights, which must not disturb the caller's seed.
        with torch.random.fork_rng([]):
            model = open_clip.create_model(architecture(name), pretrained=str(path))
    except Exception as failure:  # each file format fails with an error type of its own
        blame_the_machine(failure, path)
        raise InputError(
            f"{path} does not hold CLIP {name}'s weights as an open_clip state dict. OpenAI's "
            "TorchScript archives are refused because they contain code. Give no file to "
            "download the right one."
        ) from failure
    return model.eval().requires_grad_(False)
