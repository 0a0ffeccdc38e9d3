"""The data script of a pinned set: copy what the user has, download the rest, and verify it all."""

import argparse
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pooch

from poda_nb.data.catalogue import opener_of
from poda_nb.data.check import for_each_split
from poda_nb.data.published import Missing, locate
from poda_nb.data.published.pinned import Part, Pinned
from poda_nb.data.published.unpack import count_frames, download_files, unpack
from poda_nb.errors import InputError
from poda_nb.locations import data_folder


@contextmanager
def _scratch(root: Path) -> Iterator[Path]:
    """Beside the data, since the system's temporary folder may be too small for an archive."""
    root.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=root.parent, prefix=".") as folder:
        yield Path(folder)


def _copy_part(part: Part, source: Path, target: Path, checked: bool) -> list[str]:
    """Copies what `target` lacks. Gives the names that were left because they differ."""
    wanted = [name for name in part.lacking(target) if (source / name).exists()]
    refused = set(part.lacking(source)) if checked and wanted else set()
    target.mkdir(parents=True, exist_ok=True)
    for name in (name for name in wanted if name not in refused):
        if (source / name).is_dir():
            shutil.copytree(source / name, target / name, dirs_exist_ok=True)
        else:
            shutil.copyfile(source / name, target / name)
    return [f"{part.folder}/{name}" for name in wanted if name in refused]


def _copy_parts(parts: Sequence[Part], source: Path, root: Path, checked: bool) -> list[str]:
    """From a folder or an archive, of which only the files that the splits use are kept."""
    if not source.is_dir():
        with _scratch(root) as scratch:
            unpack(source, scratch)
            return _copy_parts(parts, scratch, root, checked)
    found = []
    for part in parts:
        with suppress(Missing):  # one download may hold the images, and another the labels
            found.append((part, locate(source, part.found_at)))
    if not found:
        raise Missing(" or ".join(part.found_at for part in parts))
    return [name for p, folder in found for name in _copy_part(p, folder, root / p.folder, checked)]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _take(pinned: Pinned, source: Path, root: Path, checked: bool) -> None:
    print(f"Copying from {source} into {root}", flush=True)
    try:
        refused = _copy_parts(pinned.parts, source, root, checked)
    except Missing as wanted:
        raise InputError(f"{source} holds no folder named {wanted}.") from None
    if refused:
        raise InputError(
            f"In {source}, the checksum is wrong for {_some(refused)}, so that was not copied. "
            "Run this again with no archive or folder to download it. If your copy is whole but "
            "was saved in another way, add --unchecked; the book's records do not hold for it."
        )


def _download_archive(pinned: Pinned, url: str, root: Path) -> None:
    with _scratch(root) as scratch:
        try:
            # GitHub does not keep an archive's bytes the same, so its contents are checked instead.
            archive = pooch.retrieve(url, None, "download.zip", scratch, progressbar=True)
            refused = _copy_parts(pinned.parts, Path(archive), root, checked=True)
        except (OSError, ValueError) as failure:
            raise InputError(f"{url} could not be downloaded: {failure}") from failure
    if refused:
        raise InputError(f"In {url}, the checksum is wrong for {_some(refused)}.")


def _download(pinned: Pinned, mirror: str | None, root: Path, checked: bool) -> None:
    pooch.get_logger().setLevel("WARNING")
    lacking = [(part, part.lacking(root / part.folder, checked)) for part in pinned.parts]
    if not any(names for _, names in lacking):
        return
    if pinned.archive_url:
        _download_archive(pinned, mirror or pinned.archive_url, root)
    else:
        for part, names in lacking:
            url = f"{mirror.rstrip('/')}/{part.folder}/" if mirror else part.url
            download_files(url, {name: part.checksums[name] for name in names}, root / part.folder)
    # Copying into a folder does not remove images that have no place in it.
    wrong = [f"{p.folder}/{n}" for p in pinned.parts for n in p.lacking(root / p.folder, checked)]
    if wrong:
        raise InputError(
            f"In {root}, the checksum is still wrong for {_some(wrong)}. Move that away, and run "
            "this again."
        )


def obtain(name: str) -> None:
    """Run a data script."""
    pinned = opener_of(name)
    assert isinstance(pinned, Pinned)
    about = f"{name}: {pinned.credit}.\nTerms: {pinned.terms}\nThis takes {pinned.download}."
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("sources", nargs="*", type=Path, help="archives or folders to copy from")
    parser.add_argument("--data", type=Path, default=data_folder(), help="the data folder")
    mirrored = "the zip file" if pinned.archive_url else f"the folder {name}/"
    parser.add_argument("--url", help=f"a mirror of {mirrored}")
    parser.add_argument(
        "--unchecked", action="store_true", help="keep files whose checksums differ"
    )
    options = parser.parse_args()
    root, checked = pinned.folder(name, options.data), not options.unchecked
    print(about)
    try:
        for source in options.sources:
            _take(pinned, source, root, checked)
        _download(pinned, options.url, root, checked)
        counts = for_each_split(pinned(name, options.data), count_frames)
    except (InputError, OSError) as error:
        raise SystemExit(str(error)) from None
    for split, count in counts.items():
        print(f"{split}: {count}")
    print(f"Verified every file in {root}." if checked else "The checksums were not compared.")
