"""Folders as people bring them. `data check`, `adapt`, `evaluate` and Python must agree on each."""

import re
from itertools import count, product

import numpy as np
import pytest
from data_trees import (
    HEIGHT,
    WIDTH,
    check_dataset,
    coco,
    noise,
    orientation,
    paletted,
    save,
    voc,
    write,
)
from PIL import Image

import poda_nb
from poda_nb.data.catalogue import open_dataset
from poda_nb.errors import InputError

FRAMES = list(product(("train", "val"), "abc"))
QUICK = ("--method", "source-only", "--profile", "smoke", "--set", "backbone=resnet18")
CAR = ("car", 3, 3, 12, 9)
_seeds = count()


def photo(path, **options):
    return save(path, noise(next(_seeds)), **options)


def bands(*values):
    row = np.array(values, np.uint8)[np.arange(WIDTH) * len(values) // WIDTH]
    return np.stack([row] * HEIGHT)


def pairs(root, mask, images="{}/images/{}.png", masks="{}/labels/{}.png", **options):
    for frame in FRAMES:
        photo(root / images.format(*frame))
        save(root / masks.format(*frame), mask, **options)


def coco_of_three(*changes):
    content = coco({1: "car"}, {f"{n}.jpg": [(1, [2, 2, 10, 8])] * len(changes) for n in "abc"})
    for entry, change in zip(content["annotations"], changes * 3):
        entry |= change
    return content


def white_objects(root):
    pairs(root, bands(0, 0, 255))
    write(root / "classes.csv", "id,name\n0,wall\n1,crack")


def smoothly_resized(root):
    small = np.pad(np.full((3, 4), 255, np.uint8), 3)
    pairs(root, Image.fromarray(small).resize((WIDTH, HEIGHT), Image.Resampling.BILINEAR))


def lossy_webp(root):
    pairs(root, bands(1, 4, 7), masks="{}/labels/{}.webp", quality=80)
    write(root / "classes.txt", "\n".join("abcdefghijk"))


def all_unlabelled(root):
    pairs(root, bands(255))
    write(root / "classes.csv", "id,name\n0,road\n1,car")


def no_box(root):
    for split, name in FRAMES:
        photo(root / split / f"{name}.jpg")
        write(root / split / f"{name}.xml", voc(*[CAR] * (split == "val")))


def rival_labels(root):
    pairs(root, bands(0, 1, 2), masks="{}/annotations/{}.png")
    for name in "abc":
        save(root / f"val/masks/{name}.png", bands(0, 1))


def upside_down(root):
    pairs(root, bands(0, 1, 2))
    photo(root / "train/images/b.png", exif=orientation(3))


def stray_picture(root):
    for (split, name), animal in product(FRAMES, ("cat", "dog")):
        photo(root / split / animal / f"{name}.jpg")
    photo(root / "train/preview.jpg")


def cvat(root):
    photo(root / "images/a.jpg")
    box = '<box label="car" xtl="2" ytl="2" xbr="9" ybr="9"/>'
    write(root / "annotations.xml", f'<annotations><image name="a.jpg">{box}</image></annotations>')


def labelme(root):
    for name in "ab":
        photo(root / f"{name}.jpg")
        shape = {"label": "car", "points": [[1, 1], [8, 2], [6, 7]], "shape_type": "polygon"}
        write(root / f"{name}.json", {"shapes": [shape], "imagePath": f"{name}.jpg"})


def thermal(root):
    pairs(root, bands(0, 1))
    for seed, (split, name) in enumerate(FRAMES):
        heat = 7700 + 150 * bands(0, 1).astype(np.uint16) + noise(seed)[..., 0] % 50
        save(root / split / f"images/{name}.png", heat)


REFUSED = [
    (white_objects, "segment", "has crack, while some pixels are 255.*255: crack.*ignore: 255"),
    (smoothly_resized, "segment", "blended.*nearest neighbour"),
    (lossy_webp, "segment", "lossy WEBP.*as PNG"),
    (all_unlabelled, "segment", "no labelled pixel.*Export them again"),
    (no_box, "detect", "'train' has no box to train on"),
    (rival_labels, "segment", "Which is the truth.*masks: val/annotations.*masks: val/masks"),
    (upside_down, "segment", "b.png: EXIF.*exif: upright.*exif: stored"),
    (thermal, "segment", "a.png: .*nearly flat.*same black and white"),
    (stray_picture, "classify", "preview.jpg: in no class's folder.*skip:"),
    (cvat, "detect", "CVAT XML export.*as COCO JSON"),
    (labelme, "segment", "LabelMe export.*as COCO JSON"),
]


@pytest.fixture(scope="module")
def segmenter(tmp_path_factory):
    root = tmp_path_factory.mktemp("segmenter")
    pairs(root / "data", bands(0, 1, 2))
    write(root / "data/classes.txt", "sky\nroad\ncar")
    run = poda_nb.Adaptation(
        "smoke", dataset=root / "data", method="source-only", backbone="resnet18"
    )
    poda_nb.save_model(run, root / "model.safetensors")
    return root / "model.safetensors"


@pytest.mark.parametrize(("make", "task", "message"), REFUSED, ids=[r[0].__name__ for r in REFUSED])
def test_refused_everywhere_before_training(
    tmp_path, cli, segmenter, empty_store, make, task, message
):
    make(root := tmp_path / "data")
    out, message = tmp_path / "model.safetensors", f"(?s){message}"
    for outcome in (
        cli("data", "check", root),
        cli("adapt", "--dataset", root, "--task", task, "--out", out, *QUICK),
        cli("evaluate", segmenter, "--dataset", root),
    ):
        assert outcome.code == 2
        assert re.search(message, outcome.err)
    with pytest.raises(InputError, match=message):
        check_dataset(open_dataset(root))
    with pytest.raises(InputError, match=message):
        poda_nb.Run("smoke", dataset=root, task=task, method="source-only").model()
    assert not out.exists() and not list(empty_store.rglob("*.safetensors"))


def has_bands(dataset, *values):
    samples = [sample for split in dataset.splits.values() for sample in split]
    return all(np.array_equal(sample.label, bands(*values)) for sample in samples)


def own_palettes(root):
    pairs(root, paletted(bands(0, 1), [(0, 0, 142), (128, 64, 128)]))
    for split in ("train", "val"):
        save(root / split / "labels/b.png", paletted(bands(1, 0), [(128, 64, 128), (0, 0, 142)]))
    return lambda data: data.classes == ("#00008e", "#804080") and has_bands(data, 0, 1)


def boxes_on_stored_pixels(root):
    for split, name in FRAMES:
        photo(root / split / f"images/{name}.jpg", exif=orientation(6))
        write(root / split / f"labels/{name}.xml", voc(CAR))
    return lambda data: data["val"][0].boxes.tolist() == [[HEIGHT - 9, 2, HEIGHT - 2, 12]]


def jfif_among_jpg(root):
    pairs(root, bands(0, 1), images="{}/images/{}.jpg")
    for path in list(root.rglob("b.jpg")):
        path.rename(path.with_suffix(".jfif"))
    return lambda data: has_bands(data, 0, 1)


def names_in_two_cases(root):
    for split, name in FRAMES:
        photo(root / split / f"{name}.jpg")
        write(root / split / f"{name}.xml", voc(("dog" if split == "train" else "Dog ", *CAR[1:])))
    return lambda data: (data["val"].classes, len(data["val"][0].boxes)) == (("dog",), 1)


def crowds(root):
    for split, name in FRAMES:
        photo(root / f"images/{split}/{name}.jpg")
        content = coco_of_three({"iscrowd": "0"}, {"iscrowd": 1}, {"iscrowd": 1})
        write(root / f"annotations/instances_{split}.json", content)
    return lambda data: (len(data["train"][0].boxes), len(data["train"][0].crowds)) == (1, 2)


def domains(root):
    for domain, animal, name in product(("photo", "sketch", "cartoon"), ("cat", "dog"), "ab"):
        photo(root / domain / animal / f"{name}.jpg")
    with pytest.raises(InputError, match="`train_on: cartoon`"):
        open_dataset(root)["train"]
    write(root / "dataset.yaml", "train_on: photo\nscore_on: sketch")
    return lambda data: (
        (data["cartoon"].classes, data["cartoon"][3].image_class)
        == (
            ("cat", "dog"),
            1,
        )
    )


def years(root):
    pairs(root, bands(0, 1, 2), "images/{}2017/{}.jpg", "annotations/{}2017/{}.png")
    return lambda data: (data.source_train, data.source_test) == ("train2017", "val2017")


def mmsegmentation(root):
    pairs(root, bands(0, 1, 2), "img_dir/{}/{}.jpg", "ann_dir/{}/{}.png")
    return lambda data: has_bands(data, 0, 1, 2)


def suffixed(root):
    pairs(root, bands(0, 1, 2), masks="{}/masks/{}_mask.png")
    return lambda data: has_bands(data, 0, 1, 2)


def published_coco(root):
    for split, name in FRAMES:
        photo(root / f"{split}2017/{name}.jpg")
        square = {"segmentation": [[2, 2, 12, 2, 12, 10, 2, 10]]}
        write(root / f"annotations/instances_{split}2017.json", coco_of_three(square))
        write(root / f"annotations/captions_{split}2017.json", coco_of_three({"caption": "A car"}))

    def holds(data):
        sample = data["val2017"][0]
        painted = sample.label.sum() == sample.label[2:10, 2:12].sum() == 80
        boxed = (sample.boxes.tolist(), sample.box_classes.tolist()) == ([[2, 2, 12, 10]], [1])
        return painted and boxed and data.classes == ("background", "car")

    return holds


def published_voc(root):
    pairs(root, bands(0, 1, 2), "JPEGImages/{}{}.jpg", "SegmentationClass/{}{}.png")
    write(root / "ImageSets/Segmentation/train.txt", "traina\ntrainb\ntrainc\nvala\n")
    write(root / "ImageSets/Segmentation/val.txt", "valb\nvalc\n")
    return lambda data: has_bands(data, 0, 1, 2)


def yolo(root):
    for split, name in FRAMES:
        photo(root / f"images/{split}/{name}.jpg")
        if name != "c":
            write(root / f"labels/{split}/{name}.txt", "0 0.5 0.5 0.5 0.25\n")
    write(root / "data.yaml", "train: images/train\nval: images/val\nnames: [car]")
    box = [6.5, 6.75, 19.5, 11.25]
    return lambda data: [sample.boxes.tolist() for sample in data["val"]] == [[box], [box], []]


USUAL, YEARS = {"train": 3, "val": 3}, {"train2017": 3, "val2017": 3}
READ = [
    (own_palettes, "segment", USUAL, ""),
    (boxes_on_stored_pixels, "detect", USUAL, ""),
    (jfif_among_jpg, "segment", USUAL, ""),
    (names_in_two_cases, "detect", USUAL, "'Dog' is read as 'dog'"),
    (crowds, "detect", USUAL, "Crowds in val: 6."),
    (domains, "classify", {"cartoon": 4, "photo": 4, "sketch": 4}, ""),
    (years, "segment", YEARS, ""),
    (mmsegmentation, "segment", USUAL, ""),
    (suffixed, "segment", USUAL, ""),
    (published_coco, "segment", YEARS, "captions_val2017.json"),
    (published_coco, "detect", YEARS, "captions_val2017.json"),
    (published_voc, "segment", {"train": 4, "val": 2}, ""),
    (yolo, "detect", USUAL, "no objects: 1 in val"),
]


@pytest.mark.parametrize(("make", "task", "sizes", "note"), READ, ids=[r[0].__name__ for r in READ])
def test_read_alike_everywhere(tmp_path, cli, make, task, sizes, note):
    holds, out = make(root := tmp_path / "data"), tmp_path / "model.safetensors"
    data = open_dataset(root)
    assert {name: len(split) for name, split in data.splits.items()} == sizes
    assert holds(data)

    checked, adapted, scored = outcomes = (
        cli("data", "check", root),
        cli("adapt", "--dataset", root, "--task", task, "--out", out, *QUICK),
        cli("evaluate", out, "--dataset", root),
    )
    assert [outcome.code for outcome in outcomes] == [0, 0, 0], outcomes
    assert all(f"{name}: {size} frames" in checked.out for name, size in sizes.items())
    assert f"of {sizes[data.source_train]} frames" in adapted.out
    assert f"{data.source_test!r}: {sizes[data.source_test]} frames" in scored.out
    notes = [re.findall("Note: .*", outcome.out + outcome.err) for outcome in outcomes]
    assert notes[0] == notes[1] == notes[2]
    assert note in "".join(notes[0])


def test_a_test_folder_may_lack_classes_and_number_them_its_own_way(tmp_path, segmenter):
    for name, mask, classes in (
        ("whole", bands(0, 2), "sky\nroad\ncar"),
        ("part", bands(1, 0), "Car\nsky"),
        ("other", bands(1, 0), "bus\nsky"),
    ):
        save(tmp_path / name / "images/a.png", noise(999))
        save(tmp_path / name / "labels/a.png", mask)
        write(tmp_path / name / "classes.txt", classes)
    whole, part = (poda_nb.evaluate_model(segmenter, tmp_path / name) for name in ("whole", "part"))
    assert whole.confusion.equal(part.confusion)
    with pytest.raises(InputError, match=r"sky, road, car.*`ignore`"):
        poda_nb.evaluate_model(segmenter, tmp_path / "other")


def test_a_detector_needs_an_object_among_the_masks(tmp_path):
    pairs(tmp_path, bands(0, 1))
    write(tmp_path / "classes.txt", "sky\nroad\ncar")
    with pytest.raises(InputError, match="no box of car to train on"):
        poda_nb.Adaptation("smoke", dataset=tmp_path, task="detect", method="source-only")
