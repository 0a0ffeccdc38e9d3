"""Deciding the folder's classes, and refusing labels that cannot be what was meant."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

from poda_nb.data.class_list import ClassRow, class_rows, is_class_list, legend_of, read_class_rows
from poda_nb.data.folder.description import Description, ambiguity
from poda_nb.data.folder.files import Files, is_export, some
from poda_nb.data.folder.pairing import Entries, all_entries, boxes_of
from poda_nb.data.legend import MAX_MASK_CLASSES, UNLABELLED_IDS, Legend, colour_name, folded, tidy
from poda_nb.data.masks import TRANSPARENT, Values, greys, interpret, values_used
from poda_nb.data.sample import IGNORE
from poda_nb.errors import InputError
from poda_nb.progress import progress

VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat"),
    *("chair", "cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant"),
    *("sheep", "sofa", "train", "tvmonitor"),
)
# Values this far apart were chosen to be seen, so 255 may be one more shade.
_SHADE_GAP = 16
MaskValues = Mapping[str, Sequence[Values]]  # of each split's sound masks


def listed_rows(files: Files, description: Description) -> list[ClassRow] | None:
    """The classes that `dataset.yaml` or a class list states."""
    lists = [p for p in files.below(files.root) if is_class_list(p) and not is_export(p)]
    stated = description.classes
    files.excuse(lists, "as another class list is used")
    if isinstance(stated, list | dict):
        return class_rows(stated, f"The class list of {files.root}")
    if stated:
        lists = [files.path(stated)]
    lists = [path for path in lists if files.name(path).lower() == "classes.csv"] or lists
    files.take(lists)
    tables = [read_class_rows(path) for path in lists]
    for path, rows in zip(lists, tables):
        if rows != tables[0]:
            choices = ({"classes": files.name(one)} for one in (lists[0], path))
            raise ambiguity(f"{lists[0]} and {path} list different classes.", *choices)
    return next(iter(tables), None)


def _survey_masks(splits: Entries) -> MaskValues:
    """A mask that cannot be read becomes its frame's problem."""
    found = defaultdict(list)
    masked = [(name, e, e.mask) for name, entries in splits.items() for e in entries if e.mask]
    for name, entry, mask in progress(masked, "Finding classes"):
        try:
            values = values_used(mask)  # first, so that a failure adds no split
            found[name].append(values)
        except InputError as problem:
            entry.problems.append(str(problem))
    return found


def _palettes_differ(masks: Iterable[Values]) -> bool:
    pairs = {pair for mask in masks for pair in zip(mask.ids or (), mask.colours or ())}
    return len(pairs) > len({index for index, _ in pairs})


def _ids_and_colours(masks: Iterable[Values], by_colour: bool) -> tuple[set[int], set[int]]:
    ids: set[int] = set()
    colours: set[int] = set()
    for mask in masks:
        if mask.ids and not (mask.colours and by_colour):
            ids.update(mask.ids)
        else:
            colours.update(mask.colours or ())
    if (shades := greys(list(colours))) is not None:
        return ids.union(shades), set()
    return ids, colours - {TRANSPARENT}


def _rows_from_masks(
    masks: Sequence[Values], boxed: set[str], description: Description, where: str
) -> list[ClassRow]:
    """One class for each id, or each colour, that the masks use."""
    by_colour = description.palettes == "colours" or (
        description.palettes is None and _palettes_differ(masks)
    )
    ids, colours = _ids_and_colours(masks, by_colour)
    named = {value: f"class {value}" for value in sorted(ids - {*UNLABELLED_IDS})}
    stated = named | {colour_name(colour): colour_name(colour) for colour in sorted(colours)}
    if ids and colours:
        raise ambiguity(f"{where} mixes index and colour masks. Name both.", {"classes": stated})
    if boxed:
        in_voc = {index for index, name in enumerate(VOC_CLASSES) if name in boxed}
        if not colours and boxed <= {*VOC_CLASSES} and named.keys() <= {0, *in_voc}:
            return class_rows(dict(enumerate(VOC_CLASSES)) | {255: "void"}, where)
        raise ambiguity(
            f"The boxes in {where} are of {some(sorted(boxed), 10)}, and nothing says which values "
            "of the masks those are. Put the right names in the lines below.",
            {"classes": stated},
        )
    shades = sorted({*named, 255})
    spread = named and min(high - low for low, high in pairwise(shades)) >= _SHADE_GAP
    if 255 in ids and spread and "255" not in description.ignore:
        choices: list[dict[str, object]] = [
            {"classes": named | {255: "class 255"}},
            {"ignore": 255},
        ]
        raise ambiguity(
            f"The masks in {where} hold only {', '.join(map(str, named))} and 255, and 255 may be "
            "a class or unlabelled.",
            *choices[: len(named)],
        )
    return class_rows(stated, where)


def _merged(lists: Sequence[Sequence[str]]) -> list[str]:
    """Spellings that differ in case or spacing are one class, unless one list has both."""
    counts = (Counter(map(folded, set(map(tidy, names)))) for names in lists)
    apart = {key for count in counts for key in count if count[key] > 1}
    first: dict[str, str] = {}
    for name in (tidy(name) for names in lists for name in names):
        first.setdefault(name if folded(name) in apart else folded(name), name)
    return list(first.values())


def _rows_from_names(
    splits: Entries, categories: Sequence[Sequence[str]], where: str
) -> list[ClassRow]:
    drawings = [entry.drawing for entry in all_entries(splits) if entry.drawing]
    if numbers := {int(box.name) for d in drawings if d.relative for box in d.boxes}:
        if all(drawing.relative or not drawing.boxes for drawing in drawings):
            return class_rows({number: f"class {number}" for number in numbers}, where)
        raise ambiguity(f"{where} has named and numbered boxes.", {"classes": ["FIRST", "SECOND"]})
    typed = dict.fromkeys(box.name for drawing in drawings for box in drawing.boxes)
    folders = [[e.class_name for e in entries if e.class_name] for entries in splits.values()]
    names = _merged([*categories, *folders, *([name] for name in typed)])
    rows = class_rows(names if categories else sorted(names), where)
    return [replace(row, id=None) for row in rows]  # `ignore: 0` must not mean the first name


def _check_masks(legend: Legend, masks: MaskValues, is_voc: bool, where: str) -> None:
    occurring: set[int | None] = set()
    unclaimed: set[int] = set()
    for split, of_split in masks.items():
        meanings = {pair for mask in of_split for pair in interpret(mask, legend)}
        if all(index == IGNORE for _, index in meanings):
            raise InputError(
                f"The masks of {split!r} in {where} have no labelled pixel: they hold only "
                f"{some(sorted(name for name, _ in meanings), 5)}. Export them again, or give that "
                "value to a class in the class list."
            )
        occurring.update(index for _, index in meanings)
        unclaimed.update(v for v in UNLABELLED_IDS if (str(v), IGNORE) in meanings)
    unclaimed -= legend.by_id.keys()
    if is_voc and len(occurring - {IGNORE}) > 1:
        unclaimed.discard(255)  # VOC draws it around every object
    absent = [index for index in range(len(legend.classes)) if index not in occurring]
    # With a value outside the list, the check of that mask gives the better message.
    if absent and unclaimed and None not in occurring:
        value = max(unclaimed)
        shown = "transparent" if value == TRANSPARENT else value
        ids = {key: legend.classes[index] for key, index in legend.by_id.items() if index != IGNORE}
        raise ambiguity(
            f"No mask in {where} has {some([legend.classes[i] for i in absent], 5)}, while some "
            f"pixels are {shown}. That may be a class, or mean unlabelled.",
            {"classes": ids | {shown: legend.classes[absent[-1]]}},
            {"ignore": shown},
        )
    if len(legend.classes) == 1 and None not in occurring:
        raise ambiguity(
            f"The masks in {where} have the one class {legend.classes[0]!r}, so any model would "
            "score 100. The background needs a class too.",
            {"classes": {0: "background", 255: "object"}},
        )


def decide_legend(
    rows: list[ClassRow] | None,
    splits: Entries,
    categories: Sequence[Sequence[str]],
    description: Description,
    where: str,
) -> Legend:
    by_split = _survey_masks(splits)
    masks = [mask for of_split in by_split.values() for mask in of_split]
    if rows is None and masks:
        boxed = {folded(box.name) for box in boxes_of(all_entries(splits))}
        rows = _rows_from_masks(masks, boxed, description, where)
    elif rows is None:
        rows = _rows_from_names(splits, categories, where)
    legend = replace(legend_of(rows, description.ignore), palettes=description.palettes)
    if not masks:
        return legend
    if len(legend.classes) > MAX_MASK_CLASSES:
        raise InputError(
            f"{where} has {len(legend.classes):,} classes; masks may have {MAX_MASK_CLASSES}."
        )
    if legend.palettes is None and _palettes_differ(masks):
        legend = replace(legend, palettes="colours")
        if any(index is None for mask in masks for _, index in interpret(mask, legend)):
            colours = sorted(_ids_and_colours(masks, True)[1])
            raise ambiguity(
                f"The masks in {where} give one index different colours, and the class list lacks "
                "some of them. Say that the indices count, or name the colours.",
                {"palettes": "indices"},
                {"classes": {colour_name(colour): "NAME" for colour in colours[:20]}},
            )
    paths = (entry.mask for entry in all_entries(splits) if entry.mask)
    is_voc = all(path.parent.name.startswith("SegmentationClass") for path in paths)
    _check_masks(legend, by_split, is_voc, where)
    return legend
