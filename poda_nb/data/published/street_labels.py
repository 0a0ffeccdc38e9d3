"""Cityscapes' 19 classes, and the label files that are peculiar to sets which use them."""

from dataclasses import dataclass, replace
from pathlib import Path

import av
import numpy as np
import torch
from scipy.ndimage import find_objects
from torch import Tensor
from torchvision.datasets import Cityscapes
from torchvision.transforms.v2.functional import center_crop

from poda_nb.data.images import opened_picture
from poda_nb.data.legend import Legend
from poda_nb.data.masks import Mask, check_size
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.data.views import resize_labels
from poda_nb.errors import InputError

_SCORED = [entry for entry in Cityscapes.classes if not entry.ignore_in_eval]
CLASSES = tuple(entry.name for entry in _SCORED)
COLOURS = tuple(entry.color for entry in _SCORED)
TRAIN_IDS = Legend.counting(CLASSES)
# Ids run to 33, and GTA5 gives 34 to licence plates.
LABEL_IDS = Legend(CLASSES, dict.fromkeys(range(35), IGNORE) | {e.id: e.train_id for e in _SCORED})

# In order of id. Parking slots, road works and lane markings have no class in Cityscapes.
_SYNTHIA_NAMES = (
    *(None, "sky", "building", "road", "sidewalk", "fence", "vegetation", "pole", "car"),
    *("traffic sign", "person", "bicycle", "motorcycle", None, None, "traffic light", "terrain"),
    *("rider", "truck", "bus", "train", "wall", None),
)
SYNTHIA_IDS = Legend(
    CLASSES, {i: CLASSES.index(name) if name else IGNORE for i, name in enumerate(_SYNTHIA_NAMES)}
)
_PER_CLASS = 1000  # instance ids
_OBJECT_IDS = {entry.id: entry.train_id for entry in _SCORED if entry.has_instances}


class SynthiaMask(Mask):
    """Three 16-bit channels, with the class in the first. Pillow would keep only 8 bits."""

    def read(self) -> Tensor:
        with opened_picture(self.path) as picture:
            picture.load()  # finds a damaged file, and names it
        with av.open(str(self.path), format="png_pipe") as png:
            channels = next(png.decode(video=0)).to_ndarray(format="rgb48le")
        ids = torch.from_numpy(channels[..., 0].astype(np.int64))
        if (largest := int(ids.max())) not in self.legend.by_id:
            raise InputError(f"{self.path}: label outside the class list: {largest}.")
        return torch.tensor(list(self.legend.by_id.values()), dtype=torch.uint8)[ids]


class StretchedMask(Mask):
    """A mask that may have been saved at another size than its image."""

    def annotate(self, sample: Sample, image: Path) -> Sample:
        return replace(sample, label=resize_labels(self.read()[None], sample.label.shape)[0])


@dataclass(frozen=True)
class Instances:
    """An object's pixels hold 1000 × its class id + its number. Crowds have only the class id."""

    path: Path
    meaning: str = "with crowds"

    def read(self) -> np.ndarray:
        with opened_picture(self.path) as picture:
            return np.asarray(picture).astype(np.int32)

    def annotate(self, sample: Sample, image: Path) -> Sample:
        ids = self.read()
        check_size(sample, ids.shape, self.path)
        values = np.unique(ids).tolist()
        objects = {v: _OBJECT_IDS[i] for v in values if (i := v // _PER_CLASS) in _OBJECT_IDS}
        instances, boxes, classes = _numbered(ids, objects)
        _, crowds, kinds = _numbered(ids, {v: _OBJECT_IDS[v] for v in values if v in _OBJECT_IDS})
        sample = replace(sample, instances=instances, boxes=boxes, box_classes=classes)
        return replace(sample, crowds=crowds, crowd_classes=kinds)


def _numbered(ids: np.ndarray, classes: dict[int, int]) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels of these values, numbered from 1, and each value's box and class."""
    numbers = np.zeros_like(ids)
    for number, value in enumerate(classes, 1):
        numbers[ids == value] = number
    boxes = [(x.start, y.start, x.stop, y.stop) for y, x in find_objects(numbers)]
    return (
        torch.from_numpy(numbers),
        torch.tensor(boxes, dtype=torch.float32).view(-1, 4),
        torch.tensor(list(classes.values()), dtype=torch.int64),
    )


@dataclass(frozen=True)
class CentreCrop:
    height: int
    width: int
    path: None = None

    @property
    def meaning(self) -> str:
        return repr(self)

    def read(self) -> tuple[int, int]:
        return self.height, self.width

    def annotate(self, sample: Sample, image: Path) -> Sample:
        size = list(map(min, self.read(), sample.label.shape))
        return Sample(sample.name, center_crop(sample.image, size), center_crop(sample.label, size))
