from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.crops import Crops, RareClasses
from poda_nb.data.objects import boxes_from_mask, class_mapping, object_classes, with_boxes
from poda_nb.data.sample import IGNORE, Sample
from poda_nb.data.views import Sizing, Views
from poda_nb.errors import InputError
from poda_nb.seeding import generator_for


def marked(size=(40, 60)):
    label = torch.zeros(size, dtype=torch.uint8)
    label[10:20, 30:50] = 1
    return Sample("", label.expand(3, *size), label, None, *boxes_from_mask(label, [1]))


def test_boxes_are_8_connected_pieces_of_each_class():
    label = torch.tensor([[1, 0, 0, 1], [0, 1, 2, 0], [0, 0, 2, 3]], dtype=torch.uint8)
    boxes, classes = boxes_from_mask(label, [1, 2])
    assert boxes.tolist() == [[0, 0, 2, 2], [3, 0, 4, 1], [2, 1, 3, 3]]
    assert classes.tolist() == [1, 1, 2]
    assert boxes_from_mask(label, [9])[0].shape == (0, 4)


@given(st.integers(0, 50), st.integers(0, 90), st.booleans())
def test_boxes_follow_resize_crop_and_flip(top, left, flip):
    view = Views.of(replace(marked(), vanishing_point=(30, 10))).resized((80, 120))
    view = view.cropped(top, left, (30, 30))
    view = view.flipped() if flip else view
    assert torch.equal(view.boxes[0], boxes_from_mask(view.labels[0], [1])[0])
    assert len(view.box_classes[0]) == len(view.boxes[0])
    assert view.vanishing_points.tolist() == [[30 - (60 - left) if flip else 60 - left, 20 - top]]


def test_whole_frames_of_another_shape_are_fitted_and_padded():
    class Frame:
        def load(self):
            return marked((120, 60))

        def fingerprint(self):
            return "marked, 120 by 60"

    split = replace(open_dataset("streets")["day-test"], frames=[Frame()])
    view = Crops(split, None, (0,), Sizing(short_side=60), canvas=(60, 90))[0]
    assert view.size == (60, 90)
    assert view.boxes[0].tolist() == [[15, 5, 25, 10]]
    assert (view.labels[..., 30:] == IGNORE).all()


def test_annotated_boxes_win_unless_masks_are_asked_for():
    split = open_dataset("streets")["day-test"].thinned(1)
    objects = object_classes(split, None, signs=False)
    assert objects == ("car", "pedestrian", "bicyclist")
    true, from_masks = (with_boxes(split, objects, masks)[0] for masks in (False, True))
    assert torch.equal(true.boxes, split[0].boxes[split[0].box_classes >= 8])
    assert torch.equal(from_masks.boxes, boxes_from_mask(split[0].label, [8, 9, 10])[0])


def test_classes_map_by_name_and_unknown_objects_are_asked_for():
    dawn = open_dataset("dawn")["fog"].classes
    assert class_mapping(dawn, ("car", "pedestrian", "bicyclist")) == (0, 0, 0, 1, -1, -1)
    assert class_mapping(("bus", "car"), ("car", "bus")) == (1, 0)
    fields = replace(open_dataset("streets")["day-test"], classes=("soil", "weed"))
    with pytest.raises(InputError, match="'objects'"):
        object_classes(fields, None, signs=True)
    with pytest.raises(InputError, match="Did you mean 'weed'"):
        object_classes(fields, ["weeds"], signs=True)


def test_rare_classes_are_drawn_more_often_from_frames_that_show_them():
    pixels = torch.tensor([[9_700, 300, 0, 0], [9_890, 0, 100, 10]])
    rare = RareClasses(pixels, pixels.sum(1))
    expected = ((1 - pixels.sum(0) / 20_000) / 0.01)[:3].softmax(0)
    torch.testing.assert_close(rare.chances, torch.cat([expected, torch.zeros(1)]))
    drawn = [rare.draw(generator_for(seed))[0] for seed in range(300)]
    assert sum(drawn) / 300 == pytest.approx(float(expected[2]), abs=0.08)
