"""PØDA beside its control and both placebos, on every real shift."""

from dataclasses import replace
from functools import cache

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.split import Dataset
from poda_nb.errors import unknown
from poda_nb.experiments.grids import Conditions, NotInData, references
from poda_nb.experiments.shifts import SHIFTS
from poda_nb.experiments.trial import Trial
from poda_nb.methods.placebos import PLACEBOS

_BY_NAME = {shift.name: shift for shift in SHIFTS}
# Segmentation takes all of the experiment's seeds.
_FEWER_SEEDS = {"detect": 10, "classify": 10}
# Twenty seeds need more styles than there are frames, so without this some would share theirs.
_OWN_STYLES = {"redraw_styles": True}
# For the second interval, which resamples runs of test frames.
_IN_RUNS = {"test_runs": 8}


def shifts(data: Dataset, conditions: Conditions = None) -> list[Trial]:
    """PØDA, its control and both placebos on all nine real shifts.

    `conditions` chooses among the shifts by name, as in "MFNet night".
    """
    if data.name != SHIFTS[0].dataset:
        raise NotInData(f"Each shift has its own source, so shifts cannot run on {data.name}.")
    # Trials that share one object list and fingerprint its frames only once.
    opened, trials = cache(open_dataset), []
    for name in _BY_NAME if conditions is None else conditions:
        if name not in _BY_NAME:
            raise unknown("shift", name, _BY_NAME)
        shift = _BY_NAME[name]
        splits = (shift.split, shift.source_split)
        arms = [
            *references(splits),
            Trial("poda", splits, {"prompt": shift.prompt}, _OWN_STYLES),
            *(Trial(placebo.name, splits, {}, _OWN_STYLES) for placebo in PLACEBOS),
        ]
        trials += [
            replace(
                arm,
                changes={"task": shift.task, **arm.changes},
                common={**arm.common, **_IN_RUNS, "dataset": opened(shift.dataset)},
                usual_seeds=_FEWER_SEEDS.get(shift.task),
            )
            for arm in arms
        ]
    return trials
