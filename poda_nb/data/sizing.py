"""The size at which a network sees a frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

SMALLEST_SIDE = 32  # one cell of a trunk's last layer
# As in Faster R-CNN's 600 by 1333, a panorama's long side is held back.
LONGEST_SHAPE = 2.25


@dataclass(frozen=True)
class Sizing:
    scale: float = 1.0
    short_side: int | None = None  # takes the place of `scale`
    multiple: int = 1
    square: bool = False  # the central square alone is seen

    def of(self, size: Sequence[int]) -> tuple[int, int]:
        scale = self.scale
        if self.short_side is not None:
            if self.square:
                return self.short_side, self.short_side
            scale = self.short_side / max(min(size), max(size) / LONGEST_SHAPE)
        height, width = (round(n * scale / self.multiple) * self.multiple for n in size)
        return max(SMALLEST_SIDE, height), max(SMALLEST_SIDE, width)

    def enlarged(self, factor: float | None) -> "Sizing":
        if not factor:
            return self
        short_side = self.short_side and max(SMALLEST_SIDE, round(self.short_side * factor))
        return replace(self, scale=self.scale * factor, short_side=short_side)

    def window(self, size: Sequence[int]) -> tuple[int, int, tuple[int, int]]:
        """The top, left and size of the part of a frame that is seen."""
        height, width = (min(size), min(size)) if self.square else size
        return (size[0] - height) // 2, (size[1] - width) // 2, (height, width)
