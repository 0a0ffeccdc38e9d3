"""The steps that layouts are made of. `partial` binds all but the last two parameters."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from poda_nb.data.boxes import Boxes, ClassIndices, Drawing, read_bdd, read_coco
from poda_nb.data.frames import Annotation, FileFrame, Flaw, ImageClass
from poda_nb.data.published.description import Missing, locate, locate_frames
from poda_nb.errors import InputError

Frames = list[FileFrame]


def _annotated(frame: FileFrame, annotation: Annotation) -> FileFrame:
    return replace(frame, annotations=(*frame.annotations, annotation))


def label_files(
    pattern: str, read: Callable[[Path], Annotation], root: Path, frames: Frames
) -> Iterable[FileFrame]:
    """One label file for each frame."""
    folder, ending = locate_frames(root, pattern)
    paths = [folder / (frame.name + ending) for frame in frames]
    if paths and not any(path.is_file() for path in paths):
        raise Missing(f"there is no {paths[0]}, nor any like it")
    return map(_annotated, frames, map(read, paths))


def for_every_frame(annotation: Annotation, root: Path, frames: Frames) -> Iterator[FileFrame]:
    return (_annotated(frame, annotation) for frame in frames)


def without(names: Collection[str], root: Path, frames: Frames) -> Iterator[FileFrame]:
    return (frame for frame in frames if frame.name not in names)


def _choose(names: Iterable[str], frames: Frames, listing: object) -> Iterator[FileFrame]:
    """The frames with these stems. One that is absent stays in, for the check to name."""
    by_stem = {frame.image.stem: frame for frame in frames}
    model = frames[0].image
    for name in names:
        flaw = Flaw(f"{listing} lists {name!r}, whose image is missing.")
        yield by_stem.get(name) or FileFrame(name, model.parent / (name + model.suffix), (flaw,))


def named(names: Iterable[str], root: Path, frames: Frames) -> Iterator[FileFrame]:
    return _choose(names, frames, "The split")


def _rows(path: Path) -> list[list[str]]:
    try:
        return [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]
    except (OSError, UnicodeDecodeError) as failure:
        raise InputError(f"{path} cannot be read: {failure}.") from None


def listed_in(file: str, root: Path, frames: Frames) -> Iterator[FileFrame]:
    """The frames named in a text file, one to a line."""
    path = locate(root, file)
    return _choose(sorted({row[0].removesuffix(".png") for row in _rows(path)}), frames, path)


def cub_half(training: bool, root: Path, frames: Frames) -> Iterator[FileFrame]:
    """CUB numbers its images in one file, and flags the numbers for training in another."""
    listing = locate(root, "images.txt")
    flags = _rows(locate(root, "train_test_split.txt"))
    numbers = {row[0] for row in flags if row[-1] == str(int(training))}
    stems = (PurePosixPath(row[-1]).stem for row in _rows(listing) if row[0] in numbers)
    return _choose(stems, frames, listing)


def numbered_folders(count: int, root: Path, frames: Frames) -> Iterator[FileFrame]:
    """The class is the number that begins the folder's name, as in `001.Black_footed_Albatross`."""
    for frame in frames:
        number = frame.image.parent.name.partition(".")[0]
        if number.isdecimal() and 1 <= int(number) <= count:
            yield _annotated(frame, ImageClass(int(number) - 1))
        else:
            yield _annotated(frame, Flaw(f"{frame.image.parent}: label outside the class list."))


def _drawn(
    path: Path, drawings: Mapping[str, Drawing], boxes: Callable[..., Boxes], frames: Frames
) -> Iterator[FileFrame]:
    by_stem = {PurePosixPath(name).stem: drawings[name] for name in sorted(drawings)}
    for frame, drawing in zip(_choose(by_stem, frames, path), by_stem.values()):
        yield _annotated(frame, boxes(path, drawing=drawing))


def coco_file(
    file: str, boxes: Callable[..., Boxes], root: Path, frames: Frames
) -> Iterator[FileFrame]:
    path = locate(root, file)
    return _drawn(path, read_coco(path)[1], boxes, frames)


def bdd_file(
    file: str,
    attributes: Mapping[str, str],
    boxes: Callable[..., Boxes],
    root: Path,
    frames: Frames,
) -> Iterator[FileFrame]:
    """The frames that have these attributes."""
    path = locate(root, file)
    drawings = read_bdd(path, lambda found: attributes.items() <= found.items())
    return _drawn(path, drawings, boxes, frames)


def class_indices(classes: tuple[str, ...], others: Mapping[str, str | None]) -> ClassIndices:
    """`others` gives a class's other names, and None for objects that are left out."""
    indices: dict[str, int | None] = {name: index for index, name in enumerate(classes)}
    return indices | {name: indices[same] if same else None for name, same in others.items()}
