"""SM-PPM (Wu and others, 2022): adapting from one unlabelled target image."""

import math
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate, normalize

from poda_nb.data.split import Split
from poda_nb.errors import InputError
from poda_nb.methods import METHODS, Method
from poda_nb.methods.context import Context, TargetOptions, Training, require_layers
from poda_nb.seeding import derive_seed
from poda_nb.styles.augment import mix_with_own_style
from poda_nb.styles.pin import channel_statistics, pin
from poda_nb.tasks.network import Batch, Network
from poda_nb.tasks.segment import Segmenter, mean_cross_entropy

STYLE_NOISE = 0.1
# The authors average 32×32 patches of a 128×256 map. A quarter of each side gives the same 32.
_PROTOTYPE_MAP, _PATCH = (32, 64), 8


class OneShot:
    """Style mixing at the input and after layer 3, and a loss weighted by patch prototypes."""

    @torch.no_grad()
    def __init__(self, model: Network, target_image: Tensor) -> None:
        levels = model.encode(target_image[None]).levels
        self.styles = {
            0: channel_statistics(target_image[None].to(model.trunk.device) / 255),
            3: channel_statistics(levels[3]),
        }
        resized = interpolate(levels[4].float(), _PROTOTYPE_MAP, mode="bilinear")
        self.prototypes = normalize(avg_pool2d(resized, _PATCH)[0].flatten(1), dim=0)

    def augment(self, layer: int, features: Tensor, generator: torch.Generator) -> Tensor:
        if layer not in self.styles:
            return features
        own, target = torch.stack(channel_statistics(features)), torch.stack(self.styles[layer])
        noise = STYLE_NOISE * torch.randn(own.shape, generator=generator).to(own)
        mean, std = target + noise * (target - own)
        return pin(features, *mix_with_own_style(features, mean, std, generator), relu=False)

    def loss(self, model: Segmenter, batch: Batch) -> Tensor:
        """Cross-entropy, up to doubled where a pixel is confident and resembles the target."""
        logits = model.decode(batch.features, batch.labels.shape[1:])
        with torch.no_grad():
            last = normalize(batch.features.levels[4].float(), dim=1)
            likeness = torch.einsum("nchw,cp->nphw", last, self.prototypes).amax(1, keepdim=True)
            likeness = batch.features.beside_level1(likeness)
            likeness = interpolate(likeness, logits.shape[2:], mode="bilinear")[:, 0]
            entropy = torch.special.entr(logits.softmax(1)).sum(1) / math.log(logits.shape[1])
        return mean_cross_entropy(logits, batch.labels, 1 + likeness * (1 - entropy))


class SmPpm(Method):
    own_options = (TargetOptions,)

    def check(self, run: Context) -> None:
        if run.task.network is not Segmenter:
            raise InputError("Only a segmenter can use SM-PPM, which weights each pixel's loss.")
        require_layers(run, 4)

    def targets(self, run: Context) -> Split:
        return run.target_frames(run.settings["target_split"])

    def prepare(self, run: Context, model: Network, training: Training) -> Training:
        targets = self.targets(run)
        chosen = derive_seed("one shot", run.settings.run.seed) % len(targets)
        shot = OneShot(model, targets[chosen].image)
        return replace(training.augmenting(shot.augment), loss=shot.loss)


METHODS.add(SmPpm("sm-ppm", label="SM-PPM"))
