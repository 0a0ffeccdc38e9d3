"""Importing the large libraries quickly."""

import atexit
import gc
import sys
from importlib import import_module


def import_quickly(module: str) -> None:
    """Import it, and open_clip, without the garbage collector.

    The libraries make very many objects that live until the process ends. The collector would walk
    through them again and again meanwhile.
    """
    if "torch" in sys.modules:  # in someone else's program, whose garbage must not be frozen
        return
    gc.disable()
    try:
        import_module(module)
        import_module("open_clip")  # the list of backbones needs it
        gc.freeze()
        atexit.register(gc.unfreeze)  # or Triton would report them as leaks
    finally:
        gc.enable()
