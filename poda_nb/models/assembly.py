"""From the names in settings or a model card to a network."""

from collections.abc import Callable
from typing import Any

from torch import nn

from poda_nb.data.sizing import Sizing
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.classifier import Classifier, LinearHead
from poda_nb.models.daformer import DAFormerHead, HrdaHead, SegFormerHead
from poda_nb.models.detection_heads import DETECTION_HEADS
from poda_nb.models.detector import Detector
from poda_nb.models.heads import HEADS, Channels
from poda_nb.models.model_card import Architecture
from poda_nb.models.network import Network, Viewing
from poda_nb.models.segmenter import Segmenter
from poda_nb.models.trunk import Trunk

_ALL_HEADS: dict[str, Callable[[int, Channels], nn.Module]] = {
    **HEADS,
    "segformer": SegFormerHead,
    "daformer": DAFormerHead,
    **DETECTION_HEADS,
    "linear": LinearHead,
}
_NETWORKS: dict[str, type[Network]] = {
    "segment": Segmenter,
    "detect": Detector,
    "classify": Classifier,
}
# torchvision spaces its anchors by the frame's size over the map's, rounded down.
_DETECTOR_STRIDE = 32


def sizing_for(task: str, scale: float, short_side: int | None) -> Sizing:
    return Sizing(
        scale, short_side, _DETECTOR_STRIDE if task == "detect" else 1, task == "classify"
    )


def new_head(built: Architecture, classes: int) -> nn.Module:
    head, channels = _ALL_HEADS[built.head], BACKBONES[built.backbone].channels
    if built.resolutions == "single":
        return head(classes, channels)
    return HrdaHead(head, classes, channels)


def assemble(trunk: Trunk, built: Architecture, classes: tuple[str, ...], sizing: Sizing) -> Any:
    """The task's network, with a new head."""
    viewing = Viewing(sizing, built.resolutions)
    return _NETWORKS[built.task](trunk, new_head(built, len(classes)), classes, viewing)
