"""What the ids and colours in a data set's label files mean."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from poda_nb.data.sample import IGNORE, Colour

# These mark unlabelled pixels unless a class claims them.
UNLABELLED_IDS = (255, 65_535, -1)
MAX_MASK_CLASSES = IGNORE


@dataclass(frozen=True)
class Legend:
    classes: tuple[str, ...]
    by_id: Mapping[int, int]  # to a class index, or IGNORE
    by_colour: Mapping[int, int] = field(default_factory=dict)  # 0xRRGGBB, likewise

    @classmethod
    def counting(cls, classes: Iterable[str]) -> "Legend":
        names = tuple(classes)
        return cls(names, {index: index for index in range(len(names))})

    def index_of_id(self, value: int) -> int | None:
        return self.by_id.get(value, IGNORE if value in UNLABELLED_IDS else None)

    @property
    def colours(self) -> tuple[Colour, ...] | None:
        """Each class's first colour, if all have one."""
        first = {index: colour for colour, index in reversed(list(self.by_colour.items()))}
        if not self.classes or not first.keys() >= set(range(len(self.classes))):
            return None
        packed = (first[index] for index in range(len(self.classes)))
        return tuple((colour >> 16, colour >> 8 & 255, colour & 255) for colour in packed)


def is_grey(colour: int) -> bool:
    return colour == (colour & 255) * 0x010101


def colour_name(colour: int) -> str:
    return f"#{colour:06x}"
