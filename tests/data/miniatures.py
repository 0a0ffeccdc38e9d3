"""Each published set in miniature: its real archives and folders, holding a few drawn frames.

`prepare_all` gives a data folder on which any table's sweep can run. Tests get that folder from
the fixture `miniatures`.
"""

import csv
import hashlib
import runpy
import shutil
import sys
import threading
import zlib
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from itertools import product
from pathlib import Path
from unittest import mock

import numpy as np
from cityscapesscripts.helpers.labels import id2label, name2label
from data_trees import paletted, save, save_deep_png, voc, write

from poda_nb.data.catalogue import opener_of
from poda_nb.data.published import unpack

BOOK = Path(__file__).parents[2]
PALETTE = np.array([id2label[key].color for key in range(34)], np.uint8)
TRAIN_IDS = np.array([id2label[key].trainId for key in range(34)], np.uint8)
# Each object's class, width and height. They stand in a row, and never touch.
OBJECTS = (("bus", 44, 36), ("car", 24, 14), ("person", 6, 16), ("bicycle", 4, 4))
CROWD = (112, 24, 124, 40)  # of people


class Scene:
    """A street with `OBJECTS`, a sign and a crowd. Its name decides every pixel."""

    def __init__(self, name, height=72, width=128):
        dice = np.random.default_rng(zlib.crc32(name.encode()))
        self.size = width, height
        self.ids = np.zeros((height, width), np.uint8)
        for top, kind in ((0, "sky"), (12, "building"), (30, "sidewalk"), (38, "road")):
            self.ids[top:] = name2label[kind].id
        self.ids[-3:] = name2label["ego vehicle"].id
        self.ids[14:20, 114:120] = name2label["traffic sign"].id
        self.ids[CROWD[1] : CROWD[3], CROWD[0] : CROWD[2]] = name2label["person"].id
        self.instances = self.ids.astype(np.uint16)
        self.boxes, right = [], 0
        for number, (kind, across, down) in enumerate(OBJECTS):
            left, top = right + int(dice.integers(2, 8)), int(dice.integers(10, 60 - down))
            right, bottom = left + across, top + down
            self.ids[top:bottom, left:right] = name2label[kind].id
            self.instances[top:bottom, left:right] = 1000 * name2label[kind].id + number
            self.boxes.append((kind, left, top, right, bottom))
        grain = dice.integers(0, 40, (height, width, 3))
        self.image = (PALETTE[self.ids] * dice.uniform(0.4, 0.8) + grain).astype(np.uint8)

    def voc(self, **names):
        boxes = [(names.get(kind, kind), a + 1, b + 1, c, d) for kind, a, b, c, d in self.boxes]
        return voc(*boxes, size=self.size)


CITIES = {"train": ("aachen", "bremen", "ulm"), "val": ("frankfurt", "lindau"), "test": ("bonn",)}


def city_frames():
    for split, cities in CITIES.items():
        for city, number in product(cities, range(2)):
            yield f"{split}/{city}/{city}_{number:06}_000019"


def gt_fine(root):
    write(root / "README", "The Cityscapes Dataset")
    for stem in city_frames():
        scene = Scene(stem, 64)
        save(root / f"gtFine/{stem}_gtFine_labelIds.png", scene.ids)
        save(root / f"gtFine/{stem}_gtFine_instanceIds.png", scene.instances)
        save(root / f"gtFine/{stem}_gtFine_color.png", PALETTE[scene.ids])
        write(root / f"gtFine/{stem}_gtFine_polygons.json", {"objects": []})


def cityscapes(downloads):
    gt_fine(downloads / "gtFine_trainvaltest.zip")
    for stem in city_frames():
        path = f"leftImg8bit_trainvaltest.zip/leftImg8bit/{stem}_leftImg8bit.png"
        save(downloads / path, Scene(stem, 64).image)


def foggy_cityscapes(downloads):
    gt_fine(downloads / "gtFine_trainvaltest.zip")
    root = downloads / "leftImg8bit_trainvaltest_foggy.zip/leftImg8bit_foggy"
    for stem, beta in product(city_frames(), (0.005, 0.01, 0.02)):
        foggy = Scene(stem, 64).image // 2 + int(5000 * beta)
        save(root / f"{stem}_leftImg8bit_foggy_beta_{beta}.png", foggy)


def anonymised(images, labels, folder, sequences=("GOPR0351", "GP010476")):
    """ACDC's and Dark Zurich's naming. Gives each image's path with its scene."""
    scenes = {}
    for sequence in sequences:
        stem = f"{folder}/{sequence}/{sequence}_frame_{zlib.crc32(folder.encode()) % 1000:06}"
        scene = scenes[f"{stem}_rgb_anon.png"] = Scene(stem)
        save(images / f"rgb_anon/{stem}_rgb_anon.png", scene.image)
        if labels:
            save(labels / f"gt/{stem}_gt_labelTrainIds.png", TRAIN_IDS[scene.ids])
            save(labels / f"gt/{stem}_gt_labelIds.png", scene.ids)
            save(labels / f"gt/{stem}_gt_labelColor.png", PALETTE[scene.ids])
    return scenes


def acdc_boxes(scenes):
    found = {"images": [], "annotations": []}
    for key, (name, scene) in enumerate(scenes.items()):
        found["images"].append({"id": key, "file_name": name, "width": 128, "height": 72})
        for kind, a, b, c, d in [*scene.boxes, ("person", *CROWD)]:
            box = {"bbox": [a, b, c - a, d - b], "iscrowd": int((a, b, c, d) == CROWD)}
            found["annotations"].append(box | {"image_id": key, "category_id": name2label[kind].id})
    keys = (24, 25, 26, 27, 28, 31, 32, 33)
    return found | {"categories": [{"id": key, "name": id2label[key].name} for key in keys]}


def acdc(downloads):
    images, labels = downloads / "rgb_anon_trainvaltest.zip", downloads / "gt_trainval.zip"
    boxes = downloads / "gt_detection_trainval.zip/gt_detection"
    for split in ("train", "val", "test"):
        together = {}
        for condition in ("fog", "night", "rain", "snow"):
            scenes = anonymised(images, split != "test" and labels, f"{condition}/{split}")
            daytime = f"{condition}/{split}_ref/GOPR0351/GOPR0351_frame_000001_rgb_ref_anon.png"
            save(images / "rgb_anon" / daytime, Scene(daytime).image)
            if split != "test":
                together |= scenes
                file = f"{condition}/instancesonly_{condition}_{split}_gt_detection.json"
                write(boxes / file, acdc_boxes(scenes))
        if together:
            write(boxes / f"instancesonly_{split}_gt_detection.json", acdc_boxes(together))


def dark_zurich(downloads):
    train, val = (downloads / f"Dark_Zurich_{split}_anon.zip" for split in ("train", "val"))
    for time in ("day", "twilight", "night"):
        anonymised(train, None, f"train/{time}", ("GOPR0351", "GOPR0376", "GP010376"))
    anonymised(val, val, "val/night")
    anonymised(val, None, "val_ref/day")


def gta5(downloads):
    parts = {"01": (1, 2, 3), "07": (15188, 15189), "09": (20801, 20900)}
    for part, numbers in parts.items():
        for number in numbers:
            scene, name = Scene(f"gta {number}", 70), f"{number:05}.png"
            ids = scene.ids[:-2] if number == 20801 else scene.ids
            save(downloads / f"{part}_images.zip/images/{name}", scene.image * (number != 15188))
            save(downloads / f"{part}_labels.zip/labels/{name}", paletted(ids, PALETTE.tolist()))
    return {
        "gtav_split_train.txt": "00001.png\n00002.png\n15189.png\n",
        "gtav_split_val.txt": "00003.png\n20900.png\n",
    }


def synthia(downloads):
    root, own_ids = downloads / "SYNTHIA_RAND_CITYSCAPES/RAND_CITYSCAPES", np.zeros(34, int)
    known = {"sky": 1, "building": 2, "road": 3, "sidewalk": 4, "car": 8, "traffic sign": 9}
    for kind, key in (known | {"person": 10, "bicycle": 11, "bus": 19}).items():
        own_ids[name2label[kind].id] = key
    for number in range(21):
        scene, name = Scene(f"synthia {number}", 76), f"{number:07}.png"
        save(root / "RGB" / name, scene.image)
        channels = own_ids[scene.ids], scene.instances, 0 * scene.ids
        save_deep_png(root / "GT/LABELS" / name, np.dstack(channels))
        save(root / "GT/COLOR" / name, PALETTE[scene.ids])


def nighttime_driving(downloads):
    root = downloads / "NighttimeDrivingTest.zip/NighttimeDrivingTest"
    for stem in ("test/night/0_frame_0205", "test/night/1_frame_0412"):
        scene, masks = Scene(stem), root / "gtCoarse_daytime_trainvaltest"
        save(root / f"leftImg8bit/{stem}_leftImg8bit.png", scene.image)
        save(masks / f"{stem}_gtCoarse_labelTrainIds.png", TRAIN_IDS[scene.ids])
        save(masks / f"{stem}_gtCoarse_labelIds.png", scene.ids)


def nightcity(downloads):
    labels = downloads / "NightCity-label.zip/NightCity-label/NightCity-label/label"
    for split, (city, zoom) in product(("train", "val"), (("Chicago", 1), ("Dubai", 2))):
        stem = f"{split}/{city}_000{len(split)}"
        scene = Scene(stem, 64)
        save(downloads / f"NightCity-images.zip/NightCity-images/images/{stem}.png", scene.image)
        save(labels / f"{stem}_labelIds.png", scene.ids.repeat(zoom, 0).repeat(zoom, 1))


def bdd100k(downloads, images="100k"):
    labels = downloads / "bdd100k_det_20_labels_trainval.zip/bdd100k/labels/det_20"
    for split in ("train", "val", "test"):
        frames = []
        for weather, time in product(
            ("clear", "rainy", "snowy"), ("daytime", "night", "dawn/dusk")
        ):
            name = f"{split}-{weather}-{time[:4]}.jpg"
            scene = Scene(name)
            save(downloads / f"bdd100k_images_100k.zip/{images}/{split}/{name}", scene.image)
            objects = [
                {
                    "category": "pedestrian" if kind == "person" else kind,
                    "attributes": {"occluded": False, "truncated": False},
                    "box2d": {"x1": a, "y1": b, "x2": c - 1, "y2": d - 1},
                }
                for kind, a, b, c, d in [*scene.boxes, ("other person", *CROWD)]
            ]
            attributes = {"weather": weather, "timeofday": time, "scene": "city street"}
            frames.append({"name": name, "attributes": attributes, "labels": objects})
        if split != "test":
            write(labels / f"det_{split}.json", frames)


def diverse_weather(downloads):
    for condition in ("daytime_clear", "Night-Sunny", "dusk_rainy", "night_rainy", "daytime_foggy"):
        root = downloads / f"{condition}.zip/{condition}"
        root = root if condition == "Night-Sunny" else root / "VOC2007"
        for listing, count in (("train", 3), ("test", 2)):
            names = [f"{condition}-{listing}-{number}" for number in range(count)]
            write(root / f"ImageSets/Main/{listing}.txt", "\n".join(names))
            for name in names:
                save(root / f"JPEGImages/{name}.jpg", Scene(name).image)
                write(root / f"Annotations/{name}.xml", Scene(name).voc(bicycle="bike"))


def dense(downloads):
    kinds = {"bus": "LargeVehicle", "car": "PassengerCar", "person": "Pedestrian"}
    days = {
        "dense_fog_day": ("2018-10-29", "2019-01-09", "2018-02-07"),
        "dense_fog_night": ("2018-10-08", "2018-12-17"),
        "snow_day": ("2018-02-04", "2018-02-11"),
        "snow_night": ("2018-02-06", "2018-12-10"),
        "train_clear_day": ("2018-02-03",),
    }
    for day in (day for listed in days.values() for day in listed):
        name, scene = f"{day}_10-55-25_00710", Scene(day, 68)
        save(downloads / f"SeeingThroughFog/cam_stereo_left_lut/{name}.png", scene.image)
        objects = [(kinds.get(kind, "RidableVehicle"), *box) for kind, *box in scene.boxes]
        objects += [("Pedestrian_is_group", *CROWD), ("Obstacle", 1, 1, 5, 5)]
        rows = [f"{kind} 0.00 0 -1 {a} {b} {c} {d} 1.5 1.6 4.0" for kind, a, b, c, d in objects]
        write(
            downloads / f"cam_left_labels_TMP.zip/cam_left_labels_TMP/{name}.txt", "\n".join(rows)
        )
    return {f"{k}.txt": "".join(f"{d}_10-55-25,00710\n" for d in days[k]) for k in days}


def dawn(downloads):
    listing = (BOOK / "poda_nb/data/published/dawn_splits.csv").read_text("utf-8").splitlines()
    for row in [*csv.DictReader(listing), {"folder": "Fog", "name": "in-no-split"}]:
        folder, name = row["folder"], row["name"]
        # Many unpackers make a folder for the archive, and so double this one.
        root = downloads / f"{folder}.zip" / ("Fog/Fog" if folder == "Fog" else folder)
        save(root / f"{name}.jpg", Scene(name).image)
        write(root / f"{folder}_PASCAL_VOC/{name}.xml", Scene(name).voc())


SPECIES = ("001.Black_footed_Albatross", "054.Blue_Grosbeak", "200.Common_Yellowthroat")


def cub(downloads):
    write(downloads / "CUB_200_2011.tgz/attributes.txt", "1 has_bill_shape::curved")
    root = downloads / "CUB_200_2011.tgz/CUB_200_2011"
    names = [f"{bird}/{bird[4:]}_{number:04}.jpg" for bird, number in product(SPECIES, range(3))]
    for name in names:
        save(root / "images" / name, Scene(name).image)
    write(root / "images.txt", "".join(f"{key} {name}\n" for key, name in enumerate(names, 1)))
    write(root / "train_test_split.txt", "".join(f"{k} {int(k % 3 > 0)}\n" for k in range(1, 10)))


def cub_paintings(downloads):
    for bird in SPECIES:
        path = f"CUB-200-Painting.zip/CUB-200-Painting/images/{bird}/{bird[4:]}_9.jpg"
        save(downloads / path, Scene(path).image)


# Each fills a folder with one subfolder for each download, and gives the text of any split lists.
MINIATURES = {
    build.__name__.replace("_", "-"): build
    for build in (
        *(cityscapes, foggy_cityscapes, acdc, dark_zurich, gta5, synthia, nighttime_driving),
        *(nightcity, bdd100k, diverse_weather, dense, dawn, cub, cub_paintings),
    )
}


@contextmanager
def serving(folder):
    """Serves `folder` at a loopback `url`, and lists what was `asked` for."""

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            server.asked.append(self.path[1:])

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    server.folder, server.asked = folder, []
    server.url = f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    with server, mock.patch.dict("os.environ", no_proxy="127.0.0.1"):
        try:
            yield server
        finally:
            server.shutdown()


def run_script(name, data, *arguments):
    with mock.patch.object(sys, "argv", list(map(str, (name, "--data", data, *arguments)))):
        script = BOOK / f"data_scripts/{name.replace('-', '_')}.py"
        runpy.run_path(str(script), run_name="__main__")


def prepare(name, data, scratch, build=None):
    """Pack a miniature and give it to its script, which then expects its counts and checksums."""
    published, archives = opener_of(name), []
    lists = (build or MINIATURES[name])(scratch / "downloads") or {}
    for download in sorted((scratch / "downloads").iterdir()):
        if kind := {".zip": "zip", ".tgz": "gztar"}.get(download.suffix):
            archives.append(shutil.make_archive(scratch / download.stem, kind, download))
        else:  # a RAR file or a zip file in parts, which users unpack themselves
            shutil.copytree(download, published.folder(name, data), dirs_exist_ok=True)

    files = {file: write(scratch / "lists" / file, lists[file]) for file in published.lists}
    checksums = {
        file: hashlib.sha256(path.read_bytes()).hexdigest() for file, path in files.items()
    }
    count = unpack.count_frames
    with (
        serving(scratch / "lists") as mirror,
        mock.patch.dict(published.lists, checksums),
        mock.patch.object(unpack, "count_frames", lambda s: count(replace(s, whole_count=None))),
    ):
        run_script(name, data, *archives, *(("--url", mirror.url) if lists else ()))


def prepare_all(scratch):
    for name in MINIATURES:
        prepare(name, scratch / "data", scratch / name)
    return scratch / "data"
