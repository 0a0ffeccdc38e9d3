"""`poda-nb sweep`."""

from typing import Annotated

import typer

commands = typer.Typer()


@commands.command()
def sweep(
    experiment: Annotated[str, typer.Argument(help="A name from `poda-nb list`.")],
    profile: Annotated[str, typer.Option(help="smoke, laptop, gpu or paper.")] = "laptop",
    dataset: Annotated[str, typer.Option(help="The source data set.")] = "camvid",
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many; each experiment has a default.")
    ] = None,
    device: Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")] = "auto",
) -> None:
    """Measure an experiment and record it in results/measured. Run it again to resume."""
    from poda_nb.experiments import sweep as sweeps
    from poda_nb.experiments.records import FIRST_COLUMNS, LAST_COLUMNS

    rows, path = sweeps.sweep(
        experiment, dataset=dataset, profile=profile, seeds=seeds, device=device
    )
    varied = [name for name in rows.columns if name not in FIRST_COLUMNS + LAST_COLUMNS]
    groups = rows[rows["metric"] == "miou"].groupby(["split", "method", *varied], sort=False)
    table = groups["value"].agg(miou="mean", sd="std", seeds="count").round(1).reset_index()
    print(table.sort_values("split", kind="stable").to_string(index=False, na_rep="-"))
    print(f"Recorded in {path}." if path else "The smoke profile is never recorded.")
