"""Running Otter's checks on what a submission defined. This part runs in its kernel."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict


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
