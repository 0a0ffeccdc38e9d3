"""A registry owns the names of one kind of thing: methods, tasks or backbones."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib import import_module
from pkgutil import iter_modules
from typing import Protocol

from poda_nb.errors import unknown


class Named(Protocol):
    @property
    def name(self) -> str: ...


class Registry[Item: Named](Mapping[str, Item]):
    """Every file of `package` is imported on first use, and adds what it defines."""

    def __init__(self, kind: str, package: str) -> None:
        self._kind, self._package = kind, package
        self._added: dict[str, Item] = {}

    def add(self, item: Item) -> Item:
        if self._added.setdefault(item.name, item) is not item:
            raise ValueError(f"There is already a {self._kind} named {item.name!r}.")
        return item

    @cached_property
    def _items(self) -> dict[str, Item]:
        for module in iter_modules(import_module(self._package).__path__):
            import_module(f"{self._package}.{module.name}")
        return self._added

    def __getitem__(self, name: object) -> Item:
        if not isinstance(name, str) or name not in self._items:
            raise unknown(self._kind, name, self)
        return self._items[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self._items

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._items))

    def __len__(self) -> int:
        return len(self._items)
