"""Imports point one way between the rooms."""

import re
from pathlib import Path

import poda_nb

PACKAGE = Path(poda_nb.__file__).parent
# Each may import those before it. `guard` asks `data` what a data set reads, and guards the files
# that `models` writes.
ROOMS = [
    "config",
    "data",
    "guard",
    "models",
    "styles",
    "warp",
    "tasks",
    "methods",
    "engine",
    "inference",
    "experiments",
    "report",
    "tools",
    "cli",
]


def imported_by(room):
    """Each file of the room, with the rooms that it imports."""
    for file in [*(PACKAGE / room).rglob("*.py"), *PACKAGE.glob(f"{room}.py")]:
        yield file, set(re.findall(r"(?:from|import) poda_nb\.(\w+)", file.read_text("utf-8")))


def test_every_room_has_a_place():
    assert {file.parent.name for file in PACKAGE.glob("*/__init__.py")} == set(ROOMS) - {"guard"}


def test_imports_point_one_way():
    for level, room in enumerate(ROOMS):
        for file, imported in imported_by(room):
            assert not imported & set(ROOMS[level + 1 :]), file


def test_neither_papers_idea_needs_the_others():
    assert [file for file, imported in imported_by("warp") if "styles" in imported] == []
