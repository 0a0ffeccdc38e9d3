import os
import pickle
import shutil
import sys
import tracemalloc

import numpy as np
import pytest
import torch
from data_trees import check_dataset, coco, noise, save, stripes, voc, write
from PIL import Image

from poda_nb.cli import main
from poda_nb.data import frames
from poda_nb.data.catalogue import find_split, open_dataset
from poda_nb.data.check import take_census
from poda_nb.data.crops import Crops
from poda_nb.data.split import BadFiles
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import score


def add_pair(images, labels, name="a", seed=0, **size):
    save(images / f"{name}.png", noise(seed, **size))
    save(labels / f"{name}.png", stripes(0, 1, **size))


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "mes données"
    for seed, (split, name) in enumerate([("train", n) for n in "abcde"] + [("val", "f")]):
        add_pair(root / split / "images", root / split / "labels", name, seed)
    write(root / "classes.csv", "id,name\n0,road\n1,car\n")
    return root


@pytest.fixture
def check(monkeypatch, capsys):
    def run(dataset):
        monkeypatch.setattr(sys, "argv", ["poda-nb", "data", "check", str(dataset)])
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def spoil(folder):
    train = folder / "train"
    (train / "images/a.png").write_bytes((train / "images/a.png").read_bytes()[:300])
    write(train / "labels/a.png", "not a mask")
    (train / "labels/b.png").unlink()
    save(train / "labels/c.png", stripes(0, width=5))
    save(train / "labels/d.png", stripes(0, 9))
    save(train / "images/e.jpg")


def test_check_prints_counts_shares_and_what_it_left_out(folder, check):
    save(folder / "val/labels/f.png", stripes(0, 255))
    save(folder / "val/labels/spare.png", stripes(0))
    write(folder / "val/images/phone.heic", "x")
    save(folder / "old/g.png")
    write(folder / "dataset.yaml", "skip: [old, '*.heic']\nmissing_images: skip")
    code, text = check(folder)
    rows = [line.split() for line in text.splitlines()]
    assert code == 0
    assert "train: 5 frames, 26×18, masks" in text
    assert ["car", "50.0%", "-"] in rows
    assert ["(unlabelled)", "-", "50.0%"] in rows
    assert all(name in text for name in ("spare.png", "phone.heic", "old,"))


def test_check_names_every_bad_file_of_every_split(folder, check):
    spoil(folder)
    save(folder / "val/images/\x1b[2J.png")
    code, text = check(folder)
    assert code == 2
    assert "7 problems" in text
    for problem in (
        "images/a.png: damaged",
        "labels/a.png: not a readable",
        "images/b.png: missing mask",
        "labels/c.png: size mismatch",
        "labels/d.png: label outside the class list: 9",
        "e.png share a stem",
        r"\x1b[2J.png: missing mask",
    ):
        assert problem in text
    assert "\x1b" not in text


def test_check_warns_of_scoring_on_training_images(folder, check):
    shutil.copy(folder / "train/images/a.png", folder / "val/images/f.png")
    assert "1 of the images in val are also trained on" in check(folder)[1]


def test_a_run_makes_the_same_checks_before_it_trains(folder, empty_store):
    spoil(folder)
    with pytest.raises(BadFiles) as bad:
        score(Run("smoke", dataset=folder, frames=None), "val")
    assert len(pickle.loads(pickle.dumps(bad.value)).problems) == 6
    assert not list(empty_store.rglob("*.safetensors"))


def test_files_are_decoded_once_until_they_change(folder, monkeypatch):
    monkeypatch.setattr(frames, "SETTLING_SECONDS", -1)
    decoded, read = [], frames.read_oriented
    monkeypatch.setattr(frames, "read_oriented", lambda path: decoded.append(path) or read(path))
    first = open_dataset(folder)["train"].fingerprint
    assert open_dataset(folder)["train"].fingerprint == first
    assert len(decoded) == 5

    mask = folder / "train/labels/c.png"
    before = mask.stat()
    save(mask, stripes(1, 0))
    os.utime(mask, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert open_dataset(folder)["train"].fingerprint != first
    assert len(decoded) == 6


def test_the_fingerprint_follows_content_not_place(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "copy")
    original = open_dataset(folder)["val"]
    assert pickle.loads(pickle.dumps(open_dataset(copy)["val"])).fingerprint == original.fingerprint
    write(copy / "classes.csv", "id,name\n0,road\n1,car\n255,road\n")
    assert open_dataset(copy)["val"].fingerprint != original.fingerprint


def test_checking_holds_no_frames_in_memory(tmp_path):
    def peak(count):
        root = tmp_path / str(count)
        for index in range(count):
            add_pair(root / "images", root / "labels", index, height=120, width=160)
        tracemalloc.start()
        take_census(open_dataset(root)["all"])
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert (peak(200) - peak(20)) / 180 < 120 * 160 / 2


def test_splits_may_lie_inside_images_and_labels(tmp_path):
    for split in ("train", "val", "dusk"):
        add_pair(tmp_path / "images" / split, tmp_path / "labels" / split)
    save(tmp_path / "images/target/a.png")
    dataset = open_dataset(tmp_path)
    check_dataset(dataset)
    assert (dataset.source_train, dataset.source_test) == ("train", "val")
    assert dataset.targets == {"dusk": "dusk"}
    assert find_split(dataset, dataset.target_tune).labels == ()


def test_a_folder_without_val_has_nothing_to_score_on(folder):
    dataset = open_dataset(folder / "train")
    assert len(dataset[dataset.source_train]) == 5
    with pytest.raises(InputError, match="no 'val' split to score on"):
        find_split(dataset, dataset.source_test)


def test_accents_match_in_either_unicode_form_and_small_images_fill_a_crop(tmp_path):
    save(tmp_path / "Images/caf\u00e9 1.5.JPG", noise(height=7, width=33))
    save(tmp_path / "Labels/cafe\u0301 1.5.PNG", stripes(0, 1, height=7, width=33))
    view = Crops(open_dataset(tmp_path)["all"], 64, ("test",))[0]
    image, label = view.images[0], view.labels[0]
    assert (image.shape, label.unique().tolist()) == ((3, 64, 64), [0, 1])


@pytest.mark.parametrize("labels", ["images", "labels"])
def test_voc_boxes(tmp_path, labels):
    save(tmp_path / "images/a.jpg")
    write(tmp_path / labels / "a.xml", voc(("van", 1, 1, 10, 5), ("bus", 21, 3, 40, 9)))
    split = open_dataset(tmp_path)["all"]
    assert split[0].boxes.tolist() == [[0, 0, 10, 5], [20, 2, 26, 9]]
    assert [split.classes[index] for index in split[0].box_classes] == ["van", "bus"]


@pytest.mark.parametrize(
    ("images", "file"),
    [
        ("train/images", "train/labels.json"),
        ("train", "train/_annotations.coco.json"),
        ("images/train", "annotations/instances_train.json"),
    ],
)
def test_coco_boxes(tmp_path, check, images, file):
    save(tmp_path / images / "a.jpg")
    save(tmp_path / images / "b.jpg")
    boxes = {"export\\a.jpg": [(90, [2, 3, 4, 5])], "b.jpg": []}
    write(tmp_path / file, coco({90: "bus", 3: "van"}, boxes))
    first, second = split = open_dataset(tmp_path)["train"]
    assert (first.name, first.boxes.tolist()) == ("a", [[2, 3, 6, 8]])
    assert (split.classes, first.box_classes.tolist()) == (("van", "bus"), [1])
    assert second.boxes.shape == (0, 4)
    assert "1 (100.0%)" in check(tmp_path)[1]


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.xml", voc(("car", 9, 1, 2, 5)), "inside out"),
        ("a.xml", voc(("car", "nan", 1, 2, 5)), "inside out"),
        ("a.xml", voc(("cat", 1, 1, 2, 5)), "outside the class list"),
        ("a.xml", voc(("car", 1, 1, 2, 5), size=(18, 26)), "size mismatch"),
        ("a.xml", "<annotation><object>", "not valid Pascal VOC"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY x SYSTEM "a.jpg">]><annotation>&x;</annotation>', "VOC"),
        ("b.xml", voc(), "compare b.xml with a.jpg"),
        ("a.json", '{"images": ' + "[" * 100_000, "not valid COCO"),
        ("a.json", {"images": []}, "'categories' is missing"),
        (
            "a.json",
            coco({1: "car"}, {"../b.jpg": []}),
            "(?s)lacks.*missing boxes|missing boxes.*lacks",
        ),
    ],
    ids=range(10),
)
def test_bad_boxes(tmp_path, file, content, message):
    save(tmp_path / "images/a.jpg")
    write(tmp_path / "classes.csv", "id,name\n0,car")
    write(tmp_path / "labels" / file, content)
    with pytest.raises(InputError, match=message):
        check_dataset(open_dataset(tmp_path))


def test_a_folder_for_each_class_even_one_called_train(tmp_path):
    for name in ("train/a.png", "bus/a.png", "bus/b.png"):
        save(tmp_path / name)
    split = open_dataset(tmp_path)["all"]
    assert [split.classes[sample.image_class] for sample in split] == ["bus", "bus", "train"]


@pytest.mark.parametrize(("image", "held"), [("a.png", "only images"), ("bus/a.png", "image cl")])
def test_segmentation_needs_masks(tmp_path, check, image, held):
    save(tmp_path / image)
    assert check(tmp_path)[0] == 0
    with pytest.raises(InputError, match=f"needs masks.*{held}"):
        Run("smoke", dataset=tmp_path, method="source-only").model()


def test_settings_take_a_name_or_a_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert Run(dataset="train").settings.run.dataset == str(folder.resolve() / "train")
    for wrong, message in (("citiscapes", "Did you mean 'cityscapes'"), ("a/b", "not a folder")):
        with pytest.raises(InputError, match=message):
            Run(dataset=wrong)


def test_camvid_with_colour_masks_gives_the_built_in_frames(camvid_folder, tmp_path):
    camvid = open_dataset("camvid")
    splits = {"train": camvid["day-train"].thinned(30), "val": camvid["day-test"].thinned(10)}
    colours = np.zeros((256, 3), np.uint8)
    colours[:11] = noise()[0, :11]
    rows = [f"{i},{name},#{colours[i].tobytes().hex()}" for i, name in enumerate(camvid.classes)]
    write(tmp_path / "classes.csv", "\n".join(["id,name,color", *rows, "11,void,#000000"]))
    for name, split in splits.items():
        for frame in split.frames:
            image = Image.open(camvid_folder / frame.folder / frame.name)
            save(tmp_path / name / "images" / frame.name, image, compress_level=0)
            save(tmp_path / name / "labels" / frame.name, colours[frame.load().label.numpy()])

    own = open_dataset(tmp_path)
    assert own.classes == camvid.classes
    for name, split in splits.items():
        for ours, built_in in zip(own[name], split, strict=True):
            assert ours.name == built_in.name
            assert torch.equal(ours.image, built_in.image)
            assert torch.equal(ours.label, built_in.label)
    for name in ("day-train", "day-test", "dusk-tune", "dusk-test"):
        names = [frame.name for frame in camvid[name].frames]
        assert names == sorted(names)
