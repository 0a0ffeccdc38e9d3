"""Ultralytics' `data.yaml`, put in the terms of `dataset.yaml`."""

import os
import re
from pathlib import Path
from typing import Any

from poda_nb.data.class_list import read_text
from poda_nb.data.folder.description import ambiguity, read_yaml
from poda_nb.data.folder.files import Files
from poda_nb.data.folder.pairing import listed_names
from poda_nb.data.legend import MAX_CLASSES
from poda_nb.errors import InputError

KEYS = ("names", "nc")
_SPLITS = ("train", "val", "validation", "test", "minival")


def is_data_yaml(path: Path) -> bool:
    """It may have another name. A model's own file has `nc` too, but no splits."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        return False
    keys = set(re.findall(r"(?m)(?:^|[{,])[^\w#\n]*(\w+)[^\w\n]*:", read_text(path)))
    return path.stem == "data" or "names" in keys or ("nc" in keys and bool(keys & {*_SPLITS}))


def _locate(file: Path, top: str, entry: str) -> Path:
    """Where Ultralytics looks, or else the longest end of that path that lies beside the file.

    The paths were often written for another machine, or another working folder.
    """
    written = Path(top.replace("\\", "/"), entry.replace("\\", "/"))
    ends = [Path(*written.parts[start:]) for start in range(len(written.parts))]
    for place in (Path(os.path.normpath(file.parent / end)) for end in [*ends, Path(entry)]):
        if os.path.exists(place):  # noqa: PTH110  # Path's raises for a forbidden folder
            return place
    raise InputError(f"{file} names {entry!r}, which is not there. Correct the line, or remove it.")


def _part(files: Files, place: Path) -> dict[str, str]:
    """Labels lie where the images do, with the last images/ of the path changed to labels/."""
    part = {}
    if place.is_file():
        part["frames"] = files.name(place)
        folders = {str(Path(name).parent) for name in listed_names(place)}
        homes = [_locate(place, "", folder) for folder in sorted(folders)]
        place = Path(os.path.commonpath(homes or [place.parent]))
    steps = files.name(place).split("/")
    if "images" in steps:
        steps[len(steps) - 1 - steps[::-1].index("images")] = "labels"
    elif "images" in (folder.name for folder in files.folders(place)):
        place, steps = place / "images", [*steps, "labels"]
    for folder in (files.path("/".join(steps)), place):
        pattern = files.name(folder / "*.txt")
        if folder.is_dir() and files.matching(pattern, [".txt"]):
            return part | {"images": files.name(place), "boxes": pattern}
    return part | {"images": files.name(place)}


def translate(files: Files, file: Path, with_splits: bool) -> dict[str, Any]:
    content = read_yaml(file)
    if "kpt_shape" in content:
        raise InputError(f"{file} is for poses, which are not read. Export boxes or polygons.")
    classes, count = content.get("names"), str(content.get("nc", ""))
    if not classes and count.isdecimal() and len(count) < 9 and int(count) <= MAX_CLASSES:
        classes = [f"class {number}" for number in range(int(count))]
    if not classes or not isinstance(classes, list | dict):
        cause = f"{file} needs the classes, as in `names: [car, bus]`. Add them, or leave it out."
        raise ambiguity(cause, files.skipping([file]))
    if count not in ("", str(len(classes))):
        raise InputError(f"{file}: `nc` is {count}, and `names` has {len(classes)}. Correct one.")
    splits, top = {}, content.get("path", "")
    for name in (name for name in _SPLITS if with_splits and content.get(name)):
        entries = content[name] if isinstance(content[name], list) else [content[name]]
        if not all(isinstance(entry, str) for entry in (top, *entries)):
            raise InputError(f"{file}: `path` and `{name}` must be paths.")
        try:
            splits[name] = [_part(files, _locate(file, top, entry)) for entry in entries]
        except InputError:
            # Roboflow always writes three splits. Images that no split reads are still refused.
            if name == "train":
                raise
            files.excuse([file.parent / name], f"as {file.name} names a split that is not there")
    # Ultralytics turns images upright before it applies their labels.
    return {"splits": splits, "classes": classes, "exif": "upright"}
