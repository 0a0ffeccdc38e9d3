"""Safetensors files that describe themselves: the container of saved models and styles."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from poda_nb.errors import InputError
from poda_nb.outputs import writing
from poda_nb.settings.fields import Model, Validated

# Models of version 1 lack two card fields, whose defaults describe them.
FORMAT_VERSIONS = {"model": 2, "styles": 1}


def write_described(
    file: str | Path, kind: str, card: Validated, tensors: Mapping[str, Tensor], overwrite: bool
) -> None:
    metadata = {
        "kind": f"poda-nb {kind}",
        "format_version": str(FORMAT_VERSIONS[kind]),
        "card": card.model_dump_json(),
    }
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with writing(file, overwrite) as partial:
        partial.write_bytes(save(plain, metadata))


def read_described(path: Path, kind: str, card: type[Model]) -> tuple[Model, dict[str, Tensor]]:
    try:
        with safe_open(path, "pt", backend="pread") as file:
            metadata = file.metadata() or {}
            _check_kind_and_version(path, kind, metadata)
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, OSError) as failure:
        raise InputError(
            f"{path} cannot be read as a {kind} file. It is cut short, damaged or of another "
            f"kind ({failure})."
        ) from failure
    try:
        return card.model_validate_json(metadata.get("card", "")), tensors
    except ValidationError as failure:
        error = failure.errors()[0]
        raise InputError(
            f"{path} has a damaged description: {list(error['loc'])}, {error['msg']}"
        ) from None


def _check_kind_and_version(path: Path, kind: str, metadata: Mapping[str, str]) -> None:
    if (found := metadata.get("kind")) != f"poda-nb {kind}":
        instead = f"it is marked {found!r}" if found else "`poda-nb adapt` did not save it"
        raise InputError(f"{path} is not a {kind} file: {instead}.")
    newest = FORMAT_VERSIONS[kind]
    if (version := metadata.get("format_version")) not in [str(n + 1) for n in range(newest)]:
        raise InputError(
            f"{path} has format version {version!r}, and this poda-nb reads up to version "
            f"{newest}. Upgrade poda-nb."
        )
