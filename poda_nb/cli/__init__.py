"""The `poda-nb` command. Each command imports its heavy parts itself, so `--help` is quick."""

import sys

import typer

from poda_nb.cli import adapt, chapters, data, models, store, sweeps
from poda_nb.errors import InputError

app = typer.Typer(
    help="Run the book's chapters and experiments, and adapt your own models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (chapters, sweeps, data, adapt, models, store):
    app.add_typer(group.commands)


def main() -> None:
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
