"""Finding the splits of the user's folder, and each one's images and label files."""

from dataclasses import dataclass
from pathlib import Path

from poda_nb.data.images import IMAGE_SUFFIXES, is_stray, list_files
from poda_nb.errors import InputError

WHOLE_FOLDER = "all"
TRAINING_NAMES = ("train", "training")
SCORING_NAMES = ("val", "valid", "validation", "test")
TARGET_NAME = "target"
_SPLIT_NAMES = {*TRAINING_NAMES, *SCORING_NAMES}
_IMAGE_FOLDERS = ("images", "jpegimages")
_LABEL_FOLDERS = ("labels", "masks", "annotations")


@dataclass(frozen=True)
class Part:
    """The files of one split."""

    image_folder: Path
    label_folder: Path
    images: list[Path]
    masks: list[Path] | None  # none where there is no folder of labels
    voc: list[Path]
    coco: list[Path]
    unread: list[Path]


def children(folder: Path) -> dict[str, Path]:
    """The entries by lower-case name."""
    try:
        return {p.name.lower(): p for p in sorted(folder.iterdir()) if not is_stray(p.name)}
    except OSError as failure:
        raise InputError(f"{folder} cannot be listed: {failure.strerror}.") from None


def _subfolders(folder: Path) -> dict[str, Path]:
    return {name: path for name, path in children(folder).items() if path.is_dir()}


def _subfolder(folder: Path, names: tuple[str, ...]) -> Path | None:
    inside = _subfolders(folder)
    return next((inside[name] for name in names if name in inside), None)


def _ending(paths: list[Path], *suffixes: str) -> list[Path]:
    return [path for path in paths if path.suffix.lower() in suffixes]


def _jsons(folder: Path | None) -> list[Path]:
    return _ending(list(children(folder).values()), ".json") if folder else []


def _part(image_folder: Path, label_folder: Path | None, nearby_json: list[Path]) -> Part:
    beside = list_files(image_folder)
    labels = list_files(label_folder) if label_folder else []
    images, masks = _ending(beside, *IMAGE_SUFFIXES), _ending(labels, *IMAGE_SUFFIXES)
    if not images:
        raise InputError(f"{image_folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    # Masks come first: labelling tools leave JSON and XML of their own beside them.
    voc = [] if masks else _ending(labels or beside, ".xml")
    coco = [] if masks or voc else _ending(labels, ".json") or nearby_json
    read = {*images, *masks, *voc, *coco, children(image_folder).get("classes.csv")}
    return Part(
        image_folder,
        image_folder if label_folder is None or (voc and not labels) else label_folder,
        images,
        masks if label_folder and not (voc or coco) else None,
        voc,
        coco,
        [path for path in (*beside, *labels) if path not in read],
    )


def _part_in(home: Path, shared_json: list[Path]) -> Part:
    images, labels = _subfolder(home, _IMAGE_FOLDERS), _subfolder(home, _LABEL_FOLDERS)
    if labels and not images:
        raise InputError(f"{home} has {labels.name}/ and no images/ beside it.")
    return _part(images or home, labels, _jsons(home) or shared_json)


def _holds_splits(folders: dict[str, Path]) -> bool:
    named = _SPLIT_NAMES & folders.keys()
    others = folders.keys() - {*named, TARGET_NAME, *_IMAGE_FOLDERS, *_LABEL_FOLDERS}
    # Beside bus/ and car/, a folder train/ of loose images is a class.
    return bool(named) and not (named == {"train"} and others and not _subfolders(folders["train"]))


def find_parts(root: Path) -> dict[str, Part]:
    """Splits lie above `images/` and `labels/`, or inside both, or the folder is one split."""
    folders = _subfolders(root)
    images, labels = _subfolder(root, _IMAGE_FOLDERS), _subfolder(root, _LABEL_FOLDERS)

    def json_for(split: str) -> list[Path]:
        return [path for path in _jsons(root) + _jsons(labels) if split in path.stem.lower()]

    if images and (named := _SPLIT_NAMES & folders.keys()):
        raise InputError(
            f"{root} has both {images.name}/ and {min(named)}/. Move {images.name}/ and its "
            "labels into a split's folder, such as train/."
        )
    if images and _holds_splits(_subfolders(images)):
        if loose := _ending(list(children(images).values()), *IMAGE_SUFFIXES):
            raise InputError(f"{loose[0]} is in no split's folder. Move it into one.")
        return {
            name: _part(folder, _subfolder(labels, (name,)) if labels else None, json_for(name))
            for name, folder in _subfolders(images).items()
        }
    known = {TARGET_NAME, *_SPLIT_NAMES} if images or _holds_splits(folders) else set()
    homes = {n: f for n, f in folders.items() if n in known or _subfolder(f, _IMAGE_FOLDERS)}
    if images or not homes:
        homes = {WHOLE_FOLDER: root} | {n: f for n, f in homes.items() if f not in (images, labels)}
    return {name: _part_in(home, json_for(name)) for name, home in homes.items()}


def unused_folders(root: Path, parts: dict[str, Part]) -> list[Path]:
    used = [path for p in parts.values() for path in (p.image_folder, p.label_folder, *p.coco)]
    folders = [] if root in used else _subfolders(root).values()
    return [folder for folder in folders if not any(path.is_relative_to(folder) for path in used)]
