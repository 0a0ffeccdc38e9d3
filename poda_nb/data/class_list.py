"""Class lists, as spreadsheets, labelling tools and people save them."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from poda_nb.data.legend import MAX_CLASSES, UNLABELLED_NAMES, Legend, colour_name, folded, tidy
from poda_nb.data.sample import IGNORE
from poda_nb.errors import InputError, printable
from poda_nb.outputs import FORMULA_START

MAX_CLASS_LIST_BYTES = 1_000_000
MAX_FRAME_LIST_BYTES = 200_000_000
_FILE_NAMES = (
    r"(_?classes|class_dict|labelmap)\.csv|(_?classes|class_names|labels|labelmap)\.txt"
    r"|.+\.(names|labels)"
)
_HEADINGS = {
    **dict.fromkeys(("id", "classid", "labelid", "index", "pixelvalue"), "id"),
    **dict.fromkeys(("name", "class", "classname", "label"), "name"),
    **dict.fromkeys(("color", "colour"), "color"),
    **{channel: channel for channel in "rgb"},
}
_COLOUR = r"#[0-9a-fA-F]{6}"


@dataclass(frozen=True)
class ClassRow:
    where: str = field(compare=False)
    id: int | None
    name: str
    colour: int | None


def is_class_list(path: Path) -> bool:
    return re.fullmatch(_FILE_NAMES, path.name.lower()) is not None


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file.")
        if path.stat().st_size > limit:
            raise InputError(f"{path}: such a file may have {limit:,} bytes.")
        return path.read_bytes()
    except OSError as failure:
        raise InputError(f"{path} cannot be read: {failure.strerror}.") from None


def read_text(path: Path, limit: int = MAX_CLASS_LIST_BYTES) -> str:
    """With every kind of line ending as a newline."""
    content = io.BytesIO(read_bytes(path, limit))
    with suppress(UnicodeDecodeError):
        if "\0" not in (text := io.TextIOWrapper(content, "utf-8-sig").read()):
            return text
    raise InputError(f'{path} is not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).')


def _table(path: Path) -> list[tuple[str, dict[str, str]]]:
    """The rows under the header, which also tells the separator. Titles may stand above it."""
    text = read_text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ([tidy(cell) for cell in row] for row in reader)
        for row in rows:
            header = [_HEADINGS.get(re.sub(r"[\W_]", "", cell.lower()), "") for cell in row]
            if "name" not in header or not ({"id", "color"} & {*header} or {*"rgb"} <= {*header}):
                continue
            if any(header.count(heading) > 1 for heading in _HEADINGS.values()):
                raise InputError(f"{path}, line {reader.line_num}: two columns mean the same.")
            table = []
            for cells in rows:
                where = f"{path}, line {reader.line_num}"
                if any(cells[len(header) :]):
                    raise InputError(f"{where}: more cells than headings. Put names in quotes.")
                if any(cells) and cells != row and not cells[0].startswith("# "):
                    table.append((where, dict(zip(header, cells))))
            return table
    raise InputError(f"{path} needs the header `id,name` or `id,name,color`.")


def _row(where: str, cells: Mapping[str, str]) -> ClassRow:
    number, name, colour = cells.get("id"), cells.get("name", ""), cells.get("color", "")
    if not colour and all(channel in cells for channel in "rgb"):
        if not all(re.fullmatch(r"\d{1,3}", cells[c]) and int(cells[c]) < 256 for c in "rgb"):
            raise InputError(f"{where}: r, g and b must be whole numbers from 0 to 255.")
        colour = bytes(int(cells[channel]) for channel in "rgb").hex()
    # "1.000" could be one or a thousand.
    whole = re.fullmatch(r"([+-]?\d{1,9})([.,]00?)?", number or "")
    if not whole and (number is not None or not colour):
        raise InputError(f"{where}: the id {number or ''!r} is not a plain whole number.")
    if not name or printable(name) != name:
        raise InputError(f"{where}: class {number or colour} needs a printable name; got {name!r}.")
    if colour and not re.fullmatch(_COLOUR, "#" + colour.removeprefix("#")):
        raise InputError(f"{where}: the colour {colour!r} is not of the form #rrggbb.")
    packed = int(colour[-6:], 16) if colour else None
    return ClassRow(where, int(whole[1]) if whole else None, name, packed)


def _value(key: object) -> dict[str, str]:
    """A mask's value as YAML states it: an id, a colour or `transparent`."""
    text = "-1" if key == "transparent" else str(key)
    return {"color" if text.startswith("#") else "id": text}


def class_rows(stated: Sequence[str] | Mapping[Any, str], where: str) -> list[ClassRow]:
    """From names in order of id, or from each value's name."""
    pairs = stated.items() if isinstance(stated, Mapping) else enumerate(stated)
    return [_row(where, _value(key) | {"name": tidy(name)}) for key, name in pairs]


def _lines(path: Path) -> list[tuple[str, dict[str, str]]]:
    """One name to a line, from id 0. CVAT adds a colour, as in `road:128,64,128::`."""
    # LabelMe's __ignore__ stands before id 0.
    lines = enumerate(map(tidy, read_text(path).rstrip().splitlines()), 1)
    kept = [(n, line) for n, line in lines if not line.startswith("# ") and line != "__ignore__"]
    if kept and all(re.match(r"\d+\W+\w", line) for _, line in kept):
        raise InputError(f"{path} has numbers before its names. Use a classes.csv with `id,name`.")
    table = []
    for index, (number, line) in enumerate(kept):
        cvat = re.fullmatch(r"(?P<name>[^:]+):((?P<r>\d+),(?P<g>\d+),(?P<b>\d+))?:.*:.*", line)
        cells = {k: v for k, v in cvat.groupdict().items() if v} if cvat else {"name": line}
        table.append((f"{path}, line {number}", cells | {"id": str(index)}))
    return table


def read_class_rows(path: Path) -> list[ClassRow]:
    try:
        table = _table(path) if path.suffix.lower() in (".csv", ".tsv") else _lines(path)
    except csv.Error as failure:
        raise InputError(f"{path} is not a CSV table: {failure}.") from None
    if not table:
        raise InputError(f"{path} lists no classes.")
    for _, cells in table:
        # Our own CSV files put a quote before a name that a spreadsheet would run.
        if (name := cells.get("name", "")).startswith("'") and re.match(FORMULA_START, name[1:]):
            cells["name"] = name[1:]
    return [_row(*entry) for entry in table]


def legend_of(rows: Sequence[ClassRow], ignore: Sequence[str] = ()) -> Legend:
    """Classes in order of id. Rows that share a name are one class.

    `ignore` holds ids, colours and names that are neither trained on nor scored.
    """
    values = [text for text in ignore if re.fullmatch(rf"-?\d+|{_COLOUR}|transparent", text)]
    voids = class_rows(dict.fromkeys(values, "void"), "ignore")
    void_ids, void_colours = {r.id for r in voids} - {None}, {r.colour for r in voids} - {None}
    names = {folded(text) for text in ignore if text not in values}
    if strangers := names - {folded(row.name) for row in rows}:
        raise InputError(f"`ignore` has {min(strangers)!r}, which is no id, colour or class.")
    indices: dict[str, int] = {}
    by_id: dict[int, int] = {}
    by_colour: dict[int, int] = {}
    for row in (*sorted(rows, key=lambda row: row.id or 0), *voids):
        unwanted = folded(row.name) in UNLABELLED_NAMES or folded(row.name) in names
        if unwanted or row.id in void_ids or row.colour in void_colours:
            index = IGNORE
            names.add(folded(row.name))
        else:
            index = indices.setdefault(row.name, len(indices))
        if row.id is not None and by_id.setdefault(row.id, index) != index:
            raise InputError(f"{row.where}: another class already has the id {row.id}.")
        if row.colour is not None and by_colour.setdefault(row.colour, index) != index:
            raise InputError(
                f"{row.where}: another class has the colour {colour_name(row.colour)}."
            )
    if len(indices) > MAX_CLASSES:
        raise InputError(
            f"{rows[0].where}: {len(indices):,} classes; the limit is {MAX_CLASSES:,}."
        )
    return Legend(tuple(indices), by_id, by_colour, tuple(sorted(names)))
