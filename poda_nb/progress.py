"""Progress bars that show in a terminal and leave nothing in a notebook's outputs."""

import os
import sys
from collections.abc import Iterable
from functools import cache
from typing import TextIO, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

# `poda-nb run` names its terminal here, because a kernel's own output is saved in the notebook.
TERMINAL_VARIABLE = "PODA_NB_TERMINAL"


@cache
def _terminal(device: str) -> TextIO:
    return open(device, "w", encoding="utf-8")  # noqa: PTH123


def progress(items: Iterable[Item], label: str, total: int | None = None) -> Iterable[Item]:
    device = os.environ.get(TERMINAL_VARIABLE)
    stream = _terminal(device) if device else sys.stderr
    hidden = not stream.isatty()
    return tqdm(items, label, total, leave=False, file=stream, disable=hidden, dynamic_ncols=True)
