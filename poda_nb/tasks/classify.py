"""Image classification by a linear probe: its network, loss, cache and outputs."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from poda_nb.config.settings import Settings
from poda_nb.data.crops import Crops
from poda_nb.data.sample import Colour, Sample
from poda_nb.data.split import Split
from poda_nb.data.views import Sizing, Survey, Views
from poda_nb.models.backbones import EMBEDDING
from poda_nb.models.heads import Features
from poda_nb.models.images import check_images
from poda_nb.tasks import TASKS, Head, Keeper, Task
from poda_nb.tasks.network import Batch, Network, Outputs
from poda_nb.tasks.scores import ClassScores, confusion_matrix


def _summary(features: Features) -> Tensor:
    """N×C: the embedding where the trunk was asked for it, and else the mean of layer 4."""
    if EMBEDDING in features.levels:
        return features.levels[EMBEDDING]
    return features.levels[4].float().mean((2, 3))


class Probe(nn.Linear):
    def forward(self, features: Features) -> Tensor:  # type: ignore[override]
        return super().forward(_summary(features))


class Classifier(Network):
    def forward(self, images: Tensor) -> Tensor:
        """Logits, N×K."""
        return self.head(self.encode(images))

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        """N class indices on the CPU, for N×3×H×W images (uint8 or 0-1)."""
        check_images(images, smallest=1)
        return torch.cat([self(image[None]).argmax(1).cpu() for image in images])

    def loss(self, batch: Batch) -> Tensor:
        logits = self.head(batch.features)
        return cross_entropy(logits, batch.views.image_classes.to(logits.device))

    def observe(self, features: Features, sample: Sample) -> Tensor:
        predicted = self.head(features).argmax(1).cpu()
        return confusion_matrix(predicted, torch.tensor([sample.image_class]), len(self.classes))

    def outputs(self, image: Tensor, colours: Sequence[Colour]) -> Outputs:
        score, label = self(image[None])[0].softmax(0).max(0)
        return Outputs([[self.classes[label], round(float(score), 4)]])


class SummaryKeeper:
    """Keeps the one vector that the probe reads."""

    def keep(self, batch: Batch, generator: torch.Generator) -> dict[str, Tensor]:
        return {"summary": _summary(batch.features), "labels": batch.views.image_classes}

    def restore(self, rows: dict[str, Tensor], device: torch.device) -> Batch:
        views = Views.without_images(len(rows["labels"]), image_classes=rows["labels"])
        return Batch(Features({EMBEDDING: rows["summary"].to(device)}), views)


class Classification(Task):
    name, labels, network, scores = "classify", "image classes", Classifier, ClassScores
    heads: ClassVar = {
        "embedding": Head(
            lambda classes, backbone: Probe(backbone.widths[-1], classes), True, embeds=True
        ),
        "linear": Head.of(lambda classes, channels: Probe(channels[4], classes), cacheable=True),
    }
    lacks = (
        *("resolutions", "rare_classes", "points", "night_aug", "warp", "balanced_share"),
        *("stretch", "least_scale"),
    )
    columns = ("class", "score")
    writes_overlays = False

    def sizing(self, scale: float, short_side: int | None) -> Sizing:
        return Sizing(scale, short_side, square=True)

    def keeper(self, crops: Crops, settings: Settings, survey: Callable[[Split], Survey]) -> Keeper:
        return SummaryKeeper()


TASKS.add(Classification())
