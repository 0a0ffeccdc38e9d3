"""The obvious way to prepare for night, which the paper does not try."""

import torch
from torch import Tensor

from poda_nb.methods import METHODS, Method

# Fixed beforehand and never tuned: from untouched down to a fifth of the brightness.
GAINS = (0.2, 1.0)
GAMMAS = (1.0, 2.0)


def darken(layer: int, images: Tensor, generator: torch.Generator) -> Tensor:
    if layer != 0:
        return images
    gain, gamma = (
        torch.empty(len(images), 1, 1, 1).uniform_(*limits, generator=generator).to(images)
        for limits in (GAINS, GAMMAS)
    )
    return gain * images**gamma


METHODS.add(Method("darken", darken, cacheable=True, label="darkening"))
