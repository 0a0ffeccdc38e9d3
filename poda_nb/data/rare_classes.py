"""DAFormer's rare-class sampling: draw a class, then a frame that shows it."""

from collections.abc import Callable

import torch
from torch import Tensor

from poda_nb.errors import InputError

TEMPERATURE = 0.01
# The authors ask for 3,000 pixels of a 2048×1024 frame, and then 1,500 in a 1024×512 view.
_SHARE_OF_FRAME = 3_000 / (2048 * 1024)
_SHARE_IN_CROP = 1_500 / (1024 * 512)


class RareClasses:
    def __init__(self, pixels: Tensor, areas: Tensor) -> None:
        """From each frame's pixel count for each class (N×K), and its area (N)."""
        self._shows = pixels > _SHARE_OF_FRAME * areas[:, None]
        if not self._shows.any():
            raise InputError("Rare-class sampling found no frame with enough labelled pixels.")
        rarity = 1 - pixels.sum(0) / pixels.sum()
        self.chances = (
            (rarity / TEMPERATURE).masked_fill(~self._shows.any(0), -torch.inf).softmax(0)
        )

    def draw(self, generator: torch.Generator) -> tuple[int, Callable[[Tensor, int], bool]]:
        """A frame, and a test of whether a crop's labels hold enough of the drawn class."""
        wanted = int(torch.multinomial(self.chances, 1, generator=generator))
        frame = int(torch.multinomial(self._shows[:, wanted].float(), 1, generator=generator))
        return frame, lambda labels, area: bool((labels == wanted).sum() > _SHARE_IN_CROP * area)
