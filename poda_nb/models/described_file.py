"""Safetensors files with a checksum, and those that describe themselves: models and styles."""

import json
from collections.abc import Mapping
from pathlib import Path

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor
from xxhash import xxh3_128

from poda_nb.config.fields import Validated
from poda_nb.errors import InputError, blame_the_machine
from poda_nb.guard import claim
from poda_nb.outputs import write_errors

# Earlier versions have no checksum. Models of version 1 also lack two card fields, whose
# defaults describe them.
FORMAT_VERSIONS = {"model": 3, "styles": 2}
_WITHOUT_CHECKSUM = {"model": ("1", "2"), "styles": ("1",)}
CHECKPOINT_SUFFIXES = (".pth", ".pt")  # they mark the authors' files


class Damaged(Exception):
    """A file is not as it was written."""


def _checksum(tensors: Mapping[str, Tensor], metadata: Mapping[str, str]) -> str:
    layout = {name: [str(tensor.dtype), tensor.shape] for name, tensor in tensors.items()}
    checksum = xxh3_128(json.dumps([metadata, layout], sort_keys=True).encode())
    for _, tensor in sorted(tensors.items()):
        # NumPy has no bfloat16, so it is given the bytes.
        checksum.update(tensor.as_strided([tensor.numel()], [1]).view(torch.uint8).numpy().data)
    return checksum.hexdigest()


def write_checksummed(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    path.touch()
    usual_mode = path.stat().st_mode
    try:
        save_file(plain, path, metadata | {"checksum": _checksum(plain, metadata)})
    except SafetensorError as failure:
        raise OSError(failure) from failure
    path.chmod(usual_mode)  # safetensors lets only the owner read its files


def read_checksummed(path: Path, required: bool = True) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors, mapped from the file, and its metadata. A changed file raises `Damaged`."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, RuntimeError, MemoryError) as failure:
        blame_the_machine(failure, path)
        raise Damaged(failure) from failure
    stated = metadata.pop("checksum", None)
    if stated is None and required:
        raise Damaged("its checksum is missing")
    if stated is not None and stated != _checksum(tensors, metadata):
        raise Damaged("its checksum does not match its contents")
    return tensors, metadata


def write_described(
    file: str | Path, kind: str, card: Validated, tensors: Mapping[str, Tensor], overwrite: bool
) -> None:
    metadata = {
        "kind": f"poda-nb {kind}",
        "format_version": str(FORMAT_VERSIONS[kind]),
        "card": card.model_dump_json(),
    }
    with claim([file], overwrite=overwrite) as draft, write_errors(file):
        write_checksummed(draft(Path(file)), tensors, metadata)


def read_described[Model: Validated](
    path: Path, kind: str, card: type[Model]
) -> tuple[Model, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt", backend="pread") as file:
            version = _version(path, kind, file.metadata() or {})
        tensors, metadata = read_checksummed(path, required=version not in _WITHOUT_CHECKSUM[kind])
        # Copies, so that a model in use is safe from later changes to its file.
        tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    except (Damaged, SafetensorError, OSError, RuntimeError, MemoryError) as failure:
        blame_the_machine(failure, path)
        raise InputError(
            f"{path} cannot be read as a {kind} file. It is cut short, damaged or of another "
            f"kind ({failure}). Copy it again, or make it again with `poda-nb adapt`."
        ) from failure
    try:
        return card.model_validate_json(metadata.get("card", "")), tensors
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(
            f"{path} has a damaged description: {list(error['loc'])}, {error['msg']}"
        ) from None


def is_model_file(path: Path) -> bool:
    try:
        with safe_open(path, "pt", backend="pread") as file:
            return (file.metadata() or {}).get("kind") == "poda-nb model"
    except (SafetensorError, OSError):
        return False


def _version(path: Path, kind: str, metadata: Mapping[str, str]) -> str:
    if (found := metadata.get("kind")) != f"poda-nb {kind}":
        instead = f"it is marked {found!r}" if found else "`poda-nb adapt` did not save it"
        raise InputError(f"{path} is not a {kind} file: {instead}.")
    newest, version = FORMAT_VERSIONS[kind], metadata.get("format_version", "")
    if version not in [str(n + 1) for n in range(newest)]:
        raise InputError(
            f"{path} has format version {version!r}, and this poda-nb reads up to version "
            f"{newest}. Upgrade poda-nb."
        )
    return version
