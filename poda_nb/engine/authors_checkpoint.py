"""Reading a checkpoint saved by the authors' code (github.com/astra-vision/PODA)."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from poda_nb.data.published import street_labels
from poda_nb.engine.model_card import Architecture, ModelCard, Preprocessing
from poda_nb.errors import InputError, blame_the_machine

# `best_score` is a NumPy scalar. NumPy 2 moved the function that rebuilds one.
_rebuild_scalar = np.float64(0).__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    (_rebuild_scalar, "numpy.core.multiarray.scalar"),
    (_rebuild_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    np.dtypes.Float64DType,
    np.dtypes.Float32DType,
]


def _model_state(path: Path) -> dict[str, Tensor]:
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as failure:  # damaged pickles fail with errors of every type
        blame_the_machine(failure, path)
        raise InputError(
            f"{path} cannot be read as a checkpoint of the authors' code. It is cut short or "
            "damaged, or holds more than tensors and numbers; nothing in it was run. A model "
            "from `poda-nb adapt` must not have a name that ends in .pth or .pt."
        ) from failure
    state = checkpoint.get("model_state") if isinstance(checkpoint, dict) else None
    if not isinstance(state, dict) or not all(isinstance(t, Tensor) for t in state.values()):
        raise InputError(f"{path} is not a checkpoint of the authors' code: it has no model_state.")
    return {str(name): tensor for name, tensor in state.items()}


def read_authors_checkpoint(path: Path) -> tuple[ModelCard, dict[str, Tensor]]:
    """Their backbone has open_clip's weight names, and their `classifier` those of our head."""
    weights = {
        name.replace("classifier.", "head.", 1) if name.startswith("classifier.") else name: tensor
        for name, tensor in _model_state(path).items()
        if not name.startswith("backbone.attnpool.")
    }
    is_deep = "backbone.layer3.22.conv1.weight" in weights
    card = ModelCard(
        classes=street_labels.CLASSES,
        colours=street_labels.COLOURS,
        architecture=Architecture(
            backbone="RN101" if is_deep else "RN50", head="deeplab", dilate=True, frozen_layers=4
        ),
        preprocessing=Preprocessing.of("RN50", scale=1.0),
    )
    return card, weights
