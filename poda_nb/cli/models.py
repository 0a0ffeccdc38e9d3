"""`poda-nb evaluate`, `predict`, `export` and `data check`: using a model on your data."""

import math
import sys
from pathlib import Path
from typing import Annotated

import typer

from poda_nb.startup import import_quickly

commands = typer.Typer()

Model = Annotated[
    Path, typer.Argument(help="A model from `adapt`, or a .pth checkpoint of the authors'.")
]
Dataset = Annotated[
    str, typer.Option(metavar="NAME_OR_FOLDER", help="A data set's name, or your own folder.")
]
Device = Annotated[str, typer.Option(help="auto, cpu, cuda, cuda:N or mps.")]
Precision = Annotated[str, typer.Option(help="auto (16 bits where faster) or float32.")]
Task = Annotated[
    str | None, typer.Option(help="segment, detect or classify. A model knows its own task.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace existing outputs.")]
data = typer.Typer(help="Look at data sets.", no_args_is_help=True)
commands.add_typer(data, name="data")


@commands.command()
def evaluate(
    model: Model,
    dataset: Dataset,
    split: Annotated[
        str | None, typer.Option(help="The split to score. Default: the held-out source split.")
    ] = None,
    frames: Annotated[int | None, typer.Option(help="Score at most this many frames.")] = None,
    scale: Annotated[
        float | None, typer.Option(help="Show the model each frame at this multiple of its size.")
    ] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    task: Task = None,
) -> None:
    """Print a model's scores in percent: IoU, average precision or accuracy."""
    from poda_nb.inference.evaluate import evaluate_model

    result = evaluate_model(
        model,
        dataset,
        split,
        frames=frames,
        scale=scale,
        device=device,
        precision=precision,
        task=task,
    )
    for note in result.notes:
        print(f"Note: {note}", file=sys.stderr)
    if result.trained_on:
        warning = f"Warning: the model was trained on {result.trained_on:,} of these frames."
        print(warning, file=sys.stderr)
    scored = f"{result.images:,} {'simulated ' * result.simulated}frames"
    print(f"Split {result.split!r}: {scored}" + (f", at scale {scale:g}" if scale else ""))
    if result.averaged:
        print(f"The mean covers {len(result.averaged)} classes: {', '.join(result.averaged)}.")
    width = max(len(name) for name, _ in result.lines)
    for name, score in result.lines:
        print(f"{name:<{width}}  {'absent' if math.isnan(score) else f'{score:6.2f}'}")


@commands.command()
def predict(
    model: Model,
    images: Annotated[list[Path], typer.Argument(help="Images, videos or folders of them.")],
    out: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the results go.")],
    device: Device = "auto",
    precision: Precision = "auto",
    overwrite: Overwrite = False,
    task: Task = None,
) -> None:
    """Write masks, boxes or classes for each image or video, with overlays."""
    import_quickly("poda_nb.inference.predict")
    from poda_nb.inference.predict import predict_files

    jobs = predict_files(
        model, images, out, overwrite=overwrite, device=device, precision=precision, task=task
    )
    print(f"Wrote the results to {out}. Files read: {len(jobs):,}.")


@commands.command()
def export(
    model: Model,
    out: Annotated[Path, typer.Option(metavar="FILE.onnx", help="The file to write.")],
    overwrite: Overwrite = False,
) -> None:
    """Export a model to ONNX, for any image size, and check it against PyTorch."""
    from poda_nb.inference.export import export_onnx

    difference = export_onnx(model, out, overwrite)
    print(f"Wrote {out}. Its logits differ from PyTorch's by {difference:.1e} of the largest.")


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
    from poda_nb.data.check import for_each_split, summarise, take_census

    opened = open_dataset(name)
    typer.echo(summarise(opened, for_each_split(opened, take_census)))
