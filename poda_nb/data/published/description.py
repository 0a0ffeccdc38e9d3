"""How a published data set is described, and how a description becomes splits."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from poda_nb.data.frames import FileFrame
from poda_nb.data.images import frame_name, list_images
from poda_nb.data.sample import Colour
from poda_nb.data.split import Dataset, Labels, ListedOnUse, NotDownloaded, Split
from poda_nb.errors import InputError
from poda_nb.locations import data_command

# Takes the data set's folder and the frames so far, and annotates them or chooses among them.
Step = Callable[[Path, list[FileFrame]], Iterable[FileFrame]]


class Missing(InputError):
    """A whole folder or label file is not there."""


def locate(root: Path, pattern: str) -> Path:
    """Archives may wrap their contents in a folder or two, so those levels are searched too."""
    for wrapping in ("", "*/", "*/*/"):
        matches = root.glob(wrapping + pattern) if pattern else root.parent.glob(root.name)
        if found := [path for path in matches if "__MACOSX" not in path.parts]:
            if len(found) > 1:
                raise InputError(f"{found[0]} and {found[1]} are the same part. Keep one.")
            return found[0]
    raise Missing(f"there is no {root / pattern}")


def locate_frames(root: Path, pattern: str) -> tuple[Path, str]:
    """The folder before a pattern's `*`, which stands for a frame's name, and the text after."""
    folder, _, ending = pattern.rpartition("*")
    return locate(root, folder.rstrip("/")), ending


@dataclass(frozen=True)
class Layout:
    """One split."""

    images: str  # a pattern without the file's suffix
    count: int | None  # frames in a whole download, where known
    labels: tuple[Labels, ...] = ()
    steps: tuple[Step, ...] = ()
    optional: bool = False  # its labels may be absent though its images are there


@dataclass(frozen=True)
class Published:
    name: str
    credit: str
    terms: str
    download: str  # what to get, and where
    classes: tuple[str, ...]
    layouts: Mapping[str, Layout]
    targets: Mapping[str, str] = field(default_factory=dict)
    target_tune: str | None = None
    source_train: str = "train"
    source_test: str = "val"
    colours: tuple[Colour, ...] | None = None
    shared_folder: str | None = None  # another set's folder, whose labels this one uses
    simulated: bool = False

    @property
    def script(self) -> str:
        return f"data_scripts/{self.name.replace('-', '_')}.py"

    def folder(self, data: Path) -> Path:
        return data / (self.shared_folder or self.name)

    def open(self, data: Path) -> Dataset:
        splits = {
            name: Split(
                name,
                self.classes,
                ListedOnUse(partial(self._frames, self.folder(data), name)),
                self.simulated,
                layout.labels,
                layout.count,
            )
            for name, layout in self.layouts.items()
        }
        roles = self.targets, self.target_tune, self.source_train, self.source_test
        return Dataset(self.name, splits, *roles, self.colours)

    def _frames(self, root: Path, split: str) -> list[FileFrame]:
        layout, images = self.layouts[split], []
        try:
            folder, ending = locate_frames(root, layout.images)
            named = ((frame_name(path, folder), path) for path in list_images(folder))
            images = [FileFrame(n.removesuffix(ending), p) for n, p in named if n.endswith(ending)]
            frames = images
            for step in layout.steps if images else ():
                frames = list(step(root, frames))
            if not frames:
                raise Missing(f"{folder} holds none of its frames")
        except Missing as missing:
            error = InputError if images and not layout.optional else NotDownloaded
            raise error(
                f"{self.name}/{split} is missing: {missing}. Run `{data_command(self.script)}`, "
                f"or set PODA_NB_DATA to the folder that holds {root.name}/."
            ) from None
        return frames
