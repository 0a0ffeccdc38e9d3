"""The folder's files, and the account of which ones were read."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from poda_nb.data.folder.description import DESCRIPTION_FILES, ambiguity
from poda_nb.data.images import composed, is_picture, is_stray, list_files, why_unreadable
from poda_nb.errors import InputError

LABEL_FORMATS = "COCO JSON, Pascal VOC, YOLO, PNG masks or a folder for each class"
LABEL_SUFFIXES = (
    *(".xml", ".json", ".jsonl", ".ndjson", ".geojson", ".txt", ".csv", ".tsv", ".xlsx"),
    *(".npy", ".npz", ".mat", ".nii", ".nrrd", ".h5", ".parquet", ".tfrecord", ".record"),
)
# Documents, and the parts of COCO and VOC that serve other tasks.
_NOT_NEEDED = re.compile(
    r"(^|/)(readme|licen[cs]e|copying|citation|changelog|requirements|notes)[^/]*\.(txt|json)$"
    r"|(^|/)(captions|person_keypoints|image_info)_[^/]*\.json$"
    r"|(^|/)(ImageSets|SegmentationObject\w*|SegmentationClassNpy|\w*Visualization)/",
    re.IGNORECASE,
)
# What `predict` writes.
MASKS, OVERLAYS = "masks", "overlays"
LEGEND, CLASS_LIST, TABLE = "legend.png", "classes.csv", "predictions.csv"
# What marks each tool's own export.
_EXPORTS = {
    "LabelMe": rb'"shapes"\s*:\s*\[|<polygon>\s*(<username>|<pt>)',
    "CVAT XML": rb"<annotations>",
    "Label Studio": rb'"from_name"|"(rectangle|polygon|brush)labels"',
    "VGG Image Annotator": rb"shape_attributes|_via_",
    "Supervisely": rb'"classTitle"|"projectType"',
    "Labelbox": rb'"data_row"|"DataRow ID"',
    "Datumaro": rb'"dm_format_version"',
    "CreateML": rb'"coordinates"\s*:\s*\{',
    "BDD100K or Scalabel": rb'"(box2d|poly2d)"',
    "Cityscapes polygon": rb'"imgHeight"',
    "COCO panoptic": rb'"segments_info"',
    "Open Images": rb"ImageID,.*LabelName",
    "TensorFlow CSV": rb"filename,.*xmin",
    "multi-label CSV": rb"\Afilename,",
    "KITTI": rb"\A[A-Za-z_]+( -?[\d.]+){14}\s",
    "DOTA": rb"\Aimagesource:|\A(-?[\d.]+ ){8}[A-Za-z]",
}
_STANDARDS = {
    "COCO": rb'"(image_id|file_name|categories)"\s*:|"images"\s*:\s*\[',
    "VOC": rb"<annotation[\s>]",
}
_GLANCE_BYTES = 2**16
_MOST_NAMED = 10
_BY_SKIP = "as `skip` says"


def format_of(path: Path) -> str | None:
    """COCO, VOC or a tool's name, from a glance at both ends of a label file."""
    if path.suffix.lower() in (".tfrecord", ".record"):
        return "TFRecord"
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an overlong name)
        return None
    try:
        with path.open("rb") as file:
            text = file.read(_GLANCE_BYTES)
            file.seek(max(len(text), path.stat().st_size - _GLANCE_BYTES))
            text = (text + file.read()).replace(b"\0", b"")  # UTF-16 has a zero in each letter
    except OSError as failure:
        raise InputError(f"{path} cannot be read: {failure.strerror}.") from None
    if not text and path.suffix.lower() == ".json":
        return "COCO"  # a failed export, whose reader will say that it is not valid
    marks = _EXPORTS | _STANDARDS
    return next((name for name, mark in marks.items() if re.search(mark, text)), None)


def is_export(path: Path) -> bool:
    return path.suffix.lower() in LABEL_SUFFIXES and format_of(path) in (*_EXPORTS, "TFRecord")


def holds_only_results(folder: Path, to_come: Collection[str] = ()) -> bool:
    """Whether `predict` wrote all that is in it, or will have. No data set reads such a folder."""
    names = {path.name for path in folder.glob("*")} | {*to_come}
    names = {name for name in names if not is_stray(name)}
    return names <= {MASKS, OVERLAYS, LEGEND, CLASS_LIST, TABLE} and bool(names & {OVERLAYS, TABLE})


def some(names: Sequence[object], most: int = 1) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + more


class Files:
    """Lists the folder once. `close` refuses every image or label that nobody took."""

    def __init__(self, root: Path, skip: Sequence[str] = ()) -> None:
        self.root, self._skip = root, list(skip)
        self._read: set[Path] = set()
        self._reasons: dict[Path, str] = {}
        self._below: dict[Path, list[Path]] = defaultdict(list)
        self._entries: dict[Path, dict[Path, None]] = defaultdict(dict)
        patterns = (os.path.normpath(composed(text).replace("\\", "/")) for text in skip)
        self._skipped = re.compile("|".join(re.escape(p).replace(r"\*", ".*") for p in patterns))
        for path in list_files(root, passing=self._passes_over):
            entry = path
            while entry != root:
                folder = entry.parent
                self._below[folder].append(path)
                self._entries[folder][entry] = None
                entry = folder

    def _passes_over(self, path: Path) -> bool:
        if self._skip and self._skipped.fullmatch(composed(self.name(path))):
            self._reasons[path] = _BY_SKIP
        elif holds_only_results(path):
            self._reasons[path] = "as the output of `predict`"
        return path in self._reasons

    def name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.root)).as_posix()

    def path(self, name: str) -> Path:
        return Path(os.path.normpath(self.root / name))

    def is_skipped(self, path: Path) -> bool:
        return self._reasons.get(path) == _BY_SKIP

    def below(self, folder: Path) -> list[Path]:
        if folder not in self._below and not folder.is_relative_to(self.root):
            self._below[folder] = list_files(folder)
        return self._below.get(folder, [])

    def folders(self, folder: Path) -> list[Path]:
        return [entry for entry in self._entries.get(folder, ()) if entry in self._entries]

    def loose(self, folder: Path) -> list[Path]:
        return [entry for entry in self._entries.get(folder, ()) if entry not in self._entries]

    def matching(self, pattern: str, suffixes: Collection[str]) -> dict[str, list[Path]]:
        """The files that a pattern covers, by the name of their frame."""
        folder = self.folder_of(pattern)
        start, _, end = composed(Path(pattern).name if "*" in pattern else "*").partition("*")
        wanted = re.compile(f"{re.escape(start)}(.+){re.escape(end)}", re.IGNORECASE | re.DOTALL)
        has_suffix = end.lower().endswith(tuple(suffixes))
        named = defaultdict(list)
        for path in self.below(folder):
            found = wanted.fullmatch(composed(path.name if has_suffix else path.stem))
            if found and path.suffix.lower() in suffixes:
                between = path.parts[len(folder.parts) : -1]
                named[composed("/".join([*between, found[1]]))].append(path)
        return dict(named)

    def folder_of(self, pattern: str) -> Path:
        return self.path(pattern).parent if "*" in pattern else self.path(pattern)

    def take(self, paths: Iterable[Path]) -> None:
        self._read.update(paths)

    def excuse(self, paths: Iterable[Path], reason: str) -> None:
        """Unless another split takes them, these files get a note in place of a refusal."""
        self._reasons |= dict.fromkeys(paths, reason)

    def is_needed(self, path: Path) -> bool:
        return not _NOT_NEEDED.search(self.name(path))

    def close(self, layout: dict[str, object]) -> list[str]:
        """The notes on what was left out. `layout` shows the user what was understood."""
        lost = []
        for path in self.below(self.root):
            if path in self._read or path in self._reasons:
                continue
            describes = path.name in ("data.yaml", *DESCRIPTION_FILES)
            is_label = describes or path.suffix.lower() in LABEL_SUFFIXES
            if not self.is_needed(path):
                self._reasons[path] = "as not needed for these tasks"
            elif is_label or is_picture(path) or why_unreadable(path):
                lost.append(path)
            else:
                self._reasons[path] = "as neither images nor labels"
        if lost:
            raise self._refusal(lost, layout)
        by_reason = defaultdict(list)
        for path, reason in self._reasons.items():
            if path not in self._read:
                by_reason[reason].append(self.name(path))
        return [f"Left out {why}: {some(sorted(names), 3)}." for why, names in by_reason.items()]

    def skipping(self, paths: Sequence[Path]) -> dict[str, list[str]]:
        """The lines that leave `paths` out, with one pattern for a folder's many files."""
        lost, groups = set(paths), defaultdict(list)
        for path in paths:
            groups[path.parent, path.suffix].append(self.name(path))
        kept = {(p.parent, p.suffix) for p in self.below(self.root) if p not in lost}
        mixed = {(above, suffix) for folder, suffix in kept for above in (folder, *folder.parents)}
        names = list(self._skip)
        for (folder, suffix), group in groups.items():
            whole = len(group) > 1 and (folder, suffix) not in mixed
            names += [self.name(folder / f"*{suffix}")] if whole else group
        return {"skip": names}

    def _refusal(self, lost: list[Path], layout: dict[str, object]) -> InputError:
        one_of_each = {(path.parent, path.suffix): path for path in reversed(lost)}.values()
        for path in one_of_each:
            if is_export(path):
                return ambiguity(
                    f"{path} is a {format_of(path)} export, which is not read. Export the labels "
                    f"as {LABEL_FORMATS}. Or leave it out.",
                    self.skipping([other for other in lost if other.suffix == path.suffix]),
                )
        for path in one_of_each:
            if not is_picture(path) and (problem := why_unreadable(path)):
                alike = [other for other in lost if other.suffix == path.suffix]
                return ambiguity(f"{problem} Or leave it out.", self.skipping(alike))
        formats = f"Labels are read from {LABEL_FORMATS}. " * (not all(map(is_picture, lost)))
        return ambiguity(
            f"No split of {self.root} reads {some(list(map(self.name, lost)), _MOST_NAMED)}. "
            f"{formats}"
            "Leave out what is not needed, or correct the layout that was understood.",
            self.skipping(lost),
            layout,
        )
