"""Saliency maps, which say where a warp should zoom in (Instance-Warp, §3.2).

Every map is N×31×51 and sums to 1. Its cells span the frame evenly, edges included.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from poda_nb.errors import InputError

LATTICE = (31, 51)
# The authors add this to every cell once per box, so no region is squeezed to nothing.
BACKGROUND = 1 / 61**2

# The two-plane prior's fixed parameters (Ghosh and others, 2023).
_EDGE_SLOPE = -0.46630766  # cot 115°
_PLANE_SPAN = 0.3
_PLANE_DECAY = 3.0
_UPPER_WEIGHT = 0.03


def _as_boxes(boxes: object) -> Tensor:
    try:
        tensor = torch.as_tensor(boxes, dtype=torch.float32).detach()
    except (TypeError, ValueError, RuntimeError):
        raise InputError("Each image's boxes must be K×4 numbers: x1, y1, x2, y2.") from None
    if tensor.numel() and (tensor.ndim != 2 or tensor.shape[1] != 4):
        raise InputError(
            "Give a list with one K×4 array of boxes (x1, y1, x2, y2) for each image; "
            f"one image's has shape {tuple(tensor.shape)}."
        )
    return tensor.reshape(-1, 4)


def _padded(boxes: Sequence[Tensor]) -> Tensor:
    """N×K×4. The padding is boxes with no area, which count for nothing."""
    if len(boxes) == 0:
        raise InputError("Give one array of boxes for each image; the list is empty.")
    each = [_as_boxes(of_image) for of_image in boxes]
    device = max(each, key=len).device
    padded = pad_sequence([of_image.to(device) for of_image in each], batch_first=True)
    finite, message = padded.isfinite().all(), "The boxes hold NaN or infinity."
    if padded.device.type in ("cuda", "meta"):
        torch._assert_async(finite, message)  # reading the answer would make the host wait
    elif not finite:
        raise InputError(message)
    return padded


def _bells(low: Tensor, high: Tensor, length: int, cells: int, scale: float) -> Tensor:
    """One axis of each box's Gaussian, N×K×`cells`."""
    places = torch.linspace(0, length, cells, device=low.device)
    variance = (scale * (high - low)).clamp(min=1)[..., None]
    return (-0.5 * (places - (low + high)[..., None] / 2).square() / variance).exp()


def _normalised(maps: Tensor) -> Tensor:
    return maps / maps.sum((1, 2), keepdim=True)


def instance_saliency(
    boxes: Sequence[Tensor], size: Sequence[int], scale: float = 64.0, amplitude: float = 1.0
) -> Tensor:
    """Eq. 5, with `scale` for s and `amplitude` for U.

    Boxes are clipped to the frame, and those left with no area are ignored. An image without
    boxes gets a uniform map.
    """
    height, width = size
    corners = _padded(boxes)
    left, right = corners[..., 0::2].clamp(0, width).unbind(-1)
    top, bottom = corners[..., 1::2].clamp(0, height).unbind(-1)
    counted = (right > left) & (bottom > top)

    down = _bells(top, bottom, height, LATTICE[0], scale)
    across = _bells(left, right, width, LATTICE[1], scale)
    weight = amplitude * counted / (down.sum(2) * across.sum(2) + 1e-5)
    with torch.autocast("cuda" if corners.is_cuda else "cpu", enabled=False):
        maps = (down * weight[..., None]).mT @ across
    return _normalised(maps + BACKGROUND * counted.sum(1).clamp(min=1)[:, None, None])


def static_saliency(
    boxes: Sequence[Tensor], size: Sequence[int], scale: float = 64.0, amplitude: float = 1.0
) -> Tensor:
    """One map for a whole data set: all its boxes pooled, as FOVEA does."""
    pooled = torch.cat([_as_boxes(of_image) for of_image in boxes])
    return instance_saliency([pooled], size, scale, amplitude)


def cone_saliency(static: Tensor) -> Tensor:
    """The released code's geometric prior for segmentation, which uses no vanishing point.

    It falls from the static map's maximum at the centre to its minimum at the corners.
    """
    rows, columns = (torch.linspace(-1, 1, cells).to(static) for cells in LATTICE)
    distance = torch.hypot(rows[:, None], columns) / 2**0.5
    return _normalised(static.max().lerp(static.min(), distance)[None])


def _plane(corners: Tensor, cells: Tensor) -> Tensor:
    """A ramp laid by homography on N×4×2 quadrilaterals, listed clockwise from the top left."""
    square = corners.new_tensor([[0, 0], [1, 0], [1, 1], [0, 1]])
    points = torch.cat([corners, torch.ones_like(corners[..., :1])], 2)
    blank = torch.zeros_like(points)
    equations = torch.cat(
        [
            torch.cat([points, blank, -square[:, :1] * corners], 2),
            torch.cat([blank, points, -square[:, 1:] * corners], 2),
        ],
        1,
    )
    # The pseudo-inverse also copes with a plane seen edge on.
    solved = torch.linalg.pinv(equations) @ square.T.flatten()
    homography = torch.cat([solved, torch.ones_like(solved[:, :1])], 1).view(-1, 3, 3)
    across, down, depth = torch.einsum("nij,hwj->inhw", homography, cells)
    across, down = across / depth, down / depth
    inside = (across >= 0) & (across <= 1) & (down >= 0) & (down <= 1)
    return torch.where(inside, (-_PLANE_DECAY * down).exp(), 0)


def two_plane_saliency(vanishing_points: Tensor, size: Sequence[int]) -> Tensor:
    """The geometric prior for detection, from N×2 vanishing points (x, y) in pixels.

    A point outside the frame on both axes is replaced by the centre.
    """
    height, width = size
    far = torch.tensor([width - 1, height - 1], dtype=torch.float64)
    point = torch.as_tensor(vanishing_points).cpu().double()
    if point.ndim != 2 or point.shape[1] != 2 or not point.isfinite().all():
        raise InputError("Vanishing points must be N×2 finite numbers: x, y.")
    point = torch.where(((point < 0) | (point > far)).all(1, keepdim=True), far / 2, point)
    x, y = point.T
    left = torch.stack([0 * x, y + x * _EDGE_SLOPE], 1)
    right = torch.stack([0 * x + far[0], y + (far[0] - x) * _EDGE_SLOPE], 1)
    left, right = (point.lerp(edge, _PLANE_SPAN) / far for edge in (left, right))
    frame = torch.tensor([[0.0, 0], [1, 0], [1, 1], [0, 1]]).double()[:, None].expand(4, len(x), 2)

    rows, columns = torch.meshgrid([torch.arange(n).double() / n for n in LATTICE], indexing="ij")
    cells = torch.stack([columns, rows, torch.ones_like(rows)], 2)
    ground = _plane(torch.stack([left, right, frame[2], frame[3]], 1), cells)
    upper = _plane(torch.stack([frame[0], frame[1], right, left], 1), cells)
    # The floor keeps a map whose planes miss every cell from dividing by zero.
    return _normalised(ground + _UPPER_WEIGHT * upper + 1e-9).float()
