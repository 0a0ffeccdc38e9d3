"""A run that can start from the user's files: a source model, saved styles or bare images."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from poda_nb.data.check import check_for_use, check_split, check_trainable
from poda_nb.data.frames import FileFrame
from poda_nb.data.images import IMAGE_SUFFIXES, list_images
from poda_nb.data.split import Split
from poda_nb.errors import InputError
from poda_nb.experiments.evaluation import check_classes
from poda_nb.experiments.run import Run
from poda_nb.experiments.style_bank import mined_images, mined_styles
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.saved_model import SavedModel, read_model
from poda_nb.settings.fields import PROMPTED
from poda_nb.settings.profiles import usual_method
from poda_nb.settings.recipe import CropSettings, FrameSettings, SourceSettings
from poda_nb.styles.mining import Styles
from poda_nb.styles.saved_styles import read_styles


def _fingerprint(tensors: Mapping[str, Tensor]) -> str:
    return hashlib.sha256(save({n: t.contiguous().clone() for n, t in tensors.items()})).hexdigest()


def _with_fixed(changes: dict[str, Any], fixed: dict[str, Any], owner: str) -> dict[str, Any]:
    for name, value in fixed.items():
        if changes.get(name, value) != value:
            raise InputError(
                f"{owner} has {name} {value!r}, so it cannot be {changes[name]!r}. Leave it out."
            )
    return changes | fixed


def _following(source: SavedModel, changes: dict[str, Any]) -> dict[str, Any]:
    """The source decides the architecture and, within its own profile, the training defaults."""
    card, inherited = source.card, {}
    profile = card.settings.get("profile")
    if profile and changes.get("profile", profile) == profile:
        groups = (FrameSettings, CropSettings, SourceSettings)
        names = {"profile", *(name for group in groups for name in group.model_fields)}
        inherited = {name: value for name, value in card.settings.items() if name in names}
    if "setup" in card.settings:
        inherited["setup"] = card.settings["setup"]
    fixed = card.architecture.model_dump() | {"task": card.architecture.task}
    fixed |= card.preprocessing.model_dump(include={"scale", "short_side"})
    return inherited | _with_fixed(changes, fixed, "The source model")


def _bare_images(folder: str | Path) -> Split:
    if not (paths := list_images(Path(folder).expanduser())):
        raise InputError(f"{folder} holds no images to mine ({', '.join(IMAGE_SUFFIXES)}).")
    return Split("images to mine", (), [FileFrame(path.stem, path) for path in paths], labels=())


class Adaptation(Run):
    """What `poda-nb adapt` runs. Making one checks everything; nothing trains until asked for.

    `source` is a saved model or a checkpoint of the authors', `saved_styles` a styles file or a
    folder of their pickles, and `mine_from` a folder of images to mine in place of the frames.
    """

    def __init__(
        self,
        profile: str | None = None,
        *,
        source: str | Path | None = None,
        saved_styles: str | Path | None = None,
        mine_from: str | Path | None = None,
        **changes: Any,
    ) -> None:
        if profile is not None:
            changes["profile"] = profile
        changes.setdefault("method", usual_method(changes.get("setup")))
        self.files = {"source": source, "saved_styles": saved_styles, "mine_from": mine_from}
        self._arguments: dict[str, Any] = changes | self.files
        self.source = None if source is None else read_model(source)
        self.saved_styles = None if saved_styles is None else read_styles(saved_styles)
        if self.source:
            changes = _following(self.source, changes)
        if self.saved_styles:
            fixed = self.saved_styles.card.model_dump(exclude_none=True)
            changes = _with_fixed(changes, fixed, "The styles file")
        super().__init__(**changes)
        self._check_combination(mine_from is not None)
        self._miner: Workbench = self
        if mine_from is not None:
            self._miner = Workbench(self.settings)
            self._miner.source_frames = _bare_images(mine_from)
        self._check_data()
        self._check_clip()

    def but(self, **changes: Any) -> "Adaptation":
        return Adaptation(**(self._arguments | changes))

    def styles(self, layer: int = 1) -> Styles:
        if self.saved_styles:
            return self.saved_styles.by_layer[layer]
        return mined_styles(self._miner, layer)

    @property
    def mined_for(self) -> str | None:
        """The prompt that a file of its styles can name: none for a photograph or several."""
        if self.saved_styles:
            return self.saved_styles.card.prompt
        return None if self.settings.photo or self.settings.more_prompts else self.settings.prompt

    def style_images(self) -> Tensor:
        if self.saved_styles:
            raise InputError("Saved styles do not keep the images that they were mined from.")
        return mined_images(self._miner)

    def new_network(self) -> Any:
        if self.source:
            return self.source.model(self.device, self.settings.precision)
        return super().new_network()

    def _check_combination(self, has_bare_images: bool) -> None:
        method = self.settings.method
        if self.saved_styles and has_bare_images:
            raise InputError("Give saved styles or images to mine, not both.")
        if (self.saved_styles or has_bare_images) and method not in PROMPTED:
            raise InputError(f"Only 'poda' and 'poda-plus' use mined styles; got {method!r}.")
        if (self.saved_styles or has_bare_images) and self.settings.class_prompts:
            raise InputError(
                "'class_prompts' mines each class's own images, so it takes no others."
            )
        if self.saved_styles and self.settings.more_prompts:
            raise InputError("Saved styles take the place of mining, so they take no more prompts.")
        if self.source and self.settings.start_from != "source-only":
            raise InputError("Give a source model or 'start_from', not both.")
        if self.source and not self.settings.fine_tunes:
            raise InputError("These settings train a new head, so they take no source model.")

    def _check_data(self) -> None:
        training = self.dataset[self.dataset.source_train]
        classes = self.classes  # a split that lacks the task's labels is refused here
        if self.source:
            check_classes(self.source.card.classes, classes, self.dataset.name)
        self.notes = check_for_use(self.dataset, self.source_frames)
        check_trainable(self.for_training(self.source_frames), self.settings.task)
        for split in (training, self._miner.source_frames):
            check_split(split)
        self._method_inputs()

    def _check_clip(self) -> None:
        """Loads the backbone, so missing weights show now. Styles suit only CLIP's own layers."""
        own = self.pretrained.state_dict(prefix="backbone.")
        if not self.source or self.saved_styles or self.settings.method not in PROMPTED:
            return
        deepest = max(self.settings.layers)
        later = ("backbone.attnpool.", *(f"backbone.layer{n}." for n in range(deepest + 1, 5)))
        for name, tensor in own.items():
            if tensor.is_floating_point() and not name.startswith(later):
                theirs = self.source.weights[name].float()
                if not torch.allclose(theirs, tensor.cpu(), rtol=1e-3, atol=1e-5):
                    raise InputError(
                        f"The source model's {name} is not CLIP {self.settings.backbone}'s, so "
                        "styles mined with CLIP would not suit it."
                    )

    def _method_inputs(self) -> dict[str, Any]:
        inputs = super()._method_inputs()
        if self.source:
            inputs["source_model"] = _fingerprint(self.source.weights)
        if self.saved_styles:
            banks = self.saved_styles.by_layer.values()
            inputs["saved_styles"] = [_fingerprint(vars(styles)) for styles in banks]
        if self._miner is not self:
            inputs["mined_data"] = self._miner.source_frames.fingerprint
        return inputs

    def _source_model(self) -> Any:
        return self.new_network() if self.source else super()._source_model()
