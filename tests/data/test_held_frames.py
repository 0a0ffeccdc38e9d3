from dataclasses import replace

import pytest
import torch
from torchvision.transforms.v2 import functional as transforms

from poda_nb.data import crops as crops_module
from poda_nb.data.crops import Crops
from poda_nb.data.held import HeldFrames
from poda_nb.data.jitter import drawn_jitter, jittered
from poda_nb.data.sample import Sample
from poda_nb.data.split import Split
from poda_nb.data.views import Sizing, Views
from poda_nb.engine.loading import loaded

FRAME_BYTES = 4 * 64 * 96
CPU = torch.device("cpu")


class Noise:
    def __init__(self, seed):
        self.seed, self.loads = seed, 0

    def load(self):
        self.loads += 1
        generator = torch.Generator().manual_seed(self.seed)
        pixels = torch.randint(256, (4, 64, 96), generator=generator, dtype=torch.uint8)
        boxes, classes = torch.tensor([[20.0, 10, 70, 50]]), torch.tensor([1])
        return Sample("", pixels[:3].clone(), pixels[3] % 2, boxes=boxes, box_classes=classes)

    def fingerprint(self):
        return f"noise {self.seed}"


def noise(first=0, count=4):
    return Split("noise", ("a", "b"), [Noise(first + n) for n in range(count)])


@pytest.fixture
def held(monkeypatch):
    """Room for two sets of four frames."""
    monkeypatch.setattr(crops_module, "HELD", HeldFrames(8 * FRAME_BYTES))
    return crops_module.HELD


def assert_same(one, other):
    torch.testing.assert_close(vars(one), vars(other), rtol=0, atol=0, check_device=False)


def test_a_batch_is_jittered_as_torchvision_would_jitter_each_image():
    images = torch.stack([Noise(seed).load().image for seed in range(12)])
    changes = torch.stack([drawn_jitter(0.5, torch.Generator().manual_seed(n)) for n in range(12)])
    kinds = (transforms.adjust_brightness, transforms.adjust_contrast, transforms.adjust_saturation)
    for image, own, found in zip(images, changes.tolist(), jittered(images, changes)):
        for kind, factor in own:
            image = kinds[int(kind)](image, factor)
        gaps = (image.float() - found).abs()
        assert gaps.max() <= 3 and gaps.mean() < 0.01  # a level in each change, and rarely


@pytest.mark.parametrize("side", [48, 80, None])
def test_views_are_the_same_held_or_not_and_alone_or_in_a_batch(held, side):
    crops = Crops(noise(), side, ("test",), jitter=0.5, flip=True)
    batch = next(loaded(crops, [range(1, 12, 2)], CPU))
    assert held.bytes
    held.budget = 0
    crops = replace(crops)
    assert not crops.is_small
    assert_same(batch, Views.join([crops[index] for index in range(1, 12, 2)]))


def test_a_later_run_decodes_only_the_frame_that_tells_the_size(held):
    Crops(noise(), 48, ("source", 0))[range(8)]
    again = noise()
    Crops(again, 32, ("adapt", 1), flip=True)[range(8)]
    assert [frame.loads for frame in again.frames] == [1, 0, 0, 0]


def test_other_frames_and_other_sizes_are_not_taken_for_held_ones(held):
    kinds = [
        Crops(noise(), 32, ("test",)),
        Crops(noise(first=4), 32, ("test",)),
        Crops(noise(), 32, ("test",), Sizing(0.5)),
        Crops(noise(), None, ("test",)),
        Crops(noise(), None, ("test",), canvas=(48, 48)),
        Crops(noise(), None, ("test",), stretch=1.0),
    ]
    for crops, found in [(crops, crops[0]) for crops in kinds]:
        held.forget()
        assert_same(found, crops[0])


def test_changing_a_view_changes_no_later_one(held):
    crops = Crops(noise(), None, ("test",))
    view = crops[0]
    for part in (view.images, view.labels, *view.boxes, *view.box_classes):
        part.zero_()
    found = crops[0]
    held.forget()
    assert_same(found, crops[0])


def test_held_frames_stay_within_the_budget(held):
    Crops(noise(count=5), 32, ("test",))[range(5)]
    assert held.bytes == 0
    for first in (0, 4, 8):
        Crops(noise(first), 32, ("test",))[range(4)]
    assert held.bytes == held.budget


def test_a_small_set_is_cropped_and_jittered_on_the_models_device(held):
    crops = Crops(noise(), 80, ("test",), jitter=0.5, flip=True)
    views = next(loaded(crops, [range(4)], torch.device("meta")))
    assert views.images.is_meta and views.images.shape == (4, 3, 80, 80)
    assert torch.equal(views.labels, crops[range(4)].labels)
