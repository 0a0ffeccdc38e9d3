"""The guard on every command's outputs: they harm no input, and appear together or not at all.

A command claims its outputs before it starts work, and writes drafts of them in hidden folders
beside them. The system releases the claim if the command is killed, and the next claim clears
what was left.
"""

import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from filelock import FileLock, Timeout

from poda_nb.data.catalogue import DATASETS
from poda_nb.data.images import is_picture, is_stray, list_files
from poda_nb.errors import InputError, printable
from poda_nb.locations import book_folder, data_folder
from poda_nb.outputs import Taken, check_output, draft_of, move_into_place, write_errors

Inputs = Iterable[str | Path | None]
Drafts = Callable[[Path], Path]  # from an output to where it is written meanwhile

IMAGE_FOLDERS = ("images", "jpegimages")
LABEL_FOLDERS = ("labels", "masks", "annotations")
_LABEL_SUFFIXES = (".csv", ".json", ".xml", ".txt", ".yaml", ".yml", ".pkl")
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
    return is_picture(path) or path.suffix.lower() in _LABEL_SUFFIXES


def _read_from(source: Path) -> list[Path]:
    """A folder's other files, such as a model that was saved in it, are not inputs."""
    if not os.path.isdir(source):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        return [source]
    with suppress(InputError):  # its reader reports a folder that cannot be listed
        return list(filter(_is_data, list_files(source)))
    return []


def _would_read(root: Path, name: str) -> bool:
    """Whether `root` is a data set or one of its splits, which would read its entry `name`."""
    try:
        entries = {path.name.lower(): path for path in root.iterdir()}
    except OSError:
        return False
    has_images = any(entries[n].is_dir() for n in entries.keys() & IMAGE_FOLDERS)
    if name in IMAGE_FOLDERS:
        return has_images and bool(entries.keys() & LABEL_FOLDERS)
    has_splits = bool(entries.keys() & {"train", "training"})
    if name in (*LABEL_FOLDERS, "classes.csv"):
        return has_images or has_splits
    return has_splits and name in ("train", "training", "val", "valid", "test", "target")


def _protect_data_sets(outputs: Collection[Path], given: list[Path]) -> None:
    downloads = {data_folder().resolve() / name for name in DATASETS}
    folders = {path.resolve() for path in given if os.path.isdir(path)}  # noqa: PTH112
    would_read = cache(_would_read)
    # One picture stands for all those in its folder.
    for output in {(p.parent, is_picture(p) or p.name): p for p in outputs}.values():
        for path in {Path(os.path.abspath(output)), output.parent.resolve() / output.name}:  # noqa: PTH100
            for entry in takewhile(lambda part: not is_stray(part.name), [path, *path.parents]):
                root = entry.parent
                if root in downloads or (
                    _is_data(path) and (root in folders or would_read(root, entry.name.lower()))
                ):
                    raise _refuse(output, f"would be read as part of the data set in {root}")


def protect_inputs(outputs: Collection[Path], inputs: Inputs) -> None:
    """Refuse an output that is an input or the book's own, or that a data set would read."""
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
    paths = [check_output(file, overwrite=True) for file in files]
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
