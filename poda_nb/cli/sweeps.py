"""`poda-nb sweep`."""

from typing import Annotated

import typer

from poda_nb.cli.pairs import TAKES_PAIRS, parameter_pairs
from poda_nb.errors import InputError

commands = typer.Typer()
_OPTIONS = {"dataset", "profile", "seed", "seeds", "device", "method", "source"}


@commands.command(context_settings=TAKES_PAIRS)
def sweep(
    context: typer.Context,
    experiment: Annotated[str, typer.Argument(help="A name from `poda-nb list`.")],
    profile: Annotated[str, typer.Option(help="smoke, laptop, gpu or paper.")] = "laptop",
    dataset: Annotated[
        str | None, typer.Option(help="The source data set. Most default to camvid.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many; each experiment has a default.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    update_book: Annotated[
        bool, typer.Option("--update-book", help="For maintainers: rewrite the book's own records.")
    ] = False,
) -> None:
    """Measure an experiment and add it to your records. Run it again to resume.

    `-p NAME VALUE` changes the grid, as it does in the chapter of the same name. NAME may also be
    any setting, with one value or several: `-p adapt_rate 0.002,0.01`.
    """
    from poda_nb.experiments import sweep as sweeps
    from poda_nb.experiments.catalogue import find_experiment
    from poda_nb.experiments.measuring import PARTIAL
    from poda_nb.experiments.parameters import check_parameters, setting_grid
    from poda_nb.experiments.records import varied_columns

    given, own = parameter_pairs(context.args), find_experiment(experiment).grid
    for name in given.keys() & _OPTIONS:
        raise InputError(f"A sweep's {name} is not set with -p. See `poda-nb sweep --help`.")
    grid = check_parameters({name: text for name, text in given.items() if name in own}, own)
    settings = {name: setting_grid(name, text) for name, text in given.items() if name not in own}
    chosen = {"dataset": dataset, "profile": profile, "seeds": seeds, "device": device}
    rows, path = sweeps.sweep(
        experiment, scheduler, update_book, settings=settings, **chosen, **grid
    )
    varied, headline = varied_columns(rows), find_experiment(experiment).metrics[0]
    groups = rows[rows["metric"] == headline].groupby(["split", "method", *varied], sort=False)
    table = groups["value"].agg(mean="mean", sd="std", seeds="count").round(1).reset_index()
    table = table.rename(columns={"mean": headline})
    print(table.sort_values("split", kind="stable").to_string(index=False, na_rep="-"))
    if rows["fingerprint"].str.startswith(PARTIAL).any():
        print("Some splits are not a whole download. These scores stand for their own frames only.")
    print(f"Recorded in {path}." if path else "The smoke profile is never recorded.")
