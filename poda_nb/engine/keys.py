"""Keys: one hash of all that decides a stage, which is its settings, parents, data and code."""

import dis
import hashlib
import json
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from poda_nb.errors import InputError

# Raise it when any model's or score's numbers change. Every record is then out of date. A method,
# a task, a backbone and a data set each have a version of their own.
ENGINE_VERSION = 1

_PACKAGE = Path(__file__).parents[1]
_LIBRARIES = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
_PLAIN = (type(None), int, float, complex, str, bytes, range, Path, torch.dtype, torch.device)


def digest(content: Any) -> str:
    text = json.dumps(content, sort_keys=True, default=fingerprint)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Key:
    stage: str
    settings: Mapping[str, Any]
    parents: Sequence["Key"] = ()
    data: Mapping[str, Any] = field(default_factory=dict)
    code: Sequence[Any] = ()

    @cached_property
    def hash(self) -> str:
        parents = [parent.hash for parent in self.parents]
        return digest([self.stage, self.settings, parents, self.data, self.code])


def _source_hash(*parts: str) -> str:
    files = sorted(file for part in parts for file in _PACKAGE.glob(part))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()


# Read on import, so that they describe the code that is running and not a later edit of it.
_ROOMS = ("config", "data", "models", "styles", "warp", "tasks", "engine")
_SHARED = ("seeding.py", "distributed.py", "methods/method.py", "methods/night_aug.py")
ENGINE_CODE = _source_hash(*(f"{room}/**/*.py" for room in _ROOMS), *_SHARED, "methods/context.py")
METHODS_CODE = _source_hash("methods/**/*.py")
SCORING_CODE = _source_hash("experiments/scoring.py", "experiments/probes.py")


def fingerprint(value: object) -> str:
    """A hash of a value as it is in memory, be it a notebook's function or a whole network.

    A function counts with its code, its defaults and everything that it refers to, so editing a
    helper or a constant changes the hash. Installed libraries are known by name and version.
    """
    known: dict[int, tuple[object, str]] = {}  # holds each object, so that no id is used twice

    def visit(item: object) -> str:
        if isinstance(item, _PLAIN):
            return repr(item)
        if id(item) not in known:
            known[id(item)] = item, "a cycle"
            parts = [visit(part) for part in _parts(item)]
            parts = sorted(parts) if isinstance(item, set | frozenset) else parts
            known[id(item)] = item, hashlib.sha256(repr(parts).encode()).hexdigest()
        return known[id(item)][1]

    try:
        return visit(value)
    except RecursionError:
        raise InputError(
            "Your method or module refers to objects that are nested too deeply to be hashed. "
            "Let it refer only to the values that it needs."
        ) from None


def _is_editable(module: str | None) -> bool:
    """Whether it is the user's own code or one of our methods. Our other files are hashed."""
    name = module or ""
    if name.partition(".")[0] == "poda_nb":
        return name.startswith("poda_nb.methods")
    file = getattr(sys.modules.get(name), "__file__", None)
    if name == "__main__" or name not in sys.modules:
        return True
    return bool(file) and not str(file).startswith(_LIBRARIES)


def _named(module: str | None, name: str) -> list[object]:
    library = (module or "").partition(".")[0]
    version = getattr(sys.modules.get(library), "__version__", "")
    return [module, name, str(version)]


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _referred_to(function: FunctionType) -> Iterator[object]:
    """The globals that it reads, and the source of the user's modules that it imports."""
    for step in _instructions(function.__code__):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME") and step.argval in function.__globals__:
            yield function.__globals__[step.argval]
        elif step.opname == "IMPORT_NAME" and step.argval:
            found = find_spec(step.argval.partition(".")[0]) if step.argval != "__main__" else None
            if found and found.has_location and not str(found.origin).startswith(_LIBRARIES):
                folders = [Path(folder) for folder in found.submodule_search_locations or ()]
                files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
                yield [file.read_bytes() for file in files or [Path(str(found.origin))]]


def _parts(item: Any) -> Sequence[object]:
    """What an object is made of."""
    if isinstance(item, Tensor):
        flat = item.detach().cpu().flatten().contiguous().clone().view(torch.uint8)
        return [item.dtype, *item.shape, hashlib.sha256(flat.numpy().data).hexdigest()]
    if isinstance(item, np.ndarray) and not item.dtype.hasobject:
        return [str(item.dtype), *item.shape, hashlib.sha256(item.tobytes()).hexdigest()]
    if isinstance(item, dict):
        return [part for pair in item.items() for part in pair]
    if isinstance(item, list | tuple | set | frozenset):
        return list(item)
    if isinstance(item, CodeType):
        return [item.co_code, item.co_consts, item.co_names, item.co_varnames]
    if isinstance(item, FunctionType):
        own = [item.__code__, item.__defaults__, item.__kwdefaults__]
        own += [cell.cell_contents for cell in item.__closure__ or ()]
        home = item.__globals__.get("__name__")
        return own + ([*_referred_to(item)] if _is_editable(home) else _named(home, item.__name__))
    if isinstance(item, ModuleType):
        own = [(n, v) for n, v in vars(item).items() if not n.startswith("__")]
        return own if _is_editable(item.__name__) else _named(item.__name__, "")
    if isinstance(item, type):
        if not _is_editable(item.__module__) or issubclass(item, BaseModel):
            return _named(item.__module__, item.__qualname__)
        members = vars(item).items()
        return [*item.__bases__, *(m for m in members if callable(m[1]) or m[0][:2] != "__")]
    if hasattr(item, "__wrapped__"):  # a static method, or a function behind a cache
        return [item.__wrapped__]
    if isinstance(item, MethodType):
        return [item.__func__, item.__self__]
    if isinstance(item, property):
        return [item.fget]
    try:
        reduced = item.__reduce_ex__(4)
    except (TypeError, RuntimeError):  # an open file or a lock, say
        return [type(item)]
    if isinstance(reduced, str):
        return [type(item), reduced]
    return [type(item), *(list(part) if isinstance(part, Iterator) else part for part in reduced)]
