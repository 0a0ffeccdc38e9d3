"""Copied to a `sitecustomize.py`, this makes PyTorch report a processor that has only AVX2.

Python imports that file as it starts, so it reaches worker processes and kernels too. It waits for
PyTorch to be imported, since a process that does not need PyTorch must not pay for it.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

_AFTER_AVX2 = ("avx512", "avx10", "avx_", "amx")


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        real = module.get_capabilities

        def get_capabilities() -> dict[str, object]:
            hidden = {name: False for name in real() if name.startswith(_AFTER_AVX2)}
            return {**real(), **hidden}

        vars(module)["get_capabilities"] = get_capabilities


class _Finder:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch.cpu" else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, _Finder())
