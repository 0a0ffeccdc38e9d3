"""`poda-nb adapt`: from labelled frames and a prompt to a saved model."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from poda_nb.cli.models import Dataset, Device, Overwrite
from poda_nb.errors import InputError, unknown
from poda_nb.settings.fields import PROMPTED, clean_prompt
from poda_nb.settings.profiles import usual_method
from poda_nb.settings.recipe import Settings

commands = typer.Typer()

_OWN_OPTIONS = ("dataset", "prompt", "method", "profile", "seed", "device", "task")
_PROMPTED_METHODS = (*PROMPTED, "clipstyler")


def _value(text: str) -> Any:
    if text.lower() == "none":
        return None
    try:
        return json.loads(text)
    except ValueError:
        return text


def _parse_changes(pairs: list[str]) -> dict[str, Any]:
    changes = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set takes NAME=VALUE, such as styles=16; got {pair!r}.")
        if name in _OWN_OPTIONS:
            raise InputError(f"Give the {name} with --{name}, not with --set.")
        if name not in Settings.model_fields:
            raise unknown("setting", name, Settings.model_fields)
        changes[name] = _value(text)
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
    changes = _parse_changes(pairs or [])
    method = method or usual_method(changes.get("setup"))
    changes |= {"dataset": dataset, "method": method, "seed": seed, "device": device}
    if task is not None:
        changes["task"] = task
    if photo is not None:
        if prompt or styles or method not in PROMPTED:
            raise InputError("--photo takes the place of --prompt and --styles, for mining styles.")
        changes["photo"] = str(photo.expanduser().absolute())
    if prompt:
        first, *more = map(clean_prompt, prompt)
        if more and method == "clipstyler":
            raise InputError("CLIPstyler takes one --prompt.")
        changes |= {"prompt": first} | ({"more_prompts": more} if more else {})
    elif method in _PROMPTED_METHODS and not (styles or {"photo", "class_prompts"} & {*changes}):
        raise InputError("Give a --prompt, or --method source-only to train without adapting.")
    if save_styles and (method not in PROMPTED or changes.get("class_prompts")):
        raise InputError(
            "Only the methods 'poda' and 'poda-plus' have styles to save, and not with "
            f"'class_prompts'; got {method!r}."
        )
    if save_styles and save_styles.expanduser().resolve() == out.expanduser().resolve():
        raise InputError("--out and --save-styles name the same file.")

    import poda_nb
    from poda_nb.distributed import process_number
    from poda_nb.experiments.saving import inputs_of
    from poda_nb.guard import claim, protect_inputs
    from poda_nb.models.saved_model import check_model_output

    check_model_output(out, overwrite=True)
    files = [file.expanduser() for file in (out, save_styles) if file and process_number() == 0]
    with claim(files, [source, styles, photo], overwrite) as draft:
        run = poda_nb.Adaptation(
            profile, source=source, saved_styles=styles, mine_from=mine_from, **changes
        )
        protect_inputs(files, inputs_of(run))
        for note in run.notes:
            print(f"Note: {note}")
        settings, held = run.settings, len(run.dataset[run.source_frames.name])
        print(
            f"Training {method} with the {settings.profile} profile, on "
            f"{len(run.source_frames):,} of {held:,} frames and {len(run.classes)} classes.",
            flush=True,
        )
        poda_nb.save_model(run, draft(out))
        if save_styles and process_number() == 0:
            poda_nb.save_styles(
                {layer: run.styles(layer) for layer in settings.layers},
                draft(save_styles),
                prompt=run.mined_for,
                backbone=settings.backbone,
            )
    print(f"Saved the model to {out}.")
    if save_styles:
        print(f"Saved the styles to {save_styles}.")
