"""Prompt-driven instance normalisation (PØDA, Eq. 2)."""

import torch
from torch import Tensor

from poda_nb.errors import InputError

VARIANCE_FLOOR = 1e-5


def channel_statistics(features: Tensor) -> tuple[Tensor, Tensor]:
    """The style of N×C×H×W features: each channel's mean and standard deviation, both N×C."""
    if features.ndim != 4 or features.shape[2] * features.shape[3] < 2:
        raise InputError(f"Features must be N×C×H×W with H·W ≥ 2; got {tuple(features.shape)}.")
    features = features.to(torch.promote_types(features.dtype, torch.float32))
    # Two plain sums: several times faster than `var_mean` on channels-last maps.
    mean = features.mean((2, 3))
    squares = (features - mean[..., None, None]).square().sum((2, 3))
    variance = squares / (features.shape[2] * features.shape[3] - 1)
    return mean, (variance + VARIANCE_FLOOR).sqrt()


def rescale(features: Tensor, own: tuple[Tensor, Tensor], mean: Tensor, std: Tensor) -> Tensor:
    """Eq. 2 as one multiply-add, given the features' `own` statistics."""
    own_mean, own_std = own
    gain = std / own_std
    offset = mean - own_mean * gain
    return torch.addcmul(offset[..., None, None], features, gain[..., None, None])


def pin(features: Tensor, mean: Tensor, std: Tensor, relu: bool = True) -> Tensor:
    """Give N×C×H×W features the style (`mean`, `std`), each N×C or C.

    The ReLU is not in the paper's equation, but the authors' code applies it everywhere.
    """
    own = channel_statistics(features)
    count, channels = own[0].shape
    for part in (mean, std):
        if part.shape not in ((count, channels), (1, channels), (channels,)):
            raise InputError(
                f"A style for these features is {count}×{channels} or {channels}; "
                f"got {tuple(part.shape)}."
            )
    styled = rescale(features, own, mean.to(features.device), std.to(features.device))
    styled = styled.to(features.dtype)
    return styled.relu_() if relu else styled
