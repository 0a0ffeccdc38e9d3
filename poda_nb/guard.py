"""The guard on every command's outputs: they harm no input, and appear together or not at all.

A command claims its outputs before it starts work, and writes drafts of them in hidden folders
beside them. The system releases the claim if the command is killed, and the next claim clears
what was left.
"""

import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from poda_nb.data.catalogue import DATASETS
from poda_nb.data.class_list import is_class_list
from poda_nb.data.folder.description import DESCRIPTION_FILES, role
from poda_nb.data.folder.files import (
    LABEL_SUFFIXES,
    LEGEND,
    MASKS,
    OVERLAYS,
    format_of,
    holds_only_results,
)
from poda_nb.data.folder.layouts import is_image_folder, is_label_folder
from poda_nb.data.folder.ultralytics import is_data_yaml
from poda_nb.data.images import is_picture, is_stray, list_files
from poda_nb.errors import InputError, printable
from poda_nb.locations import book_folder, data_folder
from poda_nb.outputs import Taken, check_output, draft_of, move_into_place, write_errors

Inputs = Iterable[str | Path | None]
Drafts = Callable[[Path], Path]  # from an output to where it is written meanwhile

_OTHER_DATA_SUFFIXES = (".yaml", ".yml", ".pkl")  # descriptions, and the authors' styles
_BOOK_FILES = (
    *("book/**/*", "coursework/*.py", "notebooks/*.py", "results/measured/*.csv"),
    *("results/published/*.csv", "_config.yml", "_toc.yml"),
)


def _tree(path: Path) -> list[Path]:
    """`path` and all that is in it, each folder after its contents."""
    if path.is_symlink() or not path.is_dir():
        return [path] if os.path.lexists(path) else []
    return [*(inner for entry in path.iterdir() for inner in _tree(entry)), path]


def _identity(path: Path) -> tuple[int, int] | None:
    """The same for every name of a file, be it a link or another spelling."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _book_files() -> list[Path]:
    files = [path for pattern in _BOOK_FILES for path in book_folder().glob(pattern)]
    return files + [path.with_suffix(".ipynb") for path in files if path.suffix == ".py"]


def _refuse(output: Path, reason: str) -> InputError:
    return InputError(printable(f"{output} {reason}. Write the output somewhere else."))


def _is_data(path: Path) -> bool:
    return is_picture(path) or path.suffix.lower() in (*LABEL_SUFFIXES, *_OTHER_DATA_SUFFIXES)


def _read_from(source: Path) -> list[Path]:
    """A folder's other files, such as a model that was saved in it, are not inputs."""
    if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        return [source]
    with suppress(InputError):  # its reader reports a folder that cannot be listed
        return list(filter(_is_data, list_files(source)))
    return []


def _entries(folder: Path) -> list[Path]:
    with suppress(OSError):
        return [path for path in folder.iterdir() if not is_stray(path.name)]
    return []


def _is_description(path: Path) -> bool:
    with suppress(InputError):  # a YAML file that cannot be read is another program's
        return path.name in DESCRIPTION_FILES or is_data_yaml(path)
    return False


def _has_pictures(folder: Path, depth: int = 2) -> bool:
    """Earlier results do not count."""
    inside = [path for path in _entries(folder) if path.name not in (MASKS, OVERLAYS, LEGEND)]
    deeper = (_has_pictures(path, depth - 1) for path in inside if depth)
    return any(map(is_picture, inside)) or any(deeper)


def _is_label(path: Path, frames: Collection[str]) -> bool:
    if path.suffix.lower() == ".json":
        return format_of(path) == "COCO"
    if path.suffix.lower() in (".xml", ".txt"):
        return path.stem in frames
    return is_label_folder(path.name)


def _are_class_folders(entries: list[Path]) -> bool:
    """Several folders that all hold loose pictures, with no code beside them."""
    folders = [p for p in entries if p.name not in (MASKS, OVERLAYS) and _entries(p)]
    has_code = any(path.suffix in (".py", ".ipynb") for path in entries)
    return len(folders) > 1 and not has_code and all(_has_pictures(f, depth=0) for f in folders)


def _would_read(entry: Path, is_file: bool, in_results: bool) -> bool:
    """Whether the folder above `entry` is a data set or a split of one, and would take it in.

    A home or project folder may hold images/ or train/ too, so its other folders stay free.
    """
    is_part = is_image_folder(entry.name) or is_label_folder(entry.name)
    if in_results and not is_part:
        return False
    inside = _entries(entry.parent)
    if any(map(_is_description, inside)):
        return True
    if not (is_file or is_part or role(entry.name)):
        return False
    splits = {path.name.lower() for path in inside if role(path.name) and _has_pictures(path)}
    if "train" in splits or {"train"} < set(map(role, splits)):
        return True
    if (is_file or is_part) and _are_class_folders(inside):
        return True
    has_images = any(is_image_folder(path.name) and _has_pictures(path) for path in inside)
    if has_images and (is_label_folder(entry.name) or is_class_list(entry)):
        return True
    frames = {path.stem for path in inside if is_picture(path) and path.name != LEGEND}
    return bool(has_images or frames) and any(_is_label(path, frames) for path in inside)


def _steps_up(place: Path) -> list[Path]:
    """`place` and the folders above it, as far as a data set that holds them would see it."""
    steps = list(takewhile(lambda step: not is_stray(step.name), [place, *place.parents][:-1]))
    # Earlier results repeat the folders of their inputs, which may look like a data set.
    earlier = (
        index
        for index, step in enumerate(steps)
        if step.name in (MASKS, OVERLAYS) and step.with_name(LEGEND).exists()
    )
    return steps[max(earlier, default=0) :]


def _protect_data_sets(outputs: Collection[Path], given: list[Path]) -> None:
    downloads = {data_folder().resolve() / name for name in DATASETS}
    folders = {path.resolve() for path in given if os.path.isdir(path)}  # noqa: PTH112
    # One picture stands for all those in its folder. Each is followed as named, and through links.
    samples = {(path.parent, is_picture(path) or path.name): path for path in outputs}.values()
    places = {Path(os.path.abspath(path)): path for path in samples}  # noqa: PTH100
    places |= {path.parent.resolve() / path.name: path for path in samples}
    to_come = defaultdict(set)
    for entry in (entry for place in places for entry in (place, *place.parents)):
        to_come[entry.parent].add(entry.name)
    would_read = cache(_would_read)
    is_results = cache(lambda folder: holds_only_results(folder, to_come[folder]))

    for place, output in places.items():
        in_results = False
        for entry in _steps_up(place):
            root, is_data = entry.parent, _is_data(place)
            in_results = in_results or is_results(root)
            if root in downloads or (
                is_data and (root in folders or would_read(entry, entry == place, in_results))
            ):
                raise _refuse(output, f"would be read as part of the data set in {root}")


def protect_inputs(outputs: Collection[Path], inputs: Inputs) -> None:
    """Refuse an output that is an input or the book's own, or that a data set would read."""
    for path in outputs:
        check_output(path, overwrite=True)
    given = [Path(path).expanduser() for path in inputs if path]
    existing = {_identity(path): path for path in outputs if os.path.isfile(path)}  # noqa: PTH113
    for path in (file for source in given for file in _read_from(source)) if existing else ():
        if output := existing.get(_identity(path)):
            alias = "" if output.absolute() == path.absolute() else f" ({path})"
            raise _refuse(output, f"is an input{alias}, and would be replaced")
    for path in _book_files() if existing else ():
        if output := existing.get(_identity(path)):
            raise _refuse(output, "is one of the book's own files")
    _protect_data_sets(outputs, given)


@contextmanager
def _new_parents(path: Path) -> Iterator[None]:
    """Make the folders above `path`, and remove them again if they stay empty."""
    missing = [folder for folder in path.parents if not os.path.lexists(folder)]
    try:
        with write_errors(path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()


def _stamp(path: Path) -> str:
    """Survives a move, but not an edit."""
    status = path.lstat()
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def _moving_list(output: Path) -> Path:
    return Path(f"{draft_of(output)}.moving")


def _clear_unfinished(output: Path) -> None:
    """Delete the drafts, and take back those that an interrupted command had moved into place."""
    moving = _moving_list(output)
    stamps = set(moving.read_text("ascii").split()) if moving.exists() else set()
    moved = [path for path in _tree(output) if _stamp(path) in stamps] if stamps else []
    lock = Path(f"{draft_of(output)}.lock")
    for path in moved + [path for path in _tree(lock.parent)[:-1] if path != lock]:
        with suppress(OSError):
            path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()


@contextmanager
def reserved(output: Path) -> Iterator[None]:
    """Keep other commands away from a file or folder."""
    home = draft_of(output).parent
    lock = FileLock(f"{draft_of(output)}.lock", timeout=0)
    with _new_parents(output):
        with write_errors(output):
            if home.is_symlink():
                home.unlink()
            try:
                lock.acquire()
            except Timeout:
                raise Taken(
                    f"Another command is writing {printable(str(output))}. Wait for it to end, "
                    "or choose another name."
                ) from None
        try:
            _clear_unfinished(output)
            yield
        finally:
            _clear_unfinished(output)
            shutil.rmtree(home, ignore_errors=True)
            lock.release()
            with suppress(OSError):
                home.rmdir()  # Windows and NFS keep a file for as long as it is open


def _publish(outputs: list[Path], overwrite: bool) -> None:
    drafted = [output for output in outputs if draft_of(output).exists()]
    for output in drafted if not overwrite else ():
        draft = draft_of(output)
        for path in filter(Path.is_file, _tree(draft)):
            check_output(output / path.relative_to(draft))  # another program may have made it
        # Were the command stopped between two moves, its first outputs would block its next run.
        _moving_list(output).write_text(" ".join(map(_stamp, _tree(draft))), "ascii")
    for output in drafted:
        move_into_place(draft_of(output), output)
    for output in drafted:
        _moving_list(output).unlink(missing_ok=True)


@contextmanager
def claim(
    files: Iterable[str | Path],
    inputs: Inputs = (),
    overwrite: bool = False,
    folders: Iterable[Path] = (),
) -> Iterator[Drafts]:
    """Check and reserve `files`, and put their drafts in place if the block finishes.

    Files in one of `folders` are reserved together, and others may be drafted beside them.
    """
    paths = [Path(file).expanduser() for file in files]
    protect_inputs(paths, inputs)
    # A folder may be a link to another disk, and drafts must lie on the disk that they go to.
    places = {folder: folder.resolve() if folder.is_symlink() else folder for folder in folders}

    def draft(file: Path) -> Path:
        for folder, place in places.items():
            if file.is_relative_to(folder):
                return draft_of(place) / file.relative_to(folder)
        return draft_of(file.expanduser())

    outputs = [path for path in paths if draft(path) == draft_of(path)] + [*places.values()]
    with ExitStack() as reservations:
        for output in outputs:
            reservations.enter_context(reserved(output))
        for path in paths:
            check_output(path, overwrite)
        yield draft
        with write_errors(" and ".join(map(str, outputs))):
            _publish(outputs, overwrite)
