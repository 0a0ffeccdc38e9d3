"""What a saved model says about itself."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from poda_nb.config import fields
from poda_nb.config.settings import ModelSettings
from poda_nb.models.backbones import BACKBONES
from poda_nb.tasks import Task, task_of


def _printable(name: str) -> str:
    if not name or not name.isprintable():
        raise ValueError(f"the class name {name!r} is not printable")
    return name


_ClassName = Annotated[str, AfterValidator(_printable)]
_Channel = Annotated[int, Field(ge=0, le=255)]


class Architecture(fields.Validated):
    backbone: Annotated[str, fields.one_of("backbone", BACKBONES)]
    head: Annotated[str, AfterValidator(lambda head: task_of(head) and head)]
    dilate: bool
    frozen_layers: fields.FrozenLayers
    resolutions: fields.Resolutions = "single"

    @property
    def task(self) -> Task:
        return task_of(self.head)

    @property
    def embeds(self) -> bool:
        return self.task.heads[self.head].embeds

    @property
    def settings(self) -> ModelSettings:
        return ModelSettings(**self.model_dump())


class Preprocessing(fields.Validated):
    colour: str
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    scale: Annotated[fields.Rate, Field(le=1)]
    short_side: fields.Pixels | None = None

    @classmethod
    def of(cls, backbone: str, scale: float, short_side: int | None = None) -> Self:
        kind = BACKBONES[backbone]
        colours = {"colour": "RGB", "mean": kind.mean, "std": kind.std}
        return cls.model_validate(colours | {"scale": scale, "short_side": short_side})


class ModelCard(fields.Validated):
    classes: Annotated[tuple[_ClassName, ...], Field(min_length=1)]
    colours: tuple[tuple[_Channel, _Channel, _Channel], ...] | None = None
    architecture: Architecture
    preprocessing: Preprocessing
    settings: dict[str, Any] = Field(default_factory=dict)
    # Short hashes, by which scoring recognises a frame that the model has seen.
    training_frames: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        built, fed = self.architecture, self.preprocessing
        if fed != Preprocessing.of(built.backbone, fed.scale, fed.short_side):
            raise ValueError(f"it asks for other preprocessing than {built.backbone}'s")
        if len(self.classes) > built.task.most_classes:
            raise ValueError(f"its task has at most {built.task.most_classes:,} classes")
        if built.resolutions != "single" and "resolutions" in built.task.lacks:
            raise ValueError("its task has only one resolution")
        if built.task.needs_short_side and not fed.short_side:
            raise ValueError("its task needs a short side")
        if built.dilate and not BACKBONES[built.backbone].can_dilate:
            raise ValueError(f"{built.backbone} has no dilated form")
        if self.colours is not None and len(self.colours) != len(self.classes):
            raise ValueError("it needs one colour for each class")
        return self
