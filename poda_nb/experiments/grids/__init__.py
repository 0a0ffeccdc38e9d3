"""Each experiment as a grid of settings. The first line of its docstring is its summary."""

from collections.abc import Sequence
from typing import Any

from poda_nb.data.catalogue import open_dataset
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


def from_synthetic_side(data: Dataset) -> tuple[str, tuple[str, ...]]:
    """The synthetic set that `data` is tested on, and the splits that score the way back."""
    synthetic = open_dataset(data.target("game").partition("/")[0])
    return synthetic.name, (f"{data.name}/{data.source_test}", synthetic.source_test)


def unlabelled_for(data: Dataset, condition: str) -> dict[str, str]:
    """The setting that names a condition's unlabelled images. They are never its test frames."""
    if condition == "night":
        return {}
    if condition not in data.unlabelled:
        data.target(condition)  # names the conditions that it has
        raise NotInData(f"{data.name} has no unlabelled images for {condition!r}.")
    return {"target_split": data.unlabelled[condition]}


def references(splits: tuple[str, ...], **changes: Any) -> list[Trial]:
    return [Trial("source-only", splits, changes), Trial("control", splits, changes)]
