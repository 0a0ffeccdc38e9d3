"""The classification task: its loss, its cache and what it notes of each scored image."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from poda_nb.adapt.batches import Batch
from poda_nb.adapt.scores import confusion_matrix
from poda_nb.data.sample import Sample
from poda_nb.data.views import Views
from poda_nb.models.classifier import Classifier
from poda_nb.models.heads import Features


def classification_loss(model: Classifier, batch: Batch) -> Tensor:
    logits = model.head(batch.features)
    return cross_entropy(logits, batch.views.image_classes.to(logits.device))


def observe_class(model: Classifier, features: Features, sample: Sample) -> Tensor:
    predicted = model.head(features).argmax(1).cpu()
    return confusion_matrix(predicted, torch.tensor([sample.image_class]), len(model.classes))


class MeanKeeper:
    """Keeps the mean of layer 4, which is all that the probe reads."""

    def keep(self, batch: Batch, generator: torch.Generator) -> dict[str, Tensor]:
        means = batch.features.levels[4].float().mean((2, 3))
        return {"means": means, "labels": batch.views.image_classes}

    def restore(self, rows: dict[str, Tensor], device: torch.device) -> Batch:
        views = Views.without_images(len(rows["labels"]), image_classes=rows["labels"])
        return Batch(Features({4: rows["means"].to(device)[..., None, None]}), views)

    def row_values(self, channels: dict[int, int], dilate: bool) -> int:
        return 2 * channels[4]
