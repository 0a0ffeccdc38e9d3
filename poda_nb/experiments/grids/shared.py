"""What the grids of every part have in common."""

from collections.abc import Sequence
from typing import Any

from poda_nb.data.split import Dataset
from poda_nb.errors import InputError
from poda_nb.experiments.prompts import PROMPTS
from poda_nb.experiments.trial import Trial

NIGHT = PROMPTS["night"]
# Mining is the costly stage, so the seeds of most trials share one set of styles.
SHARED_STYLES = {"style_seed": 0}

Conditions = Sequence[str] | None


class NotInData(InputError):
    """The data set lacks what a grid asks for."""


def or_available(data: Dataset, chosen: Conditions, usual: Sequence[str]) -> Sequence[str]:
    return [name for name in usual if name in data.targets] if chosen is None else chosen


def splits_for(data: Dataset, conditions: Sequence[str]) -> tuple[str, ...]:
    return (*(data.target(name) for name in conditions), data.source_test)


def references(splits: tuple[str, ...], **changes: Any) -> list[Trial]:
    return [Trial("source-only", splits, changes), Trial("control", splits, changes)]
