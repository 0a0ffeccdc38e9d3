"""Reading the authors' mined styles, one pickle per image, without running what is in them."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from poda_nb.data.images import list_files
from poda_nb.errors import InputError, blame_the_machine, printable
from poda_nb.models.backbones.clip_resnet import RN50
from poda_nb.styles.mining import Styles

_MAX_PICKLE_BYTES = 1_000_000  # a style takes about 3 kB
_NUMBERS = {
    "HalfStorage": torch.float16,
    "FloatStorage": torch.float32,
    "DoubleStorage": torch.float64,
}
_COUNT_BYTES = 8


class _StorageHeader(pickle.Unpickler):
    """Gives a storage's number format in place of the storage, and calls nothing."""

    def find_class(self, module: str, name: str) -> Any:
        return _NUMBERS[name]

    def persistent_load(self, pid: Any) -> Any:
        return pid[1]


def _values(storage: bytes) -> Tensor:
    """The numbers of a pickled storage, which PyTorch reads only by running what it holds.

    Its bytes are five pickles, of which the fourth names the number format. Then come the count of
    the numbers, and the numbers.
    """
    stream = io.BytesIO(storage)
    *_, dtype, _ = (_StorageHeader(stream).load() for _ in range(5))
    return torch.frombuffer(bytearray(stream.read()[_COUNT_BYTES:]), dtype=dtype)


class _TensorsOnly(pickle.Unpickler):
    """Knows the three names in a pickled tensor, and gives each a harmless stand-in."""

    def find_class(self, module: str, name: str) -> Any:
        match f"{module}.{name}":
            case "torch.storage._load_from_bytes":
                return _values
            case "torch._utils._rebuild_tensor_v2":
                return lambda values, offset, size, stride, *_: values.as_strided(
                    size, stride, offset
                )
            case "collections.OrderedDict":
                return lambda: None
        raise pickle.UnpicklingError(f"{module}.{name} is not part of a tensor")


def _read_style(path: Path) -> Tensor:
    """The mean and the standard deviation, 2×C."""
    try:
        with path.open("rb") as file:
            style = _TensorsOnly(io.BytesIO(file.read(_MAX_PICKLE_BYTES))).load()
        parts = [style[name].view(RN50.channels[1]) for name in ("mu_f1", "std_f1")]
        return torch.stack(parts).float()
    except Exception as failure:  # damaged pickles fail with errors of every type
        blame_the_machine(failure, printable(str(path)))
        raise InputError(
            f"{printable(str(path))} is not one of the authors' styles: a pickle of the tensors "
            f"mu_f1 and std_f1, with {RN50.channels[1]} values each, and nothing else. "
            "Nothing in it was run."
        ) from failure


def read_authors_styles(folder: Path) -> Styles:
    """Layer 1 styles in order of file name. Their files keep no loss and no momentum."""
    if not (paths := list_files(folder, (".pkl",))):
        raise InputError(f"{folder} holds none of the authors' styles (.pkl files).")
    styles = torch.stack([_read_style(path) for path in paths])
    mean, std = (part.contiguous() for part in styles.unbind(1))
    return Styles.unmined(mean, std)
