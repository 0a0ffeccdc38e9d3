"""The one sample type that every reader returns."""

from dataclasses import dataclass, replace

from torch import Tensor

IGNORE = 255
Colour = tuple[int, int, int]

# CamVid's eleven classes. `streets` uses them too, so a model moves between the two.
STREET_CLASSES = (
    "sky",
    "building",
    "pole",
    "road",
    "pavement",
    "tree",
    "sign",
    "fence",
    "car",
    "pedestrian",
    "bicyclist",
)


@dataclass(frozen=True)
class Sample:
    """One frame, with whatever its data set knows about it."""

    name: str
    image: Tensor  # 3×H×W uint8, RGB
    label: Tensor  # H×W uint8 class indices, IGNORE where unlabelled
    instances: Tensor | None = None  # H×W int32; 0 is no object, k is row k-1 of `boxes`
    boxes: Tensor | None = None  # K×4 float32 xyxy pixels, right and bottom exclusive
    box_classes: Tensor | None = None  # K int64 class indices
    depth: Tensor | None = None  # H×W float32 metres, inf for the sky
    vanishing_point: tuple[float, float] | None = None  # x, y in pixels
    image_class: int | None = None  # the class index of the whole image
    # Groups of objects that were not told apart. They are never trained on, and whatever a
    # detector finds inside one is neither right nor wrong.
    crowds: Tensor | None = None  # C×4, like `boxes`
    crowd_classes: Tensor | None = None  # C int64 class indices
    orientation: int = 1  # EXIF's code for how the file was stored; `image` is already upright

    def with_objects(self, boxes: Tensor, classes: Tensor, crowd: Tensor) -> "Sample":
        """`crowd` flags the boxes that are crowds."""
        single = replace(self, boxes=boxes[~crowd], box_classes=classes[~crowd])
        return replace(single, crowds=boxes[crowd], crowd_classes=classes[crowd])
