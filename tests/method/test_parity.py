"""Against outputs of the authors' code. reference/pin.json states the input and tolerances."""

import json
from pathlib import Path

import pytest
import torch

import poda_nb
from poda_nb.data.images import read_image
from poda_nb.models.trunk import LayeredTrunk

CASES = json.loads((Path(__file__).parents[1] / "reference/pin.json").read_text())["cases"]
pytestmark = pytest.mark.parametrize("case", CASES, ids=lambda case: case["prompt"])


@pytest.fixture
def image(camvid_folder, case):
    return read_image(camvid_folder / case["image"])[None, :, 4:356, 64:416]


def assert_starts_with(tensor, expected):
    assert tensor.flatten()[:8].tolist() == pytest.approx(expected, abs=1e-3)


def test_text_embedding(clip, case):
    assert_starts_with(clip.embed_prompt(case["prompt"]), case["text_embedding_first8"])


def test_layer1_statistics(clip, image, case):
    mean, std = poda_nb.channel_statistics(clip.features(image))
    assert_starts_with(mean, case["layer1_mean_first8"])
    assert_starts_with(std, case["layer1_std_first8"])


def test_dilated_layer4(clip, image, case):
    last = LayeredTrunk(clip.backbone, clip.model.visual, torch.float32, dilate=True)(image)[4][0]
    assert list(last.shape) == case["dilated_layer4_shape"]
    assert_starts_with(last.mean((1, 2)), case["dilated_layer4_channel_means_first8"])


@pytest.mark.long
def test_mining_with_the_defaults(clip, image, case):
    if clip.device.type == "cuda":
        clip = poda_nb.load_clip("RN50")  # whose default there is float16
    styles = poda_nb.mine_styles(clip, image, case["prompt"], steps=100)
    for step, loss in case["loss_before_step"].items():
        tolerance = 1e-3 if step == "1" else 0.01
        assert float(styles.loss[0, int(step) - 1]) == pytest.approx(loss, abs=tolerance), step
    mean, std = poda_nb.channel_statistics(clip.features(image).cpu())
    assert float((styles.mean - mean).norm()) == pytest.approx(case["mean_shift_norm"], rel=0.15)
    assert float((styles.std - std).norm()) == pytest.approx(case["std_shift_norm"], rel=0.15)


@pytest.mark.long
def test_mining_with_a_gradient_at_every_second_step(clip, image, case):
    styles = poda_nb.mine_styles(clip, image, case["prompt"], steps=100, stride=2)
    for step, loss in case["loss_before_step"].items():
        tolerance = 1e-3 if step == "1" else 0.02
        assert float(styles.loss[0, int(step) - 1]) == pytest.approx(loss, abs=tolerance), step
    mean, std = poda_nb.channel_statistics(clip.features(image))
    assert float((styles.mean - mean).norm()) == pytest.approx(case["mean_shift_norm"], rel=0.15)
    assert float((styles.std - std).norm()) == pytest.approx(case["std_shift_norm"], rel=0.15)
