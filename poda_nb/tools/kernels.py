"""Starting a Jupyter kernel for one notebook."""

import os
from pathlib import Path

from traitlets.config import Config


def private_kernel(folder: Path) -> Config:
    """Sockets in a private folder keep the kernel's traffic off the network."""
    sockets = {"transport": "ipc", "ip": str(folder / "kernel")}
    return Config(KernelManager=sockets if os.name == "posix" else {})
