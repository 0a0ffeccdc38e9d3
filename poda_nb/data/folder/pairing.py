"""Finding each frame of a part: its image, and the labels that go with it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from poda_nb.data.boxes import Box, Drawing, read_coco, read_voc, read_yolo
from poda_nb.data.class_list import MAX_FRAME_LIST_BYTES, is_class_list, read_text
from poda_nb.data.folder.description import Description, Part, ambiguity, as_lines, role
from poda_nb.data.folder.files import LABEL_FORMATS, Files, format_of, is_export, some
from poda_nb.data.images import IMAGE_SUFFIXES, composed
from poda_nb.data.split import BadFiles
from poda_nb.errors import InputError

_NO_IMAGE = "To leave such labels out, write `missing_images: skip` in dataset.yaml."
_NO_MASK = "To leave such frames out, write `missing_labels: skip` in dataset.yaml."
_NO_BOXES = (
    "In dataset.yaml, write `missing_labels: empty` if such frames have no objects, or "
    "`missing_labels: skip` to leave them out."
)
Named = dict[str, list[Path]]


@dataclass
class Entry:
    """A frame whose labels are found, and not yet numbered."""

    name: str
    image: Path
    mask: Path | None = None
    drawing: Drawing | None = None
    drawn_in: Path | None = None  # none for a frame that is taken to have no objects
    class_name: str | None = None
    problems: list[str] = field(default_factory=list)


Entries = Mapping[str, list[Entry]]  # of each split


def all_entries(splits: Entries) -> list[Entry]:
    return [entry for entries in splits.values() for entry in entries]


def boxes_of(entries: Iterable[Entry]) -> list[Box]:
    return [box for entry in entries if entry.drawing for box in entry.drawing.boxes]


def listed_names(path: Path) -> list[str]:
    lines = composed(read_text(path, MAX_FRAME_LIST_BYTES)).splitlines()
    names = (line.strip().replace("\\", "/") for line in lines)
    return [name for name in names if name and not name.startswith("# ")]


def _find(listed: str, names: Collection[str]) -> str | None:
    """Tools put folders of their own before a name."""
    steps = composed(listed).split("/")
    ends = ("/".join(steps[start:]) for start in range(len(steps)))
    return next((end for end in ends if end in names), None)


class Pairing:
    """Reads the parts of one folder, and tells `files` what it took."""

    def __init__(self, files: Files, description: Description) -> None:
        self.files, self.description = files, description
        self.categories: list[list[str]] = []  # of each COCO file
        self.absent: list[str] = []  # listed images that `missing_images` leaves out
        self.lacking: dict[str, list[str]] = defaultdict(list)  # each split's other absent ones

    def entries(self, split: str, part: Part) -> list[Entry]:
        masks = self._labels(part.masks, IMAGE_SUFFIXES)
        claimed = {path for paths in masks.values() for path in paths}
        images = {
            name: kept
            for name, paths in self.files.matching(part.images, IMAGE_SUFFIXES).items()
            if (kept := [path for path in paths if path not in claimed])
        }
        if not images:
            raise InputError(f"{self.files.path(part.images)} holds no images for {split!r}.")
        entries = [Entry(name, path) for name in sorted(images) for path in images[name]]
        if part.frames:
            entries = self._chosen(entries, split, part)
        if part.class_folders:
            self._add_classes(entries, split, part)
        if part.masks:
            entries = self._add_masks(entries, images, masks, split, part)
        if part.boxes and part.boxes.lower().endswith(".json"):
            entries = self._add_coco(entries, split, part)
        elif part.boxes:
            entries = self._add_drawings(entries, images, split, part)
        if not entries:
            empty = f"No frame of the split {split!r} is left in {self.files.root}."
            raise BadFiles(self.lacking[split] or [empty])
        for entry in entries:
            self.files.take(filter(None, (entry.image, entry.mask, entry.drawn_in)))
        return entries

    def _labels(self, pattern: str | None, suffixes: Collection[str]) -> Named:
        if pattern is None:
            return {}
        named = self.files.matching(pattern, suffixes)
        if not (named := {n: paths for n, paths in named.items() if not is_class_list(paths[0])}):
            raise InputError(f"{self.files.path(pattern)} holds no {'/'.join(suffixes)} file.")
        return named

    def _known(self, entries: list[Entry], part: Part) -> dict[str, Entry]:
        """Each entry by its name, and by its image's path with the suffix."""
        depth = len(self.files.folder_of(part.images).parts)
        paths = (composed("/".join(e.image.parts[depth:])) for e in entries)
        return {entry.name: entry for entry in entries} | dict(zip(paths, entries))

    def _by_listing(
        self, entries: list[Entry], listed: Iterable[str], source: Path, split: str, part: Part
    ) -> Iterator[tuple[str, Entry]]:
        """The entry for each name that `source` lists. An absent one is a problem."""
        folder, known = self.files.folder_of(part.images), self._known(entries, part)
        self.files.take([source])
        for name in listed:
            if found := _find(name, known):
                yield name, known[found]
            elif self.description.missing_images == "skip":
                self.absent.append(name)
            elif not self.files.is_skipped(folder / name):
                problem = f"{source} lists {name!r}, which {folder} lacks. {_NO_IMAGE}"
                self.lacking[split].append(problem)

    def _chosen(self, entries: list[Entry], split: str, part: Part) -> list[Entry]:
        source = self.files.path(part.frames or "")
        self.files.excuse((entry.image for entry in entries), "as no split's list names them")
        listed = self._by_listing(entries, listed_names(source), source, split, part)
        chosen = {entry.name for _, entry in listed}
        return [entry for entry in entries if entry.name in chosen]

    def _add_classes(self, entries: list[Entry], split: str, part: Part) -> None:
        if loose := [e.image for e in entries if "/" not in e.name]:
            bare = self.description.splits | {split: [Part(images=part.images)]}
            raise ambiguity(
                f"{some(loose, 5)}: in no class's folder. Move it into one, leave it out, or read "
                "the images without classes.",
                self.files.skipping(loose),
                as_lines(bare),
            )
        for entry in entries:
            entry.class_name = entry.name.partition("/")[0]

    def _paired(
        self, entries: list[Entry], images: Named, labels: Named, split: str, pattern: str
    ) -> Iterator[tuple[Entry, Path | None]]:
        """Each entry with the label file of its name, if there is one."""
        if not images.keys() & labels.keys():
            image, label = (next(iter(named.values()))[0] for named in (images, labels))
            raise ambiguity(
                f"No label in {pattern} has an image's name: compare {label.name} with "
                f"{image.name}. Correct the patterns below, where * is the name that they share.",
                as_lines(self.description.splits),
            )
        for name, paths in labels.items():
            if name in images:
                self.files.excuse(paths, "with their images")
            elif self.description.missing_images == "skip":
                self.files.excuse(paths, "as they have no image")
        # VOC's test list names frames whose labels were never published.
        if role(split) == "test" and not any(entry.name in labels for entry in entries):
            return
        for entry in entries:
            found = labels.get(entry.name, [])
            for twins in (images.get(entry.name, []), found):
                if len(twins) > 1:
                    entry.problems.append(
                        f"{' and '.join(map(str, twins))} share a stem. Keep one."
                    )
            yield entry, next(iter(found), None)

    def _add_masks(
        self, entries: list[Entry], images: Named, masks: Named, split: str, part: Part
    ) -> list[Entry]:
        skipped = []
        for entry, mask in self._paired(entries, images, masks, split, part.masks or ""):
            entry.mask = mask
            if not mask and self.description.missing_labels == "skip":
                skipped.append(entry)
            elif not mask and not entry.problems:
                entry.problems.append(f"{entry.image}: missing mask in {part.masks}. {_NO_MASK}")
        return self._leaving_out(entries, skipped, "as they have no mask")

    def _add_drawings(
        self, entries: list[Entry], images: Named, split: str, part: Part
    ) -> list[Entry]:
        labels, lacking = self._labels(part.boxes, (".xml", ".txt")), []
        for entry, path in self._paired(entries, images, labels, split, part.boxes or ""):
            if path is None:
                lacking.append(entry)
                continue
            entry.drawn_in = path
            try:
                entry.drawing = (read_voc if path.suffix.lower() == ".xml" else read_yolo)(path)
            except InputError as problem:
                entry.problems.append(_naming_export(path, problem))
        # YOLO defines that a frame with no objects needs no file.
        is_yolo = all(paths[0].suffix.lower() == ".txt" for paths in labels.values())
        return self._without_boxes(entries, lacking, part, "empty" if is_yolo else "refuse")

    def _add_coco(self, entries: list[Entry], split: str, part: Part) -> list[Entry]:
        source = self.files.path(part.boxes or "")
        try:
            categories, drawings = read_coco(source, outlines=not part.masks)
        except InputError as problem:
            raise InputError(_naming_export(source, problem)) from None
        self.categories.append(categories)
        # Where a list or the masks have chosen frames, the file describes others as well.
        known = self._known(entries, part)
        listed = [n for n in drawings if _find(n, known) or not (part.frames or part.masks)]
        for name, entry in self._by_listing(entries, listed, source, split, part):
            if entry.drawing:
                entry.problems.append(f"{source} lists {entry.image} twice.")
            entry.drawing, entry.drawn_in = drawings[name], source
        parts = [other for parts in self.description.splits.values() for other in parts]
        if not part.frames and sum(other.images == part.images for other in parts) > 1:
            # The rest belong to another split, or `files` will name them.
            return [entry for entry in entries if entry.drawing]
        lacking = [entry for entry in entries if not entry.drawing]
        return self._without_boxes(entries, lacking, part, "refuse")

    def _without_boxes(
        self, entries: list[Entry], lacking: list[Entry], part: Part, usual: str
    ) -> list[Entry]:
        policy = self.description.missing_labels or usual
        if policy == "skip":
            return self._leaving_out(entries, lacking, "as they have no boxes")
        for entry in (entry for entry in lacking if not entry.problems):
            if policy == "empty":
                entry.drawing = Drawing(())
            else:
                entry.problems.append(f"{entry.image}: missing boxes in {part.boxes}. {_NO_BOXES}")
        return entries

    def _leaving_out(self, entries: list[Entry], skipped: list[Entry], reason: str) -> list[Entry]:
        images = {entry.image for entry in skipped if not entry.problems}
        self.files.excuse(images, reason)
        return [entry for entry in entries if entry.image not in images]


def _naming_export(path: Path, problem: InputError) -> str:
    if not is_export(path):
        return str(problem)
    return f"{path} is a {format_of(path)} export. Export the labels as {LABEL_FORMATS}."
