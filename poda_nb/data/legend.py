"""What the ids and colours in a data set's label files mean."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from poda_nb.data.sample import IGNORE, Colour

# These mark unlabelled pixels unless a class claims them.
UNLABELLED_IDS = (255, 65_535, -1)
UNLABELLED_NAMES = ("void", "ignore", "ignored", "unlabelled", "unlabeled")
MAX_MASK_CLASSES = IGNORE
MAX_CLASSES = 100_000


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def folded(name: str) -> str:
    """The same for `dog` and `Dog `."""
    return tidy(name).casefold()


@dataclass(frozen=True)
class Legend:
    classes: tuple[str, ...]
    by_id: Mapping[int, int]  # to a class index, or IGNORE
    by_colour: Mapping[int, int] = field(default_factory=dict)  # 0xRRGGBB, likewise
    ignored_names: tuple[str, ...] = ()  # folded
    palettes: Literal["indices", "colours"] | None = None  # what counts in a palette mask

    @classmethod
    def counting(cls, classes: Iterable[str]) -> "Legend":
        names = tuple(classes)
        return cls(names, {index: index for index in range(len(names))})

    def index_of_id(self, value: int) -> int | None:
        return self.by_id.get(value, IGNORE if value in UNLABELLED_IDS else None)

    @cached_property
    def _by_name(self) -> dict[str, int | None]:
        counts = Counter(map(folded, self.classes))
        loosely = {folded(n): i for i, n in enumerate(self.classes) if counts[folded(n)] == 1}
        exactly = {name: index for index, name in enumerate(self.classes)}
        return {**dict.fromkeys((*UNLABELLED_NAMES, *self.ignored_names)), **loosely, **exactly}

    def indices_of(self, names: Iterable[str]) -> dict[str, int | None]:
        """Each known name's class, or None if it is ignored. Case counts only where it must."""
        return {
            name: self._by_name[key]
            for name in names
            for key in (folded(name), tidy(name), name)
            if key in self._by_name
        }

    @property
    def background(self) -> int | None:
        """The class of the pixels that no outline covers."""
        if len(self.classes) > MAX_MASK_CLASSES:
            return None
        names = [folded(name).strip("_") for name in self.classes]
        return names.index("background") if "background" in names else None

    def with_background(self) -> "Legend":
        if self.background is not None:
            return self
        by_id, by_colour = (
            {value: index + (index != IGNORE) for value, index in table.items()}
            for table in (self.by_id, self.by_colour)
        )
        return replace(
            self, classes=("background", *self.classes), by_id=by_id, by_colour=by_colour
        )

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
