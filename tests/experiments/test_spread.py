"""What moves a score: each of a seed's draws, and the test frames."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

from poda_nb import Run, score
from poda_nb.config.settings import DRAWS
from poda_nb.experiments.scoring import score_frames
from poda_nb.report.evidence import with_jackknife


def draws_of(run):
    source = run.stages[0]
    model = source.new_network()
    labels = [batch.labels for batch in source.batches(model, source.plain_training())]
    cached = torch.stack(source.cache(model, source.plain_training()).columns()["labels"])
    order = [(cached == row[:, 0]).all(1).nonzero()[0] for row in torch.cat(labels)]
    return {
        "crops": run.crops(run.source_frames).images(range(4)),
        "styles": run.style_images(),
        "batches": torch.cat(order),
        "head": source.but(source_steps=0).model().head.detail[0].weight,
    }


@pytest.mark.parametrize("draw", DRAWS)
def test_only_the_chosen_draw_follows_the_seed(draw):
    first, second = (draws_of(Run("smoke", seed=seed, only_redraw=draw)) for seed in (0, 1))
    assert [name for name in DRAWS if not torch.equal(first[name], second[name])] == [draw]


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


def test_least_box_keeps_slivers_from_guiding_the_warp():
    run = Run("smoke", setup="instance-warp", box_source="masks")
    sides = [
        (boxes[:, 2:] - boxes[:, :2]).amin(1)
        for boxes in (own.source_objects().boxes for own in (run, run.but(least_box=8 / 360)))
    ]
    assert sides[0].min() < 8
    assert torch.equal(sides[1], sides[0][sides[0] >= 8])
