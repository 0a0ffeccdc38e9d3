"""The five operations that are timed against the plain baseline."""

import math
import os
from collections.abc import Iterator
from functools import partial
from itertools import product
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import torch
from torch import Tensor

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.crops import Crops, shrink
from poda_nb.data.held import HELD
from poda_nb.data.split import Split
from poda_nb.data.streets import render_street
from poda_nb.data.views import Views
from poda_nb.engine.feeding import live_batches, shares_of
from poda_nb.engine.loop import train
from poda_nb.engine.run import Run
from poda_nb.experiments.prompts import PROMPTS
from poda_nb.experiments.scoring import score_all
from poda_nb.methods.style_bank import mining_stride
from poda_nb.models.published import forget_loaded_weights
from poda_nb.models.weights import load_frozen
from poda_nb.seeding import derive_seed, generator_for
from poda_nb.styles.augment import RandomStyles
from poda_nb.styles.mining import cosine_distance, mine_styles
from poda_nb.styles.pin import channel_statistics
from poda_nb.tasks.scores import count_scores
from poda_nb.tasks.segment import PixelScores
from poda_nb.tools.bench.plain import BATCH, PlainSegmenter, Style, mine
from poda_nb.tools.bench.timing import Race, Setting, arithmetic_floor, timed, turns
from poda_nb.tools.bench.warp_race import warp

_SWEPT = [PROMPTS[name] for name in ("night", "snow", "rain", "fog")]


def _rounds(setting: Setting) -> int:
    return setting.pick(1, 3, 3)


def mining(setting: Setting) -> Race:
    count, side, steps = setting.pick((2, 64, 2), (4, 768, 100), (128, 768, 100))
    run, prompt, device = setting.run("paper"), _SWEPT[0], setting.device
    clip, stride = run.clip, mining_stride(run, cosine_distance)
    scenes = [render_street(seed, size=(side, side)).image for seed in range(min(count, 16))]
    images = torch.stack([scenes[number % len(scenes)] for number in range(count)])

    losses: dict[str, Tensor] = {}

    # Plain batches share nothing, and are all of the same scenes, so one stands for them all.
    def plain(steps: int = steps) -> None:
        losses["plain"] = mine(clip.model, images[:BATCH], prompt, steps)[1]

    def ours(images: Tensor = images, steps: int = steps) -> None:
        losses["ours"] = mine_styles(clip, images, prompt, steps, stride=stride).loss

    # A first call chooses kernels, and ours embeds the prompt, which outweighs a whole step.
    plain(steps=1)
    ours(steps=1)
    brief = (partial(ours, images[:1], gradients * stride) for gradients in (1, 2))
    one, two = (arithmetic_floor(work, device, clip.dtype) for work in brief)
    slow, fast = turns([plain, ours], device, _rounds(setting))
    slow = [seconds * math.ceil(count / BATCH) for seconds in slow]
    gap = float((losses["plain"].mean(0) - losses["ours"].mean(0)).abs().max())
    work = f"{count} styles, {side} crop, {steps} steps"
    floor = count * steps / stride * (two - one)
    return Race(work, slow, fast, "the largest gap between the mean losses", gap, 0.02, floor)


def _plain_batches(
    crops: Crops, steps: int, size: int, styles: Style | None
) -> Iterator[tuple[Tensor, Tensor, Any]]:
    for step in range(steps):
        views = Views.join([crops[step * size + n] for n in range(size)])
        drawn = None
        if styles is not None:
            generator = generator_for(crops.stream, "augment", step)
            chosen = torch.randint(len(styles[0]), (size,), generator=generator)
            drawn = styles[0][chosen], styles[1][chosen]
        yield views.images, views.labels, drawn


def finetune(setting: Setting) -> Race:
    size, side, steps = setting.pick((2, 64, 1), (8, 256, 3), (8, 768, 30))
    run = setting.run("paper", frames=8, adapt_steps=steps, adapt_batch=size)
    model, crops = run.new_network(), Crops(run.source_frames, side, ("bench",))
    model.head.aspp.project[-1].p = 0  # so that both ways compute the same loss
    plain_model = PlainSegmenter(run.pretrained, model.head, dilate=True)
    mean, std = channel_statistics(run.clip.features(crops.images(range(8))))
    training = run.plain_training().augmenting(RandomStyles({1: (mean, std)}))
    rate = run.settings.adapt.rate
    losses: dict[str, float] = {}

    def plain() -> None:
        optimiser = torch.optim.SGD(plain_model.head.parameters(), rate, 0.9, 0, 1e-4)
        batches = _plain_batches(crops, steps, size, (mean[..., None, None], std[..., None, None]))
        losses.setdefault("plain", plain_model.fit(batches, optimiser, steps)[-1])

    def ours() -> None:
        batches = live_batches(model, training, crops, shares_of(range(steps), size))
        found = train(model, lambda _: batches, training.loss, run.settings)
        losses.setdefault("ours", float(found[-1]))

    both = turns([plain, ours], setting.device, _rounds(setting), warm_up=1)
    slow, fast = ([seconds / steps for seconds in own] for own in both)
    floor = arithmetic_floor(ours, setting.device, run.dtype) / steps
    gap, work = (
        abs(losses["ours"] / losses["plain"] - 1),
        f"one step of DeepLabv3+, {size} × {side}²",
    )
    return Race(work, slow, fast, f"the relative gap in the loss at step {steps}", gap, 0.05, floor)


def _miou(confusion: Tensor, classes: tuple[str, ...]) -> float:
    return PixelScores(confusion, classes, 0).miou


def evaluation(setting: Setting) -> Race:
    count, size = setting.pick((1, (64, 128)), (2, (1024, 2048)), (16, (1024, 2048)))
    split = open_dataset(setting.folder_of_streets(count, size))["all"]
    # A few steps of training give predictions that mean something.
    short = {"frames": 4, "crop": 64 if setting.profile == "smoke" else 160, "source_steps": 8}
    run = setting.run("paper", method="source-only", source_rate=0.01, **short)
    model, device = run.model(), setting.device
    plain_model = PlainSegmenter(run.pretrained, model.head, dilate=True)

    counts: dict[str, Tensor] = {}

    def plain(frames: Split = split) -> None:
        counts["plain"] = plain_model.confusion(frames, len(split.classes), lambda images: images)

    def ours(frames: Split = split) -> None:
        (counts["ours"],) = count_scores([model], frames, PixelScores)

    first = split.thinned(1)
    plain(first)  # a first call chooses kernels
    ours(first)
    floor = count * arithmetic_floor(partial(ours, first), device, run.dtype)
    slow, fast = turns([plain, ours], device, _rounds(setting))
    gap = abs(_miou(counts["ours"], split.classes) - _miou(counts["plain"], split.classes))
    work = f"{count} PNG frames of {size[1]}×{size[0]}, DeepLabv3+"
    return Race(work, slow, fast, "the gap in mIoU", gap, 0.5, floor)


def _plain_run(run: Run, splits: tuple[str, ...]) -> list[float]:
    """One prompt and seed, as a script of its own would run it. Only the frames are shared."""
    s, frames = run.settings, run.source_frames
    clip = load_frozen(run.backbone.name, run.backbone.read, run.weights_file).to(run.device)
    torch.manual_seed(derive_seed("head", s.run.seed))
    head = run.task.new_head(s.model, run.backbone, len(run.classes)).to(run.device)
    model = PlainSegmenter(run.backbone.image_tower(clip), head, s.model.dilate)

    def fit(stage: str, styles: Style | None, **augmenting: Any) -> None:
        schedule, decay = getattr(s, stage), s.optimiser.weight_decay
        crops = Crops(frames, s.views.crop, (stage, s.run.seed), run.sizing, **augmenting)
        optimiser = torch.optim.AdamW(model.head.parameters(), schedule.rate, weight_decay=decay)
        batches = _plain_batches(crops, schedule.steps, schedule.batch, styles)
        model.fit(batches, optimiser, schedule.steps)

    fit("source", None, jitter=s.views.jitter, flip=True)
    fit("adapt", mine(clip, run.style_images(), s["prompt"], s["mining_steps"])[0])
    prepare = partial(shrink, scale=s.frames.scale)
    counts = (model.confusion(run.test_frames(n), len(run.classes), prepare) for n in splits)
    return [_miou(confusion, run.classes) for confusion in counts]


def sweep(setting: Setting) -> Race:
    # A sixteenth of the laptop profile's frames and steps, at half size, keeps its proportions.
    sixteenth = {"frames": 8, "test_frames": 4, "source_steps": 19, "adapt_steps": 12, "scale": 0.5}
    sixteenth |= {
        "crop": 160,
        "mining_crop": 160,
        "styles": 2,
        "mining_batch": 2,
        "mining_steps": 25,
    }
    prompts, seeds, changes = setting.pick((1, 1, {}), (4, 3, sixteenth), (4, 1, {}))
    profile, splits = setting.pick("smoke", "laptop", "laptop"), ("day-test", "sim-night")
    pairs = list(product(range(seeds), _SWEPT[:prompts]))

    def new_runs() -> list[Run]:
        return [setting.run(profile, prompt=p, seed=seed, **changes) for seed, p in pairs]

    def plain(seed: int) -> list[list[float]]:
        return [_plain_run(run, splits) for run in runs if run.settings.run.seed == seed]

    runs = new_runs()
    for frames in (runs[0].source_frames, *map(runs[0].test_frames, splits)):
        list(frames)  # drawn once, for both ways

    # Plain runs share nothing, so each round times one seed of them. Ours starts afresh each time.
    slow, fast, expected = [], [], []
    for seed in range(seeds):
        seconds, of_seed = timed(partial(plain, seed), setting.device)
        slow.append(seeds * seconds)
        expected += of_seed
        forget_loaded_weights()
        HELD.forget()
        with patch.dict(os.environ, PODA_NB_CACHE=mkdtemp(dir=setting.scratch)):
            wanted = list(product(new_runs(), splits))
            seconds, found = timed(partial(score_all, wanted), setting.device)
        fast.append(seconds)
    ours = torch.tensor([scores.miou for scores in found]).view(len(runs), -1)
    gap = float((ours - torch.tensor(expected)).mean(0).abs().max())
    work = f"{prompts} prompts × {seeds} seeds, {runs[0].settings.frames.count} frames, end to end"
    # The cache trains on fewer crops than the plain runs draw, so the models are not the same.
    return Race(work, slow, fast, "the gap in mean mIoU", gap, setting.pick(25, 5, 5))


RACES = {
    "mining": mining,
    "finetune": finetune,
    "evaluate": evaluation,
    "warp": warp,
    "sweep": sweep,
}
