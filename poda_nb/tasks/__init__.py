"""The tasks. A file in this folder adds its own to `TASKS`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from poda_nb.config.registry import Registry
from poda_nb.config.settings import ModelSettings, Settings
from poda_nb.data.crops import Crops
from poda_nb.data.legend import MAX_CLASSES
from poda_nb.data.objects import object_classes, with_boxes
from poda_nb.data.split import Labels, Split, with_classes
from poda_nb.data.views import Sizing, Survey
from poda_nb.errors import InputError, unknown
from poda_nb.models.backbones import EMBEDDING, Backbone
from poda_nb.models.own_module import LogitsHead, WholeTrunk
from poda_nb.models.trunk import Trunk
from poda_nb.tasks.network import Batch, Network, Viewing
from poda_nb.tasks.scores import Scores


@dataclass(frozen=True)
class Head:
    build: Callable[[int, Backbone], nn.Module]  # for that many classes
    cacheable: bool = False  # it reads only what the task's `Keeper` keeps
    embeds: bool = False  # it reads the backbone's embedding
    two_stage: bool = False
    needs_pyramid: bool = False  # each layer must halve the one before

    @classmethod
    def of(cls, build: Callable[[int, dict[int, int]], nn.Module], **traits: bool) -> "Head":
        """For a head that needs only the channels of the four layers."""
        return cls(lambda classes, backbone: build(classes, backbone.channels), **traits)


class Keeper(Protocol):
    """What a cache keeps: it turns a batch into tensors with one row per view, and back."""

    def keep(self, batch: Batch, generator: torch.Generator) -> dict[str, Tensor]: ...

    def restore(self, rows: dict[str, Tensor], device: torch.device) -> Batch: ...


class Task:
    """What its network does with a batch or a frame is in that network's class."""

    name: ClassVar[str]
    labels: ClassVar[Labels]
    network: ClassVar[type[Network]]
    scores: ClassVar[type[Scores]]
    heads: ClassVar[Mapping[str, Head]]
    # Raise it when the task's numbers change. Its records are then out of date.
    version: ClassVar[int] = 1
    # Settings that only other tasks use. They are refused unless they have their usual value.
    lacks: ClassVar[tuple[str, ...]] = ()
    # The layers that its cacheable heads read, unless that is only the last level.
    layers_read: ClassVar[tuple[int, ...]] = ()
    most_classes: ClassVar[int] = MAX_CLASSES
    needs_short_side: ClassVar[bool] = True
    # What `predict` writes: these columns of predictions.csv, masks and overlays.
    columns: ClassVar[tuple[str, ...]] = ()
    writes_masks: ClassVar[bool] = False
    writes_overlays: ClassVar[bool] = True
    # Its geometric warp follows the vanishing point, as the authors' does for detection.
    uses_vanishing_points: ClassVar[bool] = False

    def sizing(self, scale: float, short_side: int | None) -> Sizing:
        return Sizing(scale, short_side)

    def objects(self, source: Split, chosen: Sequence[str] | None) -> tuple[str, ...]:
        """The classes that have boxes. Signs count, since they guide a warp."""
        return object_classes(source, chosen, signs=True)

    def classes(self, source: Split, objects: Sequence[str] | None) -> tuple[str, ...]:
        """The classes of a model that is trained on `source`."""
        return self.labelled(source, ()).classes

    def boxed(self, frames: Split, objects: Sequence[str], from_masks: bool) -> Split:
        return with_boxes(frames, objects, from_masks)

    def labelled(self, split: Split, classes: Sequence[str]) -> Split:
        """The split with the labels that a model of those classes is scored against."""
        split.require(self.labels)
        return with_classes(split, tuple(classes)) if classes else split

    def check_trainable(self, frames: Split) -> None:
        if len(frames.classes) < 2:
            raise InputError(
                f"The split {frames.name!r} has one class. Training needs two or more."
            )

    def keeper(self, crops: Crops, settings: Settings, survey: Callable[[Split], Survey]) -> Keeper:
        raise NotImplementedError

    def new_head(self, model: ModelSettings, backbone: Backbone, classes: int) -> nn.Module:
        return self.heads[model.head].build(classes, backbone)

    def assemble(
        self, trunk: Trunk, model: ModelSettings, classes: tuple[str, ...], sizing: Sizing
    ) -> Network:
        """The task's network, with a new head."""
        viewing = Viewing(
            sizing, model.resolutions, EMBEDDING if self.heads[model.head].embeds else 4
        )
        head = self.new_head(model, trunk.backbone, len(classes))
        return self.network(trunk, head, classes, viewing)

    def own_parts(
        self, module: nn.Module, dtype: torch.dtype, layers: Sequence[str], classes: int
    ) -> tuple[Trunk, nn.Module]:
        """A user's module as a trunk and a head."""
        return WholeTrunk(module, dtype, layers), LogitsHead(classes, 2 + 2 * self.writes_masks)


TASKS: Registry[Task] = Registry("task", __name__)


def task_of(head: object) -> Task:
    """A head belongs to one task, so naming it is enough."""
    owners = {name: task for task in TASKS.values() for name in task.heads}
    if not isinstance(head, str) or head not in owners:
        raise unknown("head", head, owners)
    return owners[head]
