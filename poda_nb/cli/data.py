"""`poda-nb data check`."""

from typing import Annotated

import typer

commands = typer.Typer()
data = typer.Typer(help="Look at data sets.", no_args_is_help=True)
commands.add_typer(data, name="data")


@data.command()
def check(
    dataset: Annotated[
        str, typer.Argument(metavar="NAME_OR_FOLDER", help="A data set's name, or your own folder")
    ],
) -> None:
    """Decode every file. Print counts and class shares, or name every bad file."""
    from poda_nb.data.catalogue import name_or_folder

    name = name_or_folder(dataset)  # before the slow imports

    from poda_nb.data.catalogue import open_dataset
    from poda_nb.data.check import for_each_split, take_census
    from poda_nb.data.summary import summarise

    opened = open_dataset(name)
    typer.echo(summarise(opened, for_each_split(opened, take_census)))
