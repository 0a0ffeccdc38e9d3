"""Pairing the images in one split of the user's folder with their labels."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from poda_nb.data.boxes import Boxes, ClassIndices, Drawing, read_coco
from poda_nb.data.class_list import UNLABELLED_NAMES
from poda_nb.data.folder_layout import (
    TARGET_NAME,
    Part,
)
from poda_nb.data.frames import Annotation, FileFrame, Flaw, ImageClass
from poda_nb.data.images import frame_name
from poda_nb.data.legend import Legend
from poda_nb.data.masks import Mask
from poda_nb.data.split import Labels, Split
from poda_nb.errors import InputError


def by_name(paths: Iterable[Path], folder: Path) -> dict[str, list[Path]]:
    named = defaultdict(list)
    for path in paths:
        named[frame_name(path, folder)].append(path)
    return named


def _matched(
    part: Part, files: list[Path], kind: str, read: Callable[[Path], Annotation]
) -> Iterator[FileFrame]:
    """Each image with the label file of the same stem."""
    labels = by_name(files, part.label_folder)
    for name, images in by_name(part.images, part.image_folder).items():
        found, annotation = labels.get(name, []), None
        if not found:
            annotation = Flaw(f"{images[0]}: missing {kind}: no {name}.* in {part.label_folder}.")
        for twins in (images, found):
            if len(twins) > 1:
                annotation = Flaw(f"{' and '.join(map(str, twins))} share a stem. Keep one.")
        yield FileFrame(name, images[0], (annotation or read(found[0]),))


def read_only_coco(part: Part) -> tuple[list[str], dict[str, Drawing]]:
    if len(part.coco) > 1:
        raise InputError(
            f"A split has one COCO JSON file; found {len(part.coco)}, such as {part.coco[0]} and "
            f"{part.coco[1]}."
        )
    return read_coco(part.coco[0])


def _coco_frames(part: Part, indices: ClassIndices) -> list[FileFrame]:
    source, folder, frames = part.coco[0], part.image_folder, []
    images = {frame_name(path, folder) + path.suffix: path for path in part.images}
    for listed, drawing in read_only_coco(part)[1].items():
        # Exporters put folders of their own before the name.
        steps = unicodedata.normalize("NFC", listed).split("/")
        tails = ("/".join(steps[start:]) for start in range(len(steps)))
        if name := next((tail for tail in tails if tail in images), None):
            image, boxes = images.pop(name), Boxes(source, indices, drawing)
            frames.append(FileFrame(frame_name(image, folder), image, (boxes,)))
        else:
            flaw = Flaw(f"{source} lists {listed!r}, which {folder} lacks.")
            frames.append(FileFrame(listed, folder / steps[-1], (flaw,)))
    for name, image in images.items():
        flaw = Flaw(f"{image}: missing boxes: {source} does not list it.")
        frames.append(FileFrame(name, image, (flaw,)))
    return sorted(frames, key=lambda frame: frame.name)


def class_folders(part: Part) -> list[str]:
    """The first folder of each image's path, if every image lies in one."""
    steps = [frame_name(image, part.image_folder).split("/") for image in part.images]
    return [path[0] for path in steps] if min(map(len, steps)) > 1 else []


def make_split(name: str, part: Part, legend: Legend, classifying: bool) -> Split:
    indices: dict[str, int | None] = dict.fromkeys(UNLABELLED_NAMES)
    indices |= {class_name: index for index, class_name in enumerate(legend.classes)}
    names = (frame_name(image, part.image_folder) for image in part.images)
    labels: tuple[Labels, ...] = ("boxes",)
    frames: Iterable[FileFrame]
    if part.masks is not None:
        frames, labels = (
            _matched(part, part.masks, "mask", lambda p: Mask(p, legend, None)),
            ("masks",),
        )
    elif part.voc:
        frames = _matched(part, part.voc, "boxes", lambda path: Boxes(path, indices))
    elif part.coco:
        frames = _coco_frames(part, indices)
    elif classifying and name != TARGET_NAME and (folders := class_folders(part)):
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
