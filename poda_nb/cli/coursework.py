"""`poda-nb coursework`: hand out the assignments, and grade what comes back."""

from pathlib import Path
from typing import Annotated

import typer

commands = typer.Typer()
coursework = typer.Typer(help="Hand out and grade the assignments.", no_args_is_help=True)
commands.add_typer(coursework, name="coursework")


@coursework.command("hand-out")
def hand_out(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one folder per assignment.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Assignments; all by default.")
    ] = None,
) -> None:
    """Write the students' copies, with no solutions, rubrics or hidden checks."""
    from poda_nb.tools.coursework.hand_out import hand_out

    for folder in hand_out(names or [], out):
        print(f"Wrote {folder}")


def _announce(row: dict[str, str]) -> None:
    marks = f", {row['automatic']} of {row['out_of']}" if "automatic" in row else ""
    # `repr` keeps a file's name from steering the terminal.
    print(f"{row['submission']!r}: {row['status']}{marks}", flush=True)


@coursework.command()
def grade(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The assignment.")],
    submissions: Annotated[
        Path, typer.Argument(metavar="SUBMISSIONS", help="A notebook, or a folder of them.")
    ],
    out: Annotated[Path, typer.Option(metavar="CSV", help="The file for the marks.")],
    time_limit: Annotated[
        int, typer.Option(min=1, max=86_400, metavar="SECONDS", help="For each submission.")
    ] = 600,
    profile: Annotated[
        str, typer.Option(help="laptop, or smoke to shrink the notebooks' experiments.")
    ] = "laptop",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the marks file.")] = False,
) -> None:
    """Run each submission and mark it. This executes students' code with your rights."""
    from poda_nb.tools.coursework.assignments import find_assignment
    from poda_nb.tools.coursework.grading import grade

    grade(find_assignment(name), submissions, out, profile, time_limit, overwrite, _announce)
    print(f"Wrote {out}")
