"""Errors that the user can mend. The command line prints them without a traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

# Control codes other than the line break, changes of direction, and undecodable bytes.
_CONTROLS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NO_MEMORY = re.compile(r"allocate memory|out of memory|not enough memory|bad_alloc", re.IGNORECASE)


class InputError(ValueError):
    """A parameter, prompt or file is wrong or missing; the message says what to do."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the traceback."""
        return [f"{type(self).__name__}: {self}"]


def unknown(kind: str, given: object, valid: Iterable[object]) -> InputError:
    """The error for a mistyped name: it gives the nearest valid one, then all of them."""
    names = {str(name).lower(): str(name) for name in valid}
    nearest = get_close_matches(str(given).lower(), names, n=1, cutoff=0.0)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {given!r}.{hint} Valid: {', '.join(names.values())}.")


def blame_the_machine(failure: BaseException, path: object) -> None:
    """Raise the true cause if a file that failed to load may itself be sound."""
    # PyTorch, safetensors and C++ each report a lack of memory in words of their own.
    if isinstance(failure, MemoryError) or _NO_MEMORY.search(str(failure)):
        raise InputError(
            f"There is not enough memory to load {path}. Close other programs, or use a machine "
            "with more memory."
        ) from failure
    if isinstance(failure, PermissionError):
        raise InputError(f"{path} cannot be read: permission was denied.") from failure


def printable(text: str) -> str:
    """File and class names must not be able to steer the terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)
