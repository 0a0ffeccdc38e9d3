"""A method, task, backbone or data set owns its name: no code outside its own file compares it."""

import ast
from pathlib import Path

import pytest

import poda_nb
from poda_nb.config import fields
from poda_nb.config.profiles import PROFILES
from poda_nb.data.catalogue import DATASETS, open_dataset
from poda_nb.methods import CONTROL, METHODS, SOURCE_ONLY
from poda_nb.models.backbones import BACKBONES
from poda_nb.tasks import TASKS

PACKAGE = Path(poda_nb.__file__).parent
TREES = {
    file.relative_to(PACKAGE).as_posix(): ast.parse(file.read_text("utf-8"))
    for file in PACKAGE.rglob("*.py")
}
# Every gain is taken against these two, so a report picks out their rows.
ALLOWED = dict.fromkeys((SOURCE_ONLY.name, CONTROL.name), "report/")
# These also name conditions, which is what a grid looks up in its data set's `targets`.
ALLOWED |= dict.fromkeys(("dark-zurich", "foggy-cityscapes", "colored-mnist"), "experiments/grids/")


def compared(tree):
    """Every text that is compared or matched, alone or in a literal collection."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Compare):
            sides = [node.left, *node.comparators]
        elif isinstance(node, ast.MatchValue):
            sides = [node.value]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", "") in ("isin", "eq", "ne"):
            sides = node.args
        else:
            continue
        items = (item for side in sides for item in getattr(side, "elts", [side]))
        yield from (item.value for item in items if isinstance(item, ast.Constant))


def own_file(name, room):
    """The one that holds the name and adds to the registry; for a data set, its opener's."""
    if name in DATASETS:
        module = DATASETS[name].partition(":")[0].removeprefix("poda_nb.").replace(".", "/")
        return next(file for file in (f"{module}.py", f"{module}/__init__.py") if file in TREES)
    sources = {file: ast.unparse(tree) for file, tree in TREES.items() if file.startswith(room)}
    (file,) = (file for file, text in sources.items() if repr(name) in text and "S.add(" in text)
    return file


def test_the_search_finds_each_way_of_comparing():
    code = "a == 'one' or b not in ('two', c) or d.isin(['three']) or e('no')\n"
    code += "match f:\n  case 'four': pass"
    assert set(compared(ast.parse(code))) == {"one", "two", "three", "four"}


@pytest.mark.parametrize(
    ("names", "room"),
    [(METHODS, "methods/"), (TASKS, "tasks/"), (BACKBONES, "models/backbones/"), (DATASETS, "")],
    ids=["methods", "tasks", "backbones", "data sets"],
)
def test_only_its_own_file_compares_a_name(names, room):
    found = [
        (file, name)
        for file, tree in TREES.items()
        for name in set(compared(tree)) & set(names)
        if file != own_file(name, room) and not file.startswith(ALLOWED.get(name, ()))
    ]
    assert found == []


def test_every_profile_can_be_chosen():
    assert set(fields.PROFILES) == set(PROFILES)


def test_every_data_set_opens_under_its_own_name():
    assert tuple(open_dataset(name).name for name in DATASETS) == tuple(DATASETS)
