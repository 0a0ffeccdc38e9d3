"""Small pictures and label files for the data tests."""

import json
import struct
import zlib

import numpy as np
from PIL import Image

from poda_nb.data.check import for_each_split
from poda_nb.data.class_list import legend_of, read_class_rows

HEIGHT, WIDTH = 18, 26


def check_dataset(dataset):
    """Raises one InputError that names every bad file of every split."""
    for_each_split(dataset, lambda split: split.fingerprint)


def read_class_list(path):
    return legend_of(read_class_rows(path))


def noise(seed=0, height=HEIGHT, width=WIDTH):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def stripes(*values, height=HEIGHT, width=WIDTH, dtype=np.uint8):
    """Columns that cycle through `values`, which may be ids or colours."""
    row = np.array(values, dtype)[np.arange(width) % len(values)]
    return np.stack([row] * height)


def save(path, picture=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    picture = noise() if picture is None else picture
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(
        path, **options
    )
    return path


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return path


def paletted(indices, colours):
    picture = Image.fromarray(indices)
    picture.putpalette([channel for colour in colours for channel in colour])
    return picture


def orientation(code):
    exif = Image.Exif()
    exif[0x0112] = code
    return exif


def save_deep_png(path, pixels, size=None):
    """16-bit RGB, which Pillow cannot write. `size` makes the header lie."""

    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", *(size or pixels.shape[1::-1]), 16, 2, 0, 0, 0)
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)
    return path


def voc(*objects, size=(WIDTH, HEIGHT)):
    items = "".join(
        f"<object><name>{name}</name><bndbox><xmin>{a}</xmin><ymin>{b}</ymin><xmax>{c}</xmax>"
        f"<ymax>{d}</ymax></bndbox></object>"
        for name, a, b, c, d in objects
    )
    size = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    return f"<annotation>{size}{items}</annotation>"


def coco(categories, boxes_by_file):
    """`boxes_by_file` holds (category id, xywh) pairs."""
    return {
        "categories": [{"id": key, "name": name} for key, name in categories.items()],
        "images": [
            {"id": key, "file_name": name, "width": WIDTH, "height": HEIGHT}
            for key, name in enumerate(boxes_by_file)
        ],
        "annotations": [
            {"image_id": key, "category_id": category, "bbox": box, "iscrowd": 0}
            for key, boxes in enumerate(boxes_by_file.values())
            for category, box in boxes
        ],
    }


def add_cityscapes(root, split, number, ids):
    stem = f"{split}/ulm/ulm_{number:06}_000019"
    save(root / f"leftImg8bit/{stem}_leftImg8bit.png", noise(number, *ids.shape))
    return save(root / f"gtFine/{stem}_gtFine_labelIds.png", ids)


def add_acdc(root, folder, number, train_ids):
    stem = f"{folder}/GOPR0351/GOPR0351_frame_{number:06}"
    save(root / f"rgb_anon/{stem}_rgb_anon.png", noise(number, *train_ids.shape))
    save(root / f"gt/{stem}_gt_labelTrainIds.png", train_ids)
    return f"{stem}_rgb_anon.png"
