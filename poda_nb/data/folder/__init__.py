"""The user's own folder as a data set.

Every layout becomes a `Description`, whether `dataset.yaml` states it or it is recognised. One
reader then pairs images with labels, decides the classes and accounts for every file.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from poda_nb.data.boxes import Boxes
from poda_nb.data.class_list import ClassRow
from poda_nb.data.folder import ultralytics
from poda_nb.data.folder.classes import decide_legend, listed_rows
from poda_nb.data.folder.description import (
    DESCRIPTION_FILE,
    DESCRIPTION_FILES,
    WHOLE_FOLDER,
    Description,
    ambiguity,
    as_lines,
    by_roles,
    read_yaml,
    validated,
)
from poda_nb.data.folder.files import Files, some
from poda_nb.data.folder.layouts import is_split_list, recognise, unwrapped
from poda_nb.data.folder.pairing import Entries, Entry, Pairing, all_entries, boxes_of
from poda_nb.data.frames import Annotation, FileFrame, Flaw, ImageClass
from poda_nb.data.legend import MAX_MASK_CLASSES, Legend
from poda_nb.data.masks import Mask
from poda_nb.data.split import BadFiles, Dataset, Labels, Split
from poda_nb.errors import InputError


def _describe(root: Path) -> tuple[Files, Description]:
    """What the user states comes first, then a `data.yaml`, then what is recognised."""
    own = next(filter(Path.exists, map(root.joinpath, DESCRIPTION_FILES)), root / DESCRIPTION_FILE)
    content = read_yaml(own) if own.exists() else {}
    if content.keys() & {*ultralytics.KEYS}:  # Ultralytics' file may have the same name as ours
        content = {key: content[key] for key in content.keys() & Description.model_fields}
    files = Files(root, (description := validated(content, own)).skip)
    files.take([own])
    nearby = {*files.loose(root), *files.loose(unwrapped(files))}
    if len(found := sorted(filter(ultralytics.is_data_yaml, nearby))) > 1:
        choices = (files.skipping([path for path in found if path != one]) for one in found)
        raise ambiguity(f"{some(found, 5)} each describe the data.", *choices)
    for path in found:
        files.take([path])
        translated = ultralytics.translate(files, path, with_splits=not description.splits)
        description = validated(translated | content, path)
    return files, description.model_copy(update={"splits": description.splits or recognise(files)})


def _name_numbered_boxes(splits: Entries, rows: list[ClassRow] | None) -> None:
    names = {str(row.id): row.name for row in rows or ()}
    for entry in all_entries(splits):
        if entry.drawing and entry.drawing.relative:
            boxes = entry.drawing.boxes
            boxes = tuple(b._replace(name=names.get(b.name, f"class {b.name}")) for b in boxes)
            entry.drawing = replace(entry.drawing, boxes=boxes)


def _has_outlines(entries: list[Entry]) -> bool:
    return any(box.outline for box in boxes_of(entry for entry in entries if not entry.mask))


def _annotations(
    entry: Entry, legend: Legend, description: Description, background: int | None
) -> Iterator[Annotation]:
    yield from map(Flaw, entry.problems)
    if entry.mask and not entry.problems:
        yield Mask(entry.mask, legend, description.exif)
    if drawing := entry.drawing:
        indices = legend.indices_of(box.name for box in drawing.boxes)
        source, painted = entry.drawn_in or entry.image, None if entry.mask else background
        yield Boxes(source, indices, drawing, drawn_on=description.exif, background=painted)
    if name := entry.class_name:
        index = legend.indices_of([name]).get(name)
        outside = f"{entry.image.parent}: label outside the class list: {name!r}."
        yield Flaw(outside) if index is None else ImageClass(index)


def _split(name: str, entries: list[Entry], legend: Legend, pairing: Pairing) -> Split:
    description = pairing.description
    background = legend.background if _has_outlines(entries) else None
    kinds: dict[Labels, list[bool]] = {
        "masks": [bool(e.mask or (e.drawing and background is not None)) for e in entries],
        "boxes": [bool(e.drawing or e.drawn_in) for e in entries],
        "image classes": [bool(e.class_name) for e in entries],
    }
    for kind, held in kinds.items():
        if len({has for has, entry in zip(held, entries) if not entry.problems}) > 1:
            raise InputError(f"Only some of the folders of the split {name!r} have {kind}.")
    frames = tuple(
        FileFrame(e.name, e.image, tuple(_annotations(e, legend, description, background)))
        for e in entries
    )
    labels = tuple(kind for kind, held in kinds.items() if any(held))
    return Split(name, legend.classes, (*frames, *map(Flaw, pairing.lacking[name])), labels=labels)


def _object_classes(splits: Entries, legend: Legend, declared: list[str]) -> tuple[str, ...] | None:
    """The classes that a detector learns: neither the background, nor those only of masks."""
    entries = all_entries(splits)
    names = {box.name for box in boxes_of(entries)}
    indices = set(legend.indices_of({*names, *declared}).values())
    if names and not any(entry.mask for entry in entries):
        indices |= {*range(len(legend.classes))} - {legend.background}
    return tuple(name for index, name in enumerate(legend.classes) if index in indices) or None


def _box_notes(name: str, entries: list[Entry], legend: Legend, painted: bool) -> Iterator[str]:
    boxes = boxes_of(entries)
    indices = legend.indices_of({box.name for box in boxes})
    counts = {
        "Frames with no label file, which are taken to have no objects": sum(
            bool(entry.drawing and not entry.drawn_in) for entry in entries
        ),
        "Boxes left out, as they have no area": sum(not box.has_area for box in boxes),
        "Boxes left out, as their class is ignored": sum(
            indices.get(box.name, 0) is None for box in boxes
        ),
        "Objects with no outline, whose boxes are unlabelled in the masks": sum(
            painted and not box.outline for box in boxes
        ),
    }
    yield from (f"{what}: {count:,} in {name}." for what, count in counts.items() if count)
    for written, index in sorted(indices.items()):
        if index is not None and written != legend.classes[index]:
            yield f"In {name}, the class {written!r} is read as {legend.classes[index]!r}."


def _require_a_box(entries: list[Entry], legend: Legend, where: str) -> None:
    names = {box.name for box in boxes_of(entries) if box.has_area and not box.crowd}
    if names <= {name for name, index in legend.indices_of(names).items() if index is None}:
        problems = [problem for entry in entries for problem in entry.problems]
        raise BadFiles(problems or [f"{where} has no box to train on. Label some."])


def _dataset(pairing: Pairing, entries: Entries) -> Dataset:
    files, description = pairing.files, pairing.description
    rows = listed_rows(files, description)
    if WHOLE_FOLDER not in entries:
        files.excuse(filter(is_split_list, files.below(files.root)), "as not needed for the splits")
    notes = files.close(as_lines(description.splits))
    if pairing.absent:
        notes.append(f"Left out as they are listed and not there: {some(pairing.absent, 3)}.")
    legend = decide_legend(rows, entries, pairing.categories, description, str(files.root))
    _name_numbered_boxes(entries, rows)
    if any(map(_has_outlines, entries.values())):
        if len(legend.classes) < MAX_MASK_CLASSES:
            legend = legend.with_background()
        else:
            notes.append(f"Outlines give no masks, which may have {MAX_MASK_CLASSES} classes.")
    objects = _object_classes(entries, legend, [n for names in pairing.categories for n in names])
    splits = {}
    for name, of_split in entries.items():
        splits[name] = replace(_split(name, of_split, legend, pairing), objects=objects)
        painted = "masks" in splits[name].labels and _has_outlines(of_split)
        notes += _box_notes(name, of_split, legend, painted)
    dataset = by_roles(str(files.root), splits, description.train_on, description.score_on)
    if (train := splits.get(dataset.source_train)) and train.labels == ("boxes",):
        _require_a_box(entries[train.name], legend, f"{files.root}: {train.name!r}")
    return replace(dataset, colours=legend.colours, notes=tuple(notes))


def open_folder(root: Path) -> Dataset:
    """Refuses a folder that is unclear. Bad files are named together when a split is checked."""
    files, description = _describe(root)
    pairing = Pairing(files, description)
    entries = {
        name: [entry for part in parts for entry in pairing.entries(name, part)]
        for name, parts in description.splits.items()
    }
    return _dataset(pairing, entries)
