"""`poda-nb bench`."""

from typing import Annotated

import typer

from poda_nb.cli.models import Device

commands = typer.Typer()


@commands.command()
def bench(
    operations: Annotated[
        list[str] | None,
        typer.Argument(
            help="mining, finetune, evaluate, warp, sweep, warp-step, strategies or growth. "
            "Default: all."
        ),
    ] = None,
    profile: Annotated[
        str | None, typer.Option(help="Sizes: smoke, laptop or gpu. Default: by the device.")
    ] = None,
    device: Device = "auto",
    precision: Annotated[
        str | None, typer.Option(help="auto, fastest or float32. Default: each operation's own.")
    ] = None,
    offline: Annotated[
        bool, typer.Option("--offline", help="Use random weights, and download nothing.")
    ] = False,
) -> None:
    """Time the default path beside a plain baseline, and record the ratios."""
    from poda_nb.tools.bench.suite import OPERATIONS, benchmark

    for rows in benchmark(operations or OPERATIONS, profile, device, precision, offline):
        for (name, work), own in rows.groupby(["method", "work"], sort=False):
            figures = ", ".join(f"{m} {value:g}" for m, value in zip(own["metric"], own["value"]))
            print(f"{name}: {work}\n    {figures}", flush=True)
    smoke = profile == "smoke"
    print(
        "The smoke profile is never recorded."
        if smoke
        else "Recorded in results/measured/speed.csv."
    )
