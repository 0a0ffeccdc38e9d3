"""What a saved model says about itself."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from poda_nb.data.legend import MAX_CLASSES, MAX_MASK_CLASSES
from poda_nb.models.backbones import BACKBONES
from poda_nb.settings import fields


def _printable(name: str) -> str:
    if not name or not name.isprintable():
        raise ValueError(f"the class name {name!r} is not printable")
    return name


_ClassName = Annotated[str, AfterValidator(_printable)]
_Channel = Annotated[int, Field(ge=0, le=255)]


class Architecture(fields.Validated):
    backbone: fields.Backbone
    head: fields.Head
    dilate: bool
    frozen_layers: fields.FrozenLayers
    resolutions: fields.Resolutions = "single"

    @property
    def task(self) -> str:
        return fields.HEAD_TASKS[self.head]


class Preprocessing(fields.Validated):
    colour: str
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    scale: Annotated[fields.Rate, Field(le=1)]
    short_side: fields.Pixels | None = None

    @classmethod
    def of(cls, backbone: str, scale: float, short_side: int | None = None) -> Self:
        sizes = {"scale": scale, "short_side": short_side}
        return cls.model_validate(BACKBONES[backbone].preprocessing | sizes)


class ModelCard(fields.Validated):
    classes: Annotated[tuple[_ClassName, ...], Field(min_length=1, max_length=MAX_CLASSES)]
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
        if built.task == "segment" and len(self.classes) > MAX_MASK_CLASSES:
            raise ValueError(f"a mask holds at most {MAX_MASK_CLASSES} classes")
        if built.task != "segment" and (built.resolutions != "single" or not fed.short_side):
            raise ValueError("a detector or classifier needs one resolution and a short side")
        if self.colours is not None and len(self.colours) != len(self.classes):
            raise ValueError("it needs one colour for each class")
        return self
