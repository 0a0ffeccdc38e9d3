"""Recognising the field's standard layouts, as the splits that `dataset.yaml` would state."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from poda_nb.data.class_list import is_class_list
from poda_nb.data.folder.description import WHOLE_FOLDER, Part, Splits, ambiguity, as_lines, role
from poda_nb.data.folder.files import Files, format_of, is_export
from poda_nb.data.images import IMAGE_SUFFIXES, is_picture
from poda_nb.data.masks import looks_like_mask
from poda_nb.errors import InputError

_IMAGES = "images?|imgs?|img_dir|jpegimages"
_LABELS = (
    "labels?|masks?|annotations?|annots?|anns?|ann_dir|gt|ground_?truth|seg|segmentations?"
    "|segmentationclass(png)?|xmls?"
)
_CERTAIN_LABELS = "labels|masks|annotations|ann_dir|segmentationclass"
_HELD_OUT = r"(val|valid|validation|eval|evaluation|test|testing)[-_]?\d*"
_SPLIT_LIST = rf"(train|training|trainval|{_HELD_OUT})\.txt"
_SEPARATOR = "[-_. ]"
_TEMPLATE = {
    name: [Part(images=f"FOLDER_OF_{name.upper()}_IMAGES", masks="FOLDER_OF_THEIR_MASKS/*.png")]
    for name in ("train", "val")
}


def _is(words: str, name: str) -> bool:
    return re.fullmatch(words, name, re.IGNORECASE) is not None


def _without(words: str, folder: Path) -> str:
    """`train` for train_images/ or images_train/."""
    return re.sub(f"{_SEPARATOR}?({words})$|^({words}){_SEPARATOR}", "", folder.name.lower())


def is_image_folder(name: str) -> bool:
    return _is(_IMAGES, name)


def is_label_folder(name: str) -> bool:
    return _is(_LABELS, name)


def is_split_list(path: Path) -> bool:
    return _is(_SPLIT_LIST, path.name)


class _Undecided(Exception):
    """A part can be read in several ways. `recognise` shows each within the whole layout."""

    def __init__(self, cause: str, choices: Sequence[Part]) -> None:
        self.cause, self.choices = cause, choices


def _pictures(files: Files, folder: Path) -> list[Path]:
    return [path for path in files.below(folder) if is_picture(path)]


def _image_folder(files: Files, home: Path) -> Path | None:
    return next((f for f in files.folders(home) if _is(_IMAGES, f.name)), None)


def _label_folders(files: Files, home: Path) -> list[Path]:
    """Among class folders, one called mask/ may hold photographs of people in masks."""
    return [
        folder
        for folder in files.folders(home)
        if _is(_LABELS, folder.name)
        and (
            _is(_CERTAIN_LABELS, folder.name)
            or _image_folder(files, home)
            or all(map(looks_like_mask, _pictures(files, folder)[:1]))
        )
    ]


def _affixes(stems: Sequence[str], share: float) -> list[tuple[str, str]]:
    """The starts and ends, such as `_mask`, that more than `share` of the stems have."""
    counts: Counter[tuple[str, str]] = Counter()
    for stem in stems:
        for cut in re.finditer(_SEPARATOR, stem):
            counts.update([("", stem[cut.start() :]), (stem[: cut.end()], "")])
    common = [affix for affix, count in counts.items() if count > share * len(stems)]
    return sorted(common, key=lambda affix: len("".join(affix)))[:8]


def _pattern(files: Files, folder: Path, affix: tuple[str, str], suffix: str = "") -> str:
    return files.name(folder / f"{affix[0]}*{affix[1]}{suffix}" if any(affix) or suffix else folder)


def _mask_patterns(files: Files, images: Path, masks: Path) -> dict[str, str]:
    """The patterns under which most images meet a mask."""
    options = []
    for folder in (images, masks):
        pictures = _pictures(files, folder)
        affixes = [("", ""), *_affixes([path.stem for path in pictures], 1 / 2)]
        # In a.jpg.png, the end .jpg alone would be taken for the file's own suffix.
        affixes += [(start, end + pictures[0].suffix) for start, end in affixes if end[:1] == "."]
        patterns = (_pattern(files, folder, affix) for affix in affixes)
        options.append({p: files.matching(p, IMAGE_SUFFIXES).keys() for p in patterns})
    best = max(product(*options), key=lambda p: len(options[0][p[0]] & options[1][p[1]]))
    return dict(zip(("images", "masks"), best))


def _masks_among_images(files: Files, folder: Path) -> dict[str, str]:
    """As in p0.jpg with p0_mask.png or p0.png, or 7_sat.jpg with 7_mask.png."""
    pictures = _pictures(files, folder)
    suffixes = [("", suffix) for suffix in sorted({path.suffix.lower() for path in pictures})]
    affixes = [*_affixes([path.stem for path in pictures], 1 / 4), *suffixes]
    patterns = {_pattern(files, folder, affix): affix for affix in affixes}
    named = {p: files.matching(p, IMAGE_SUFFIXES) for p in (files.name(folder), *patterns)}
    for (masks, affix), images in product(patterns.items(), named):
        shared = sorted(named[images].keys() & named[masks].keys())
        pairs = [(named[images][name][0], named[masks][name][0]) for name in shared]
        if 2 * len(pairs) > len(named[masks]) and pairs[0][0] != pairs[0][1]:
            looks = [looks_like_mask(path) for path in pairs[0]]
            if _is(_LABELS, "".join(affix).strip("-_. ")) or looks == [False, True]:
                return {"images": images, "masks": masks}
    return {}


def _coco_files(files: Files, folders: Sequence[Path]) -> list[Path]:
    found = (p for f in dict.fromkeys(folders) for p in files.loose(f) if _is(r".*\.json", p.name))
    return [path for path in found if files.is_needed(path) and format_of(path) == "COCO"]


def _box_patterns(files: Files, images: Path, labels: Sequence[Path]) -> Iterator[str]:
    stems = {path.stem for path in _pictures(files, images)}
    for folder, suffix in product([*labels, images], (".xml", ".txt")):
        found = [
            path
            for path in files.below(folder)
            if path.suffix.lower() == suffix
            and not is_class_list(path)
            and (path.stem in stems or (folder != images and files.is_needed(path)))
            and not (folder == images and any(map(path.is_relative_to, labels)))
        ]
        if found and not all(map(is_split_list, found)) and not is_export(found[0]):
            yield _pattern(files, folder, ("", ""), suffix)


def _part(files: Files, home: Path, labels: Sequence[Path], coco: Sequence[Path]) -> Part:
    """The part in `home`. `labels` and `coco` lie outside it, and bear its split's name."""
    labels = [*_label_folders(files, home), *labels]
    others = [f for f in files.folders(home) if f not in labels and _pictures(files, f)]
    alone = labels and len(others) == 1 and not any(map(is_picture, files.loose(home)))
    images = _image_folder(files, home) or (
        others[0] if alone and labels[0].parent == home else home
    )
    found = [_mask_patterns(files, images, f) for f in labels if _pictures(files, f)]
    masks = found or [_masks_among_images(files, images)]
    own_coco = _coco_files(files, [home, images, *labels]) or coco
    boxes: list[str | None] = [*map(files.name, own_coco), *_box_patterns(files, images, labels)]
    choices = [
        Part(**{"images": files.name(images), **of_masks}, boxes=of_boxes)
        for of_masks, of_boxes in product(masks, boxes[:3] or [None])
    ]
    if len(choices) > 1:
        rivals = [one["masks"] for one in masks] if len(masks) > 1 else boxes[:3]
        cause = f"{' and '.join(map(str, rivals))} both label {images}. Which is the truth?"
        raise _Undecided(cause, choices)
    return choices[0]


def unwrapped(files: Files) -> Path:
    """Archives wrap their contents in a folder or two, such as VOCdevkit/VOC2012/."""
    folder = files.root
    while len(inside := [f for f in files.folders(folder) if _pictures(files, f)]) == 1:
        only = inside[0]
        is_leaf = not files.folders(only) and not _coco_files(files, [only])
        meaningful = role(only.name) or _is(f"{_IMAGES}|{_LABELS}", only.name)
        if is_leaf or meaningful or _label_folders(files, folder) or _coco_files(files, [folder]):
            break
        if any(map(is_picture, files.loose(folder))):
            break
        folder = only
    return folder


def _holds_splits(files: Files, folders: Sequence[Path], labelled: bool) -> bool:
    """Beside bus/ and car/, a folder train/ or test_tube/ of loose photographs is a class."""
    named = [folder for folder in folders if role(folder.name) not in (None, "target")]
    others = [f for f in folders if not role(f.name) and _pictures(files, f)]
    in_pairs = len({role(folder.name) for folder in named}) > 1 and len(others) <= len(named)
    return any(
        labelled
        or not others
        or in_pairs
        or _is(_HELD_OUT, folder.name)
        or files.folders(folder)
        or any(path.suffix.lower() in (".xml", ".json", ".txt") for path in files.loose(folder))
        for folder in named
    )


def _homes(files: Files, base: Path) -> dict[str, Path]:
    """Each split's folder. Splits lie above images/ and labels/, or inside both, or are absent."""
    images, labels = _image_folder(files, base), _label_folders(files, base)
    folders = [f for f in files.folders(base) if f not in (images, *labels)]
    names = {_without(_IMAGES, folder) for folder in folders}
    homes = {
        _without(_IMAGES, folder): folder
        for folder in folders
        if _pictures(files, folder)
        and _without(_LABELS, folder) not in names - {folder.name.lower()}
    }
    if len({folder.name.lower() for folder in folders}) < len(folders):
        return {WHOLE_FOLDER: base}  # class folders such as a/ and A/
    certain = {n: f for n, f in homes.items() if n == "target" or _image_folder(files, f)}
    if images and _holds_splits(files, files.folders(images), bool(labels)):
        return {folder.name.lower(): folder for folder in files.folders(images)} | certain
    if not images and _holds_splits(files, list(homes.values()), bool(labels)):
        return homes
    if images and (rivals := [name for name in homes if role(name) not in (None, "target")]):
        raise ambiguity(
            f"{base} has both {images.name}/ and {rivals[0]}/, so its splits are not clear.",
            as_lines(_TEMPLATE),
        )
    if images:
        return {WHOLE_FOLDER: base} | certain
    return certain if certain.keys() - {"target"} else {WHOLE_FOLDER: base}


def _named_for(name: str, paths: Sequence[Path], splits: Sequence[str]) -> list[Path]:
    """Those with the split's name in theirs, or else its role if no other split has that."""
    word = re.compile(rf"(?<![a-z]){re.escape(name)}(?![a-z0-9])")
    if exact := [path for path in paths if word.search(path.stem.lower())]:
        return [path for path in exact if path.stem.lower() == name] or exact
    sole = role(name) and [role(split) for split in splits].count(role(name)) == 1
    return [path for path in paths if sole and role(path.stem) == role(name)]


def _lists_in(files: Files, folder: Path) -> dict[str, str]:
    lists = {p.stem.lower(): files.name(p) for p in files.loose(folder) if is_split_list(p)}
    # trainval.txt is train.txt and val.txt together.
    return {
        name: path for name, path in lists.items() if name != "trainval" or "train" not in lists
    }


def _listed_splits(files: Files, base: Path, whole: Part) -> Splits:
    """One folder of images, divided by text files."""

    def divided(lists: dict[str, str], ending: str = "", **changes: Any) -> Splits:
        return {
            name + ending: [whole.model_copy(update={"frames": path, **changes})]
            for name, path in lists.items()
        }

    places = ("ImageSets/Segmentation", "ImageSets/Main", "ImageSets", "splits", ".")
    of_masks, of_boxes, *general = (_lists_in(files, base / place) for place in places)
    if whole.masks and whole.boxes and of_masks and of_boxes:
        # VOC has masks for only some of the frames that have boxes.
        return divided(of_masks) | divided(of_boxes, "-boxes", masks=None)
    ranked = [of_masks, of_boxes] if whole.masks else [of_boxes, of_masks]
    return divided(next(filter(None, [*ranked, *general]), {})) or {WHOLE_FOLDER: [whole]}


def _domains(files: Files, whole: Part) -> Splits | None:
    """DOMAIN/CLASS/image: the second level's names recur under the first's."""
    folder = files.path(whole.images)
    inside = {f: {s.name.casefold() for s in files.folders(f)} for f in files.folders(folder)}
    counts = Counter(name for names in inside.values() for name in names if not _is(_IMAGES, name))
    if max(counts.values(), default=0) < 2:
        return None
    domains = {
        f.name.lower(): [Part(images=files.name(f), class_folders=True)]
        for f in inside
        if inside[f]
    }
    if any(2 * sum(counts[name] > 1 for name in names) <= len(names) for names in inside.values()):
        classes = {WHOLE_FOLDER: [Part(images=whole.images, class_folders=True)]}
        cause = f"The folders in {folder} may be domains that hold classes, or classes."
        raise ambiguity(cause, as_lines(domains), as_lines(classes))
    return domains


def _with_class_folders(files: Files, name: str, part: Part) -> Part:
    folder = files.path(part.images)
    classes = {f: pictures for f in files.folders(folder) if (pictures := _pictures(files, f))}
    if role(name) == "target" or not classes:
        return part
    masks = {f for f, pictures in classes.items() if looks_like_mask(pictures[0])}
    photos = {len(pictures): f for f, pictures in classes.items() if f not in masks}
    for twin in (f for f in sorted(masks) if len(classes[f]) in photos):
        paired = _mask_patterns(files, photos[len(classes[twin])], twin)
        raise ambiguity(
            f"{twin} may be a class, or hold the masks of {paired['images']}.",
            as_lines({name: [Part(images=paired["images"], masks=paired["masks"])]}),
            as_lines({name: [Part(images=part.images, class_folders=True)]}),
        )
    return Part(images=part.images, class_folders=True)


def _refuse_buried_layout(files: Files, part: Part) -> None:
    """Otherwise held-out frames would be trained on, or masks be taken for photographs."""
    waiting = files.folders(files.folder_of(part.images))
    known = {files.folder_of(pattern) for pattern in (part.masks, part.boxes) if pattern}
    for folder in waiting:
        if folder not in known and _pictures(files, folder):
            if _is(f"{_HELD_OUT}|{_CERTAIN_LABELS}", folder.name):
                cause = f"{folder} lies where no standard layout has it."
                raise ambiguity(cause, as_lines(_TEMPLATE))
            waiting += files.folders(folder)


def _parts(files: Files, base: Path) -> dict[str, Part]:
    homes, shared = _homes(files, base), _label_folders(files, base)
    coco = _coco_files(files, [base, *shared])
    if homes == {WHOLE_FOLDER: base} and len({role(path.stem) for path in coco} - {None}) > 1:
        by_role = {role(path.stem): path for path in coco}
        if len(by_role) == len(coco):  # one folder of images, divided by COCO files
            images = files.name(_image_folder(files, base) or base)
            return {n: Part(images=images, boxes=files.name(p)) for n, p in by_role.items() if n}
    beside = defaultdict(list)  # such as train_masks/
    for folder in files.folders(base):
        beside[_without(_LABELS, folder)].append(folder)
    parts, undecided, names = {}, None, list(homes)
    for name, home in homes.items():
        inner = (f for top in shared for f in _named_for(name, files.folders(top), names))
        labels = [folder for folder in inner if "panoptic" not in folder.name]  # ids of objects
        labels += [folder for folder in beside[name] if folder.name.lower() != name]
        try:
            parts[name] = _part(files, home, labels, _named_for(name, coco, names))
        except _Undecided as problem:
            parts[name], undecided = problem.choices[0], undecided or (name, problem)
    if undecided:
        name, doubt = undecided
        layouts = ({n: [p] for n, p in (parts | {name: one}).items()} for one in doubt.choices)
        raise ambiguity(doubt.cause, *map(as_lines, layouts))
    return parts


def _is_split(files: Files, name: str, part: Part, known_classes: set[str]) -> bool:
    """A folder such as old/, of bare images, is not taken for a split."""
    folder = files.folder_of(part.images)
    own_classes = {inner.name.casefold() for inner in files.folders(folder)}
    in_images = _is(_IMAGES, folder.name) or _is(_IMAGES, folder.parent.name)
    labelled = part.masks or part.boxes or own_classes & known_classes
    return bool(name == WHOLE_FOLDER or role(name) or in_images or labelled)


def recognise(files: Files) -> Splits:
    if not _pictures(files, files.root):
        files.close(as_lines(_TEMPLATE))
        raise InputError(f"{files.root} holds no images ({', '.join(IMAGE_SUFFIXES)}).")
    base = unwrapped(files)
    parts = _parts(files, base)
    training = [files.folder_of(p.images) for name, p in parts.items() if role(name) == "train"]
    classes = {inner.name.casefold() for folder in training for inner in files.folders(folder)}
    parts = {name: part for name, part in parts.items() if _is_split(files, name, part, classes)}
    for part in parts.values():
        _refuse_buried_layout(files, part)
    if not any(part.masks or part.boxes for part in parts.values()):
        if list(parts) == [WHOLE_FOLDER] and (domains := _domains(files, parts[WHOLE_FOLDER])):
            return domains
        parts = {name: _with_class_folders(files, name, part) for name, part in parts.items()}
    splits = {name: [part] for name, part in parts.items()}
    if WHOLE_FOLDER in splits:
        return _listed_splits(files, base, splits.pop(WHOLE_FOLDER)[0]) | splits
    return splits
