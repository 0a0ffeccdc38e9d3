"""The sets that have boxes only."""

import csv
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from importlib.resources import files
from pathlib import Path

from poda_nb.data.boxes import Box, Boxes, Drawing, read_bdd
from poda_nb.data.frames import FileFrame
from poda_nb.data.published import (
    Frames,
    Layout,
    Published,
    chosen,
    class_indices,
    drawn,
    label_files,
    listed_in,
    locate,
    named,
    read_rows,
    roles,
)
from poda_nb.errors import InputError

_BDD_CLASSES = (
    *("pedestrian", "rider", "car", "truck", "bus", "train", "motorcycle", "bicycle"),
    *("traffic light", "traffic sign"),
)
_BDD_INDICES = class_indices(
    _BDD_CLASSES,
    {"person": "pedestrian", "bike": "bicycle", "motor": "motorcycle", "van": "car"}
    | {"caravan": "car", "other person": "pedestrian", "other vehicle": "car", "trailer": "truck"},
)
# An attribute, its values, and the number of training and of validation frames that have them.
_BDD_SUBSETS = {
    "day": ("timeofday", ("daytime",), 36_728, 5258),
    "night": ("timeofday", ("night",), 27_971, 3929),
    "dark": ("timeofday", ("night", "dawn/dusk"), 32_998, 4707),  # Instance-Warp's night
    "clear": ("weather", ("clear",), 37_344, 5346),
    "rainy": ("weather", ("rainy",), 5070, 738),
}


def _bdd_frames(
    split: str, attribute: str, values: Collection[str], root: Path, frames: Frames
) -> Iterator[FileFrame]:
    path = locate(root, f"det_20/det_{split}.json")
    drawings = read_bdd(path, lambda attributes: attributes.get(attribute) in values)
    return drawn(path, drawings, partial(Boxes, indices=_BDD_INDICES, forgiving=True), frames)


def _bdd(*subsets: str) -> dict[str, Layout]:
    layouts = {}
    for subset in subsets:
        attribute, values, *counts = _BDD_SUBSETS[subset]
        for split, count in zip(("train", "val"), counts):
            read = partial(_bdd_frames, split, attribute, values)
            # Older archives have bdd100k/images/ above this folder.
            layouts[f"{subset}-{split}"] = Layout(f"100k/{split}/*", count, ("boxes",), (read,))
    return layouts


BDD100K = Published(
    "Yu and others (CVPR 2020)",
    "The BDD100K licence, which you accept at the download.",
    "'100K Images' and 'Detection 2020 Labels' (not the older 'Labels') from "
    "bdd-data.berkeley.edu or dl.cv.ethz.ch/bdd100k/data",
    _BDD_CLASSES,
    _bdd(*_BDD_SUBSETS),
    roles(
        targets={"night": "dark-val"},
        target_tune="dark-train",
        source_train="day-train",
        source_test="day-val",
        # Half of rainy-train lies in day-train, with its labels.
        other_sources=dict.fromkeys(("rain", "fog", "adverse"), "bdd100k-clear"),
    ),
)
CLEAR_BDD100K = replace(
    BDD100K,
    layouts=_bdd("clear", "rainy"),
    roles=roles(
        targets={"rain": "rainy-val", "fog": "dense/fog-val", "adverse": "acdc/all-val"},
        unlabelled={"rain": "rainy-train", "fog": "dense/fog-train", "adverse": "acdc/all-train"},
        target_tune="rainy-train",
        source_train="clear-train",
        source_test="clear-val",
        other_sources={"night": "bdd100k"},
    ),
    shared_folder="bdd100k",
    shared_script=True,
)

_DIVERSE_CLASSES = ("bus", "bike", "car", "motor", "person", "rider", "truck")
_DIVERSE_INDICES = class_indices(
    _DIVERSE_CLASSES,
    {"bicycle": "bike", "motorcycle": "motor"}
    | dict.fromkeys(("train", "traffic light", "traffic sign")),
)


def _diverse(folder: str, listing: str, count: int) -> Layout:
    # Some of its archives have a VOC2007 folder in between.
    choose = partial(listed_in, f"{folder}/**/ImageSets/Main/{listing}.txt")
    boxes = partial(Boxes, indices=_DIVERSE_INDICES, forgiving=True)
    read = partial(label_files, f"{folder}/**/Annotations/*.xml", boxes)
    return Layout(f"{folder}/**/JPEGImages/*", count, ("boxes",), (choose, read))


DIVERSE_WEATHER = Published(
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
    roles(
        targets={"night": "night-clear", "rain": "dusk-rainy", "night-rain": "night-rainy"}
        | {"fog": "day-foggy"},
        source_train="day-clear-train",
        source_test="day-clear-test",
    ),
)

# Instance-Warp's mapping to BDD100K's classes. Obstacles and the like are left out.
_DENSE_NAMES = {
    "PassengerCar": "car",
    "Vehicle": "car",
    "LargeVehicle": "truck",
    "Pedestrian": "pedestrian",
    "person": "pedestrian",
    "RidableVehicle": "bicycle",
}
_GROUP = "_is_group"
# The recording days that Instance-Warp's seeded shuffle holds out of the makers' lists.
_DENSE_VAL_DAYS = {
    "dense_fog": ("2018-02-07", "2018-12-17"),
    "snow": ("2018-02-11", "2018-12-10", "2018-12-14", "2018-12-18", "2018-12-21"),
}


class KittiBoxes(Boxes):
    """One object to a line: its class, three other values, and then its corners."""

    def read(self) -> Drawing:
        boxes = []
        for kind, *values in read_rows(self.source):
            if name := _DENSE_NAMES.get(kind.removesuffix(_GROUP)):
                try:
                    left, top, right, bottom = map(float, values[3:7])
                except ValueError:
                    raise InputError(f"{self.source}: a {kind} lacks its four corners.") from None
                boxes.append(Box(name, (left, top, right, bottom), kind.endswith(_GROUP)))
        return Drawing(tuple(boxes))


def _dense_frames(weather: str, held_out: bool, root: Path, frames: Frames) -> Iterator[FileFrame]:
    lists = [locate(root, f"{weather}_{time}.txt") for time in ("day", "night")]
    stems = sorted(row[0].replace(",", "_") for path in lists for row in read_rows(path))
    wanted = (stem for stem in stems if stem.startswith(_DENSE_VAL_DAYS[weather]) == held_out)
    return chosen(wanted, frames, f"{lists[0]} or {lists[1].name}")


def _dense(weather: str, held_out: bool, count: int) -> Layout:
    boxes = partial(KittiBoxes, indices=_BDD_INDICES, forgiving=True)
    read = partial(label_files, "cam_left_labels_TMP/*.txt", boxes)
    choose = partial(_dense_frames, weather, held_out)
    return Layout("cam_stereo_left_lut/*", count, ("boxes",), (choose, read))


DENSE = Published(
    "Bijelic and others (CVPR 2020)",
    "The terms that you accept when you register.",
    "cam_stereo_left_lut (a zip file in many parts, which 7-Zip unpacks) and "
    "cam_left_labels_TMP.zip from light.princeton.edu/datasets/automated_driving_dataset",
    _BDD_CLASSES,
    {
        "fog-train": _dense("dense_fog", False, 802),
        "fog-val": _dense("dense_fog", True, 85),
        "snow-train": _dense("snow", False, 3760),
        "snow-val": _dense("snow", True, 973),
    },
    roles(
        targets={"fog": "fog-val", "snow": "snow-val"},
        unlabelled={"snow": "snow-train"},
        source_train="fog-train",
        source_test="fog-val",
    ),
    lists_url="https://raw.githubusercontent.com/princeton-computational-imaging/"
    "SeeingThroughFog/bb57f8c5e29a8d647d5f65b0e277401bf332cbd0/splits/",
    lists={
        "dense_fog_day.txt": "a3af302cae807af9b64f451e419de40c61babbd9925e82841824aaa44270f7a0",
        "dense_fog_night.txt": "55088a006d84857b6b82cf7b269cd1c96ea2f9f6917510523b1fc13bc1b87e92",
        "snow_day.txt": "3ef56e7c94fdba1d43de599bd8d4b1d5f671eb0db016b8f232fdbe1fb26a16c6",
        "snow_night.txt": "f31c4a2d14e66ab4ba000e001aac6621ded174382d494f2f57489af1c80cb282",
    },
)

_DAWN_CLASSES = ("car", "truck", "bus", "person", "motorcycle", "bicycle")


def _dawn(folder: str) -> Layout:
    listing = files(__package__).joinpath("dawn_splits.csv").read_text("utf-8").splitlines()
    stems = [row["name"] for row in csv.DictReader(listing) if row["folder"] == folder]
    boxes = partial(Boxes, indices=class_indices(_DAWN_CLASSES, {}))
    read = partial(label_files, f"{folder}/{folder}_PASCAL_VOC/*.xml", boxes)
    return Layout(f"{folder}/*", len(stems), ("boxes",), (partial(named, stems), read))


DAWN = Published(
    "Kenk and Hassaballah (2020)",
    "Reported as CC BY-NC 3.0.",
    "the Fog, Rain, Snow and Sand archives from doi.org/10.17632/766ygrbt8y.3",
    _DAWN_CLASSES,
    {folder.lower(): _dawn(folder) for folder in ("Fog", "Rain", "Snow", "Sand")},
    roles(targets={"fog": "fog", "rain": "rain", "snow": "snow", "sandstorm": "sand"}),
)
