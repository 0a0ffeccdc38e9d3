"""Each reader on a small tree in its set's own layout."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as toolkit
from cityscapesscripts.helpers.labels import trainId2label
from data_trees import (
    add_acdc,
    add_cityscapes,
    check_dataset,
    coco,
    noise,
    paletted,
    save,
    save_deep_png,
    stripes,
    voc,
    write,
)

from poda_nb.data.catalogue import DATASETS, find_split, open_dataset, opener_of
from poda_nb.data.check import take_census
from poda_nb.data.published import Published
from poda_nb.engine.run import Run
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import score
from poda_nb.locations import data_folder
from poda_nb.tasks.scores import confusion_matrix
from poda_nb.tasks.segment import PixelScores

BOOK = Path(__file__).parents[2]
PUBLISHED = [name for name in DATASETS if isinstance(opener_of(name), Published)]
# Road, car and a pixel that is not scored.
LABEL_IDS, TRAIN_IDS = stripes(7, 26, 4), stripes(0, 13, 255)


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    return tmp_path


def only_sample(name, split):
    dataset = open_dataset(name)
    check_dataset(dataset)
    (sample,) = pickle.loads(pickle.dumps(dataset[split]))
    return sample


def named_boxes(name, split):
    sample, classes = only_sample(name, split), open_dataset(name)[split].classes
    return [(classes[i], *box) for i, box in zip(sample.box_classes, sample.boxes.tolist())]


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_set_opens_without_files_and_says_how_to_get_them(data, name):
    dataset = open_dataset(name)
    for split in (*dataset.targets.values(), *filter(None, [dataset.target_tune])):
        assert find_split(dataset, split, labels=None).classes
    script = opener_of(name).script(name)
    with pytest.raises(InputError, match=f"{data}.*{script}"):
        check_dataset(dataset)
    assert (BOOK / script).is_file()
    assert f"| `{name}` |" in (BOOK / "book/manual/data.md").read_text("utf-8")


def test_the_catalogue_imports_without_pytorch():
    code = "import sys, poda_nb.data.catalogue; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_cityscapes_and_its_fog_share_masks_and_boxes(data):
    root = data / "cityscapes"
    mask = add_cityscapes(root, "val", 0, LABEL_IDS)
    for seed, beta in enumerate(("0.005", "0.01", "0.02")):
        name = f"ulm_000000_000019_leftImg8bit_foggy_beta_{beta}.png"
        save(root / "leftImg8bit_foggy/val/ulm" / name, noise(seed))
    assert np.array_equal(only_sample("cityscapes", "val").label, TRAIN_IDS)
    assert np.array_equal(only_sample("foggy-cityscapes", "val").image.permute(1, 2, 0), noise(2))

    instances = stripes(7, dtype=np.uint16)
    instances[2:5, 3:9], instances[8:, 20:] = 26_001, 24_000
    instances[0, 0], instances[0, 1] = 26, 29_000  # a crowd of cars, and a caravan
    save(mask.with_name(mask.name.replace("labelIds", "instanceIds")), instances)
    expected = [("person", 20, 8, 26, 18), ("car", 3, 2, 9, 5)]
    assert named_boxes("cityscapes", "val-boxes") == expected
    assert named_boxes("foggy-cityscapes", "val-boxes") == expected
    sample = only_sample("cityscapes", "val-boxes")
    assert sample.instances[3, 4] == 2
    assert (sample.crowds.tolist(), sample.crowd_classes.tolist()) == ([[0, 0, 1, 1]], [13])


def test_images_without_their_masks_fail_the_check(data):
    add_cityscapes(data / "cityscapes", "val", 0, LABEL_IDS)
    add_cityscapes(data / "cityscapes", "train", 0, LABEL_IDS).unlink()
    with pytest.raises(InputError, match=r"cityscapes/train is missing.*labelIds"):
        check_dataset(open_dataset("cityscapes"))


def test_acdc_leaves_out_its_daytime_references(data):
    root = data / "acdc"
    name = add_acdc(root, "snow/val", 1, TRAIN_IDS)
    save(root / "rgb_anon/snow/val_ref/GOPR0351/GOPR0351_frame_000001_rgb_ref_anon.png")
    assert np.array_equal(only_sample("acdc", "snow-val").label, TRAIN_IDS)
    boxes = coco({24: "person", 26: "car"}, {name: [(26, [1, 2, 3, 4])]})
    write(root / "gt_detection/snow/instancesonly_snow_val_gt_detection.json", boxes)
    assert named_boxes("acdc", "snow-val-boxes") == [("car", 1, 2, 4, 6)]


def test_gta5_follows_its_lists_and_scores_a_centre_crop(data):
    root, palette = data / "gta5", [(i, 9, 200) for i in range(35)]
    tall = stripes(34, height=1052)
    tall[3:1049] = 26
    for name, ids in (("00001", LABEL_IDS), ("00002", tall), ("20801", LABEL_IDS[:5])):
        save(root / f"images/{name}.png", noise(0, max(len(ids), 18)))
        save(root / f"labels/{name}.png", paletted(ids, palette))
    write(root / "gtav_split_train.txt", "00001.png\n")
    write(root / "gtav_split_val.txt", "00002.png\n")
    assert np.array_equal(only_sample("gta5", "train").label, TRAIN_IDS)
    scored = only_sample("gta5", "val")
    assert (scored.image.shape, scored.label.unique().tolist()) == ((3, 1046, 26), [13])
    whole = open_dataset("gta5")["all"]
    assert [frame.name for frame in whole.frames] == ["00001", "00002", "20801"]
    assert np.array_equal(whole[2].label, TRAIN_IDS)

    write(root / "gtav_split_val.txt", "00002.png\n00003.png\n")
    with pytest.raises(InputError, match="00003"):
        check_dataset(open_dataset("gta5"))


def test_synthia_reads_sixteen_bit_labels(data):
    root = data / "synthia/RAND_CITYSCAPES"
    save(root / "RGB/0000000.png")
    channels = [stripes(3, 8, 22), stripes(900, dtype=int), stripes(0)]
    save_deep_png(root / "GT/LABELS/0000000.png", np.dstack(channels))
    assert np.array_equal(only_sample("synthia", "train").label, TRAIN_IDS)


def test_bdd100k_is_filtered_by_weather_and_time(data):
    root, box = data / "bdd100k/bdd100k", {"x1": 1, "y1": 2, "x2": 8, "y2": 9}
    labels = [{"category": name, "box2d": box} for name in ("pedestrian", "other vehicle")]
    labels.append({"category": "bus", "box2d": box, "attributes": {"crowd": True}})
    labels.append({"category": "lane", "poly2d": []})
    frames = [
        {"name": "a.jpg", "attributes": {"weather": "rainy", "timeofday": "daytime"}},
        {"name": "b.jpg", "attributes": {"weather": "clear", "timeofday": "night"}},
        {"name": "c.jpg", "attributes": {"weather": "snowy", "timeofday": "dawn/dusk"}},
    ]
    frames[1]["labels"] = labels
    for frame in frames:
        save(root / "images/100k/val" / frame["name"])
    write(root / "labels/det_20/det_val.json", frames)
    names = [only_sample("bdd100k", f"{s}-val").name for s in ("day", "rainy", "night", "clear")]
    assert names == ["a", "a", "b", "b"]
    assert named_boxes("bdd100k", "night-val") == [("pedestrian", 1, 2, 9, 10)]
    assert only_sample("bdd100k", "night-val").crowd_classes.tolist() == [2, 4]


@pytest.mark.parametrize(
    ("split", "folder"),
    [
        ("dusk-rainy", "Dusk-rainy/dusk_rainy/VOC2007"),
        ("night-clear", "Night-Sunny/Night-Sunny/VOC2007"),
        ("night-clear", "night_sunny"),
    ],
)
def test_diverse_weather(data, split, folder):
    root = data / "diverse-weather" / folder
    save(root / "JPEGImages/a_beta_0.02.jpg")
    save(root / "JPEGImages/unlisted.jpg")
    objects = ("motor", 1, 1, 5, 5), ("train", 1, 1, 5, 5), ("car", 9, 9, 2, 2)
    write(root / "Annotations/a_beta_0.02.xml", voc(*objects))
    write(root / "ImageSets/Main/train.txt", "a_beta_0.02\r\n")
    assert named_boxes("diverse-weather", split) == [("motor", 0, 0, 5, 5)]


def test_birds_and_their_paintings_share_classes(data):
    root, names = data / "cub/CUB_200_2011", ["001.Albatross/a.jpg", "200.Yellowthroat/b.jpg"]
    for name in names:
        save(root / "images" / name)
    write(root / "images.txt", f"1 {names[0]}\n2 {names[1]}\n")
    write(root / "train_test_split.txt", "1 0\n2 1\n")
    save(data / "cub-paintings/CUB-200-Painting/images/200.Yellowthroat/c.png")
    assert only_sample("cub", "test").image_class == 0
    assert only_sample("cub", "train").image_class == 199
    assert only_sample("cub-paintings", "test").image_class == 199


def test_real_dawn():
    if not (data_folder() / "dawn").is_dir():
        pytest.skip("DAWN is not in PODA_NB_DATA; run `python data_scripts/dawn.py`")
    dawn = open_dataset("dawn")
    assert sum(len(split) for split in dawn.splits.values()) == 206
    xml = "".join(frame.files[1].read_text() for frame in dawn["rain"].frames)
    assert take_census(dawn["rain"]).boxes[0] == xml.count("<name>car</name>")
    with pytest.raises(InputError, match="needs masks"):
        find_split(dawn, "rain")


def test_miou_agrees_with_the_cityscapes_toolkit(data, monkeypatch):
    random = np.random.default_rng(0)
    to_id = np.array([trainId2label[index].id for index in range(19)], np.uint8)
    # Every id but the last three: bicycles are never predicted either, so they have no IoU.
    truths = [
        add_cityscapes(data / "cityscapes", "val", n, random.integers(0, 31, (40, 50), np.uint8))
        for n in range(3)
    ]
    split, confusion, predictions = open_dataset("cityscapes")["val"], 0, []
    for number, sample in enumerate(split):
        guess = torch.from_numpy(random.integers(0, 18, (40, 50), np.uint8))
        right = torch.from_numpy(random.random((40, 50)) < 0.3 * number) & (sample.label != 255)
        predicted = torch.where(right, sample.label, guess)
        confusion += confusion_matrix(predicted, sample.label, 19)
        predictions.append(str(save(data / f"{number}.png", to_id[predicted.numpy()])))

    for option, value in {"evalInstLevelScore": False, "JSONOutput": False, "quiet": True}.items():
        monkeypatch.setattr(toolkit.args, option, value)
    theirs = toolkit.evaluateImgLists(predictions, list(map(str, truths)), toolkit.args)
    ours = PixelScores(confusion, split.classes, len(split))
    expected = {name: 100 * theirs["classScores"][name] for name in split.classes}
    assert ours.iou == pytest.approx(expected, nan_ok=True)
    assert ours.miou == pytest.approx(100 * theirs["averageScoreClasses"])


def test_the_paper_profile_runs_from_cityscapes_to_acdc(data):
    size = {"height": 72, "width": 96}
    for number in range(2):
        add_cityscapes(data / "cityscapes", "train", number, stripes(7, 26, 4, **size))
        add_acdc(data / "acdc", "night/val", number, stripes(0, 13, 255, **size))
    steps = {"source_steps": 2, "mining_steps": 2, "adapt_steps": 2, "adapt_batch": 2}
    run = Run("paper", dataset="cityscapes", crop=64, mining_crop=64, **steps)
    scores = score(run, run.dataset.target("night"))
    assert (run.settings.run.method, run.settings.model.head) == ("poda", "deeplab")
    assert run.losses().isfinite().tolist() == [True, True]
    per_class = dict(zip(scores.classes, scores.confusion.sum(1).tolist()))
    assert per_class == dict.fromkeys(scores.classes, 0) | dict.fromkeys(
        ("road", "car"), 2 * 72 * 32
    )
