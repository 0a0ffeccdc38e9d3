"""Saving a run's model for use outside the store."""

from pathlib import Path
from typing import Any

from torch import nn

from poda_nb.data.catalogue import DATASETS
from poda_nb.distributed import process_number
from poda_nb.engine.model_card import Architecture, ModelCard, Preprocessing
from poda_nb.engine.run import Run
from poda_nb.engine.saved_model import SavedModel, check_model_output
from poda_nb.errors import InputError
from poda_nb.guard import claim
from poda_nb.inference.evaluate import frame_identity
from poda_nb.locations import data_folder
from poda_nb.styles.saved_styles import save_styles


def _recorded_settings(run: Run) -> dict[str, Any]:
    """What decided the model. A folder or file is named without the path to it."""
    settings = run.used_settings()
    del settings["device"]
    for name in ("dataset", "photo"):
        if settings.get(name):
            settings[name] = Path(settings[name]).name
    if settings.get("target_split"):
        owner, slash, split = settings["target_split"].rpartition("/")
        settings["target_split"] = f"{Path(owner).name}{slash}{split}"
    if run.saved_styles and run.uses("saved_styles"):
        first, *_ = run.saved_styles.by_layer.values()
        settings |= {"prompt": run.saved_styles.card.prompt, "styles": len(first)}
    return settings


def inputs_of(run: Run) -> list[str | Path | None]:
    """The files and folders that a run reads, which no output may replace."""
    flat = run.used_settings()
    names = (run.dataset.name, (flat.get("target_split") or "").rpartition("/")[0])
    folders = [data_folder() / name if name in DATASETS else name for name in names]
    return [*folders, *run.files, flat.get("photo"), run.weights_file]


def save_model(run: Run, file: str | Path, overwrite: bool = False) -> None:
    """Write the run's model to `file`, training first whatever the store lacks."""
    if isinstance(source := run.source, nn.Module):
        raise InputError(
            "A model file holds no code, so it cannot hold your own module. `run.module()` gives "
            "that module with its adapted weights, to save as you usually do."
        )
    files = [check_model_output(file, overwrite=True)] if process_number() == 0 else []
    with claim(files, inputs_of(run), overwrite) as draft:
        saved = _trained(run, source)
        for path in files:
            saved.save(draft(path))


def _trained(run: Run, source: SavedModel | None) -> SavedModel:
    model, frames = run.settings.model, run.settings.frames
    seen = {mark for stage in run.stages for mark in stage.source_frames.examine(frame_identity)}
    card = ModelCard(
        classes=run.classes,
        colours=run.dataset.colours if run.task.writes_masks else None,
        architecture=Architecture(**model.model_dump(include={*Architecture.model_fields})),
        preprocessing=Preprocessing.of(model.backbone, frames.scale, frames.short_side),
        settings=_recorded_settings(run),
        training_frames=tuple(sorted(seen.union(source.card.training_frames if source else ()))),
    )
    return SavedModel.of(
        card, source.network["backbone"] if source else run.pretrained, run.model()
    )


def save_styles_of(run: Run, file: str | Path) -> None:
    """With the prompt that they were mined for, unless that was a photograph or several."""
    used = _recorded_settings(run)
    prompt = None if used.get("more_prompts") else used.get("prompt")
    by_layer = {layer: run.styles(layer) for layer in used["layers"]}
    save_styles(by_layer, file, prompt=prompt, backbone=run.backbone.name)
