"""Choosing the device and the number format."""

import ctypes
import os
import platform
from functools import cache

import torch

from poda_nb.config.fields import PRECISIONS, check_device_name
from poda_nb.distributed import process_count
from poda_nb.errors import InputError, unknown

_HOST_BATCH_BYTES = 2 * 2**30
_USABLE_SHARE = 0.7  # the rest is for convolutions' workspaces
_MMAP_THRESHOLD, _TRIM_THRESHOLD = -3, -1  # the numbers of two of glibc's settings
_KEPT_BYTES = 2**28


@cache
def _reuse_freed_memory() -> None:
    """glibc gives each large map back to the system, which must then clear its pages again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        # It refuses a threshold that it finds too large, and is then best left as it was.
        if mallopt(_MMAP_THRESHOLD, _KEPT_BYTES // 4):
            mallopt(_TRIM_THRESHOLD, _KEPT_BYTES)


def choose_device(name: str | torch.device = "auto") -> torch.device:
    name = check_device_name(str(name))
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    if name == "cuda" and process_count() > 1:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    device = torch.device(name)
    if (device.index or 0) >= torch.get_device_module(device).device_count():
        raise InputError(f"This machine has no device {name!r}. Use 'auto' or 'cpu'.")
    if device.type == "cpu":
        _reuse_freed_memory()
    return device


def choose_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """16 bits where the hardware computes in them; emulated, they are slower than 32."""
    if precision not in PRECISIONS:
        raise unknown("precision", precision, PRECISIONS)
    if precision != "float32" and device.type == "cuda":
        return torch.float16
    if precision != "float32" and device.type == "cpu":
        features = torch.cpu.get_capabilities()
        if features.get("avx512_bf16") or features.get("amx_bf16"):
            return torch.bfloat16
    return torch.float32


def mining_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """bfloat16 moves the loss curve up to 0.02 from the authors', so only `fastest` takes it."""
    dtype = choose_dtype(device, precision)
    return torch.float32 if dtype == torch.bfloat16 and precision != "fastest" else dtype


def spare_memory(device: torch.device) -> int:
    """The bytes that one batch may take: most of what a GPU has free, or a modest fixed amount."""
    if device.type != "cuda":
        return _HOST_BATCH_BYTES
    idle = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return int(_USABLE_SHARE * (torch.cuda.mem_get_info(device)[0] + idle))


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    enabled = dtype != torch.float32
    return torch.autocast(device.type, dtype if enabled else None, enabled=enabled)


def describe(device: torch.device, dtype: torch.dtype) -> str:
    name = device.type
    if device.type == "cuda":
        name = torch.cuda.get_device_name(device)
    elif device.type == "cpu":
        name = f"{torch.cpu.get_capabilities().get('cpu_name', 'CPU')} x{torch.get_num_threads()}"
    return f"{name} {str(dtype).removeprefix('torch.')}"
