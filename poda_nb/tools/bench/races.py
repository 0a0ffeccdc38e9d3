"""The five operations that are timed against the plain baseline."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import torch
from torch import Tensor

from poda_nb.data.catalogue import open_dataset
from poda_nb.data.crops import Crops, shrink
from poda_nb.data.streets import render_street
from poda_nb.data.views import Views
from poda_nb.engine.feeding import live_batches, shares_of
from poda_nb.engine.loop import train
from poda_nb.engine.run import Run
from poda_nb.experiments.prompts import PROMPTS
from poda_nb.experiments.scoring import score_all
from poda_nb.models.published import forget_loaded_weights
from poda_nb.models.weights import load_frozen
from poda_nb.seeding import derive_seed, generator_for
from poda_nb.styles.augment import RandomStyles
from poda_nb.styles.mining import mine_styles
from poda_nb.styles.pin import channel_statistics
from poda_nb.tasks.scores import count_scores
from poda_nb.tasks.segment import PixelScores
from poda_nb.tools.bench.plain import BATCH, PlainSegmenter, Style, mine, warp_and_unwarp
from poda_nb.tools.bench.timing import Race, Setting, arithmetic_floor, in_turn, timed
from poda_nb.warp.grid import instance_warp

_SWEPT = [PROMPTS[name] for name in ("night", "snow", "rain", "fog")]
_LEVELS = {4: 64, 8: 128, 16: 320, 32: 512}  # MiT-B5's channels at each stride


def mining(setting: Setting) -> Race:
    count, side, steps = setting.pick((2, 64, 2), (8, 768, 100), (256, 768, 100))
    clip, prompt, device = setting.run("paper").clip, _SWEPT[0], setting.device
    scenes = [render_street(seed, size=(side, side)).image for seed in range(min(count, 16))]
    images = torch.stack([scenes[number % len(scenes)] for number in range(count)])

    def plain(images: Tensor, steps: int) -> Tensor:
        batches = images.split(BATCH)
        return torch.cat([mine(clip.model, b, prompt, steps)[1] for b in batches])

    def ours(images: Tensor, steps: int) -> Tensor:
        return mine_styles(clip, images, prompt, steps).loss

    plain(images[:1], 1)  # the first call pays for choosing kernels
    one, two = (arithmetic_floor(partial(ours, images[:1], n), device, clip.dtype) for n in (1, 2))
    (slow, expected), (fast, found) = (
        timed(partial(f, images, steps), device) for f in (plain, ours)
    )
    gap = float((expected.mean(0) - found.mean(0)).abs().max())
    work = f"{count} styles, {side} crop, {steps} steps"
    floor = count * steps * (two - one)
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
    size, side, steps = setting.pick((2, 64, 1), (8, 256, 3), (8, 768, 50))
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

    slow, fast = (seconds / steps for seconds in in_turn([plain, ours], setting.device, 1))
    floor = arithmetic_floor(ours, setting.device, run.dtype) / steps
    gap, work = (
        abs(losses["ours"] / losses["plain"] - 1),
        f"one step of DeepLabv3+, {size} × {side}²",
    )
    return Race(work, slow, fast, f"the relative gap in the loss at step {steps}", gap, 0.05, floor)


def _miou(confusion: Tensor, classes: tuple[str, ...]) -> float:
    return PixelScores(confusion, classes, 0).miou


def evaluation(setting: Setting) -> Race:
    count, size = setting.pick((1, (64, 128)), (3, (1024, 2048)), (50, (1024, 2048)))
    split = open_dataset(setting.folder_of_streets(count, size))["all"]
    # A few steps of training give predictions that mean something.
    short = {"frames": 4, "crop": 64 if setting.profile == "smoke" else 160, "source_steps": 8}
    run = setting.run("paper", method="source-only", source_rate=0.01, **short)
    model, device = run.model(), setting.device
    plain_model = PlainSegmenter(run.pretrained, model.head, dilate=True)

    ours = partial(count_scores, [model], kind=PixelScores)
    floor = count * arithmetic_floor(lambda: ours(split.thinned(1)), device, run.dtype)
    plain = partial(plain_model.confusion, split, len(split.classes), lambda images: images)
    slow, expected = timed(plain, device)
    fast, (found,) = timed(lambda: ours(split), device)
    gap = abs(_miou(found, split.classes) - _miou(expected, split.classes))
    work = f"{count} PNG frames of {size[1]}×{size[0]}, DeepLabv3+"
    return Race(work, slow, fast, "the gap in mIoU", gap, 0.5, floor)


def warp(setting: Setting) -> Race:
    size = setting.pick((64, 128), (512, 1024), (512, 1024))
    scene, device = render_street(0, size=size), setting.device
    image, boxes = scene.image[None].to(device) / 255, Views.of(scene).boxes[0]
    levels = [
        torch.rand(1, width, size[0] // stride, size[1] // stride, device=device)
        for stride, width in _LEVELS.items()
    ]

    def ours() -> list[Tensor]:
        made = instance_warp([boxes], size)
        return [made(image), *made.undo(levels)]

    def copy() -> list[Tensor]:
        return [maps.clone() for maps in (image, *levels)]

    plain = partial(warp_and_unwarp, image, boxes, levels)
    # Not in turn: the baseline's large buffers would leave ours to fault their pages in again.
    (slow,), (fast, floor) = in_turn([plain], device, 9), in_turn([ours, copy], device, 29)
    gap = max(float((a - b).abs().max()) for a, b in zip(plain(), ours()))
    work = f"a warp at {size[1]}×{size[0]} and four unwarps"
    return Race(work, slow, fast, "the largest gap in a value from 0 to 1", gap, 0.01, floor)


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
    prompts, seeds, changes = setting.pick((1, 1, {}), (4, 3, sixteenth), (4, 3, {}))
    profile, splits = setting.pick("smoke", "laptop", "laptop"), ("day-test", "sim-night")
    pairs = list(product(_SWEPT[:prompts], range(seeds)))
    runs = [setting.run(profile, prompt=p, seed=seed, **changes) for p, seed in pairs]
    for frames in (runs[0].source_frames, *map(runs[0].test_frames, splits)):
        list(frames)  # drawn once, for both ways

    slow, expected = timed(lambda: [_plain_run(run, splits) for run in runs], setting.device)
    forget_loaded_weights()
    fast, found = timed(lambda: score_all(list(product(runs, splits))), setting.device)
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
