import pickle

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Subset, TensorDataset
from torchvision import tv_tensors
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

from poda_nb.data.objects import for_detection
from poda_nb.data.pytorch import from_pytorch
from poda_nb.errors import InputError

IMAGE = torch.randint(256, (3, 8, 12), generator=torch.Generator().manual_seed(0)).byte()
PIXELS = IMAGE.permute(1, 2, 0).numpy()
MASK = torch.zeros(8, 12, dtype=torch.int64)
MASK[2:5, 3:9], MASK[0] = 2, 255
OBJECTS = {"boxes": torch.tensor([[3.0, 2, 9, 5]]), "labels": torch.tensor([1])}


class Items(list):
    def __init__(self, items, classes=None, transform=lambda item: item):
        super().__init__(items)
        self.classes, self.transform, self.readings = classes, transform, 0

    def __getitem__(self, index):
        self.readings += 1
        return self.transform(super().__getitem__(index))


def only(item):
    return from_pytorch([item])["all"]


@pytest.mark.parametrize(
    "item",
    [
        (Image.fromarray(PIXELS), Image.fromarray(MASK.byte().numpy()).convert("P")),
        (Image.fromarray(PIXELS).convert("RGBA"), MASK.float()),
        [PIXELS, MASK.numpy()],
        (PIXELS / 255, MASK[None]),
        (IMAGE.numpy(), MASK.numpy()[..., None]),
        {"image": IMAGE / 255, "mask": MASK, "path": "a.png"},
        {"image": tv_tensors.Image(IMAGE), "label": tv_tensors.Mask(MASK)},
    ],
)
def test_every_way_of_holding_a_frame_gives_the_same_one(item):
    split = only(item)
    assert torch.equal(split[0].image, IMAGE)
    assert (split[0].label.dtype, split[0].label.tolist()) == (torch.uint8, MASK.tolist())
    assert split.classes == ("class 0", "class 1", "class 2")
    assert split.fingerprint == only((IMAGE, MASK)).fingerprint


def test_splits_follow_a_folders_conventions_and_share_their_classes():
    plain = [(IMAGE, MASK.clamp(max=1))]
    data = from_pytorch(
        {"Train": plain, "val": plain, "fog": [(IMAGE, MASK)], "target": [(IMAGE, -1)]}
    )
    assert (data.name, data.source_train, data.source_test) == ("pytorch", "train", "val")
    assert (data.targets, data.target_tune) == ({"fog": "fog"}, "target")
    assert data["target"].labels == ()
    assert {len(split.classes) for split in data.splits.values()} == {3}
    assert from_pytorch(plain).source_train == "all"
    assert only(IMAGE[0]).labels == ()
    assert torch.equal(pickle.loads(pickle.dumps(data))["fog"][0].image, IMAGE)


def test_class_names_come_through_subsets(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
        Image.fromarray(PIXELS).save(tmp_path / name / "a.png")
    folder = ImageFolder(tmp_path, v2.PILToTensor())
    split = from_pytorch(ConcatDataset([Subset(folder, [1]), folder]))["all"]
    assert (split.classes, split.labels) == (("cat", "dog"), ("image classes",))
    assert [sample.image_class for sample in split] == [1, 0, 1]
    assert from_pytorch(TensorDataset(IMAGE[None], torch.tensor([1])))["all"][0].image_class == 1


def test_boxes_are_read_in_their_own_format_with_crowds_apart():
    boxes = tv_tensors.BoundingBoxes(
        [[3, 2, 6, 3], [8, 0, 9, 4]], format="XYWH", canvas_size=(8, 12)
    )
    items = [
        (IMAGE, {"boxes": boxes, "labels": [1, 1], "iscrowd": [0, 1]}),
        {"image": IMAGE, "boxes": [], "labels": []},
    ]
    first, empty = for_detection(from_pytorch(items)["all"], ["class 1"])
    assert (first.boxes.tolist(), first.crowds.tolist()) == ([[3, 2, 9, 5]], [[8, 0, 12, 4]])
    assert empty.boxes.shape == (0, 4)


def test_the_fingerprint_follows_the_content_and_needs_no_second_reading():
    items = Items([(IMAGE, MASK)])
    split = from_pytorch(items)["all"]
    readings = items.readings
    others = [(IMAGE.flip(2), MASK), (IMAGE, MASK.flip(0)), (IMAGE, 2), (IMAGE, OBJECTS)]
    others.append((IMAGE, OBJECTS | {"boxes": OBJECTS["boxes"] + 1}))
    assert len({split.fingerprint, *(only(item).fingerprint for item in others)}) == 6
    assert items.readings == readings


def test_writing_to_a_sample_leaves_the_users_tensors_alone():
    image, mask = IMAGE.clone(), MASK.byte()
    sample = only((image, mask))[0]
    sample.image.zero_(), sample.label.zero_()
    assert torch.equal(image, IMAGE)
    assert mask.any()


def test_items_that_change_are_refused_at_once_or_when_they_do():
    with pytest.raises(InputError, match=r"'all', item 0: it changed.*random transforms"):
        from_pytorch(Items([IMAGE], transform=v2.RandomHorizontalFlip()))
    image = IMAGE.clone()
    split = only(image)
    image[0, 0, 0] += 1
    with pytest.raises(InputError, match="changed"):
        split[0]


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ((IMAGE / 128 - 1, MASK), "Take Normalize out"),
        ((IMAGE.float(), MASK), "as uint8"),
        ((IMAGE * torch.nan, MASK), "from 0 to 1"),
        ((IMAGE.long(), MASK), "must be uint8"),
        ((IMAGE[None], MASK), "C×H×W"),
        (("a.png", MASK), "must be numbers"),
        ((IMAGE, MASK / 255), "ToTensor"),
        ((IMAGE, MASK[:4]), "Resize both"),
        ((IMAGE, MASK - 1), "mark unlabelled pixels 255"),
        ((IMAGE, MASK.clamp(max=3)), "label 3 is no class from 0 to 2"),
        ((IMAGE, "cat"), "must be numbers"),
        ((IMAGE, 1), "has image classes, and item 0 has masks"),
        ((IMAGE, MASK, 7), "3 parts"),
        ({"img": IMAGE}, "needs 'image'"),
        ((IMAGE, {"boxes": []}), "needs 'boxes' and 'labels'"),
        ((IMAGE, OBJECTS | {"labels": [1, 1]}), "K×4"),
        ((IMAGE, OBJECTS | {"boxes": [[6, 4, 2, 2]]}), "no area"),
        ((IMAGE, OBJECTS | {"boxes": [[0.1, 0.1, 0.5, 0.5]]}), "in pixels"),
    ],
)
def test_a_bad_item_is_named_by_split_and_index(item, cause):
    with pytest.raises(InputError, match=f"'val', item 1: .*{cause}"):
        from_pytorch({"val": Items([(IMAGE, MASK), item], ["a", "b", "c"])})


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({}, "one or more splits"),
        ([], "empty"),
        (DataLoader([IMAGE]), "give its `dataset`"),
        ({"a/b": [IMAGE]}, "without a slash"),
        ({"train": Items([IMAGE], ["a", "b"]), "val": Items([IMAGE], ["b"])}, "differ"),
        (Items([IMAGE], ["a", "a"]), "repeat a name"),
        (Items([IMAGE], 19), "list of names"),
        ([(IMAGE, np.uint8(MASK.numpy() == 2) * 255)], "make it 1"),
        (Items([IMAGE] * 99, transform=lambda _: 1 / 0), "item 9: .*ZeroDivision.*not checked"),
    ],
)
def test_bad_data_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        from_pytorch(data)
