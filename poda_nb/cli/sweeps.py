"""`poda-nb sweep`."""

from typing import Annotated

import typer

from poda_nb.cli.pairs import TAKES_PAIRS, parameter_pairs

commands = typer.Typer()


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
) -> None:
    """Measure an experiment and record it in results/measured. Run it again to resume.

    `-p NAME VALUE` changes the grid, as it does in the chapter of the same name.
    """
    from poda_nb.experiments import sweep as sweeps
    from poda_nb.experiments.catalogue import find_experiment
    from poda_nb.experiments.records import varied_columns
    from poda_nb.experiments.parameters import check_parameters

    grid = check_parameters(parameter_pairs(context.args), find_experiment(experiment).grid)
    rows, path = sweeps.sweep(
        experiment, scheduler, dataset=dataset, profile=profile, seeds=seeds, device=device, **grid
    )
    varied, headline = varied_columns(rows), find_experiment(experiment).metrics[0]
    groups = rows[rows["metric"] == headline].groupby(["split", "method", *varied], sort=False)
    table = groups["value"].agg(mean="mean", sd="std", seeds="count").round(1).reset_index()
    table = table.rename(columns={"mean": headline})
    print(table.sort_values("split", kind="stable").to_string(index=False, na_rep="-"))
    print(f"Recorded in {path}." if path else "The smoke profile is never recorded.")
