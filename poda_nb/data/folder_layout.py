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
    may_hold_classes: bool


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


def _part(home: Path, image_folder: Path, label_folder: Path | None) -> Part:
    beside = list_files(image_folder)
    labels = list_files(label_folder) if label_folder else []
    images, masks = _ending(beside, *IMAGE_SUFFIXES), _ending(labels, *IMAGE_SUFFIXES)
    if not images:
        raise InputError(f"{image_folder} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    voc = _ending(labels or beside, ".xml")
    # Masks come first: labelling tools leave JSON and XML of their own beside them.
    coco = _ending(labels, ".json") or _ending(list(children(home).values()), ".json")
    if masks or voc:
        voc, coco = [] if masks else voc, []
    read = {*images, *masks, *voc, *coco, children(home).get("classes.csv")}
    return Part(
        image_folder,
        label_folder if labels and label_folder else image_folder,
        images,
        masks if label_folder and not (voc or coco) else None,
        voc,
        coco,
        [path for path in (*beside, *labels) if path not in read],
        may_hold_classes=home == image_folder,
    )


def _part_in(home: Path) -> Part:
    images, labels = _subfolder(home, _IMAGE_FOLDERS), _subfolder(home, _LABEL_FOLDERS)
    if labels and not images:
        raise InputError(f"{home} has {labels.name}/ and no images/ beside it.")
    return _part(home, images or home, labels)


def find_parts(root: Path) -> dict[str, Part]:
    """Splits lie above `images/` and `labels/`, or inside both, or the folder is one split."""
    folders, images = _subfolders(root), _subfolder(root, _IMAGE_FOLDERS)
    named = _SPLIT_NAMES & folders.keys()
    if images and named:
        raise InputError(
            f"{root} has both {images.name}/ and {min(named)}/. Move {images.name}/ and its "
            "labels into a split's folder, such as train/."
        )
    if images and _SPLIT_NAMES & _subfolders(images).keys():
        labels = _subfolder(root, _LABEL_FOLDERS)
        return {
            name: _part(folder, folder, _subfolder(labels, (name,)) if labels else None)
            for name, folder in _subfolders(images).items()
        }
    homes = {
        name: folder
        for name, folder in folders.items()
        if name in named or (named and name == TARGET_NAME) or _subfolder(folder, _IMAGE_FOLDERS)
    }
    if images or not homes:
        homes = {WHOLE_FOLDER: root}
    return {name: _part_in(home) for name, home in homes.items()}
