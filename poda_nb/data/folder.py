"""The user's own folder as a data set."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from poda_nb.data.boxes import read_voc
from poda_nb.data.class_list import read_class_list
from poda_nb.data.folder_frames import by_name, class_folders, make_split, read_only_coco
from poda_nb.data.folder_layout import (
    SCORING_NAMES,
    TARGET_NAME,
    TRAINING_NAMES,
    WHOLE_FOLDER,
    Part,
    children,
    find_parts,
    unused_folders,
)
from poda_nb.data.images import frame_name
from poda_nb.data.legend import MAX_MASK_CLASSES, Legend
from poda_nb.data.masks import discover_legend
from poda_nb.data.split import Dataset
from poda_nb.errors import InputError


def _names_used(part: Part) -> Iterator[str]:
    if part.coco:
        yield from read_only_coco(part)[0]
    for path in part.voc:
        with suppress(InputError):  # the check of its frame names it, with all the others
            yield from (box.name for box in read_voc(path).boxes)


def _legend(root: Path, parts: Mapping[str, Part]) -> Legend:
    masks = [mask for part in parts.values() for mask in part.masks or ()]
    if listed := children(root).get("classes.csv"):
        legend = read_class_list(listed)
    elif masks:
        legend = discover_legend(masks, root)
    else:
        names = [name for part in parts.values() for name in _names_used(part)]
        names = names or [
            n for key, p in parts.items() if key != TARGET_NAME for n in class_folders(p)
        ]
        in_order = any(part.coco for part in parts.values())
        legend = Legend.counting(dict.fromkeys(names if in_order else sorted(names)))
    if masks and len(legend.classes) > MAX_MASK_CLASSES:
        raise InputError(
            f"{listed or root} has {len(legend.classes):,} classes; masks may have "
            f"{MAX_MASK_CLASSES}. Resizing or lossy compression may have blended their labels."
        )
    return legend


def _notes(root: Path, parts: dict[str, Part]) -> Iterator[str]:
    spare, unread = [], []
    for part in parts.values():
        names = by_name(part.images, part.image_folder)
        labels = [*(part.masks or ()), *part.voc]
        spare += [path for path in labels if frame_name(path, part.label_folder) not in names]
        unread += part.unread
    left_out = {
        "no image has its stem": spare,
        "not a format that is read": unread,
        "not a split": unused_folders(root, parts),
    }
    for reason, paths in left_out.items():
        if paths:
            more = f" and {len(paths) - 1:,} more" if len(paths) > 1 else ""
            yield f"Left out, {reason}: {paths[0]}{more}."


def open_folder(root: Path) -> Dataset:
    """Lists the files. Bad ones are named, all together, when a split is checked or used."""
    parts = find_parts(root)
    legend = _legend(root, parts)
    classifying = not any(part.masks or part.voc or part.coco for part in parts.values())
    splits = {name: make_split(name, part, legend, classifying) for name, part in parts.items()}
    train = next((name for name in (*TRAINING_NAMES, WHOLE_FOLDER) if name in splits), "train")
    test = next((n for n in SCORING_NAMES if n in splits and splits[n].labels), "val")
    others = [n for n in splits if splits[n].labels and n not in (train, test, TARGET_NAME)]
    return Dataset(
        str(root),
        splits,
        targets={name: name for name in others},
        target_tune=TARGET_NAME if TARGET_NAME in splits else None,
        source_train=train,
        source_test=test,
        colours=legend.colours,
        notes=tuple(_notes(root, parts)),
    )
