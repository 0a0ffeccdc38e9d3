from dataclasses import replace

import numpy as np
import pytest
import torch

from poda_nb.data.sample import IGNORE, STREET_CLASSES, Sample
from poda_nb.data.streets import render_street
from poda_nb.data.weather import CONDITIONS, simulate
from poda_nb.data.weather.scene import estimate_depth, estimate_vanishing_point

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(scope="module")
def street():
    return render_street(3, size=(121, 163))


@pytest.fixture(scope="module")
def photograph(street):
    """Only an image and a label, as CamVid has."""
    return Sample("photograph", street.image, street.label)


@pytest.mark.parametrize("condition", CONDITIONS)
def test_only_the_image_changes_and_the_seed_decides_how(photograph, condition):
    image, label = photograph.image.clone(), photograph.label.clone()
    changed = simulate(photograph, condition, seed=1)
    assert torch.equal(photograph.image, image)
    assert torch.equal(changed.label, label)
    assert (changed.name, changed.depth) == (photograph.name, None)
    assert (changed.image.shape, changed.image.dtype) == (image.shape, torch.uint8)
    assert (changed.image.float() - image.float()).abs().mean() > 10
    assert torch.equal(changed.image, simulate(photograph, condition, seed=1).image)
    assert not torch.equal(changed.image, simulate(photograph, condition, seed=2).image)


@pytest.mark.parametrize("condition", CONDITIONS)
@pytest.mark.parametrize("only_class", [0, 1, 3, 8, IGNORE])
def test_a_black_frame_of_one_class_is_handled(condition, only_class):
    label = torch.full((33, 47), only_class, dtype=torch.uint8)
    sample = Sample("plain", torch.zeros(3, 33, 47, dtype=torch.uint8), label)
    assert simulate(sample, condition, seed=0).image.shape == (3, 33, 47)


@pytest.mark.parametrize("condition", ["fog", "sandstorm"])
@pytest.mark.parametrize("knows_depth", [True, False])
def test_contrast_fades_with_depth(street, photograph, condition, knows_depth):
    sample = street if knows_depth else photograph
    dark, bright = (
        simulate(replace(sample, image=torch.full_like(sample.image, grey)), condition, 0).image
        for grey in (20, 80)
    )
    contrast = (bright.float() - dark.float()).mean(dim=0)
    near, middle, far = (
        contrast[(street.depth > start) & (street.depth < stop)].mean()
        for start, stop in ((0, 8), (12, 25), (35, 300))
    )
    assert near > middle > far


def test_night_is_dark_but_not_black(photograph):
    ratio = simulate(photograph, "night", 0).image.float().mean() / photograph.image.float().mean()
    assert 0.08 < ratio < 0.4


def test_snow_whitens_the_road_and_rain_darkens_it(photograph):
    road = photograph.label == STREET_CLASSES.index("road")
    snowy, wet = (simulate(photograph, name, 0).image[:, road].float() for name in ("snow", "rain"))
    assert snowy.mean() > photograph.image[:, road].float().mean() > wet.mean()


def test_estimated_depth_follows_true_depth(street):
    label, truth = street.label.numpy(), street.depth.numpy()
    estimate = estimate_depth(label, horizon=estimate_vanishing_point(label)[1])
    solid = np.isfinite(truth)
    assert np.array_equal(np.isfinite(estimate), solid)
    assert np.corrcoef(np.log(estimate[solid]), np.log(truth[solid]))[0, 1] > 0.8


def test_an_unknown_condition_lists_the_valid_ones(photograph):
    with pytest.raises(ValueError, match=", ".join(CONDITIONS)):
        simulate(photograph, "day", 0)
