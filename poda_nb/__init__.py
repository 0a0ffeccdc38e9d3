"""The package behind the book. The manual's API page lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poda_nb.models.clip import load_clip
    from poda_nb.styles.mining import Styles, mine_styles
    from poda_nb.styles.pin import channel_statistics, pin

__all__ = ["Styles", "channel_statistics", "load_clip", "mine_styles", "pin"]

# Imported on first use, so that commands which need no PyTorch start at once.
_HOMES = {
    "Styles": "styles.mining",
    "channel_statistics": "styles.pin",
    "load_clip": "models.clip",
    "mine_styles": "styles.mining",
    "pin": "styles.pin",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'poda_nb' has no attribute {name!r}")
    return getattr(import_module(f"poda_nb.{_HOMES[name]}"), name)
