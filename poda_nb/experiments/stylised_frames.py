"""The stylised stage: the source frames, repainted by CLIPstyler and kept in the store."""

from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open

from poda_nb.adapt.baselines.clipstyler import JUDGE, stylise, train_styler
from poda_nb.adapt.baselines.content_loss import clip_content_loss, load_vgg19, vgg_content_loss
from poda_nb.data.crops import Crops
from poda_nb.data.sample import Sample
from poda_nb.data.split import Frame, Split
from poda_nb.experiments.store import Entry, Key
from poda_nb.experiments.workbench import Workbench
from poda_nb.models.weights import find_weights, load_open_clip, weights_fingerprint
from poda_nb.seeding import derive_seed


@dataclass(frozen=True)
class StylisedFrame:
    original: Frame
    file: Path
    place: int

    def load(self) -> Sample:
        with safe_open(self.file, "pt") as images:
            return replace(self.original.load(), image=images.get_tensor(str(self.place)))

    def fingerprint(self) -> str:
        return f"{self.file.stem} {self.place}"


def stylised_frames(bench: Workbench) -> Split:
    """With `n` networks, network `i` trains on frames `i, i + n, ...` and repaints them."""
    settings, source = bench.settings, bench.source_frames
    networks = min(settings.styler_networks or len(source), len(source))
    judge_file = find_weights(JUDGE)
    decided_by = bench.inputs | settings.method_settings()
    decided_by["judge"] = weights_fingerprint(judge_file)

    @cache
    def critics() -> tuple[Any, Any]:
        content = (
            vgg_content_loss(load_vgg19().to(bench.device))
            if settings.styler_content == "vgg19"
            else clip_content_loss(bench.clip.trunk)
        )
        judge: Any = load_open_clip(JUDGE, judge_file).to(bench.device)
        judge.visual.to(bench.dtype)
        return judge, content

    def repaint(number: int) -> Entry:
        own = replace(source, frames=source.frames[number::networks])
        stream = ("styler", settings.style_draw, number)
        crops = Crops(own, settings.styler_size, stream)
        judge, content = critics()
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(derive_seed(stream))
            network = train_styler(
                judge,
                content,
                lambda step: crops[step].images[0],
                settings.prompt,
                settings.styler_steps,
                settings.styler_patches,
                bench.dtype,
            )
        return Entry({str(i): stylise(network, sample.image) for i, sample in enumerate(own)})

    files = []
    for number in range(networks):
        key = Key("stylised", decided_by | {"network": number})
        bench.store.get_or_make(key, partial(repaint, number))
        files.append(bench.store.path(key))
    frames = (
        StylisedFrame(frame, files[i % networks], i // networks)
        for i, frame in enumerate(source.frames)
    )
    return replace(source, frames=tuple(frames))
