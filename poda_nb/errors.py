"""Errors that the user can mend. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A parameter, prompt or file is wrong or missing; the message says what to do."""


def unknown(kind: str, given: object, valid: Iterable[object]) -> InputError:
    """The error for a mistyped name: it gives the nearest valid one, then all of them."""
    names = {str(name).lower(): str(name) for name in valid}
    nearest = get_close_matches(str(given).lower(), names, n=1, cutoff=0.0)
    hint = f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
    return InputError(f"Unknown {kind} {given!r}.{hint} Valid: {', '.join(names.values())}.")
