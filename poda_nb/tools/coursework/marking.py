"""Marking a submission's answers, one question at a time. This runs in the student's kernel."""

import json
import re
import signal
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TypedDict

from poda_nb.tools.coursework.answers import Submission
from poda_nb.tools.coursework.checks import clean_state

SECONDS_PER_QUESTION = 120.0  # a right answer takes a few, most of them to import PyTorch


class Result(TypedDict):
    marks: float
    hints: list[str]


class _Overdue(BaseException):
    """Not an `Exception`, so that neither Otter nor a student's `except` takes it for a slip."""


@contextmanager
def _within(seconds: float) -> Iterator[None]:
    if not hasattr(signal, "setitimer"):  # on Windows, only the submission's own limit holds
        yield
        return

    def stop(*_: object) -> None:
        raise _Overdue

    earlier = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def mark(
    checks: Mapping[str, str], cells: Sequence[str], seconds: float = SECONDS_PER_QUESTION
) -> dict[str, Result]:
    """`checks` has each question's test file, and `cells` the submission's code."""
    submission, results = Submission(cells), {}
    for question, source in checks.items():
        try:
            with _within(seconds):
                results[question] = _result(submission, question, source)
        except _Overdue:
            hint = f"The checks were stopped after {seconds:g} s. Does a loop never end?"
            results[question] = Result(marks=0, hints=[hint])
    return results


def _result(submission: Submission, question: str, source: str) -> Result:
    from otter.test_files import ExceptionTestFile

    names = set(re.findall(r"\w+", " ".join(re.findall(r"def check\((.*)\):", source))))
    with clean_state():
        namespace = submission.namespace(question, names)
    if missing := sorted(names - namespace.keys()):
        return Result(marks=0, hints=[submission.why_missing(name) for name in missing])
    test = ExceptionTestFile.from_string(source)
    test.run(namespace)
    failures = [case.message for case in test.test_case_results if not case.passed]
    return Result(marks=round(test.score, 2), hints=list(dict.fromkeys(map(_hint, failures))))


def _hint(message: str) -> str:
    """Otter's first three lines only say where the check is."""
    return message.split("\n", 3)[-1].removeprefix("AssertionError: ")


def save_marks(checks: Mapping[str, str], cells: Sequence[str], file: str) -> None:
    Path(file).write_text(json.dumps(mark(checks, cells)), "utf-8")
