"""Saving a run's model for use outside the store."""

from pathlib import Path
from typing import Any

from poda_nb.data.catalogue import DATASETS
from poda_nb.distributed import process_number
from poda_nb.experiments.adaptation import Adaptation
from poda_nb.experiments.evaluation import frame_identity
from poda_nb.experiments.run import Run
from poda_nb.guard import claim
from poda_nb.locations import data_folder
from poda_nb.models.model_card import ModelCard, Preprocessing
from poda_nb.models.saved_model import SavedModel, check_model_output
from poda_nb.settings.recipe import MiningSettings


def _recorded_settings(run: Run) -> dict[str, Any]:
    """What decided the model. A folder is named without the path to it."""
    settings = run.settings.model_settings()
    settings |= {"profile": run.settings.profile, "method": run.settings.method}
    settings["dataset"] = Path(run.settings.dataset).name
    if "photo" in settings:
        settings["photo"] = Path(settings["photo"]).name
        del settings["prompt"]
    if "target_split" in settings:
        owner, slash, split = settings["target_split"].rpartition("/")
        settings["target_split"] = f"{Path(owner).name}{slash}{split}"
    if run.settings.setup != "poda":
        settings["setup"] = run.settings.setup
    if isinstance(run, Adaptation) and run.saved_styles:
        settings = {k: v for k, v in settings.items() if k not in MiningSettings.model_fields}
        settings["prompt"] = run.saved_styles.card.prompt
        settings["styles"] = len(run.styles(run.settings.layers[0]))
    return settings


def inputs_of(run: Run) -> list[str | Path | None]:
    """The files and folders that a run reads, which no output may replace."""
    settings = run.settings
    names = (settings.dataset, (settings.target_split or "").rpartition("/")[0])
    folders = [data_folder() / name if name in DATASETS else name for name in names]
    given = run.files.values() if isinstance(run, Adaptation) else ()
    return [*folders, *given, settings.photo, run.weights_file]


def save_model(run: Run, file: str | Path, overwrite: bool = False) -> None:
    """Write the run's model to `file`, training first whatever the store lacks."""
    files = [check_model_output(file, overwrite=True)] if process_number() == 0 else []
    with claim(files, inputs_of(run), overwrite) as draft:
        saved = _trained(run)
        for path in files:
            saved.save(draft(path))


def _trained(run: Run) -> SavedModel:
    settings = run.settings
    source = run.source if isinstance(run, Adaptation) else None
    seen = {*run.source_frames.examine(frame_identity)}
    card = ModelCard(
        classes=run.classes,
        colours=run.dataset.colours if settings.task == "segment" else None,
        architecture=run.architecture,
        preprocessing=Preprocessing.of(settings.backbone, settings.scale, settings.short_side),
        settings=_recorded_settings(run),
        training_frames=tuple(sorted(seen.union(source.card.training_frames if source else ()))),
    )
    backbone = source.network.backbone if source else run.pretrained
    return SavedModel.of(card, backbone, run.model())
