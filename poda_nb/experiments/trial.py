"""What an experiment is made of."""

from collections.abc import Callable
from dataclasses import dataclass, field
from inspect import signature
from typing import Any


@dataclass(frozen=True)
class Trial:
    """One method with some settings changed, scored on some splits. It is run once per seed."""

    method: str
    splits: tuple[str, ...]
    changes: dict[str, Any] = field(default_factory=dict)
    on_small_profiles: dict[str, Any] = field(default_factory=dict)  # for `smoke` and `laptop`


@dataclass(frozen=True)
class Experiment:
    # Takes the data set, then the grid as keyword arguments with defaults.
    trials: Callable[..., list[Trial]]
    seeds: int
    # The metrics recorded, by their names up to any slash. Tables show the first.
    metrics: tuple[str, ...] = ("miou",)
    dataset: str = "camvid"

    @property
    def grid(self) -> list[str]:
        return list(signature(self.trials).parameters)[1:]

    @property
    def summary(self) -> str:
        return (self.trials.__doc__ or "").splitlines()[0]
