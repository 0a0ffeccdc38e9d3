"""The sets that have boxes only."""

import csv
from functools import partial
from importlib.resources import files

from poda_nb.data.boxes import Boxes
from poda_nb.data.published import steps
from poda_nb.data.published.description import Layout, Published

_BDD_CLASSES = (
    *("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
    *("traffic light", "traffic sign"),
)
_BDD_INDICES = steps.class_indices(
    _BDD_CLASSES,
    {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car"}
    | {"caravan": "car", "other person": None, "other vehicle": None, "trailer": None},
)
_BDD_SUBSETS = {
    "day": {"timeofday": "daytime"},
    "night": {"timeofday": "night"},
    "clear": {"weather": "clear"},
    "rainy": {"weather": "rainy"},
}
_DIVERSE_CLASSES = ("bus", "bike", "car", "motor", "person", "rider", "truck")
_DIVERSE_INDICES = steps.class_indices(
    _DIVERSE_CLASSES,
    {"bicycle": "bike", "motorcycle": "motor"}
    | dict.fromkeys(("train", "traffic light", "traffic sign")),
)
_DAWN_CLASSES = ("car", "truck", "bus", "person", "motorcycle", "bicycle")
_DAWN_FOLDERS = ("Fog", "Rain", "Snow", "Sand")


def _bdd(split: str, attributes: dict[str, str]) -> Layout:
    boxes = partial(Boxes, indices=_BDD_INDICES, forgiving=True)
    read = partial(steps.bdd_file, f"labels/det_20/det_{split}.json", attributes, boxes)
    return Layout(f"images/100k/{split}/*", None, ("boxes",), (read,))


def _diverse(folder: str, listing: str, count: int) -> Layout:
    # Copies differ in whether a VOC2007 folder lies in between.
    choose = partial(steps.listed_in, f"{folder}/**/ImageSets/Main/{listing}.txt")
    boxes = partial(Boxes, indices=_DIVERSE_INDICES, forgiving=True)
    read = partial(steps.label_files, f"{folder}/**/Annotations/*.xml", boxes)
    return Layout(f"{folder}/**/JPEGImages/*", count, ("boxes",), (choose, read))


def _dense(split: str) -> Layout:
    read = partial(steps.coco_file, f"{split}.json", partial(Boxes, indices=_BDD_INDICES))
    return Layout("cam_stereo_left_lut/*", None, ("boxes",), (read,), optional=True)


def _dawn(folder: str) -> Layout:
    listing = files(__package__).joinpath("dawn_splits.csv").read_text("utf-8").splitlines()
    names = [row["name"] for row in csv.DictReader(listing) if row["folder"] == folder]
    boxes = partial(Boxes, indices=steps.class_indices(_DAWN_CLASSES, {}))
    read = partial(steps.label_files, f"{folder}/{folder}_PASCAL_VOC/*.xml", boxes)
    return Layout(f"{folder}/*", len(names), ("boxes",), (partial(steps.named, names), read))


SETS = (
    Published(
        "bdd100k",
        "Yu and others (CVPR 2020)",
        "The BDD100K licence, which you accept at the download.",
        "'100K Images' and 'Detection 2020 Labels' from bdd-data.berkeley.edu",
        _BDD_CLASSES,
        {
            f"{subset}-{split}": _bdd(split, attributes)
            for subset, attributes in _BDD_SUBSETS.items()
            for split in ("train", "val")
        },
        {"night": "night-val", "rain": "rainy-val", "fog": "dense/fog-val"},
        "night-train",
        "day-train",
        "day-val",
    ),
    Published(
        "diverse-weather",
        "Wu and Deng (CVPR 2022), from BDD100K, Foggy Cityscapes and other sets",
        "Those of the sets it is drawn from.",
        "the five archives linked from github.com/AmingWu/Single-DGOD",
        _DIVERSE_CLASSES,
        {
            "day-clear-train": _diverse("daytime_clear", "train", 19_395),
            "day-clear-test": _diverse("daytime_clear", "test", 8313),
            # Its authors score the other conditions on the lists named train.txt.
            "night-clear": _diverse("[Nn]ight[-_][Ss]unny", "train", 26_158),
            "dusk-rainy": _diverse("dusk_rainy", "train", 3501),
            "night-rainy": _diverse("night_rainy", "train", 2494),
            "day-foggy": _diverse("daytime_foggy", "train", 3775),
        },
        {"night": "night-clear", "rain": "dusk-rainy", "night-rain": "night-rainy"}
        | {"fog": "day-foggy"},
        source_train="day-clear-train",
        source_test="day-clear-test",
    ),
    Published(
        "dense",
        "Bijelic and others (CVPR 2020)",
        "The terms that you accept when you register.",
        "cam_stereo_left_lut through github.com/princeton-computational-imaging/SeeingThroughFog, "
        "with your COCO conversion of its labels as fog-train.json, fog-val.json, "
        "snow-train.json and snow-val.json",
        _BDD_CLASSES,
        {split: _dense(split) for split in ("fog-train", "fog-val", "snow-train", "snow-val")},
        {"fog": "fog-val", "snow": "snow-val"},
        source_train="fog-train",
        source_test="fog-val",
    ),
    Published(
        "dawn",
        "Kenk and Hassaballah (2020)",
        "Reported as CC BY-NC 3.0.",
        "the Fog, Rain, Snow and Sand archives from doi.org/10.17632/766ygrbt8y.3",
        _DAWN_CLASSES,
        {folder.lower(): _dawn(folder) for folder in _DAWN_FOLDERS},
        {"fog": "fog", "rain": "rain", "snow": "snow", "sandstorm": "sand"},
    ),
)
