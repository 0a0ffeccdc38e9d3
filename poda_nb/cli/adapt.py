"""`poda-nb adapt`: from labelled frames and a prompt to a saved model."""

from pathlib import Path
from typing import Annotated, Any

import typer

from poda_nb.cli.models import Dataset, Device, Overwrite
from poda_nb.errors import InputError
from poda_nb.experiments.parameters import setting_value
from poda_nb.startup import import_quickly

commands = typer.Typer()

_OWN_OPTIONS = ("dataset", "prompt", "method", "profile", "seed", "device", "task")
_FILE_OPTIONS = {"source": "--source", "saved_styles": "--styles", "mine_from": "--mine-from"}


def _parse_changes(pairs: list[str]) -> dict[str, Any]:
    changes = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as styles=16; got {pair!r}.")
        if name in _OWN_OPTIONS:
            raise InputError(f"Give the {name} with --{name}, not with --set.")
        if name in _FILE_OPTIONS:
            raise InputError(f"Give that with {_FILE_OPTIONS[name]}, not with --set.")
        changes[name] = setting_value(text)
    return changes


@commands.command()
def adapt(
    dataset: Dataset,
    out: Annotated[Path, typer.Option(metavar="MODEL", help="The model file to write.")],
    prompt: Annotated[
        list[str] | None,
        typer.Option(help="Describes the target, as in 'driving at night'. Repeat it for several."),
    ] = None,
    photo: Annotated[
        Path | None,
        typer.Option(metavar="IMAGE", help="A photograph of the target, as the prompt."),
    ] = None,
    task: Annotated[
        str | None,
        typer.Option(help="segment, detect or classify. Default: the source's, else segment."),
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(help="poda-plus (default), poda, source-only, control, self-training, ..."),
    ] = None,
    source: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Start from this saved model or authors' checkpoint."),
    ] = None,
    styles: Annotated[
        Path | None,
        typer.Option(help="Use saved styles, or a folder of the authors' pickles; do not mine."),
    ] = None,
    mine_from: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Mine these unlabelled images.")
    ] = None,
    save_styles: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the styles to this file.")
    ] = None,
    save_curves: Annotated[
        Path | None,
        typer.Option(metavar="CSV", help="Also write the loss at each step to this file."),
    ] = None,
    profile: Annotated[
        str | None,
        typer.Option(help="smoke, laptop, gpu or paper. Default: the source's, else laptop."),
    ] = None,
    seed: Annotated[int, typer.Option(help="Seeds the head, crops and choice of styles.")] = 0,
    device: Device = "auto",
    pairs: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Change any setting. Repeatable."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on labelled frames, adapt it to a prompt and save it."""
    changes = _parse_changes(pairs or []) | {"dataset": dataset, "seed": seed, "device": device}
    changes |= {name: value for name, value in (("method", method), ("task", task)) if value}
    if photo is not None:
        changes["photo"] = str(photo.expanduser().absolute())
    if prompt:
        changes |= {"prompt": prompt[0]} | ({"more_prompts": prompt[1:]} if prompt[1:] else {})

    import_quickly("poda_nb.inference.saving")
    from poda_nb.distributed import process_number
    from poda_nb.engine.run import Adaptation
    from poda_nb.engine.saved_model import check_model_output
    from poda_nb.guard import claim, protect_inputs
    from poda_nb.inference import saving

    outputs = {"model": out, "styles": save_styles, "curves": save_curves}
    named = {kind: file.expanduser() for kind, file in outputs.items() if file}
    if len({file.resolve() for file in named.values()}) < len(named):
        raise InputError("Two of --out, --save-styles and --save-curves name the same file.")
    check_model_output(out, overwrite=True)
    files = [*named.values()] if process_number() == 0 else []
    with claim(files, [source, styles, photo], overwrite) as draft:
        run = Adaptation(
            profile, source=source, saved_styles=styles, mine_from=mine_from, **changes
        )
        if "prompt" in run.used_settings() and not prompt:
            raise InputError("Give a --prompt, or --method source-only to train without adapting.")
        if save_styles and not run.has_one_style_bank:
            raise InputError(
                "Only a method that mines styles has any to save, and not with 'class_prompts'; "
                f"got {run.method.name!r}."
            )
        protect_inputs(files, saving.inputs_of(run))
        for note in run.notes:
            print(f"Note: {note}")
        print(
            f"Training {run.method.name} with the {run.settings.run.profile} profile, on "
            f"{len(run.source_frames):,} of {len(run.whole_source):,} frames and "
            f"{len(run.classes)} classes.",
            flush=True,
        )
        saving.save_model(run, draft(out))
        curves = run.curves()  # every process takes part
        if save_styles and files:
            saving.save_styles_of(run, draft(save_styles))
        if save_curves and files:
            curves.to_csv(draft(save_curves), index=False)
    for kind in named:
        print(f"Saved the {kind} to {outputs[kind]}.")
