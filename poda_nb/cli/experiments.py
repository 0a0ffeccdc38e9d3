"""`poda-nb sweep`, `bench` and `store`: measuring, and the store that it fills."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from poda_nb.cli.chapters import TAKES_PAIRS, parameter_pairs
from poda_nb.cli.models import Device
from poda_nb.errors import InputError
from poda_nb.locations import store_folder
from poda_nb.startup import import_quickly

if TYPE_CHECKING:
    from poda_nb.engine.store_upkeep import StoredFile

commands = typer.Typer()
_OPTIONS = {"dataset", "profile", "seed", "seeds", "device", "method", "source"}
UpdateBook = Annotated[
    bool, typer.Option("--update-book", help="For maintainers: rewrite the book's own records.")
]
store = typer.Typer(help="List and prune the run store.", no_args_is_help=True)
commands.add_typer(store, name="store")


@commands.command(context_settings=TAKES_PAIRS)
def sweep(
    context: typer.Context,
    experiment: Annotated[str, typer.Argument(help="A name from `poda-nb list`, or all.")],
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
    processes: Annotated[
        int | None,
        typer.Option(min=1, max=256, help="How many share the work. Default: one for each core."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only say what is missing, and how long it will take.")
    ] = False,
    update_book: UpdateBook = False,
) -> None:
    """Measure an experiment, or `all`, and add it to your records. Run it again to resume.

    `-p NAME VALUE` changes one experiment's grid, as it does in the chapter of the same name. NAME
    may also be any setting, with one value or several: `-p adapt_rate 0.002,0.01`.
    """
    given, is_all = parameter_pairs(context.args), experiment == "all"
    if given and is_all:
        raise InputError("-p changes one experiment's grid. Name that experiment in place of all.")
    if scheduler and processes:
        raise InputError("Give --scheduler or --processes, not both.")
    if dry_run:
        os.environ["HF_HUB_OFFLINE"] = "1"  # it is read on import, and stops any weights' download
    import_quickly("poda_nb.cli.sweep_output")

    from poda_nb.cli.sweep_output import print_gains, print_plan, print_scores, print_skipped
    from poda_nb.experiments.measuring import PARTIAL
    from poda_nb.experiments.needs import DataNeeds
    from poda_nb.experiments.sweep import Sweep, every_sweep, run_sweeps

    chosen = {"dataset": dataset, "profile": profile, "seeds": seeds, "device": device}
    if is_all:
        sweeps, unsuited = every_sweep(update_book, **chosen)
    else:
        options = chosen | _grid(experiment, given)
        sweeps, unsuited = [Sweep.planned(experiment, update_book, **options)], {}
    if dry_run:
        if not is_all:
            sweeps[0].skip_missing_data(DataNeeds())
        print_plan(sweeps, processes)
        print_skipped(sweeps, unsuited)
        return

    print_skipped(sweeps, unsuited)
    sys.stdout.flush()
    try:
        run_sweeps(sweeps, scheduler, processes)
    except KeyboardInterrupt:
        print("Stopped. Finished stages are kept: run the same command to go on.", file=sys.stderr)
        raise
    if not is_all:
        print_scores(sweeps[0])
    for each in sweeps:
        print_gains(each)
    print()
    if any(each.rows()["fingerprint"].str.startswith(PARTIAL).any() for each in sweeps):
        print("Some splits are not a whole download. These scores stand for their own frames only.")
    if skipped := sum(each.skipped for each in sweeps):
        print(f"{skipped:,} scores were skipped for lack of data, as listed at the start.")
    if path := sweeps[0].path:
        print(f"Recorded in {path.parent if is_all else path}.")
    else:
        print("The smoke profile is never recorded.")


def _grid(experiment: str, given: dict[str, str]) -> dict[str, Any]:
    """The `-p` pairs as the experiment's own parameters, and the rest as its `settings`."""
    from poda_nb.experiments.catalogue import find_experiment
    from poda_nb.experiments.parameters import check_parameters, setting_grid

    own = find_experiment(experiment).grid
    for name in given.keys() & _OPTIONS:
        raise InputError(f"A sweep's {name} is not set with -p. See `poda-nb sweep --help`.")
    grid = check_parameters({name: text for name, text in given.items() if name in own}, own)
    settings = {name: setting_grid(name, text) for name, text in given.items() if name not in own}
    return grid | {"settings": settings}


@commands.command()
def bench(
    operations: Annotated[
        list[str] | None,
        typer.Argument(
            help="mining, finetune, evaluate, warp, sweep, warp-step, strategies or growth. "
            "With --against: seeds or newcomer, or a part such as seeds-main. Default: all."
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
    update_book: UpdateBook = False,
    against: Annotated[
        Path | None, typer.Option(metavar="CHECKOUT", help="Time that version's commands too.")
    ] = None,
    without_bfloat16: Annotated[
        bool, typer.Option("--without-bfloat16", help="Let both versions find only AVX2.")
    ] = False,
    rounds: Annotated[
        int | None, typer.Option(min=1, max=100, help="How often each version runs. Default: once.")
    ] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, max=1000, help="How many seeds each timed sweep takes.")
    ] = None,
) -> None:
    """Time the default path beside a plain baseline or another version, and record the ratios."""
    from poda_nb.experiments.records import records_file
    from poda_nb.tools.bench import benchmark

    for rows in benchmark(
        operations or (),
        profile,
        device,
        precision,
        offline,
        update_book=update_book,
        against=against,
        without_bfloat16=without_bfloat16,
        rounds=rounds,
        seeds=seeds,
    ):
        for (name, work), own in rows.groupby(["method", "work"], sort=False):
            figures = ", ".join(f"{m} {value:g}" for m, value in zip(own["metric"], own["value"]))
            print(f"{name}: {work}\n    {figures}", flush=True)
    if profile == "smoke":
        print("The smoke profile is never recorded.")
    else:
        print(f"Recorded in {records_file('speed', update_book)}.")


def _print_totals(files: "list[StoredFile]") -> None:
    sizes: dict[str, list[int]] = {}
    for file in files:
        sizes.setdefault(file.stage if file.finished else "unfinished", []).append(file.size)
    sizes["total"] = [file.size for file in files]
    print(f"{'stage':<12}{'files':>7}{'MB':>12}")
    for stage, each in sizes.items():
        print(f"{stage:<12}{len(each):>7,}{sum(each) / 1e6:>12,.1f}")


@store.command("list")
def list_store() -> None:
    """Print where the store is, and each stage's files and size."""
    from poda_nb.engine.store_upkeep import stored_files

    print(f"Run store: {store_folder()}")
    _print_totals(stored_files(store_folder()))


@store.command()
def prune(
    stage: Annotated[
        list[str] | None, typer.Option(help="A stage to delete instead of features. Repeatable.")
    ] = None,
    every_stage: Annotated[bool, typer.Option("--all", help="Delete every stage.")] = False,
    older_than: Annotated[
        float, typer.Option(min=0, metavar="DAYS", help="Keep entries younger than this.")
    ] = 0,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would go.")] = False,
) -> None:
    """Delete cached features, which are quick to make again, and abandoned writes."""
    from poda_nb.engine.store import STAGES
    from poda_nb.engine.store_upkeep import delete, prunable

    if every_stage and stage:
        raise InputError("Give --all or --stage, not both.")
    stages = list(STAGES) if every_stage else stage or ["features"]
    files = prunable(store_folder(), stages, older_than)
    if not dry_run:
        delete(files)
    print(f"{'Would delete' if dry_run else 'Deleted'} from {store_folder()}:")
    _print_totals(files)
