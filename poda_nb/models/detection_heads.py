"""Detection heads, assembled from torchvision's parts so that they start from a trunk's levels.

Each has a `neck`, which gives the feature maps, then `losses` and `detect` on those maps. Class 0
is the background in Faster R-CNN's own parts, and nowhere else.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torchvision.models.detection import FasterRCNN, RetinaNet
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.faster_rcnn import FastRCNNPredictor, TwoMLPHead
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.retinanet import RetinaNetHead
from torchvision.ops import (
    Conv2dNormActivation,
    FeaturePyramidNetwork,
    MultiScaleRoIAlign,
    box_convert,
    box_iou,
)
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from poda_nb.models.backbones import Channels

Maps = dict[str, Tensor]
Objects = dict[str, Tensor]  # "boxes" (K×4), "labels" (K) and, if predicted, "scores" (K)

_SHAPES = (0.5, 1.0, 2.0)
_ANCHORS = (32, 64, 128, 256, 512)
# For frames of 480×360 or less.
_LIGHT_ANCHORS = (12, 24, 48, 96, 192)
_LIGHT_WIDTH = 64
_TOWER_DEPTH = 2
_MATCHES_PER_BOX, _TOO_POOR_TO_MATCH, _TOO_GOOD_FOR_BACKGROUND = 4, 0.15, 0.7


class _Pyramid(FeaturePyramidNetwork):
    def __init__(self, channels: Channels) -> None:
        super().__init__(list(channels.values()), 256, LastLevelMaxPool())

    def forward(self, levels: dict[int, Tensor]) -> Maps:
        return super().forward({str(layer - 1): level for layer, level in levels.items()})


class _LastLevel(nn.Module):
    def forward(self, levels: dict[int, Tensor]) -> Maps:
        return {"0": levels[4]}


class _Merged(nn.Module):
    """Some layers as one map, at the finest's stride, then YOLOF's dilated residual blocks."""

    def __init__(
        self, channels: Channels, layers: Sequence[int], width: int, dilations: Sequence[int] = ()
    ) -> None:
        super().__init__()
        self.layers = layers
        self.lateral = nn.ModuleList(
            Conv2dNormActivation(channels[n], width, 1, activation_layer=None) for n in layers
        )
        self.smooth = Conv2dNormActivation(width, width, 3)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                Conv2dNormActivation(width, width // 4, 1),
                Conv2dNormActivation(width // 4, width // 4, 3, dilation=dilation),
                Conv2dNormActivation(width // 4, width, 1),
            )
            for dilation in dilations
        )

    def forward(self, levels: dict[int, Tensor]) -> Maps:
        merged, *coarser = (step(levels[n]) for step, n in zip(self.lateral, self.layers))
        for level in coarser:
            merged = merged + interpolate(level, merged.shape[2:], mode="bilinear")
        merged = self.smooth(merged)
        for block in self.blocks:
            merged = merged + block(merged)
        return {"0": merged}


def _placeholder(width: int) -> nn.Module:
    """torchvision's detectors ask their backbone for its width."""
    backbone: Any = nn.Identity()
    backbone.out_channels = width
    return backbone


def frames_of(maps: Maps, size: Sequence[int]) -> ImageList:
    """torchvision reads only the shape of the images."""
    count = len(maps["0"])
    return ImageList(torch.empty(count, 0, *size), [(size[0], size[1])] * count)


class TwoStageHead(nn.Module):
    def __init__(self, neck: nn.Module, width: int, classes: int, **options: Any) -> None:
        super().__init__()
        self.neck = neck
        options.setdefault("num_classes", classes + 1)
        detector = FasterRCNN(_placeholder(width), **options)
        self.rpn, self.roi_heads = detector.rpn, detector.roi_heads

    def losses(self, maps: Maps, size: Sequence[int], truth: list[Objects]) -> dict[str, Tensor]:
        frames = frames_of(maps, size)
        truth = [objects | {"labels": objects["labels"] + 1} for objects in truth]
        proposals, first = self.rpn(frames, maps, truth)
        return first | self.roi_heads(maps, proposals, frames.image_sizes, truth)[1]

    def detect(self, maps: Maps, size: Sequence[int]) -> list[Objects]:
        frames = frames_of(maps, size)
        found, _ = self.roi_heads(maps, self.rpn(frames, maps)[0], frames.image_sizes)
        return [objects | {"labels": objects["labels"] - 1} for objects in found]

    def classify(self, maps: Maps, size: Sequence[int], boxes: list[Tensor]) -> Tensor:
        """The logits of given boxes, with the background first."""
        pooled = self.roi_heads.box_roi_pool(maps, boxes, frames_of(maps, size).image_sizes)
        return self.roi_heads.box_predictor(self.roi_heads.box_head(pooled))[0]


def uniform_matches(boxes: Tensor, anchors: Tensor) -> Tensor:
    """For each anchor, its box, or -1 for the background, or -2 to leave it out of the loss.

    Every box takes its few nearest anchors, so small ones count as much as large ones.
    """
    matches = torch.full((len(anchors),), -1, device=anchors.device)
    if len(boxes) == 0:
        return matches
    overlaps = box_iou(boxes, anchors)
    centred_boxes, centred_anchors = (box_convert(b, "xyxy", "cxcywh") for b in (boxes, anchors))
    distances = torch.cdist(centred_boxes, centred_anchors, p=1)
    nearest = distances.topk(_MATCHES_PER_BOX, largest=False).indices
    claimed = torch.full_like(overlaps, -1).scatter(1, nearest, overlaps.gather(1, nearest))
    best, box = claimed.max(0)
    unsure = (best >= 0) | (overlaps.amax(0) > _TOO_GOOD_FOR_BACKGROUND)
    return torch.where(best >= _TOO_POOR_TO_MATCH, box, matches.masked_fill(unsure, -2))


class OneStageHead(nn.Module):
    """As YOLOF: one level, a dilated encoder and uniform matching. The towers are RetinaNet's."""

    def __init__(self, neck: nn.Module, width: int, classes: int, sizes: Sequence[int]) -> None:
        super().__init__()
        self.neck = neck
        anchors = AnchorGenerator((sizes,), ((1.0,),))
        towers = RetinaNetHead(width, len(sizes), classes, partial(nn.GroupNorm, 8))
        for tower in (towers.classification_head, towers.regression_head):
            tower.conv = tower.conv[:_TOWER_DEPTH]
        towers.regression_head._loss_type = "giou"  # as torchvision's own v2 model sets it
        self.detector = RetinaNet(
            _placeholder(width),
            classes,
            anchor_generator=anchors,
            head=towers,
            detections_per_img=100,
        )

    def _outputs(self, maps: Maps, size: Sequence[int]) -> tuple[Maps, list[Tensor]]:
        levels = [maps["0"]]
        outputs = {name: output.float() for name, output in self.detector.head(levels).items()}
        return outputs, self.detector.anchor_generator(frames_of(maps, size), levels)

    def losses(self, maps: Maps, size: Sequence[int], truth: list[Objects]) -> dict[str, Tensor]:
        outputs, anchors = self._outputs(maps, size)
        matches = [uniform_matches(objects["boxes"], anchors[0]) for objects in truth]
        return self.detector.head.compute_loss(truth, outputs, anchors, matches)

    def detect(self, maps: Maps, size: Sequence[int]) -> list[Objects]:
        outputs, anchors = self._outputs(maps, size)
        return self.detector.postprocess_detections(
            {name: [output] for name, output in outputs.items()},
            [[of_image] for of_image in anchors],
            frames_of(maps, size).image_sizes,
        )


def faster_rcnn(classes: int, channels: Channels) -> nn.Module:
    return TwoStageHead(_Pyramid(channels), 256, classes)


def faster_rcnn_c5(classes: int, channels: Channels) -> nn.Module:
    """2PCNet's: no pyramid, and layer 4 dilated."""
    return TwoStageHead(
        _LastLevel(),
        channels[4],
        classes,
        rpn_anchor_generator=AnchorGenerator((_ANCHORS,), (_SHAPES,)),
        # detectron2's counts. torchvision's own are meant for each level of a pyramid.
        rpn_pre_nms_top_n_train=12_000,
        rpn_pre_nms_top_n_test=6_000,
    )


def faster_rcnn_light(classes: int, channels: Channels) -> nn.Module:
    return TwoStageHead(
        _Merged(channels, (3, 4), _LIGHT_WIDTH),
        _LIGHT_WIDTH,
        classes,
        num_classes=None,
        rpn_anchor_generator=AnchorGenerator((_LIGHT_ANCHORS,), (_SHAPES,)),
        rpn_pre_nms_top_n_train=300,
        rpn_post_nms_top_n_train=100,
        rpn_pre_nms_top_n_test=500,
        rpn_post_nms_top_n_test=150,
        rpn_fg_iou_thresh=0.6,
        rpn_batch_size_per_image=128,
        box_roi_pool=MultiScaleRoIAlign(["0"], 5, 1),
        box_head=TwoMLPHead(_LIGHT_WIDTH * 5**2, 256),
        box_predictor=FastRCNNPredictor(256, classes + 1),
        box_batch_size_per_image=48,
        box_score_thresh=0.01,
    )


def one_stage(classes: int, channels: Channels) -> nn.Module:
    return OneStageHead(_Merged(channels, (4,), 512, (2, 4, 6, 8)), 512, classes, _ANCHORS)


def one_stage_light(classes: int, channels: Channels) -> nn.Module:
    neck = _Merged(channels, (3, 4), _LIGHT_WIDTH, (2, 4))
    return OneStageHead(neck, _LIGHT_WIDTH, classes, _LIGHT_ANCHORS)
