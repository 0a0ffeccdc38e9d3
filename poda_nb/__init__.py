"""The package behind the book. The manual's API page lists what is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poda_nb.data.objects import boxes_from_mask
    from poda_nb.experiments.adaptation import Adaptation
    from poda_nb.inference.evaluate import evaluate_model
    from poda_nb.engine.run import Run
    from poda_nb.inference.saving import save_model
    from poda_nb.inference.export import export_onnx
    from poda_nb.inference.predict import predict_files
    from poda_nb.models.clip import load_clip
    from poda_nb.engine.saved_model import load_model, read_model
    from poda_nb.styles.mining import Styles, mine_styles
    from poda_nb.styles.pin import channel_statistics, pin
    from poda_nb.styles.saved_styles import load_styles, save_styles
    from poda_nb.warp.grid import Warp, instance_warp

__all__ = [
    "Adaptation",
    "Run",
    "Styles",
    "Warp",
    "boxes_from_mask",
    "channel_statistics",
    "evaluate_model",
    "export_onnx",
    "instance_warp",
    "load_clip",
    "load_model",
    "load_styles",
    "mine_styles",
    "pin",
    "predict_files",
    "read_model",
    "save_model",
    "save_styles",
]

# Imported on first use, so that commands which need no PyTorch start at once.
_HOMES = {
    "Adaptation": "experiments.adaptation",
    "Run": "experiments.run",
    "Styles": "styles.mining",
    "Warp": "warp.grid",
    "boxes_from_mask": "data.objects",
    "channel_statistics": "styles.pin",
    "evaluate_model": "experiments.evaluation",
    "export_onnx": "inference.export",
    "instance_warp": "warp.grid",
    "load_clip": "models.clip",
    "load_model": "models.saved_model",
    "load_styles": "styles.saved_styles",
    "mine_styles": "styles.mining",
    "pin": "styles.pin",
    "predict_files": "inference.predict",
    "read_model": "models.saved_model",
    "save_model": "experiments.saving",
    "save_styles": "styles.saved_styles",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'poda_nb' has no attribute {name!r}")
    return getattr(import_module(f"poda_nb.{_HOMES[name]}"), name)
