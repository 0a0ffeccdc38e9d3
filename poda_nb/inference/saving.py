"""Saving a run's model for use outside the store."""

from pathlib import Path
from typing import Any

from torch import nn

from poda_nb.distributed import process_number
from poda_nb.engine.model_card import Architecture, ModelCard, Preprocessing
from poda_nb.engine.run import Run
from poda_nb.engine.saved_model import SavedModel, check_model_output
from poda_nb.errors import InputError
from poda_nb.inference.evaluate import frame_identity


def _recorded_settings(run: Run) -> dict[str, Any]:
    """What decided the model. A folder or file is named without the path to it."""
    settings = {name: value for stage in run.stages for name, value in stage.in_effect.items()}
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


def save_model(run: Run, file: str | Path, overwrite: bool = False) -> None:
    """Write the run's model to `file`, training first whatever the store lacks."""
    if isinstance(source := run.source, nn.Module):
        raise InputError(
            "A model file holds no code, so it cannot hold your own module. `run.module()` gives "
            "that module with its adapted weights, to save as you usually do."
        )
    check_model_output(file, overwrite)
    model, frames = run.settings.model, run.settings.frames
    seen = {id for stage in run.stages for id in stage.source_frames.examine(frame_identity)}
    card = ModelCard(
        classes=run.classes,
        colours=run.dataset.colours if run.task.writes_masks else None,
        architecture=Architecture(**model.model_dump(include={*Architecture.model_fields})),
        preprocessing=Preprocessing.of(model.backbone, frames.scale, frames.short_side),
        settings=_recorded_settings(run),
        training_frames=tuple(sorted(seen.union(source.card.training_frames if source else ()))),
    )
    saved = SavedModel.of(card, source.network["backbone"] if source else run.pretrained, run.model())
    if process_number() == 0:
        saved.save(file, overwrite)
