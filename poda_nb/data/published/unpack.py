"""What every data script does: unpack the archives, fetch any split lists, and count the frames."""

import argparse
import tarfile
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import pooch

from poda_nb.data.catalogue import opener_of
from poda_nb.data.check import for_each_split
from poda_nb.data.frames import FileFrame
from poda_nb.data.published import Published
from poda_nb.data.split import BadFiles, Split
from poda_nb.errors import InputError
from poda_nb.locations import data_folder
from poda_nb.progress import progress


def download_files(base_url: str, checksums: Mapping[str, str], folder: Path) -> None:
    """Fetch what is missing or damaged. A file appears only once it is whole and correct."""
    pooch.get_logger().setLevel("WARNING")
    remote = pooch.Pooch(folder, base_url, dict(checksums), retry_if_failed=2)
    for name in progress(checksums, "Downloading"):
        try:
            remote.fetch(name)
        except (OSError, ValueError) as failure:
            raise InputError(
                f"{name} could not be downloaded: {failure}\n"
                "Finished files are kept. Run the command again to go on."
            ) from failure


def unpack(archive: Path, folder: Path) -> None:
    """Nothing lands outside `folder`: zipfile strips such paths and tarfile's filter refuses."""
    try:
        if archive.suffix.lower() == ".zip":
            with zipfile.ZipFile(archive) as zipped:
                zipped.extractall(folder)
        else:
            with tarfile.open(archive) as tarred:
                tarred.extractall(folder, filter="data")
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, tarfile.TarError) as e:
        raise InputError(
            f"{archive} cannot be unpacked: {e}\nIf it is whole but is not a zip or tar file, "
            f"unpack it into {folder} yourself and run this again without it."
        ) from None


def count_frames(split: Split) -> str:
    """Looks only for the files. `poda-nb data check` decodes them."""
    frames = [frame for frame in split.frames if isinstance(frame, FileFrame)]
    missing = (path for frame in frames for path in frame.files if not path.is_file())
    problems = [f"{path}: there is no such file." for path in missing]
    if split.whole_count not in (None, len(split)):
        problems.append(f"{split.name} has {len(split):,} frames, not {split.whole_count:,}.")
    if problems:
        raise BadFiles(problems)
    return f"{len(split):,} frames"


def prepare(name: str) -> None:
    """Run a data script."""
    published = opener_of(name)
    assert isinstance(published, Published)
    about = f"{name}: {published.credit}.\nTerms: {published.terms}\nGet {published.download}."
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("archives", nargs="*", type=Path, help="with none, only count the frames")
    parser.add_argument("--data", type=Path, default=data_folder(), help="the data folder")
    if published.lists:
        parser.add_argument("--url", default=published.lists_url, help="a mirror of its lists")
    options = parser.parse_args()
    folder = published.folder(name, options.data)
    print(about)
    try:
        for archive in options.archives:
            print(f"Unpacking {archive} into {folder}", flush=True)
            unpack(archive, folder)
        if not folder.is_dir():
            raise InputError(f"There is no {folder}. Give this script the archives' paths.")
        if published.lists:
            download_files(options.url.rstrip("/") + "/", published.lists, folder)
        dataset = published(name, options.data)
        counts = for_each_split(dataset, count_frames)
    except InputError as error:
        raise SystemExit(str(error)) from None
    for split in dataset.splits:
        print(f"{split}: {counts.get(split, 'not downloaded')}")
    print(f"`poda-nb data check {name}` decodes every file.")
