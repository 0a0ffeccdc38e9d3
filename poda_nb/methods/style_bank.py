"""The styles stage: which frames a seed mines, and mining each of them only once.

The source frames stand in one fixed, shuffled order, cut into blocks that are mined and stored
whole. Seed `s` with `n` styles takes places `s·n` to `s·n + n - 1`, wrapping round. So seeds
differ in their styles, yet every style count and every experiment draws on the same blocks.
With `redraw_styles`, each seed has an order and crops of its own instead.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torchvision.transforms.v2.functional import resize

from poda_nb.config import fields
from poda_nb.config.settings import setting
from poda_nb.data.crops import Crops
from poda_nb.data.images import read_image
from poda_nb.data.split import Split
from poda_nb.data.views import Sizing
from poda_nb.errors import InputError
from poda_nb.methods.context import Context, Tensors, Training
from poda_nb.models.text import tokenise
from poda_nb.styles.augment import RandomStyles
from poda_nb.styles.mining import MiningLoss, Styles, cosine_distance, mine_styles

TARGET_PHOTO = "target"


class MiningOptions(fields.Validated):
    prompt: fields.Prompt = setting("driving at night", "Describes the target")
    more_prompts: fields.Prompts = setting((), "Further prompts, each with `styles` of its own")
    class_prompts: fields.Prompts = setting(
        (), "For a classifier, in place of `prompt`: one for each class, used in rotation"
    )
    photo: str | None = setting(
        None, "An image file to aim at in place of the prompt; `target` takes a tuning frame"
    )
    steps: fields.MiningSteps = setting(100, "Gradient steps per style", "mining_steps")
    rate: fields.Rate = setting(1.0, "Their learning rate", "mining_rate")
    start: fields.Start = setting("source", "`source`, `identity` or `random`", "mining_start")
    batch: fields.Count = setting(128, "Styles mined, and stored, together", "mining_batch")
    pool_first: bool = setting(False, "Pool once before mining, not at every step")


class StyleOptions(fields.Validated):
    count: fields.Count | None = setting(None, "Styles used; none is one per frame", "styles")
    seed: fields.Seed | None = setting(
        None, "Fixes which styles are used; none follows `seed`", "style_seed"
    )
    redraw: bool = setting(
        False, "Each seed shuffles and crops the frames anew for its styles", "redraw_styles"
    )
    crop: fields.Pixels = setting(768, "Side of the crop that a style comes from", "mining_crop")
    layers: fields.Layers = setting((1,), "Layers restyled, such as `1+3`")
    mixing: bool = setting(False, "Blend each style with the image's own", "style_mixing")
    unstyled: fields.Share = setting(0.0, "The share of images that keep their own style")
    per_batch: bool = setting(False, "A batch's images all take one style", "style_per_batch")
    skip_relu: bool = setting(False, "No ReLU follows PIN, even in a backbone that has them")


def check_mining(run: Context) -> None:
    mining, deepest = (
        run.settings.option(MiningOptions),
        run.settings.option(StyleOptions).layers[-1],
    )
    if not run.backbone.is_clip:
        raise InputError(
            f"The method {run.settings.run.method!r} mines styles in CLIP's own features, so it "
            f"needs one of CLIP's backbones, not {run.backbone.name!r}."
        )
    if deepest > run.settings.model.frozen_layers:
        raise InputError(
            f"Styles belong to CLIP's own layer {deepest}, which must stay frozen; "
            f"'frozen_layers' is {run.settings.model.frozen_layers}."
        )
    for layer, styles in run.saved_styles.by_layer.items() if run.saved_styles else ():
        if styles.mean.shape[1] != run.backbone.channels[layer]:
            raise InputError(f"The saved styles were not mined for {run.backbone.name}.")
    if mining.class_prompts and run.task.labels != "image classes":
        raise InputError("Only a classifier can use 'class_prompts'.")
    for prompt in (mining.prompt, *mining.more_prompts, *mining.class_prompts):
        tokenise(prompt)  # refuses a long prompt before any training


def idle_options(run: Context) -> dict[str, str]:
    mining = run.settings.option(MiningOptions)
    if run.saved_styles:
        names = (*MiningOptions.names(), "styles", "style_seed", "redraw_styles", "mining_crop")
        return dict.fromkeys(names, "saved styles take the place of mining")
    if mining.class_prompts:
        return dict.fromkeys(("prompt", "more_prompts", "photo"), "'class_prompts' takes its place")
    return {"prompt": "'photo' takes its place"} if mining.photo else {}


def style_draw(run: Context) -> int:
    chosen = run.settings["style_seed"]
    return run.settings.run.seed if chosen is None else chosen


def style_places(run: Context, frames: Split) -> list[int]:
    count, draw = min(run.settings["styles"] or len(frames), len(frames)), style_draw(run)
    first = 0 if run.settings["redraw_styles"] else draw * count
    return [(first + i) % len(frames) for i in range(count)]


def style_crops(run: Context, frames: Split) -> Crops:
    stream = ("mining", style_draw(run)) if run.settings["redraw_styles"] else ("mining",)
    return Crops(frames, run.settings["mining_crop"], stream, replace(run.sizing, multiple=1))


def mined_images(run: Context) -> Tensor:
    """The crops that `mined_styles` starts from, in the same order."""
    if run.saved_styles:
        raise InputError("Saved styles do not keep the images that they were mined from.")
    crops = style_crops(run, run.mined_frames)
    images = torch.cat([crops[place].images for place in style_places(run, run.mined_frames)])
    return images.repeat(1 + len(run.settings["more_prompts"]), 1, 1, 1)


def photo_frames(run: Context) -> Split | None:
    return run.target_frames() if run.settings["photo"] == TARGET_PHOTO else None


def photo_of(run: Context) -> Tensor | None:
    """The image that stands in for the prompt."""
    if (chosen := run.settings["photo"]) is None:
        return None
    side = run.settings["mining_crop"]
    if frames := photo_frames(run):
        return Crops(frames, side, ("mining",), run.sizing)[style_draw(run) % len(frames)].images[0]
    image = read_image(Path(chosen).expanduser())
    return resize(image, list(Sizing(short_side=side).of(image.shape[1:])))


def photo_inputs(run: Context) -> dict[str, str]:
    photo = photo_of(run)
    return {} if photo is None else {"photo": _pixel_hash(photo)}


def _pixel_hash(image: Tensor) -> str:
    return f"{hashlib.sha256(image.numpy().tobytes()).hexdigest()} {list(image.shape)}"


def mining_stride(run: Context, loss: MiningLoss) -> int:
    """`fastest` takes a gradient at every second step, where that is known to hold the curve."""
    mining = run.settings.option(MiningOptions)
    is_smooth = loss is cosine_distance and mining.rate <= 1 and mining.start == "source"
    is_allowed = run.backbone.is_resnet and run.settings["precision"] == "fastest"
    return 2 if is_smooth and is_allowed else 1


def mined_styles(
    run: Context,
    layer: int,
    loss: MiningLoss,
    loss_options: Mapping[str, Any],
    frames: Split | None = None,
    prompt: str | None = None,
) -> Styles:
    """The styles of `prompt`, or else those of each of the run's own prompts in turn."""
    if run.saved_styles:
        return run.saved_styles.by_layer[layer]
    mining, frames = run.settings.option(MiningOptions), frames or run.mined_frames
    crops, photo = style_crops(run, frames), photo_of(run)
    aims = [prompt] if prompt else [mining.prompt if photo is None else photo, *mining.more_prompts]
    about = mining.model_dump(include={"rate", "start", "batch", "pool_first"}) | {
        "frames": frames.fingerprint,
        "crops": [crops.side, vars(crops.sizing), *crops.stream[1:]],
        "layer": layer,
        "loss": loss_options,
        "stride": (stride := mining_stride(run, loss)),
    }

    def block(aim: str | Tensor, number: int, steps: int) -> Styles:
        own = about | {"aim": aim if isinstance(aim, str) else [_pixel_hash(aim)], "block": number}

        def mine() -> Tensors:
            # Going on from fewer stored steps gives exactly what a single longer run would.
            fewer = reversed(range(stride, steps, stride))
            done = next(
                (n for n in fewer if run.stored_path("styles", own | {"steps": n}).exists()), 0
            )
            first = number * mining.batch
            styles = mine_styles(
                run.clip,
                crops.images(range(first, min(first + mining.batch, len(frames)))),
                aim,
                steps - done,
                layer=layer,
                learning_rate=mining.rate,
                start=mining.start,
                resume=block(aim, number, done) if done else None,
                batch_size=mining.batch,
                pool_first=mining.pool_first,
                stride=stride,
                seed=number,
                loss=loss,
            )
            return vars(styles)

        return Styles(**run.stored("styles", own | {"steps": steps}, mine))

    spots, chosen = [divmod(place, mining.batch) for place in style_places(run, frames)], []
    for aim in aims:
        blocks = {number: block(aim, number, mining.steps) for number in dict(spots)}
        chosen += [blocks[number][[row]] for number, row in spots]
    return Styles.join(chosen)


def drawn_from(run: Context, styles_of: Callable[[int], Styles]) -> RandomStyles:
    """The augmentation that gives each image one of these styles, at each restyled layer."""
    options = run.settings.option(StyleOptions)
    banks = {layer: styles_of(layer) for layer in options.layers}
    return RandomStyles(
        {layer: (styles.mean, styles.std) for layer, styles in banks.items()},
        options.mixing,
        options.unstyled,
        run.backbone.rectified and not options.skip_relu,
        options.per_batch,
    )


def restyled(run: Context, training: Training, styles_of: Callable[..., Styles]) -> Training:
    if not (prompts := run.settings["class_prompts"]):
        return training.augmenting(drawn_from(run, styles_of))
    # Each of the prompts is mined from its own classes' images alone.
    frames, augments = run.source_frames, []
    groups = (run.survey(frames).image_classes % len(prompts)).tolist()
    for number, prompt in enumerate(prompts):
        own = tuple(frame for frame, group in zip(frames.frames, groups) if group == number)
        if not own:
            raise InputError(f"No training image is of a class that takes the prompt {prompt!r}.")
        of_group = partial(styles_of, frames=replace(frames, frames=own), prompt=prompt)
        augments.append(drawn_from(run, of_group))
    return replace(training, class_augments=tuple(augments))
