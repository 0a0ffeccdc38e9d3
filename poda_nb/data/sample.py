"""The one sample type that every reader returns, and a user's arrays made into its tensors."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from poda_nb.errors import InputError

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
_CHANNELS = (1, 3, 4)
# Resizing floats may leave them this far outside 0 to 1.
_ROUNDING = 0.5 / 255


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


def as_tensor(values: object, what: str) -> Tensor:
    """A plain tensor on the CPU, which may share the memory of `values`."""
    if isinstance(values, Tensor):
        return values.detach().cpu().as_subclass(Tensor)
    try:
        return torch.from_numpy(np.array(values, order="C"))
    except (TypeError, ValueError):
        raise InputError(f"{what} must be numbers; got {type(values).__name__}.") from None


def as_indices(values: object, what: str) -> Tensor:
    indices = as_tensor(values, what)
    if indices.is_floating_point() and indices.frac().any():
        raise InputError(
            f"{what} must hold whole class indices. ToTensor divides them by 255, and only "
            "nearest-neighbour resizing keeps them whole."
        )
    return indices if indices.dtype == torch.uint8 else indices.long()


def as_mask(mask: object) -> Tensor:
    """H×W class indices."""
    indices = as_indices(mask, "A mask")
    if indices.ndim == 3 and 1 in (indices.shape[0], indices.shape[2]):
        indices = indices[0] if indices.shape[0] == 1 else indices[..., 0]
    if indices.ndim != 2:
        raise InputError(
            f"A mask must be H×W class indices, for one image; got shape {tuple(indices.shape)}."
        )
    return indices


def as_image(image: object) -> Tensor:
    """3×H×W uint8 RGB, in memory of its own."""
    if isinstance(image, Image.Image) and not image.mode.startswith(("I", "F")):
        image = image.convert("RGB")
    pixels = as_tensor(image, "An image")
    shape = tuple(pixels.shape)
    if pixels.ndim == 2:
        pixels = pixels[None]
    elif pixels.ndim == 3 and shape[2] in _CHANNELS:
        channels_first = isinstance(image, Tensor) and shape[0] in _CHANNELS
        pixels = pixels if channels_first else pixels.permute(2, 0, 1)
    if pixels.ndim != 3 or len(pixels) not in _CHANNELS or not pixels.numel():
        raise InputError(f"An image must be C×H×W or H×W×C, in grey, RGB or RGBA; got {shape}.")
    if pixels.is_floating_point():
        low, high = float(pixels.min()), float(pixels.max())
        if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
            raise InputError(
                f"An image of floats must run from 0 to 1; this runs from {low:.3g} to {high:.3g}. "
                "Take Normalize out of your transforms, since each model normalises for itself. "
                "Give values from 0 to 255 as uint8."
            )
        pixels = (pixels.float() * 255).round().clamp(0, 255).to(torch.uint8)
    if pixels.dtype != torch.uint8:
        raise InputError(f"An image must be uint8, or floats from 0 to 1; got {pixels.dtype}.")
    return pixels[:3].expand(3, -1, -1).clone(memory_format=torch.contiguous_format)
