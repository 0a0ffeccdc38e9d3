"""The user's own folder as a data set."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from poda_nb.data.boxes import Boxes, Drawing, read_coco, read_voc
from poda_nb.data.class_list import UNLABELLED_NAMES, read_class_list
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
from poda_nb.data.frames import Annotation, FileFrame, Flaw, ImageClass
from poda_nb.data.images import frame_name
from poda_nb.data.legend import MAX_MASK_CLASSES, Legend
from poda_nb.data.masks import Mask, discover_legend
from poda_nb.data.split import Dataset, Labels, Split
from poda_nb.errors import InputError


def _by_name(paths: Iterable[Path], folder: Path) -> dict[str, list[Path]]:
    named = defaultdict(list)
    for path in paths:
        named[frame_name(path, folder)].append(path)
    return named


def _matched(
    part: Part, files: list[Path], kind: str, read: Callable[[Path], Annotation]
) -> Iterator[FileFrame]:
    """Each image with the label file of the same stem."""
    labels = _by_name(files, part.label_folder)
    for name, images in _by_name(part.images, part.image_folder).items():
        found, annotation = labels.get(name, []), None
        if not found:
            annotation = Flaw(f"{images[0]}: missing {kind}: no {name}.* in {part.label_folder}.")
        for twins in (images, found):
            if len(twins) > 1:
                annotation = Flaw(f"{' and '.join(map(str, twins))} share a stem. Keep one.")
        yield FileFrame(name, images[0], (annotation or read(found[0]),))


def _read_coco(part: Part) -> tuple[list[str], dict[str, Drawing]]:
    if len(part.coco) > 1:
        raise InputError(
            f"A split has one COCO JSON file; found {len(part.coco)}, such as {part.coco[0]} and "
            f"{part.coco[1]}."
        )
    return read_coco(part.coco[0])


def _coco_frames(part: Part, indices: Mapping[str, int | None]) -> Iterator[FileFrame]:
    source, folder = part.coco[0], part.image_folder
    images = {frame_name(path, folder) + path.suffix: path for path in part.images}
    for listed, drawing in sorted(_read_coco(part)[1].items()):
        # Exporters put folders of their own before the name.
        steps = (frame_name(Path(listed), Path(Path(listed).anchor)) + Path(listed).suffix).split(
            "/"
        )
        tails = ("/".join(steps[start:]) for start in range(len(steps)))
        if name := next((tail for tail in tails if tail in images), None):
            image = images.pop(name)
            yield FileFrame(frame_name(image, folder), image, (Boxes(source, indices, drawing),))
        else:
            yield FileFrame(
                listed,
                folder / steps[-1],
                (Flaw(f"{source} lists {listed!r}, which {folder} lacks."),),
            )
    for name, image in images.items():
        yield FileFrame(name, image, (Flaw(f"{image}: missing boxes: {source} does not list it."),))


def _class_folders(part: Part) -> list[str]:
    """The first folder of each image's path, if every image lies in one."""
    steps = [frame_name(image, part.image_folder).split("/") for image in part.images]
    return [path[0] for path in steps] if min(map(len, steps)) > 1 else []


def _names_used(part: Part) -> Iterator[str]:
    if part.coco:
        yield from _read_coco(part)[0]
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
            n for key, p in parts.items() if key != TARGET_NAME for n in _class_folders(p)
        ]
        in_order = any(part.coco for part in parts.values())
        legend = Legend.counting(dict.fromkeys(names if in_order else sorted(names)))
    if masks and len(legend.classes) > MAX_MASK_CLASSES:
        raise InputError(
            f"{listed or root} has {len(legend.classes):,} classes; masks may have "
            f"{MAX_MASK_CLASSES}. Resizing or lossy compression may have blended their labels."
        )
    return legend


def _split(name: str, part: Part, legend: Legend, classifying: bool) -> Split:
    indices: dict[str, int | None] = dict.fromkeys(UNLABELLED_NAMES)
    indices |= {class_name: index for index, class_name in enumerate(legend.classes)}
    names = (frame_name(image, part.image_folder) for image in part.images)
    labels: tuple[Labels, ...] = ("boxes",)
    frames: Iterable[FileFrame]
    if part.masks is not None:
        frames, labels = _matched(part, part.masks, "mask", lambda p: Mask(p, legend)), ("masks",)
    elif part.voc:
        frames = _matched(part, part.voc, "boxes", lambda path: Boxes(path, indices))
    elif part.coco:
        frames = _coco_frames(part, indices)
    elif classifying and name != TARGET_NAME and (folders := _class_folders(part)):
        notes = (
            Flaw(f"{part.image_folder / folder}: label outside the class list: {folder!r}.")
            if (index := indices.get(folder)) is None
            else ImageClass(index)
            for folder in folders
        )
        frames, labels = map(FileFrame, names, part.images, zip(notes)), ("image classes",)
    else:
        frames, labels = map(FileFrame, names, part.images), ()
    return Split(name, legend.classes, tuple(frames), labels=labels)


def _notes(root: Path, parts: dict[str, Part]) -> Iterator[str]:
    spare, unread = [], []
    for part in parts.values():
        names = _by_name(part.images, part.image_folder)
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
    splits = {name: _split(name, part, legend, classifying) for name, part in parts.items()}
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
