"""`poda-nb list`, `run`, `book`, `refresh` and `coursework`: the book's own notebooks."""

import sys
from contextlib import ExitStack
from functools import partial
from itertools import count, zip_longest
from pathlib import Path
from typing import Annotated, Any

import typer

from poda_nb.cli.models import Overwrite
from poda_nb.errors import InputError, unknown
from poda_nb.outputs import Taken, write_errors

TAKES_PAIRS = {"allow_extra_args": True, "ignore_unknown_options": True}
commands = typer.Typer()
coursework = typer.Typer(help="Hand out and grade the assignments.", no_args_is_help=True)
commands.add_typer(coursework, name="coursework")


def parameter_pairs(words: list[str]) -> dict[str, str]:
    """Reads `-p NAME VALUE`. Typer cannot repeat an option that takes two values."""
    pairs: dict[str, str] = {}
    for flag, name, value in zip_longest(*[iter(words)] * 3):
        if flag not in ("-p", "--parameter"):
            raise InputError(
                f"Did not expect {flag!r}. Write `-p NAME VALUE`, with quotes round a value "
                "that has spaces."
            )
        if value is None or value == "-p":
            raise InputError(f"`-p {name or ''}` needs both a name and a value.")
        if name in pairs:
            raise InputError(f"Parameter {name!r} is given twice.")
        pairs[name] = value
    return pairs


@commands.command("list")
def list_chapters() -> None:
    """Show the chapters with their parameters and running times, and the experiments."""
    from poda_nb.experiments.catalogue import EXPERIMENTS
    from poda_nb.tools.book.chapters import all_chapters

    print("Chapters, for `poda-nb run`. Each time counts on the stages of those above it:")
    for name, chapter in all_chapters().items():
        ran = notebook.metadata.get("poda_nb") if (notebook := chapter.committed()) else None
        timing = f"{ran['seconds']} s on {ran['cores']} core(s)" if ran else "not timed"
        print(f"\n{name} ({timing})")
        for parameter, default in chapter.defaults.items():
            print(f"    {parameter} = {default!r}")
    print("\nExperiments, for `poda-nb sweep`:\n")
    for name, experiment in EXPERIMENTS.items():
        print(f"{name:22}{experiment.summary}")


@commands.command(context_settings=TAKES_PAIRS)
def run(
    context: typer.Context,
    chapter: Annotated[str, typer.Argument(help="A name from `poda-nb list`.")],
    out: Annotated[
        Path | None,
        typer.Option(
            "-o", "--out", help="A notebook, or an .html page. Default: a new notebook in runs/."
        ),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Execute a chapter. Change its parameters with `-p NAME VALUE`, as often as needed."""
    from poda_nb.guard import claim
    from poda_nb.tools.book.chapters import find_chapter, readable
    from poda_nb.tools.book.execute import execute, printed_results, save
    from poda_nb.tools.book.page import as_page

    found, given = find_chapter(chapter), parameter_pairs(context.args)
    if out and out.suffix not in (".ipynb", ".html"):
        raise InputError(
            f"The output's name must end in .ipynb, or in .html for a page; got {out}."
        )
    with ExitStack() as claims:
        # Without -o, it takes the first name that neither exists nor belongs to another run.
        numbered = (Path("runs", f"{chapter}-{number}.ipynb") for number in count(1))
        for path in [out] if out else numbered:
            try:
                draft = claims.enter_context(claim([path], overwrite=overwrite and bool(out)))
                break
            except Taken:
                if out:
                    raise
        notebook = execute(found, given)
        if path.suffix == ".html":
            with write_errors(path):
                draft(path).write_text(as_page(readable(notebook)), "utf-8")
        else:
            save(readable(notebook), draft(path))
    print(f"{printed_results(notebook)}\nSaved {path}.".lstrip("\n"))


@commands.command()
def book(
    execute: Annotated[str, typer.Option(help="A chapter's name, all or none.")] = "quickstart",
    dataset: Annotated[
        str | None, typer.Option(help="Execute every chapter with pictures from this data set.")
    ] = None,
    profile: Annotated[str | None, typer.Option(help="For the chapters executed.")] = None,
) -> None:
    """Execute the quickstart, print its scores and build the site in _build/html."""
    from poda_nb.config.settings import RunSettings
    from poda_nb.guard import reserved
    from poda_nb.tools.book import execute as executor
    from poda_nb.tools.book.chapters import all_chapters
    from poda_nb.tools.book.site import build_site, check_buildable

    chapters = all_chapters()
    if execute not in (choices := ("all", "none", *chapters)):
        raise unknown("choice for --execute", execute, choices)

    def executed(name: str, given: dict[str, Any]) -> Any:
        print(f"Executing {name}...", file=sys.stderr)
        notebook = executor.execute(chapters[name], given)
        if name == "quickstart":
            print(executor.printed_results(notebook), flush=True)
        return notebook

    with reserved(check_buildable(dataset=dataset)):
        fresh = {}
        for name, chapter in chapters.items():
            given: dict[str, Any] = {}
            # Table chapters stand on CamVid's records; only their pictures follow --dataset.
            shown = "pictures" if "pictures" in chapter.defaults else "dataset"
            if dataset and chapter.defaults.get(shown) == RunSettings().dataset:
                given[shown] = dataset
            # An output that is stale, crashed or missing is never published.
            if given or execute in ("all", name) or chapter.fault():
                if profile and "profile" in chapter.defaults:
                    given["profile"] = profile
                fresh[name] = partial(executed, name, given)
        print(f"Open {build_site(fresh)}")


@commands.command()
def refresh(
    names: Annotated[list[str] | None, typer.Argument(help="Default: the stale ones.")] = None,
) -> None:
    """For authors: rewrite notebooks/NAME.ipynb with the defaults, and the manual's tables."""
    from poda_nb.guard import reserved
    from poda_nb.locations import clone_folder
    from poda_nb.tools.book.chapters import all_chapters, find_chapter, readable
    from poda_nb.tools.book.derived import refresh_derived_files
    from poda_nb.tools.book.execute import execute, save
    from poda_nb.tools.book.site import read_config, repository

    if not (root := clone_folder()):
        raise InputError("`refresh` rewrites the book's own files. Run it in a clone of the book.")
    repository(read_config())  # a wrong address is refused before any chapter runs
    stale = (chapter for chapter in all_chapters().values() if chapter.fault())
    with reserved(root / "notebooks"):
        for chapter in [find_chapter(name) for name in names] if names else stale:
            print(f"Executing {chapter.name}...", file=sys.stderr)
            save(readable(execute(chapter, {}, with_claims=True)), chapter.executed)
        refresh_derived_files(root)


@coursework.command("hand-out")
def hand_out(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Gets one folder per assignment.")],
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME]...", help="Assignments; all by default.")
    ] = None,
) -> None:
    """Write the students' copies, with no solutions, rubrics or hidden checks."""
    from poda_nb.tools.coursework.assignments import hand_out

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
