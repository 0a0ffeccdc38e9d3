"""Other images' own styles, with no mining and no prompt."""

from functools import partial

import torch

from poda_nb.config.fields import Validated
from poda_nb.data.split import Split
from poda_nb.methods import METHODS, Method
from poda_nb.methods.context import Context, TargetOptions, Training, require_layers
from poda_nb.methods.style_bank import StyleOptions, drawn_from, style_crops, style_places
from poda_nb.models.hardware import autocast
from poda_nb.models.trunk import Trunk
from poda_nb.styles.mining import Styles
from poda_nb.styles.pin import channel_statistics
from poda_nb.tasks.network import Network


@torch.no_grad()
def own_styles(run: Context, trunk: Trunk, frames: Split, layer: int) -> Styles:
    crops = style_crops(run, frames)
    with autocast(trunk.device, trunk.dtype):
        levels = (trunk(crops[place].images, last=layer) for place in style_places(run, frames))
        means, stds = zip(*(channel_statistics(level[layer]) for level in levels))
    return Styles.unmined(torch.cat(means).cpu(), torch.cat(stds).cpu())


class SourceStyles(Method):
    own_options: tuple[type[Validated], ...] = (StyleOptions,)
    only_restyles = True

    def check(self, run: Context) -> None:
        require_layers(run, run.settings.option(StyleOptions).layers[-1])

    def prepare(self, run: Context, model: Network, training: Training) -> Training:
        donors = self.targets(run) or run.source_frames
        return training.augmenting(
            drawn_from(run, partial(own_styles, run, model.trunk.eval(), donors))
        )


class TargetStyles(SourceStyles):
    own_options = (StyleOptions, TargetOptions)

    def targets(self, run: Context) -> Split:
        return run.target_frames(run.settings["target_split"])


METHODS.add(SourceStyles("source-styles", label="other source styles"))
METHODS.add(TargetStyles("target-styles", label="real target styles"))
