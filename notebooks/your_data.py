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
# model that you can ship, without writing code?
#
# ## Before you start
#
# You will lay out a folder and check it, adapt to two prompts from one source
# model, score the results, segment new images and export to ONNX.
#
# Read the {doc}`quickstart` first. The chapter makes its own folder from the
# built-in simulated `streets`, so it downloads nothing but CLIP, and it runs on
# a CPU; `poda-nb list` gives the running time. The last step needs the `onnx`
# extra. Every number here is computed when the chapter runs.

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


def shell(command):
    """Run a `poda-nb` command in the scratch folder, as a terminal would."""
    with chdir(home), redirect_stdout(io.StringIO()) as printed:
        app(shlex.split(command)[1:], standalone_mode=False)
    print(f"$ {command}")
    print(printed.getvalue().replace(str(home), "."), end="")


print(f"Seed {seed}, on {run.device}.")

# %% [markdown]
# ## Lay out a folder
#
# Each split has `images/` and `labels/`, matched by stem, and `classes.csv`
# says which colour is which class. Only `train/` is learned from. `val/` and
# `night/` are there to be scored: PØDA never sees a night frame, so labelling a
# few is the only way to learn whether it helped.

# %%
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
# {doc}`../book/manual/own-data` lists the other layouts and kinds of mask.
#
# ## Check it
#
# The check decodes every file, and either names the bad ones or counts what it
# found.

# %%
shell("poda-nb data check my-frames")

# %% [markdown]
# Read the shares before you train. mIoU gives every class the same weight, so
# the thinnest rows of this table will be the noisiest part of your score.
#
# ## Adapt
#
# One `adapt` command can do everything. We save the source model on its own
# first, because each prompt can then start from it. The default method is
# {doc}`PØDA-plus <better_recipe>`; `--method poda` gives the paper's own.

# %%
common = f"--dataset my-frames --seed {seed} --device {device}"
shell(
    f"poda-nb adapt {common} --profile {profile} --method source-only "
    "--out day.safetensors"
)
shell(
    f"poda-nb adapt {common} --source day.safetensors "
    f"--prompt {shlex.quote(prompt)} --out night.safetensors "
    "--save-styles night-styles.safetensors"
)

# %% [markdown]
# A second prompt costs only mining and fine-tuning. So does the **control**,
# less the mining: it takes the same extra steps with no styles, and shows what
# more training alone would have done.

# %%
shell(
    f"poda-nb adapt {common} --source day.safetensors "
    "--prompt 'driving in snow' --out snow.safetensors"
)
shell(
    f"poda-nb adapt {common} --source day.safetensors --method control "
    "--out control.safetensors"
)

# %% [markdown]
# Each file holds all its weights and a card that describes it, so it runs on a
# machine that has neither your data nor CLIP.

# %%
card = poda_nb.read_model(home / "night.safetensors").card
print(card.architecture, card.preprocessing, sep="\n")
print("prompt:", card.settings["prompt"])

# %% [markdown]
# ## Evaluate
#
# Without `--split`, `evaluate` scores `val/`. It scores frames that the model
# was trained on only if you name their split.

# %%
shell(
    "poda-nb evaluate night.safetensors --dataset my-frames --split night "
    f"--device {device}"
)

# %% [markdown]
# One score says little alone. Each command is also a Python function, which
# makes a table of all four models a short loop.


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

# %%
for model in ("day", "night"):
    shell(
        f"poda-nb predict {model}.safetensors my-frames/night/images "
        f"--out {model}-results --device {device}"
    )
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
# Compare the
# large regions first: sky, road and buildings are where a day model's mistakes
# are easiest to see. Overlays are for people. For a program, each file in
# `masks/` holds one class index per pixel.
#
# ## Export
#
# The ONNX file takes plain RGB bytes of any size, and does its own resizing and
# normalising. `export` writes it only after comparing it with PyTorch.

# %%
if find_spec("onnxruntime"):
    import onnxruntime

    shell("poda-nb export night.safetensors --out night.onnx")
    runtime = onnxruntime.InferenceSession(home / "night.onnx")
    images = decode_image(folder / "night/images/000.png")[None].numpy()
    (exported,) = runtime.run(["mask"], {"images": images})
    predicted = np.asarray(Image.open(home / "night-results/masks/000.png"))
    print(images.shape, "->", exported.shape)
    print(f"{(exported[0] == predicted).mean():.1%} of pixels match `predict`.")
else:
    print("This step needs the `onnx` extra.")

# %% [markdown]
# A few pixels may differ. The export is float32 throughout; `predict` computes
# in 16 bits where the hardware can, and rounds an image that it shrinks.
#
# ## Limits and summary
#
# The table comes from one seed and {glue:text}`own_night_frames` night frames,
# simulated unless you chose another `dataset`. It shows the workflow, and is no
# evidence for the method; {doc}`better_recipe` has that. On your own data,
# repeat with several values of `--seed` before you trust a difference.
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
# It stops before it trains, and names the file and the colour. A guess could
# hide a whole class that is missing from the list.

# %%
path = folder / "train/labels/000.png"
original = path.read_bytes()
mask = decode_image(path)
mask[:, 0, 0] = torch.tensor([1, 2, 3])
to_pil_image(mask).save(path)
try:
    shell(f"poda-nb adapt {common} --prompt fog --out fog.safetensors")
except InputError as error:
    print(str(error).replace(str(home), "."))
finally:
    path.write_bytes(original)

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
#
# The head goes on seeing plain daytime frames, so expect a day score nearer the
# control's. The night score can go either way.

# %%
shell(
    f"poda-nb adapt {common} --source day.safetensors --set unstyled=0.25 "
    "--styles night-styles.safetensors --out mixed.safetensors"
)
mixed = scores.copy()
mixed.loc["PØDA-plus, some unstyled"] = [
    miou("mixed", "val"),
    miou("mixed", "night"),
]
report.Table(mixed.round(1), "mIoU (%), one seed.")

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
# {doc}`../book/manual/models` describes every option and file format.
