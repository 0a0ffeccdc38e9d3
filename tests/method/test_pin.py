import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from poda_nb import channel_statistics, pin
from poda_nb.errors import InputError
from poda_nb.seeding import generator_for
from poda_nb.styles.augment import RandomStyles, StyleNoise

shapes = st.tuples(st.integers(1, 3), st.integers(1, 6), st.integers(3, 9), st.integers(3, 9))


def features_of(shape):
    return 3 * torch.rand(shape, generator=generator_for(shape))


@given(shapes)
def test_statistics_match_numpy_with_the_authors_floor(shape):
    features = features_of(shape)
    mean, std = channel_statistics(features)
    np.testing.assert_allclose(mean, features.numpy().mean((2, 3)), rtol=1e-5)
    np.testing.assert_allclose(std, np.sqrt(features.numpy().var((2, 3), ddof=1) + 1e-5), rtol=1e-5)


@given(shapes)
def test_pin_imposes_the_style(shape):
    mean, std = features_of(shape[:2]) - 1, features_of(shape[:2]) + 0.5
    made = channel_statistics(pin(features_of(shape), mean, std, relu=False))
    torch.testing.assert_close(made, (mean, std), atol=1e-3, rtol=0)


@given(shapes)
def test_a_maps_own_style_changes_nothing(shape):
    features = features_of(shape)
    torch.testing.assert_close(pin(features, *channel_statistics(features)), features)


def test_a_flat_channel_takes_the_mean_and_negatives_are_cut():
    styled = pin(torch.zeros(1, 2, 4, 4), torch.tensor([2.0, -2.0]), torch.ones(2))
    assert styled[0, :, 0, 0].tolist() == [2, 0]


def test_a_style_of_the_wrong_shape_is_refused():
    with pytest.raises(InputError, match="2×4 or 4"):
        pin(torch.rand(2, 4, 3, 3), torch.zeros(2, 1), torch.ones(2, 1))


def test_random_styles_touch_only_their_layer_and_use_the_whole_bank():
    features = features_of((40, 2, 6, 6))
    augment = RandomStyles({1: (torch.tensor([[10.0, 10], [20, 20]]), torch.ones(2, 2))})
    assert augment(2, features, generator_for(0)) is features
    means = channel_statistics(augment(1, features, generator_for(0)))[0]
    assert set(means.round().flatten().tolist()) == {10, 20}


def test_mixing_lands_between_the_two_styles_channel_by_channel():
    features = features_of((1, 400, 6, 6)) + 10
    bank = {1: (torch.full((1, 400), 50.0), torch.ones(1, 400))}
    own = channel_statistics(features)[0]
    mixed = channel_statistics(RandomStyles(bank, mixing=True)(1, features, generator_for(0)))[0]
    share = (mixed - own) / (50 - own)
    assert share.min() >= 0
    assert share.max() <= 1
    assert float(share.std()) == pytest.approx(12**-0.5, abs=0.03)


@pytest.mark.parametrize("decibels", [20, 30])
def test_style_noise_has_the_stated_power(decibels):
    features = features_of((8, 256, 5, 5)) + 10
    before = channel_statistics(features)[0]
    after = channel_statistics(StyleNoise(decibels)(1, features, generator_for(0)))[0]
    ratio = before.square().mean() / (after - before).square().mean()
    assert float(10 * ratio.log10()) == pytest.approx(decibels, abs=0.5)
