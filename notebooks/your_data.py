# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Adapting to your own images
#
# The earlier chapters tested PØDA {cite:p}`fahes2023poda` on the book's data.
# Suppose that you have labelled frames of your own, all taken by day, and a
# camera that must also work at night. How do you get from that folder to a
# model that you can ship?
#
# **It takes five commands:**
#
# ```bash
# poda-nb data check my-frames
# poda-nb adapt --dataset my-frames --prompt "driving at night" \
#     --out night.safetensors
# poda-nb evaluate night.safetensors --dataset my-frames --split night
# poda-nb predict night.safetensors my-frames/night/images --out results
# poda-nb export night.safetensors --out night.onnx
# ```
#
# ## Before you start
#
# You will lay out a folder and check it, adapt to two prompts from one source
# model, score the results, segment new images and export to ONNX.
#
# Read the {doc}`quickstart <quickstart>` first. The chapter makes its own
# folder from the built-in simulated `streets`, so it downloads nothing but
# CLIP. It takes about five minutes on two CPU cores. The last step needs the
# package's `onnx` extra. Apart from one check in the last exercise, every
# number here is computed when the chapter runs.
#
# Each command appears after a `$` sign, as you would type it in a terminal, and
# is followed by what it printed.

# %% tags=["parameters"]
dataset = "streets"  # the frames that stand in for yours
profile = "laptop"  # how much to compute
seed = 0
device = "auto"
prompt = "driving at night"  # describes the target

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

# %% tags=["hide-input"]
import io
import re
import shlex
from contextlib import chdir, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import torch
from PIL import Image
from poda_nb import InputError, app, report
from torchvision.io import decode_image
from torchvision.transforms.v2.functional import to_pil_image

report.use_book_style()
run = poda_nb.Run(profile, dataset=dataset, device=device, prompt=prompt)
classes = run.dataset.classes
scratch = TemporaryDirectory()
home = Path(scratch.name).resolve()


def with_parameters(words):
    """Add each of the chapter's parameters that is not at its default."""
    if words[1] == "adapt" and seed != 0:
        words += ["--seed", str(seed)]
    if words[1] == "adapt" and profile != "laptop" and "--source" not in words:
        words += ["--profile", profile]
    if words[1] in ("adapt", "evaluate", "predict") and device != "auto":
        words += ["--device", device]
    return words


def as_typed(words):
    """The command, with a long line broken before one of its options."""
    lines = ["$"]
    for part in re.split(r" (?=--)", shlex.join(words)):
        if len(lines[-1]) + len(part) > 74:
            lines.append("   ")
        lines[-1] += f" {part}"
    return " \\\n".join(lines)


def shell(command):
    """Run a `poda-nb` command in the scratch folder, as a terminal would."""
    words = with_parameters(shlex.split(command))
    print(as_typed(words))
    with chdir(home), redirect_stdout(io.StringIO()) as printed:
        app(words[1:], standalone_mode=False)
    print(printed.getvalue().replace(str(home), "."))


# %% [markdown]
# ## Lay out a folder
#
# Arrange your frames like this, with one sub-folder for each split:
#
# ```text
# my-frames/
# ├── classes.csv       which colour in a label is which class
# ├── train/            daytime frames to learn from
# │   ├── images/       000.png, 001.png, ...
# │   └── labels/       000.png, 001.png, ...
# ├── val/              other daytime frames, for scoring
# │   ├── images/
# │   └── labels/
# └── night/            a few night frames, for scoring
#     ├── images/
#     └── labels/
# ```
#
# An image and its label have the same name, apart from the ending. The model
# learns only from `train/`. PØDA needs no night frames, but labelling a few is
# the only way to find out whether it helped.
#
# The folded code below writes such a folder from the built-in frames. You do
# not need it for a folder of your own. This is the folder's `classes.csv`:

# %% tags=["hide-input"]
folder = home / "my-frames"
splits = {
    "train": run.source_frames.thinned(64),
    "val": run.test_frames(run.dataset.source_test).thinned(12),
    "night": run.test_frames(run.dataset.target("night")).thinned(12),
}
for name, split in splits.items():
    for number, sample in enumerate(split):
        mask = report.colourise(sample.label, classes)
        for kind, picture in (("images", sample.image), ("labels", mask)):
            path = folder / name / kind / f"{number:03}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            to_pil_image(picture).save(path)

names = dict(enumerate(classes)) | {255: "void"}  # black pixels are unlabelled
colours = report.colourise(torch.tensor([list(names)]), classes)[:, 0].T
listing = pd.DataFrame({"id": list(names), "name": list(names.values())})
listing["color"] = [f"#{bytes(colour).hex()}" for colour in colours.tolist()]
listing.to_csv(folder / "classes.csv", index=False)
print((folder / "classes.csv").read_text("utf-8"))

# %% [markdown]
# {doc}`The manual <../book/manual/own-data>` lists the other layouts and kinds
# of mask that you can use.
#
# ## Check it
#
# The check decodes every file, and either names the bad ones or counts what it
# found.

# %% tags=["hide-input"]
shell("poda-nb data check my-frames")

# %% [markdown]
# Read the shares before you train. The mIoU gives every class the same weight,
# so the classes with the fewest pixels will be the noisiest part of your score.
#
# ## Adapt
#
# One `adapt` command can train the source model, mine the styles and fine-tune.
# Here we save the source model on its own first, so that each prompt can start
# from it. The default method is PØDA-plus, which is
# {doc}`our variant of PØDA <better_recipe>`. Add `--method poda` for the
# paper's own.

# %% tags=["hide-input"]
shell(
    "poda-nb adapt --dataset my-frames --method source-only "
    "--out day.safetensors"
)
shell(
    "poda-nb adapt --dataset my-frames --source day.safetensors "
    f"--prompt {shlex.quote(prompt)} --out night.safetensors "
    "--save-styles night-styles.safetensors"
)

# %% [markdown]
# A second prompt needs only mining and fine-tuning. We also train a
# **control**, which takes the same fine-tuning steps with no styles. It shows
# what more training alone would have done.

# %% tags=["hide-input"]
shell(
    "poda-nb adapt --dataset my-frames --source day.safetensors "
    "--prompt 'driving in snow' --out snow.safetensors"
)
shell(
    "poda-nb adapt --dataset my-frames --source day.safetensors "
    "--method control --out control.safetensors"
)

# %% [markdown]
# Each model file holds all its weights, and a description that we call its
# **card**. So the model runs on a machine that has neither your data nor CLIP.

# %%
card = poda_nb.read_model(home / "night.safetensors").card
print(card.architecture, card.preprocessing, sep="\n")
print("prompt:", card.settings["prompt"])

# %% [markdown]
# ## Evaluate
#
# Without `--split`, `evaluate` scores `val/`. It never scores the training
# frames unless you ask for them by name. Here we ask for `night/`, and get the
# IoU of each class in percent.

# %% tags=["hide-input"]
shell("poda-nb evaluate night.safetensors --dataset my-frames --split night")

# %% [markdown]
# One score says little until you compare it with others. Each command is also a
# Python function, so a short loop can score all four models.


# %% tags=["result"]
def miou(model, split):
    file = home / f"{model}.safetensors"
    return poda_nb.evaluate_model(file, folder, split, device=device).miou


models = {
    "source only": "day",
    "control": "control",
    "PØDA-plus, your prompt": "night",
    "PØDA-plus, snow prompt": "snow",
}
scores = pd.DataFrame(
    [[miou(model, "val"), miou(model, "night")] for model in models.values()],
    index=list(models),
    columns=["Measured, day", "Measured, night"],
)
report.Table(scores.round(1), f"mIoU (%) on {Path(dataset).name}, one seed.")

# %% tags=["remove-cell"]
change = scores.loc["PØDA-plus, your prompt"] - scores.loc["control"]
report.quote(
    own_day_change=report.signed(change.iloc[0]),
    own_night_change=report.signed(change.iloc[1]),
    own_night_frames=len(splits["night"]),
)

# %% [markdown]
# Against the control, your prompt changed the night score by
# {glue:text}`own_night_change` points and the day score by
# {glue:text}`own_day_change`. Look at both, since a camera that works at night
# usually has to work by day too. The snow row shows how much of the change a
# prompt about something else would also have given.
#
# ## Predict
#
# `predict` takes images, videos or folders of them, and needs no labels.

# %% tags=["hide-input"]
for model in ("day", "night"):
    shell(
        f"poda-nb predict {model}.safetensors my-frames/night/images "
        f"--out {model}-results"
    )
print("$ ls night-results")
print(*sorted(path.name for path in (home / "night-results").iterdir()))

# %% tags=["hide-input"]
rows = [
    [
        decode_image(folder / f"night/images/{stem}.png"),
        decode_image(folder / f"night/labels/{stem}.png"),
        decode_image(home / f"day-results/overlays/{stem}.jpg"),
        decode_image(home / f"night-results/overlays/{stem}.jpg"),
    ]
    for stem in ("000", f"{len(splits['night']) - 1:03}")
]
titles = ["image", "truth", "source only", "adapted"]
report.picture_grid(
    rows,
    titles,
    legend=classes,
    caption="The first and last night frames, with their true labels and each "
    "model's overlay.",
)

# %% [markdown]
# Compare the large regions first, because a daytime model's mistakes are
# easiest to see in the sky, the road and the buildings. With the defaults, the
# source model takes the night sky for trees, and the adapted model recovers
# much of it. An overlay blends the class colours with the frame, so at night
# they look darker than in the legend. Overlays are for people to look at. A
# program should read the files in `masks/`, which hold one class index for each
# pixel.
#
# ## Export
#
# ONNX is a model format that runs without PyTorch. The exported model takes
# plain RGB images of any size, and does its own resizing and normalising.
# Before `export` writes the file, it checks that the outputs agree with
# PyTorch's.

# %% tags=["hide-input"]
has_onnx = find_spec("onnxruntime") is not None
if has_onnx:
    shell("poda-nb export night.safetensors --out night.onnx")
else:
    print("This step needs the `onnx` extra.")

# %% [markdown]
# This is all that a program needs in order to use the exported model.

# %%
if has_onnx:
    import onnxruntime

    runtime = onnxruntime.InferenceSession(home / "night.onnx")
    images = decode_image(folder / "night/images/000.png")[None].numpy()
    (exported,) = runtime.run(["mask"], {"images": images})
    print(images.shape, "->", exported.shape)

    predicted = np.asarray(Image.open(home / "night-results/masks/000.png"))
    print(f"{(exported[0] == predicted).mean():.1%} of pixels match `predict`.")

# %% [markdown]
# A small share of the pixels may differ, because of rounding. The exported
# model computes in 32 bits throughout. `predict` computes in 16 bits where the
# hardware allows, and if it shrinks an image it rounds the result to whole
# numbers.
#
# ## Limits and summary
#
# The table comes from one seed and {glue:text}`own_night_frames` night frames,
# which are simulated unless you chose another `dataset`. It shows the workflow,
# and is no evidence that the method works.
# {doc}`The chapter on PØDA-plus <better_recipe>` tests that. On your own data,
# repeat the commands with several values of `--seed` before you trust a
# difference.
#
# - Check the folder first, and keep some labelled target frames for scoring.
# - Save the source model once. Each prompt then starts from it.
# - Judge a prompt against the control, by night and by day.
#
# ## Exercises
#
# ```{exercise} Predict: a blended edge
# :label: own-blended-edge
#
# An editor smooths one mask, and leaves a single pixel in a colour that is not
# in `classes.csv`. Will `adapt` take the nearest class, ignore the pixel or
# stop? When will you find out?
# ```
#
# ```{solution-start} own-blended-edge
# :class: dropdown
# ```
#
# It stops before it trains, and names the file and the colour. If it guessed
# instead, you might never notice that a whole class is missing from your list.

# %%
path = folder / "train/labels/000.png"
original = path.read_bytes()
mask = decode_image(path)
mask[:, 0, 0] = torch.tensor([1, 2, 3])
to_pil_image(mask).save(path)
message = ""
try:
    shell(
        "poda-nb adapt --dataset my-frames --prompt fog --out fog.safetensors"
    )
except InputError as error:
    message = str(error).replace(str(home), ".")
finally:
    path.write_bytes(original)
print(message)

assert "000.png" in message and "#010203" in message
assert not (home / "fog.safetensors").exists()

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: score the masks yourself
# :label: own-score-masks
#
# Compute the night mIoU from the files in `night-results/masks/`, and check it
# against the table. Count over the whole split before you divide, and leave out
# unlabelled pixels.
# ```
#
# ```{solution-start} own-score-masks
# :class: dropdown
# ```

# %%
counts = np.zeros((len(classes), len(classes)))
for number, sample in enumerate(splits["night"]):
    guess = np.asarray(
        Image.open(home / f"night-results/masks/{number:03}.png")
    )
    truth = sample.label.numpy()
    labelled = truth < len(classes)
    np.add.at(counts, (truth[labelled], guess[labelled]), 1)

hits = counts.diagonal()
union = counts.sum(0) + counts.sum(1) - hits
by_hand = 100 * np.mean(hits[union > 0] / union[union > 0])
assert np.isclose(
    by_hand, scores.loc["PØDA-plus, your prompt", "Measured, night"]
)
print(f"mIoU {by_hand:.1f}")

# %% [markdown]
# It matches, so the masks on disk are what `evaluate` scored. Any other tool
# can read them for a metric of its own.
#
# ```{solution-end}
# ```
#
# ```{exercise} Vary: leave some frames unstyled
# :label: own-unstyled
#
# With `--set unstyled=0.25`, a quarter of the training images keep their own
# style. Fine-tune that way from the saved styles, without mining again. What
# happens by day, and by night?
# ```
#
# ```{solution-start} own-unstyled
# :class: dropdown
# ```

# %%
shell(
    "poda-nb adapt --dataset my-frames --source day.safetensors "
    "--styles night-styles.safetensors --set unstyled=0.25 "
    "--out mixed.safetensors"
)
mixed = scores.copy()
mixed.loc["PØDA-plus, some unstyled"] = [
    miou("mixed", "val"),
    miou("mixed", "night"),
]
report.Table(mixed.round(1), "mIoU (%), one seed.")

# %% [markdown]
# The model goes on seeing some plain daytime frames, so expect a higher score
# by day. The night score can go either way. One seed may not show this, so we
# check it on the five seeds that the book has recorded on CamVid.

# %%
recorded = report.book_records("better_recipe").query(
    "method == 'poda-plus' and style_mixing == '' and mining_steps == ''"
)
by_day, at_dusk = (
    report.contrast(recorded, {"unstyled": 0.25}, {"unstyled": ""}, condition=c)
    for c in ("source", "night")
)
print(f"by day {by_day}, at dusk {at_dusk}")

assert by_day.mean > 0 and at_dusk.low < 0 < at_dusk.high

# %% [markdown]
# ```{solution-end}
# ```

# %% tags=["remove-cell"]
scratch.cleanup()

# %% [markdown]
# ## Re-run
#
# ```bash
# poda-nb run your_data -p dataset camvid -p seed 1
# ```
#
# {doc}`The manual <../book/manual/models>` describes every option of these
# commands, and the files that they write.
