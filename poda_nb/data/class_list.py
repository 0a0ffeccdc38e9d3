"""Reading `classes.csv` as spreadsheets and people save it."""

import csv
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from poda_nb.data.legend import Legend, colour_name
from poda_nb.data.sample import IGNORE
from poda_nb.errors import InputError, printable

MAX_CLASS_LIST_BYTES = 1_000_000
UNLABELLED_NAMES = ("void", "ignore", "ignored", "unlabelled", "unlabeled")
_HEADINGS = {
    **dict.fromkeys(("id", "classid", "labelid", "index"), "id"),
    **dict.fromkeys(("name", "class", "classname", "label"), "name"),
    **dict.fromkeys(("color", "colour"), "color"),
}


@dataclass(frozen=True)
class _Row:
    where: str
    id: int
    name: str
    colour: int | None


def _tidy(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_CLASS_LIST_BYTES:
            raise InputError(f"{path}: a class list may have {MAX_CLASS_LIST_BYTES:,} bytes.")
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8".') from None
    except OSError as failure:
        raise InputError(f"{path} cannot be read: {failure.strerror}.") from None


def _table(path: Path) -> list[tuple[str, dict[str, str]]]:
    """The rows under the header, which also tells the separator. Titles may stand above it."""
    text = _text(path)
    for separator in ",;\t|":
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = ([_tidy(cell) for cell in row] for row in reader)
        for row in rows:
            header = [_HEADINGS.get(re.sub(r"[\W_]", "", cell.lower()), "") for cell in row]
            if not {"id", "name"} <= set(header):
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


def _row(where: str, cells: dict[str, str]) -> _Row:
    number, name, colour = (cells.get(heading, "") for heading in ("id", "name", "color"))
    # "1.000" could be one or a thousand.
    if not (whole := re.fullmatch(r"([+-]?\d{1,9})([.,]00?)?", number)):
        raise InputError(f"{where}: the id {number!r} is not a plain whole number.")
    if not name or printable(name) != name:
        raise InputError(f"{where}: class {number} needs a printable name; got {name!r}.")
    if colour and not re.fullmatch(r"#?[0-9a-fA-F]{6}", colour):
        raise InputError(f"{where}: the colour {colour!r} is not of the form #rrggbb.")
    return _Row(where, int(whole[1]), name, int(colour[-6:], 16) if colour else None)


def read_class_list(path: Path) -> Legend:
    """Classes in order of id. Rows that share a name are one class."""
    try:
        rows = sorted((_row(*entry) for entry in _table(path)), key=lambda row: row.id)
    except csv.Error as failure:
        raise InputError(f"{path} is not a CSV table: {failure}.") from None
    indices: dict[str, int] = {}
    by_id: dict[int, int] = {}
    by_colour: dict[int, int] = {}
    for row in rows:
        ignored = row.name.lower() in UNLABELLED_NAMES
        index = IGNORE if ignored else indices.setdefault(row.name, len(indices))
        if by_id.setdefault(row.id, index) != index:
            raise InputError(f"{row.where}: another class already has the id {row.id}.")
        if row.colour is not None and by_colour.setdefault(row.colour, index) != index:
            raise InputError(
                f"{row.where}: another class has the colour {colour_name(row.colour)}."
            )
    if not indices:
        raise InputError(f"{path} lists no classes.")
    return Legend(tuple(indices), by_id, by_colour)
