import json
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from poda_nb import instance_warp
from poda_nb.errors import InputError
from poda_nb.seeding import generator_for
from poda_nb.warp.grid import Warp
from poda_nb.warp.resample import resample
from poda_nb.warp.saliency import (
    cone_saliency,
    instance_saliency,
    static_saliency,
    two_plane_saliency,
)
from poda_nb.warp.scale_bias import balanced_subset, expansion_factor, size_classes

LAYOUTS = json.loads((Path(__file__).parents[1] / "reference/warp.json").read_bytes())["layouts"]
SIZE = (96, 160)
BOX = torch.tensor([[60.0, 40, 80, 56]])
any_boxes = st.lists(st.tuples(*[st.floats(-50, 250, width=32)] * 4), max_size=8)


def close(found, expected, tolerance=1e-4):
    torch.testing.assert_close(found, torch.as_tensor(expected), atol=tolerance, rtol=0)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_parity_with_the_authors_code(layout):
    boxes, size = [layout["boxes_xyxy"]], layout["image_size_hw"]
    saliency, warp = instance_saliency(boxes, size)[0], instance_warp(boxes, size=size, scale=64)
    close(saliency.sum(0), layout["saliency_x_51"], 1e-5)
    close(saliency.sum(1), layout["saliency_y_31"], 1e-5)
    close(warp.knots_x[0], layout["coarse_x_51"])
    close(warp.knots_y[0], layout["coarse_y_31"])
    close(warp.x[0, ::7], layout["grid_x"])
    close(warp.y[0, ::7], layout["grid_y"])
    for found, name in zip(warp.inverse(layout["inverse_size_hw"]), ("inverse_x", "inverse_y")):
        close(found[0], [1.0 if value is None else value for value in layout[name]])


@given(any_boxes, st.floats(0.01, 500))
def test_any_boxes_give_a_monotone_warp_with_fixed_borders(boxes, scale):
    warp = instance_warp([boxes], SIZE, scale)
    for positions in (warp.x, warp.y, *warp.inverse((7, 13))):
        assert (positions.diff() > 0).all()
        close(positions[0, [0, -1]], [-1.0, 1.0], 1e-6)


@given(any_boxes)
def test_a_round_trip_returns_a_smooth_image(boxes):
    rows, columns = torch.meshgrid(*(torch.linspace(0, 3, n) for n in SIZE), indexing="ij")
    image, warp = torch.stack([rows.sin(), columns.cos()])[None], instance_warp([boxes], SIZE, 10)
    close(warp.undo(warp(image)), image, 0.01)


@pytest.mark.parametrize(
    "boxes", [[], torch.empty(0, 4), [[5, 5, 5, 9]], [[9, 9, 5, 5]], [[200, 10, 220, 30]]]
)
def test_no_box_with_area_in_the_frame_gives_the_identity(boxes):
    image = torch.randint(256, (1, 3, *SIZE), dtype=torch.uint8)
    assert torch.equal(instance_warp([boxes], SIZE)(image), image)


def test_a_batch_equals_its_images_one_by_one():
    boxes = [BOX, [], torch.cat([BOX + 30, BOX / 2, BOX * 3])]
    close(
        instance_warp(boxes, SIZE).x, torch.cat([instance_warp([b], SIZE).x for b in boxes]), 1e-6
    )


def test_an_object_grows_where_its_box_is_said_to_move():
    image = torch.zeros(1, 1, *SIZE)
    image[..., 40:56, 60:80] = 1
    warp = instance_warp([BOX], SIZE, 10)
    ((rows, columns),) = ndimage.find_objects((warp(image)[0, 0] > 0.5).int().numpy())
    close(warp.move_boxes(BOX)[0], [columns.start, rows.start, columns.stop, rows.stop * 1.0], 1.0)
    assert columns.stop - columns.start > 1.5 * 20


def test_scaling_the_image_and_s_alike_keeps_the_warp():
    doubled = instance_warp([BOX * 2], (192, 320), 40)
    close(doubled.knots_x, instance_warp([BOX], SIZE, 20).knots_x)


@pytest.mark.parametrize("shape", [(2, 3, 70, 9), (2, 16, 9, 12), (2, 16, 1, 5)])
def test_resampling_matches_scipy(shape):
    maps = torch.rand(shape, generator=generator_for(0))
    x, y = (2 * torch.rand(2, n, generator=generator_for(n)) - 1 for n in (6, 5))
    places = np.meshgrid(
        (y[1] + 1) * (shape[2] - 1) / 2, (x[1] + 1) * (shape[3] - 1) / 2, indexing="ij"
    )
    close(resample(maps, x, y)[1, 2], ndimage.map_coordinates(maps[1, 2], places, order=1), 1e-5)


@pytest.mark.parametrize("channels", [2, 16])
def test_gradients_reach_the_features(channels):
    features = torch.rand(1, channels, 3, 4, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(instance_warp([BOX], SIZE).undo, features, fast_mode=True)


def test_it_wraps_a_backbone_of_any_output_and_keeps_its_types():
    warp, images = instance_warp([BOX], SIZE), torch.rand(2, 3, *SIZE)
    found = warp.around(lambda x: {"a": [x[..., ::2, ::2].bfloat16()], "b": (x,)})(images)
    assert (found["a"][0].dtype, found["a"][0].shape) == (torch.bfloat16, (2, 3, 48, 80))
    assert torch.equal(found["b"][0], warp.undo(warp(images)))


def test_nothing_is_read_back_from_the_device():
    # A meta tensor has no values, so any read by the host would raise.
    warp = instance_warp([BOX.to("meta"), torch.empty(0, 4)], SIZE)
    levels = [
        warp(torch.empty(2, 3, *SIZE, device="meta")),
        torch.empty(2, 64, 6, 9, device="meta"),
    ]
    assert [level.shape for level in warp.undo(levels)] == [level.shape for level in levels]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: instance_warp([[[0, 0, float("nan"), 4]]], SIZE), "NaN"),
        (lambda: instance_warp(BOX, SIZE), "one K×4 array"),
        (lambda: instance_warp([], SIZE), "empty"),
        (lambda: instance_warp([BOX], SIZE, scale=0), "scale"),
        (lambda: instance_warp([BOX], (3, 96, 160)), "size"),
        (lambda: instance_warp([BOX], SIZE)(torch.rand(1, 3, 160, 96)), "height and width"),
        (lambda: instance_warp([BOX, BOX], SIZE)(torch.rand(3, 3, *SIZE)), "for 2 images"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_the_fixed_priors_peak_where_they_should():
    def peak(saliency):
        assert float(saliency.sum()) == pytest.approx(1)
        assert (Warp.of(saliency, SIZE).x.diff() > 0).all()
        return divmod(int(saliency.argmax()), 51)

    static = static_saliency([BOX, [], BOX], SIZE, 10)
    assert peak(static) == (15, 22)
    cone = cone_saliency(static)
    assert peak(cone) == (15, 25)
    assert float(cone.max() / cone.min()) == pytest.approx(float(static.max() / static.min()), 1e-3)
    left, right = (two_plane_saliency(torch.tensor([[x, 48.0]]), SIZE) for x in (40.0, 120.0))
    assert peak(left)[1] < 25 < peak(right)[1]
    assert left[0, 16:].sum() > 5 * left[0, :8].sum()
    outside, centre = two_plane_saliency(torch.tensor([[-9, 999], [79.5, 47.5]]), SIZE)
    assert torch.equal(outside, centre)


def test_equation_6():
    assert expansion_factor([55.44, 32.11, 12.45]) == 4
    assert (expansion_factor([1, 1, 1]), expansion_factor([1, 10, 100])) == (2, 1)
    with pytest.raises(InputError, match="warp_expansion"):
        expansion_factor([5, 3, 0])


def test_size_thresholds_are_cocos_and_shrink_with_small_frames():
    squares = torch.tensor([[0, 0, side, side] for side in (20.0, 31, 32, 95, 96)])
    assert size_classes(squares, (1024, 2048)).tolist() == [0, 0, 1, 1, 2]
    assert size_classes(squares, (360, 640)).tolist() == [1, 1, 1, 2, 2]


def test_undersampling_prefers_even_frames_and_not_empty_ones():
    counts = torch.tensor([[9, 0, 0], [0, 0, 0], [2, 2, 0], [0, 0, 2], [7, 1, 0], [8, 0, 0]])
    assert balanced_subset(counts, 1 / 3) == [2, 3]
