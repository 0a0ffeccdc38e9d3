"""How a published data set is described, and how a description becomes splits.

A split is a pattern that finds its images, and then steps that choose among them or annotate
them. `partial` binds all of a step's parameters but the last two.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from poda_nb.data.boxes import Boxes, ClassIndices, Drawing, read_coco
from poda_nb.data.class_list import MAX_FRAME_LIST_BYTES, read_text
from poda_nb.data.frames import Annotation, FileFrame, Flaw
from poda_nb.data.images import frame_name, list_images
from poda_nb.data.split import Dataset, Labels, ListedOnUse, NotDownloaded, Split
from poda_nb.errors import InputError
from poda_nb.locations import data_command

Frames = list[FileFrame]
# Takes the data set's folder and the frames so far.
Step = Callable[[Path, Frames], Iterable[FileFrame]]


class Missing(InputError):
    """A whole folder or label file is not there."""


@dataclass(frozen=True)
class Layout:
    """One split, or one part of a split."""

    images: str  # without the file's suffix; `*` stands for a frame's name
    count: int  # frames in a whole download
    labels: tuple[Labels, ...] = ()
    steps: tuple[Step, ...] = ()
    optional: bool = False  # its labels may be absent though its images are there


def roles(**fields: Any) -> Callable[[str, Mapping[str, Split]], Dataset]:
    """What a set's splits are for: any fields of `Dataset`."""
    usual = partial(Dataset, targets={}, source_train="train", source_test="val")
    return partial(usual, **fields)


@dataclass(frozen=True)
class Published:
    """An opener for the catalogue, and what the set's data script needs to know."""

    credit: str
    terms: str
    download: str  # what to get, and where
    classes: tuple[str, ...]
    layouts: Mapping[str, Layout | list[Layout]]
    roles: Callable[[str, Mapping[str, Split]], Dataset]
    simulated: bool = False
    shared_folder: str | None = None  # another set's folder, whose files this one uses
    shared_script: bool = False  # that set's script prepares this one too
    lists_url: str = ""
    lists: Mapping[str, str] = field(default_factory=dict)  # split lists there, with their SHA-256

    def __call__(self, name: str, data: Path) -> Dataset:
        splits = {}
        for split, layout in self.layouts.items():
            parts = layout if isinstance(layout, list) else [layout]
            frames = ListedOnUse(partial(self._frames, name, data, split, parts))
            count = sum(part.count for part in parts)
            splits[split] = Split(
                split, self.classes, frames, self.simulated, parts[0].labels, count
            )
        return self.roles(name, splits)

    def folder(self, name: str, data: Path) -> Path:
        return data / (self.shared_folder or name)

    def script(self, name: str) -> str:
        owner = self.shared_folder if self.shared_script else name
        return f"data_scripts/{owner}.py".replace("-", "_")

    def _frames(self, name: str, data: Path, split: str, parts: list[Layout]) -> Frames:
        root, found = self.folder(name, data), []
        for layout in parts:
            images = []
            try:
                frames = images = _images(root, layout.images)
                for step in layout.steps:
                    if not (frames := list(step(root, frames))):
                        raise Missing(f"{root} holds none of its frames")
            except Missing as missing:
                error = InputError if images and not layout.optional else NotDownloaded
                raise error(
                    f"{name}/{split} is missing: {missing}. Run `{data_command(self.script(name))}`"
                    f", or set PODA_NB_DATA to the folder that holds {root.name}/."
                ) from None
            found += frames
        return found


def locate(root: Path, pattern: str) -> Path:
    """Archives may wrap their contents in a few folders, even one of the same name."""
    for wrapping in ("", "*/", "*/*/", "*/*/*/"):
        matches = root.glob(wrapping + pattern) if pattern else root.parent.glob(root.name)
        if found := [path for path in matches if "__MACOSX" not in path.parts]:
            if len(found) > 1:
                raise InputError(f"{found[0]} and {found[1]} are the same part. Keep one.")
            path = found[0]
            while (path / path.name).is_dir():
                path /= path.name
            return path
    raise Missing(f"there is no {root / pattern}")


def _locate_frames(root: Path, pattern: str) -> tuple[Path, str]:
    """The folder before a pattern's last `*`, and the text after it."""
    folder, _, ending = pattern.rpartition("*")
    return locate(root, folder.rstrip("/")), ending


def _images(root: Path, pattern: str) -> Frames:
    folder, ending = _locate_frames(root, pattern)
    named = ((frame_name(path, folder), path) for path in list_images(folder))
    if images := [FileFrame(n.removesuffix(ending), p) for n, p in named if n.endswith(ending)]:
        return images
    raise Missing(f"{folder} holds none of its frames")


def read_rows(path: Path) -> list[list[str]]:
    lines = read_text(path, MAX_FRAME_LIST_BYTES).splitlines()
    return [line.split() for line in lines if line.strip()]


def annotated(frame: FileFrame, annotation: Annotation) -> FileFrame:
    return replace(frame, annotations=(*frame.annotations, annotation))


def chosen(stems: Iterable[str], frames: Frames, listing: object) -> Iterator[FileFrame]:
    """The frames with these stems. One that is absent stays in, for the check to name."""
    by_stem = {frame.image.stem: frame for frame in frames}
    model = frames[0].image
    for stem in stems:
        flaw = Flaw(f"{listing} lists {stem!r}, whose image is missing.")
        yield by_stem.get(stem) or FileFrame(stem, model.parent / (stem + model.suffix), (flaw,))


def named(stems: list[str], root: Path, frames: Frames) -> Iterator[FileFrame]:
    return chosen(stems, frames, "The split")


def listed_in(file: str, root: Path, frames: Frames) -> Iterator[FileFrame]:
    """The frames named in a text file, one to a line."""
    path = locate(root, file)
    return chosen(sorted({row[0].removesuffix(".png") for row in read_rows(path)}), frames, path)


def label_files(
    pattern: str, read: Callable[[Path], Annotation], root: Path, frames: Frames
) -> Iterable[FileFrame]:
    """One label file for each frame."""
    folder, ending = _locate_frames(root, pattern)
    paths = [folder / (frame.name + ending) for frame in frames]
    if not any(path.is_file() for path in paths):
        raise Missing(f"there is no {paths[0]}, nor any like it")
    return map(annotated, frames, map(read, paths))


def drawn(
    path: Path, drawings: Mapping[str, Drawing], boxes: Callable[..., Boxes], frames: Frames
) -> Iterator[FileFrame]:
    """The frames that one label file draws on."""
    by_stem = {PurePosixPath(name).stem: drawings[name] for name in sorted(drawings)}
    for frame, drawing in zip(chosen(by_stem, frames, path), by_stem.values()):
        yield annotated(frame, boxes(path, drawing=drawing))


def coco_file(
    file: str, boxes: Callable[..., Boxes], root: Path, frames: Frames
) -> Iterator[FileFrame]:
    path = locate(root, file)
    return drawn(path, read_coco(path)[1], boxes, frames)


def class_indices(classes: tuple[str, ...], others: Mapping[str, str | None]) -> ClassIndices:
    """`others` gives a class's other names, and None for objects that are left out."""
    indices: dict[str, int | None] = {name: index for index, name in enumerate(classes)}
    return indices | {name: indices[same] if same else None for name, same in others.items()}
