# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Quickstart
#
# A model that has only seen daytime streets makes mistakes after dark. Suppose
# that you have no night images, only the words "driving at night". Can those
# words improve the model?
#
# PØDA {cite:p}`fahes2023poda` says that they can. This chapter runs the whole
# method once. It trains a model by day, turns the words (the **prompt**) into
# styles, adapts the model with them, and scores it.
#
# <!-- verdicts: helps_night absent here -->
# **On our simulated night scenes, the prompt raises the score by a wide
# margin.** It also lowers the score by day. On real photographs of dusk, the
# gain is small at most, and we get as much with no prompt at all.
#
# ## Before you start
#
# You will see the four stages and a fair way to judge the outcome. The next
# chapters explain each stage, so here you need only some Python.
#
# The run uses CLIP, OpenAI's model for comparing images with text, which is a
# 400 MB download. It takes three to six minutes on two CPU cores. Every stage
# is stored, so a second run takes seconds. The default data set, `streets`, is
# simulated. Set `dataset` to `"camvid"` for
# {doc}`real photographs <../book/manual/data>`.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"  # how much to compute: smoke, laptop, gpu or paper
prompt = "driving at night"  # all that the method is told about the target
condition = "night"  # the frames that it is then scored on
seed = 0
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import pandas as pd
from poda_nb import Run, report, score

report.use_book_style()

# %% [markdown]
# ## The two domains
#
# A `Run` holds the settings of one experiment. It computes nothing until you
# ask it for something, such as its frames or its model.

# %%
poda = Run(profile, dataset=dataset, prompt=prompt, seed=seed, device=device)
day, target = poda.dataset.source_test, poda.dataset.target(condition)
day_frames = list(poda.test_frames(day).thinned(3))
target_frames = list(poda.test_frames(target).thinned(3))

report.picture_grid(
    [[frame.image for frame in row] for row in (day_frames, target_frames)],
    row_names=[day, target],
    caption="Three frames of each domain. The default scenes are simulated.",
)

# %% [markdown]
# The top row is the **source domain**, for which we have labels. The bottom row
# is the **target domain**. Its frames are used for scoring and for nothing
# else.
#
# ## 1. Train by day
#
# The model gives every pixel a class, such as road or sky. Its **trunk** is
# CLIP's image encoder, which turns a frame into features. The trunk is frozen,
# which means that its weights never change. Only a small **head** learns, and
# it turns those features into classes. Below, `but` copies the run with one
# setting changed.

# %%
source = poda.but(method="source-only")
losses = source.losses()
print(f"{len(losses)} steps: loss {losses[0]:.2f} -> {losses[-1]:.2f}")

# %% [markdown]
# ## 2. Mine styles from the prompt
#
# A **style** is the mean and standard deviation of each channel in the trunk's
# first layer. **Mining** starts from a daytime frame's style, and changes it
# step by step so that CLIP finds the frame closer to the prompt.

# %%
styles = poda.styles()
before, after = styles.loss[:, 0].mean(), styles.loss[:, -1].mean()
print("means:", tuple(styles.mean.shape), " stds:", tuple(styles.std.shape))
print(f"Distance to the prompt: {before:.2f} -> {after:.2f}")

# %% [markdown]
# ## 3. Adapt
#
# The head trains a little longer on the same daytime frames and labels, but
# each frame's features are now given one of the mined styles.
#
# Extra training can change a score by itself. So we also train a **control**,
# which takes the same steps on the same crops without the styles. The last
# model, PØDA-plus, follows {doc}`our own recipe <better_recipe>`, which mines
# for fewer steps and restyles more gently.

# %%
control = poda.but(method="control")
runs = {"source only": source, "control": control, "PØDA": poda}
runs["PØDA-plus"] = poda.but(method="poda-plus")
models = {name: run.model() for name, run in runs.items()}

# %% [markdown]
# ## 4. Score
#
# A class's **IoU**, or intersection over union, compares the pixels predicted
# as that class with those that truly belong to it. It is their overlap divided
# by their union. Our score, **mIoU**, is the mean IoU over the classes, as a
# percentage. Higher is better.

# %% tags=["result"]
scores = report.scores_table(runs, [target, day])
scores

# %% tags=["remove-cell"]
change = scores.frame.loc["PØDA"] - scores.frame.loc["control"]
report.quote(
    target_change=report.signed(change.iloc[0]),
    day_change=report.signed(change.iloc[1]),
)

# %% [markdown]
# Against the control, the prompt changed the target score by
# {glue:text}`target_change` points and the daytime score by
# {glue:text}`day_change`.

# %%
report.prediction_grid(
    target_frames,
    {name: models[name] for name in ("source only", "PØDA", "PØDA-plus")},
    caption="Three evenly spaced target frames, not chosen ones, with their "
    "true labels and each model's prediction.",
)

# %% tags=["remove-cell", "cover"]
frame = target_frames[0]
masks = (models[n].predict(frame.image[None])[0] for n in ("control", "PØDA"))
report.picture_grid(
    [[frame.image, *(report.colourise(m, poda.classes) for m in masks)]],
    ["A street at night", "Trained by day", f"With “{prompt}”"],
    legend=poda.classes,
)

# %% [markdown]
# Compare the last three columns with the truth, starting with the sky. A model
# trained by day has never seen a dark sky, and with the defaults it takes most
# of it for trees. Both adapted models recover most of the sky.
#
# ## Does it hold on real photographs?
#
# The run above used one random seed, and one seed can mislead. The book comes
# with **records**, which are scores that we measured beforehand. They hold this
# same run on the CamVid data set, for {glue:text}`seeds` seeds. Each model was
# trained by day and scored on real dusk. The last two rows are **placebos**,
# which restyle just as PØDA does but know nothing of the target. One borrows
# the styles of other daytime frames, and one mines for an irrelevant prompt.

# %%
recorded = report.book_records("shifts", conditions=["CamVid dusk"])
report.Comparison(recorded).table()

# %% tags=["remove-cell"]
report.quote_claims("shifts")
report.quote(seeds=recorded["seed"].nunique())


# %% [markdown]
# <!-- verdicts: helps_night absent here -->
# At dusk, PØDA's gain over the control is {glue:text}`helps_night` points. The
# brackets hold the 95% interval. It includes zero, so these seeds do not show
# that PØDA helps there, and the placebo with no prompt gains at least as much.
# {doc}`The chapter on placebos <shifts>` looks at this result closely. In a
# separate experiment with fewer seeds, PØDA-plus gains
# {glue:text}`better_recipe.ipynb::plus_gain:`, which is close to that placebo's
# gain.
#
# ## Limits and summary
#
# The `laptop` profile uses a far smaller head and a shorter schedule than the
# paper, and other data. It can show the direction of an effect, but it cannot
# give the paper's scores.
#
# - PØDA needs labelled source frames and one sentence, and no target image.
# - It changes features instead of pixels, and trains only the head.
# - To judge a gain, compare with a control over several seeds.
#
# ## Exercises
#
# ```{exercise} Predict: the first step of adapting
# :label: quickstart-first-loss
#
# PØDA and the control start from the same head and see the same crops. Which
# has the higher loss at its first step, and what does that say about the
# styles?
# ```
#
# ```{solution-start} quickstart-first-loss
# :class: dropdown
# ```
#
# PØDA has the higher loss. The restyled features are unfamiliar to a head
# trained by day, just as the features of real target frames are. That gives the
# head something to learn.

# %%
for name in ("control", "PØDA"):
    print(f"{name:8} {runs[name].losses()[0]:.2f}")

# %% tags=["with-defaults"]
assert poda.losses()[0] > control.losses()[0]

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: which classes moved?
# :label: quickstart-classes
#
# `score(poda, target).iou` maps each class to PØDA's IoU on the target frames.
# Find the classes that PØDA changes most, compared with the control.
# ```
#
# ```{solution-start} quickstart-classes
# :class: dropdown
# ```

# %%
ours, plain = score(poda, target), score(control, target)
moved = pd.Series(ours.iou) - pd.Series(plain.iou)
print(moved.sort_values(ascending=False).round(1).to_string())

# %% tags=["with-defaults"]
assert set(moved.nlargest(2).index) == {"sky", "tree"}
assert (moved < 0).sum() >= 2

# %% [markdown]
# With the defaults, the sky and the trees gain most, while several classes
# lose. A mean over the classes hides both facts.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run quickstart -p prompt "driving in fog" -p condition fog
# ```
