"""Decoded frames that a process holds on to, so that its later runs need not read them again."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock

from poda_nb.data.views import Views

BUDGET_BYTES = 2**30


def _bytes_of(frame: Views) -> int:
    # A slice keeps all of its tensor alive.
    return sum(part.untyped_storage().nbytes() for part in (frame.images, frame.labels))


class HeldFrames:
    """Past its `budget` of bytes, it lets go of the frames that were used longest ago."""

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.bytes = 0
        self._frames: OrderedDict[Hashable, Views] = OrderedDict()
        self._lock = Lock()

    def has_room_for(self, count: int, size: tuple[int, int]) -> bool:
        """A set may take half of the budget, since self-training reads two sets at once."""
        return count * 4 * size[0] * size[1] <= self.budget // 2

    def get(self, key: Hashable, make: Callable[[], Views]) -> Views:
        with self._lock:
            if key in self._frames:
                self._frames.move_to_end(key)
                return self._frames[key]
            frame = self._frames[key] = make()
            self.bytes += _bytes_of(frame)
            while self.bytes > self.budget:
                self.bytes -= _bytes_of(self._frames.popitem(last=False)[1])
            return frame

    def forget(self) -> None:
        with self._lock:
            self._frames.clear()
            self.bytes = 0


HELD = HeldFrames(BUDGET_BYTES)
