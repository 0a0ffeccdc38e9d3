"""The styles stage: which frames a seed mines, and mining each of them only once.

The source frames stand in one fixed, shuffled order, cut into blocks that are mined and stored
whole. Seed `s` with `n` styles takes places `s·n` to `s·n + n - 1`, wrapping round. So seeds
differ in their styles, yet every style count and every experiment draws on the same blocks.
"""

from dataclasses import replace

import torch
from torch import Tensor

from poda_nb.data.crops import Crops
from poda_nb.data.split import Split
from poda_nb.errors import InputError
from poda_nb.experiments.store import Entry, Key
from poda_nb.experiments.workbench import Workbench
from poda_nb.settings.recipe import MiningSettings
from poda_nb.styles.mining import Styles, mine_styles
from poda_nb.styles.pin import channel_statistics


def _places(bench: Workbench, frames: Split) -> list[int]:
    count = min(bench.settings.styles or len(frames), len(frames))
    return [(bench.settings.style_draw * count + i) % len(frames) for i in range(count)]


def _crops(bench: Workbench, frames: Split) -> Crops:
    sizing = replace(bench.sizing, multiple=1)
    return Crops(frames, bench.settings.mining_crop, ("mining",), sizing)


def _block_key(bench: Workbench, layer: int, block: int, steps: int) -> Key:
    mining = bench.settings.only(MiningSettings) | {"mining_steps": steps} | bench.photo_inputs
    place = {"scale": bench.settings.scale, "layer": layer, "block": block}
    if bench.settings.short_side:
        place |= {"short_side": bench.settings.short_side, "square": bench.sizing.square}
    return Key("styles", bench.inputs | mining | place)


def _mine_block(bench: Workbench, layer: int, block: int) -> Styles:
    settings, frames = bench.settings, bench.source_frames

    def mine() -> Entry:
        # Going on from fewer stored steps gives exactly what a single longer run would.
        keys = (_block_key(bench, layer, block, n) for n in range(settings.mining_steps, 0, -1))
        earlier = next((Styles(**e.tensors) for e in map(bench.store.get, keys) if e), None)
        first = block * settings.mining_batch
        places = range(first, min(first + settings.mining_batch, len(frames)))
        styles = mine_styles(
            bench.clip,
            _crops(bench, frames).images(places),
            settings.prompt if bench.photo is None else bench.photo,
            settings.mining_steps - (earlier.loss.shape[1] if earlier else 0),
            layer=layer,
            learning_rate=settings.mining_rate,
            start=settings.mining_start,
            resume=earlier,
            batch_size=settings.mining_batch,
            pool_first=settings.pool_first,
            seed=block,
        )
        return Entry(vars(styles))

    key = _block_key(bench, layer, block, settings.mining_steps)
    return Styles(**bench.store.get_or_make(key, mine).tensors)


def _with_prompt(bench: Workbench, prompt: str, frames: Split) -> Workbench:
    other = Workbench(bench.settings.but(prompt=prompt, more_prompts=(), photo=None))
    other.source_frames = frames
    return other


def mined_styles(bench: Workbench, layer: int) -> Styles:
    """The prompt's styles, followed by those of each further prompt."""
    others = (
        _with_prompt(bench, text, bench.source_frames) for text in bench.settings.more_prompts
    )
    return Styles.join([_of_one_prompt(each, layer) for each in (bench, *others)])


def _of_one_prompt(bench: Workbench, layer: int) -> Styles:
    spots = [divmod(p, bench.settings.mining_batch) for p in _places(bench, bench.source_frames)]
    blocks = {block: _mine_block(bench, layer, block) for block in dict(spots)}
    return Styles.join([blocks[block][[row]] for block, row in spots])


def mined_images(bench: Workbench) -> Tensor:
    """The crops that `mined_styles` starts from, in the same order."""
    crops = _crops(bench, bench.source_frames)
    images = torch.cat([crops[place].images for place in _places(bench, bench.source_frames)])
    return images.repeat(1 + len(bench.settings.more_prompts), 1, 1, 1)


def class_benches(bench: Workbench) -> list[Workbench]:
    """For each of `class_prompts`, a bench that mines it from its own classes' images alone."""
    prompts, frames = bench.settings.class_prompts, bench.source_frames
    groups = (bench.survey(frames).image_classes % len(prompts)).tolist()
    benches = []
    for number, prompt in enumerate(prompts):
        own = tuple(frame for frame, group in zip(frames.frames, groups) if group == number)
        if not own:
            raise InputError(f"No training image is of a class that takes the prompt {prompt!r}.")
        benches.append(_with_prompt(bench, prompt, replace(frames, frames=own)))
    return benches


def photographed_styles(bench: Workbench, frames: Split, layer: int) -> tuple[Tensor, Tensor]:
    """The frames' own styles, with no mining."""
    crops = _crops(bench, frames)
    features = (bench.clip.features(crops[p].images, layer) for p in _places(bench, frames))
    means, stds = zip(*map(channel_statistics, features))
    return torch.cat(means), torch.cat(stds)
