"""What the checks call, in a student's notebook and in grading alike. It holds no answer."""

import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from inspect import signature
from types import FrameType
from typing import Any

import numpy as np

from poda_nb.experiments.prompts import PROMPTS
from poda_nb.tools.coursework.stand_ins import STAND_INS

# The package's own versions of what the assignments ask for.
_READY_MADE = (
    "poda_nb.data.weather",
    "poda_nb.report",
    "poda_nb.styles",
    "poda_nb.tasks.scores",
    "poda_nb.warp",
)
BOOK_PROMPTS = tuple(prompt.lower() for prompt in PROMPTS.values())


@contextmanager
def _watched_by(watch: Callable[..., object] | None) -> Iterator[None]:
    earlier = sys.getprofile()
    sys.setprofile(watch)
    try:
        yield
    finally:
        sys.setprofile(earlier)


def own(function: Callable[..., Any] | None) -> Callable[..., Any]:
    """A student's function, made to fail if it is blank or leaves the work to the package."""

    def call(*arguments: Any, **options: Any) -> Any:
        if not callable(function):
            raise AssertionError("The function is missing. Run the cell that defines it.")
        borrowed = []

        # Watching the calls finds them under any name, and through any helper.
        def watch(frame: FrameType, event: str, _: object) -> None:
            module = str(frame.f_globals.get("__name__"))
            if event == "call" and module.startswith(_READY_MADE):
                borrowed.append(f"{module}.{frame.f_code.co_qualname}")

        with _watched_by(watch):
            result = function(*arguments, **options)
        if borrowed:
            raise AssertionError(f"This calls {borrowed[0]}. Write that step yourself.")
        if result is None or result is ...:
            raise AssertionError("The function returns nothing yet.")
        return result

    return call


def close(found: Any, wanted: Any, tolerance: float = 1e-4) -> bool:
    """Whether two numbers, arrays or tensors have one shape and nearly the same values."""
    first, second = (
        np.asarray(each.detach() if hasattr(each, "detach") else each, dtype=float)
        for each in (found, wanted)
    )
    return first.shape == second.shape and np.allclose(first, second, rtol=0, atol=tolerance)


@contextmanager
def clean_state() -> Iterator[None]:
    """PyTorch's switches as a new kernel has them. Afterwards they are as they were before."""

    def switch(gradients: bool = True, dtype: Any = None) -> tuple[Any, ...]:
        if not (torch := sys.modules.get("torch")):
            return ()
        earlier = torch.is_grad_enabled(), torch.get_default_dtype()
        torch.set_grad_enabled(gradients)
        torch.set_default_dtype(dtype or torch.float32)
        return earlier

    earlier = switch()
    try:
        yield
    finally:
        switch(*earlier)


@contextmanager
def _standing_in(names: Collection[str], namespace: dict[str, Any]) -> Iterator[None]:
    theirs = {name: namespace[name] for name in names if name in namespace}

    def call(name: str, /, *arguments: Any, **options: Any) -> Any:
        with _watched_by(None):  # a stand-in may call the package
            return STAND_INS[name](theirs.get(name), *arguments, **options)

    namespace.update({name: partial(call, name) for name in names})
    try:
        yield
    finally:
        for name in names:
            del namespace[name]
        namespace.update(theirs)


def run_check(
    check: Callable[..., None], namespace: dict[str, Any], earlier: Collection[str] = ()
) -> None:
    """Run `check` on the answers that its parameters name, and raise its failure, if any.

    Stand-ins take the place of the `earlier` answers, so a slip in one of those neither fails this
    answer nor words its hint. An answer that works only with the student's own ones passes too.
    """

    def attempt() -> Exception | None:
        try:
            with clean_state():
                check(*map(namespace.get, signature(check).parameters))
        except Exception as failure:
            return failure
        except SystemExit:
            return AssertionError("The function exits Python. Return its result instead.")
        return None

    with _standing_in(earlier, namespace):
        failure = attempt()
    if failure and earlier:
        with_theirs = attempt()
        # A stand-in may not fit the student's calls. Its error then says less than their hint.
        misfit = isinstance(failure, TypeError) and isinstance(with_theirs, AssertionError)
        if misfit or not with_theirs:
            failure = with_theirs
    if failure:
        raise failure
