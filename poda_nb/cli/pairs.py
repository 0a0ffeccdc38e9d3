"""Reading `-p NAME VALUE`. Typer cannot repeat an option that takes two values."""

from itertools import zip_longest

from poda_nb.errors import InputError

TAKES_PAIRS = {"allow_extra_args": True, "ignore_unknown_options": True}


def parameter_pairs(words: list[str]) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for flag, name, value in zip_longest(*[iter(words)] * 3):
        if flag not in ("-p", "--parameter"):
            raise InputError(
                f"Did not expect {flag!r}. Write `-p NAME VALUE`, with quotes round a value "
                "that has spaces."
            )
        if value is None or value == "-p":
            raise InputError(f"`-p {name or ''}` needs both a name and a value.")
        if name in pairs:
            raise InputError(f"Parameter {name!r} is given twice.")
        pairs[name] = value
    return pairs
