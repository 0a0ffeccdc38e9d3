"""Every published set from its archives on: through its script, to its frames and labels."""

import shutil
from functools import partial

import pytest
from miniatures import CROWD, MINIATURES, OBJECTS, bdd100k, prepare

from poda_nb.data.catalogue import DATASETS, find_split, open_dataset, opener_of, owner_of
from poda_nb.data.check import for_each_split, take_census
from poda_nb.data.objects import for_detection, object_classes
from poda_nb.data.published import Published
from poda_nb.errors import InputError

# Pinned sets have miniatures of their own, in test_pinned_sets.py.
PUBLISHED = [name for name in DATASETS if type(opener_of(name)) is Published]
CITIES = {"train": 6, "train-boxes": 6, "val": 4, "val-boxes": 4}
CLEAR_AND_RAINY = {f"{s}-{part}": 3 for s in ("clear", "rainy") for part in ("train", "val")}
FRAMES = {
    "cityscapes": CITIES,
    "foggy-cityscapes": CITIES,
    "acdc": {
        f"{condition}-{split}": 8 if condition == "all" else 2
        for condition in ("night", "snow", "rain", "fog", "all")
        for split in CITIES
    },
    "gta5": {"train": 3, "val": 2, "all": 6},
    "gta5-all": {"train": 6, "train-sample": 1},
    "synthia": {"train": 21, "train-sample": 2},
    "dark-zurich": {"night-train": 3, "night-val": 2},
    "nighttime-driving": {"test": 2},
    "nightcity": {"train": 2, "test": 2},
    "bdd100k": CLEAR_AND_RAINY
    | {"day-train": 3, "day-val": 3, "night-train": 3, "night-val": 3}
    | {"dark-train": 6, "dark-val": 6},
    "bdd100k-clear": CLEAR_AND_RAINY,
    "diverse-weather": {"day-clear-train": 3, "day-clear-test": 2}
    | dict.fromkeys(("night-clear", "dusk-rainy", "night-rainy", "day-foggy"), 3),
    "dense": {"fog-train": 3, "fog-val": 2, "snow-train": 2, "snow-val": 2},
    "dawn": {"fog": 60, "rain": 40, "snow": 41, "sand": 65},
    "cub": {"train": 6, "test": 3},
    "cub-paintings": {"test": 3},
}
STREET = {"sky", "building", "sidewalk", "road", "traffic sign", *(kind for kind, *_ in OBJECTS)}


@pytest.fixture(autouse=True)
def on_miniatures(miniatures, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(miniatures))


def images_of(dataset, name):
    return {frame.image for frame in find_split(dataset, name, None).frames}


def test_every_script_has_a_miniature():
    assert set(MINIATURES) == {name for name in PUBLISHED if not opener_of(name).shared_script}


@pytest.mark.parametrize("name", PUBLISHED)
def test_every_split_has_its_frames_and_labels(name):
    counted = for_each_split(open_dataset(name), take_census)
    assert {split: len(census.image_hashes) for split, census in counted.items()} == FRAMES[name]
    for census in counted.values():
        split = census.split
        if "masks" in split.labels:
            assert {split.classes[index] for index in census.pixels if index != 255} == STREET
        if "boxes" in split.labels:
            sizes = sorted((split[0].boxes[:, 2:] - split[0].boxes[:, :2]).tolist(), reverse=True)
            assert sizes == [size for _, *size in OBJECTS]
            assert census.boxes[split.classes.index("car")] == len(split)
        if "image classes" in split.labels:
            assert set(census.images) == {0, 53, 199}


@pytest.mark.parametrize("name", [name for name in PUBLISHED if open_dataset(name).targets])
def test_no_target_frame_is_labelled_for_training_or_both_seen_and_scored(name):
    dataset = open_dataset(name)
    unlabelled = {"night": dataset.target_tune} | dict(dataset.unlabelled)
    # The makers of the others built them to be targets.
    is_source = name not in ("acdc", "dark-zurich", "dense", "dawn")
    source = images_of(dataset, dataset.source_train) if is_source else set()
    for condition, split in dataset.targets.items():
        scored = images_of(dataset, split)
        seen = images_of(dataset, unlabelled[condition]) if unlabelled.get(condition) else set()
        assert scored and not scored & seen and not source & (scored | seen), condition


def test_daytime_frames_are_refused_as_the_source_for_rain():
    dataset = open_dataset("bdd100k")
    assert images_of(dataset, "day-train") & images_of(dataset, "rainy-train")
    with pytest.raises(InputError, match="Set 'dataset' to bdd100k-clear"):
        dataset.target("rain")


@pytest.mark.parametrize(
    ("name", "condition", "person"),
    [
        ("cityscapes", "foggy-cityscapes", "person"),
        ("bdd100k", "night", "pedestrian"),
        ("bdd100k-clear", "fog", "pedestrian"),
        ("bdd100k-clear", "adverse", "pedestrian"),
    ],
)
def test_a_crowd_is_a_region_of_the_source_class_and_no_object(name, condition, person):
    dataset = open_dataset(name)
    objects = object_classes(find_split(dataset, dataset.source_train, "boxes"), None, signs=False)
    for sample in for_detection(find_split(dataset, dataset.target(condition), "boxes"), objects):
        assert sample.crowds.tolist() == [list(CROWD)]
        assert sample.crowd_classes.tolist() == [objects.index(person)]
        assert sample.box_classes.tolist().count(objects.index(person)) == 1


def test_rows_are_unreliable_only_in_the_targets_that_the_authors_crop():
    cropped = {name for name in DATASETS if any(open_dataset(name).unreliable_rows)}
    assert cropped == {"cityscapes", "foggy-cityscapes", "acdc", "dark-zurich"}
    synthia = open_dataset("synthia")
    rows = owner_of(synthia, synthia.unlabelled["real"]).unreliable_rows
    assert [512 * share for share in rows] == [15, 120]


def test_synthia_is_scored_on_sixteen_classes():
    synthia = open_dataset("synthia")
    assert set(synthia.classes) - set(synthia.scored_classes) == {"terrain", "truck", "train"}
    assert len(synthia[synthia.source_test]) == 2


def test_the_older_bdd100k_archive(tmp_path, capsys):
    prepare("bdd100k", tmp_path / "data", tmp_path, partial(bdd100k, images="bdd100k/images/100k"))
    assert "dark-train: 6 frames" in capsys.readouterr().out


def test_acdc_with_one_condition_has_no_split_of_all(miniatures, tmp_path, monkeypatch):
    for part in ("rgb_anon/night", "gt/night"):
        shutil.copytree(miniatures / "acdc" / part, tmp_path / "acdc" / part)
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    assert set(for_each_split(open_dataset("acdc"), len)) == {"night-train", "night-val"}
    with pytest.raises(InputError, match=r"acdc/all-val is missing.*snow"):
        len(open_dataset("acdc")["all-val"])


def test_a_damaged_dense_label_is_named(miniatures, tmp_path, monkeypatch):
    shutil.copytree(miniatures / "dense", tmp_path / "dense")
    next(tmp_path.rglob("2018-02-07*.txt")).write_text("PassengerCar 0.00 0 -1 12")
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"2018-02-07.*lacks its four corners"):
        take_census(open_dataset("dense")["fog-val"])
