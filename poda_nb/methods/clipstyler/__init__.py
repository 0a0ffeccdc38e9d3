"""CLIPstyler (Kwon and Ye, 2022): fine-tune on frames that a network has repainted for a prompt."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import torch
from safetensors import safe_open

from poda_nb.config import fields
from poda_nb.config.settings import setting
from poda_nb.data.crops import Crops
from poda_nb.data.sample import Sample
from poda_nb.data.split import Frame, Split
from poda_nb.methods import METHODS, Method
from poda_nb.methods.clipstyler.networks import clip_content_loss, load_vgg19, vgg_content_loss
from poda_nb.methods.clipstyler.training import JUDGE, stylise, train_styler
from poda_nb.methods.context import Context, Tensors, Training
from poda_nb.methods.style_bank import style_draw
from poda_nb.models.backbones.clip_resnet import RN50
from poda_nb.models.hardware import mining_dtype
from poda_nb.models.published import shared_trunk
from poda_nb.models.text import tokenise
from poda_nb.models.weights import load_frozen, weights_fingerprint
from poda_nb.seeding import derive_seed
from poda_nb.tasks.network import Network


class StylerOptions(fields.Validated):
    prompt: fields.Prompt = setting("driving at night", "Describes the target")
    seed: fields.Seed | None = setting(
        None, "Fixes the networks; none follows `seed`", "style_seed"
    )
    networks: fields.Count | None = setting(
        None, "CLIPstyler networks; none is one per frame", "styler_networks"
    )
    steps: fields.Count = setting(201, "Steps for each network", "styler_steps")
    size: fields.Pixels = setting(512, "Side of its training image", "styler_size")
    patches: fields.Count = setting(64, "Patches per step", "styler_patches")
    content: Annotated[str, fields.one_of("content network", ("vgg19", "clip"))] = setting(
        "vgg19", "The network of the content loss: `vgg19` or `clip`", "styler_content"
    )


@dataclass(frozen=True)
class StylisedFrame:
    original: Frame
    file: Path
    place: int

    def load(self) -> Sample:
        with safe_open(self.file, "pt") as images:
            return replace(self.original.load(), image=images.get_tensor(str(self.place)))

    def fingerprint(self) -> str:
        return f"{self.original.fingerprint()} {self.file.stem} {self.place}"


class ClipStyler(Method):
    own_options = (StylerOptions,)

    def check(self, run: Context) -> None:
        tokenise(run.settings["prompt"])  # refuses a long prompt before any training

    def inputs(self, run: Context) -> dict[str, str]:
        critics = [JUDGE, *[RN50] * (run.settings["styler_content"] == "clip")]
        return {critic.name: weights_fingerprint(critic.find_weights()) for critic in critics}

    def prepare(self, run: Context, model: Network, training: Training) -> Training:
        return replace(training, frames=self.repainted(run, training.frames))

    def repainted(self, run: Context, source: Split) -> Split:
        """With `n` networks, network `i` trains on frames `i, i + n, ...` and repaints them."""
        options, draw = run.settings.option(StylerOptions), style_draw(run)
        networks = min(options.networks or len(source), len(source))

        @cache
        def critics() -> tuple[Any, Any]:
            if options.content == "vgg19":
                content = vgg_content_loss(load_vgg19().to(run.device))
            else:
                dtype = mining_dtype(run.device, run.settings.model.precision)
                content = clip_content_loss(shared_trunk(RN50, run.device, dtype))
            judge: Any = load_frozen(JUDGE.name, JUDGE.read, JUDGE.find_weights()).to(run.device)
            judge.visual.to(run.dtype)
            return judge, content

        def repaint(number: int) -> Tensors:
            own = replace(source, frames=source.frames[number::networks])
            crops = Crops(own, options.size, ("styler", draw, number))
            judge, content = critics()
            with torch.random.fork_rng([]):
                torch.default_generator.manual_seed(derive_seed(crops.stream))
                network = train_styler(
                    judge,
                    content,
                    lambda step: crops[step].images[0],
                    options.prompt,
                    options.steps,
                    options.patches,
                    run.dtype,
                )
            return {str(i): stylise(network, sample.image) for i, sample in enumerate(own)}

        files = []
        shared = options.model_dump() | self.inputs(run)
        shared |= {"style_seed": draw, "frames": source.fingerprint}
        for number in range(networks):
            about = shared | {"network": number}
            run.stored("stylised", about, partial(repaint, number))
            files.append(run.stored_path("stylised", about))
        frames = (
            StylisedFrame(frame, files[i % networks], i // networks)
            for i, frame in enumerate(source.frames)
        )
        return replace(source, frames=tuple(frames))


CLIPSTYLER = ClipStyler("clipstyler", label="CLIPstyler")
METHODS.add(CLIPSTYLER)
