"""What runs in a student's kernel: helpers for the checks, and marking. It holds no answer."""

import json
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FrameType
from typing import Any, TypedDict

import numpy as np

from poda_nb.experiments.prompts import PROMPTS

# The package's own versions of what the assignments ask for.
_READY_MADE = (
    "poda_nb.data.weather",
    "poda_nb.report",
    "poda_nb.styles",
    "poda_nb.tasks.scores",
    "poda_nb.warp",
)
BOOK_PROMPTS = tuple(prompt.lower() for prompt in PROMPTS.values())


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

        earlier = sys.getprofile()
        sys.setprofile(watch)
        try:
            result = function(*arguments, **options)
        finally:
            sys.setprofile(earlier)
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


class Result(TypedDict):
    marks: float
    hints: list[str]


def mark(checks: Mapping[str, str], namespace: dict[str, Any]) -> dict[str, Result]:
    from otter.test_files import ExceptionTestFile

    results = {}
    for question, source in checks.items():
        test = ExceptionTestFile.from_string(source)
        test.run(namespace)
        failures = [case.message for case in test.test_case_results if not case.passed]
        hints = list(dict.fromkeys(map(_hint, failures)))
        results[question] = Result(marks=round(test.score, 2), hints=hints)
    return results


def _hint(message: str) -> str:
    """Otter's first three lines quote the check, which may be a hidden one."""
    return message.split("\n", 3)[-1].removeprefix("AssertionError: ")


def save_marks(checks: Mapping[str, str], namespace: dict[str, Any], file: str) -> None:
    Path(file).write_text(json.dumps(mark(checks, namespace)), "utf-8")
