"""The `poda-nb` command. Each command imports its heavy parts itself, so `--help` is quick."""

import os
import sys
from contextlib import redirect_stdout
from io import StringIO

import typer

from poda_nb.cli import adapt, chapters, experiments, models
from poda_nb.errors import InputError

app = typer.Typer(
    help="Run the book's chapters and experiments, and adapt your own models.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for group in (chapters, experiments, adapt, models):
    app.add_typer(group.commands)


def main() -> None:
    try:
        # Under torchrun every process runs the command, and the first speaks for all.
        follows = "LOCAL_RANK" in os.environ and os.environ.get("RANK", "0") != "0"
        with redirect_stdout(StringIO() if follows else sys.stdout):
            app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
