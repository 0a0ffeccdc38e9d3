"""The import graph, module by module. Imports inside functions count too."""

import ast
from graphlib import TopologicalSorter
from importlib import import_module
from inspect import isclass, isfunction
from pathlib import Path

import poda_nb

PACKAGE = Path(poda_nb.__file__).parent
MODULES = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): file
    for file in PACKAGE.rglob("*.py")
}
ROOMS = {file.parent.name for file in PACKAGE.glob("*/__init__.py")}
ENTRY_POINTS = {"poda_nb", "poda_nb.__main__"}
GUARD = "poda_nb.guard"  # it lies just above `data`, which tells it what a data set reads


def imports_in(file):
    """Each module of the package that `file` imports, and the name taken from it, if any."""
    for node in ast.walk(ast.parse(file.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from ((alias.name, "") for alias in node.names if alias.name in MODULES)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            for alias in node.names if node.module in MODULES else ():
                whole = f"{node.module}.{alias.name}"
                yield (whole, "") if whole in MODULES else (node.module, alias.name)


IMPORTS = {module: set(imports_in(file)) for module, file in MODULES.items()}
GRAPH = {module: {other for other, _ in found} for module, found in IMPORTS.items()}


def room_of(module):
    """Its room, or the module itself if it lies at the top."""
    return module.removeprefix("poda_nb.").partition(".")[0]


def test_modules_form_no_cycle():
    TopologicalSorter(GRAPH).prepare()


def test_rooms_form_no_cycle():
    rooms = {room_of(module): set() for module in MODULES}
    for module, others in GRAPH.items():
        rooms[room_of(module)] |= set(map(room_of, others)) - {room_of(module)}
    TopologicalSorter(rooms).prepare()


def test_top_level_modules_import_no_room():
    for module, others in GRAPH.items():
        if room_of(module) not in ROOMS and module not in (*ENTRY_POINTS, GUARD):
            assert not ROOMS & set(map(room_of, others)), module


def test_private_names_stay_in_their_module():
    for module, found in IMPORTS.items():
        assert not [name for _, name in found if name.startswith("_")], module


def test_every_public_name_is_where_type_checkers_are_told():
    stub = ast.parse((PACKAGE / "__init__.pyi").read_text("utf-8"))
    declared = {alias.name: f"poda_nb.{line.module}" for line in stub.body for alias in line.names}
    assert set(declared) == set(poda_nb.__all__)
    for name, module in declared.items():
        found = getattr(poda_nb, name)
        assert found is getattr(import_module(module), name)
        if isfunction(found) or isclass(found):
            assert found.__module__ == module
