"""What a saved model says about itself."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from poda_nb.data.legend import MAX_MASK_CLASSES
from poda_nb.models.trunk import PREPROCESSING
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


class Preprocessing(fields.Validated):
    colour: str
    mean: tuple[float, float, float]
    std: tuple[float, float, float]
    scale: Annotated[fields.Rate, Field(le=1)]

    @classmethod
    def of_clip(cls, scale: float) -> Self:
        return cls.model_validate(PREPROCESSING | {"scale": scale})

    @model_validator(mode="after")
    def _check_is_clips(self) -> Self:
        if self.model_dump(exclude={"scale"}) != PREPROCESSING:
            raise ValueError("it asks for other preprocessing than CLIP's")
        return self


class ModelCard(fields.Validated):
    classes: Annotated[tuple[_ClassName, ...], Field(min_length=1, max_length=MAX_MASK_CLASSES)]
    colours: tuple[tuple[_Channel, _Channel, _Channel], ...] | None = None
    architecture: Architecture
    preprocessing: Preprocessing
    settings: dict[str, Any] = Field(default_factory=dict)
    # Short hashes, by which scoring recognises a frame that the model has seen.
    training_frames: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_colours(self) -> Self:
        if self.colours is not None and len(self.colours) != len(self.classes):
            raise ValueError("it needs one colour for each class")
        return self
