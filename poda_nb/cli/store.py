"""`poda-nb store`: see what the run store holds, and free its space."""

from typing import TYPE_CHECKING, Annotated

import typer

from poda_nb.errors import InputError
from poda_nb.locations import store_folder

if TYPE_CHECKING:
    from poda_nb.engine.store_upkeep import StoredFile

commands = typer.Typer()
store = typer.Typer(help="List and prune the run store.", no_args_is_help=True)
commands.add_typer(store, name="store")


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
