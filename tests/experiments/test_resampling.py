"""The interval that also covers the choice of test frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from poda_nb import Run, score
from poda_nb.experiments.scoring import score_frames
from poda_nb.report.evidence import with_jackknife


@pytest.mark.parametrize(
    ("settings", "kept"),
    [
        ({}, [0, 1, 4, 5]),
        ({"task": "detect"}, [0, 1, 4, 5]),
        ({"task": "classify", "dataset": "colored-mnist"}, [0, 2, 3, 5]),
    ],
)
def test_a_score_without_one_run_is_the_score_of_the_other_frames(settings, kept):
    plain = Run("smoke", method="source-only", test_frames=6, **settings)
    split = plain.dataset.source_test
    found, frames = score(plain.but(test_runs=3), split), plain.test_frames(split)
    rest = replace(frames, frames=[frames.frames[index] for index in kept])
    ((expected, _),) = score_frames([(plain, rest)])
    torch.testing.assert_close(found.without_runs[1], expected.counts, equal_nan=True)
    torch.testing.assert_close(found.counts, score(plain, split).counts, equal_nan=True)
    assert list(found.resampled) == [f"without_run/{run}" for run in range(3)]


@pytest.mark.parametrize("seed", range(3))
def test_for_a_mean_over_runs_the_interval_is_welchs(seed):
    random = np.random.default_rng(seed)
    by_seed, by_run = random.normal(2, 3, 20), random.normal(0, 2, 8)
    by_run -= by_run.mean()
    ours = with_jackknife(pd.Series(by_seed), [np.delete(by_run, n).mean() for n in range(8)])
    theirs = stats.ttest_ind(by_seed, by_run, equal_var=False).confidence_interval()
    assert (ours.low, ours.high) == pytest.approx(tuple(theirs))
