"""Feature augmentations that plug into the trunk, between its layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from poda_nb.styles.pin import channel_statistics, pin

# (layer, its output, a CPU generator) to the new output. Layer 0 is the image, from 0 to 1.
Augment = Callable[[int, Tensor, torch.Generator], Tensor]


def no_augment(layer: int, features: Tensor, generator: torch.Generator) -> Tensor:
    return features


def mix_with_own_style(
    features: Tensor, mean: Tensor, std: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Style mixing (PØDA, Eq. 4-5): one uniform weight per image and channel."""
    own_mean, own_std = channel_statistics(features)
    weight = torch.rand(own_mean.shape, generator=generator).to(features.device)
    return own_mean.lerp(mean.to(weight), weight), own_std.lerp(std.to(weight), weight)


@dataclass(frozen=True)
class RandomStyles:
    """Gives each image a style drawn from a bank (PØDA, §3.2)."""

    banks: Mapping[int, tuple[Tensor, Tensor]]  # layer to S×C means and standard deviations
    mixing: bool = False
    unstyled: float = 0.0  # the chance that an image keeps its own style
    relu: bool = True
    per_batch: bool = False  # one draw serves all the images

    def __call__(self, layer: int, features: Tensor, generator: torch.Generator) -> Tensor:
        if layer not in self.banks:
            return features
        means, stds = self.banks[layer]
        draws = 1 if self.per_batch else len(features)
        chosen = torch.randint(len(means), (draws,), generator=generator)
        mean, std = means[chosen], stds[chosen]
        if self.mixing:
            mean, std = mix_with_own_style(features, mean, std, generator)
        styled = pin(features, mean, std, self.relu)
        if not self.unstyled:
            return styled
        kept = torch.rand(len(features), 1, 1, 1, generator=generator) < self.unstyled
        return torch.where(kept.to(features.device), features, styled)


@dataclass(frozen=True)
class StyleNoise:
    """Gaussian noise on layer 1's statistics (PØDA, §4.4), drawn anew for each image."""

    decibels: float  # the power of each vector of statistics over that of its noise
    relu: bool = True

    def __call__(self, layer: int, features: Tensor, generator: torch.Generator) -> Tensor:
        if layer != 1:
            return features
        style = torch.stack(channel_statistics(features))
        amplitude = style.square().mean(2, keepdim=True).sqrt() * 10 ** (-self.decibels / 20)
        mean, std = style + amplitude * torch.randn(style.shape, generator=generator).to(style)
        return pin(features, mean, std.clamp(min=0), self.relu)


def in_turn(first: Augment, second: Augment) -> Augment:
    if no_augment in (first, second):
        return second if first is no_augment else first
    return lambda layer, features, generator: second(
        layer, first(layer, features, generator), generator
    )


def by_class(groups: Sequence[Augment], classes: Tensor) -> Augment:
    """Each image takes its class's group, counting round, as for Colored MNIST (PØDA, §5)."""

    def augment(layer: int, features: Tensor, generator: torch.Generator) -> Tensor:
        chosen = (groups[index % len(groups)] for index in classes.tolist())
        return torch.cat([f(layer, one, generator) for f, one in zip(chosen, features.split(1))])

    return augment
