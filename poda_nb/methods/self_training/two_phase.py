"""2PCNet's self-training for Faster R-CNN (Kennerley and others, 2023)."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.nn.functional import kl_div
from torchvision.ops import batched_nms, box_area

from poda_nb.data.views import Views
from poda_nb.methods.self_training.teacher import follow
from poda_nb.models.detection_heads import Maps, Objects, frames_of
from poda_nb.tasks.detect import Detector, rescale_boxes
from poda_nb.tasks.network import Batch, Guide

CONFIDENT = 0.8
SMALLEST_AREA = 16
CONSISTENCY_WEIGHT = 0.3
_SCALE_SPREAD, _SCALE_LIMITS, _SHARE_PER_RISE = 0.15, (0.4, 1.0), 0.14


def student_scale(done: float, generator: torch.Generator) -> float:
    """The student sees small target images at first, and larger ones as training goes on."""
    mean = min(0.5 + 0.1 * int(done / _SHARE_PER_RISE), 1.0)
    drawn = mean + _SCALE_SPREAD * torch.randn((), generator=generator)
    return float(drawn.clamp(*_SCALE_LIMITS))


def weighted_divergence(student: Tensor, teacher: Tensor) -> Tensor:
    """KL(teacher ‖ student) of boxes' logits, weighted by the teacher's top probability."""
    belief = teacher.softmax(1)
    each = kl_div(student.log_softmax(1), belief, reduction="none").mean(1) * belief.amax(1)
    return each.sum() / max(len(each), 1)


def _survivors(boxes: Tensor, logits: Tensor, heads: torch.nn.Module) -> Tensor:
    scores, classes = logits.softmax(1)[:, 1:].max(1)
    likely = (scores > heads.score_thresh).nonzero()[:, 0]  # type: ignore[operator]
    return likely[batched_nms(boxes[likely], scores[likely], classes[likely], heads.nms_thresh)]


@dataclass(frozen=True)
class TwoPhase:
    teacher: Detector
    teacher_rate: float
    steps: int
    target_guide: Guide | None

    def target_loss(self, model: Detector, batch: Batch) -> Tensor:
        target, generator = batch.target, batch.generator
        assert target is not None and generator is not None
        if batch.part == 0:
            follow(self.teacher, model, self.teacher_rate)
        scale = student_scale(batch.step / self.steps, generator)
        small = target.resized(
            replace(model.viewing.sizing, short_side=None, scale=scale).of(target.size)
        )
        with torch.no_grad():
            taught = self.teacher.maps(self.teacher.encode_views(target, guide=self.target_guide))
        pseudo = self._pseudo_boxes(taught, target, small)

        head = model.head
        maps = model.maps(model.encode_views(small, generator, guide=self.target_guide))
        with model.box_autocast():
            # Phase 1 teaches objectness alone: the teacher's corners are not trusted.
            proposals, first_phase = head.rpn(frames_of(maps, small.size), maps, pseudo)
            proposals = head.roi_heads.select_training_samples(proposals, pseudo)[0]
            logits = head.classify(maps, small.size, proposals).float()
            per_image = logits.split([len(boxes) for boxes in proposals])
            kept = [_survivors(b, s.detach(), head.roi_heads) for b, s in zip(proposals, per_image)]
            with torch.no_grad():
                asked = [
                    rescale_boxes(b[k], small.size, target.size) for b, k in zip(proposals, kept)
                ]
                answers = self.teacher.head.classify(taught, target.size, asked).float()
        second_phase = weighted_divergence(
            torch.cat([s[k] for s, k in zip(per_image, kept)]), answers
        )
        return first_phase["loss_objectness"] + CONSISTENCY_WEIGHT * second_phase

    @torch.no_grad()
    def _pseudo_boxes(self, maps: Maps, target: Views, small: Views) -> list[Objects]:
        with self.teacher.box_autocast():
            found = self.teacher.head.detect(maps, target.size)
        pseudo = []
        for objects in found:
            boxes = rescale_boxes(objects["boxes"].float(), target.size, small.size)
            kept = (objects["scores"] > CONFIDENT) & (box_area(boxes) > SMALLEST_AREA)
            pseudo.append({"boxes": boxes[kept], "labels": objects["labels"][kept] + 1})
        return pseudo
