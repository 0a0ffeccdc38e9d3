# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Warping for detection
#
# Instance-Warp's largest published gains are for detection: Tables 1 to 4, 16
# and 17 of {cite:t}`zheng2024warp`. Since only features are unwarped, the warp
# of {doc}`warping` fits a detector unchanged. Does it help one?
#
# ## Before you start
#
# You will meet 2PCNet's self-training, and add the warp to it. Read
# {doc}`detection` first, for the data and the metric. The scores are read from
# the records. The pictures train two detectors on `streets`, which takes a few
# minutes on two cores.

# %% tags=["parameters"]
priors = ["instance"]  # also static and geometric
condition = "night"  # what is adapted to
pictures = "streets"  # the frames shown
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

import pandas as pd
import torch
from poda_nb import (
    Run,
    detector_grad_cam,
    night_aug,
    report,
    results,
    student_scale,
)

report.use_book_style()

# %% [markdown]
# ## 2PCNet
#
# 2PCNet {cite:p}`kennerley2023twopcnet` first trains Faster R-CNN on the
# source. Then a teacher, a moving average of the student, teaches on target
# images in two phases.
#
# 1. The teacher's confident boxes tell the student's proposal network where
#    objects are. They do not train its corners.
# 2. The teacher classifies the student's own proposals, and the student is drawn
#    towards its answers, weighted by how sure it is:
#
# $$
# \mathcal{L}_\text{cons} = \max_k p^t_k \cdot \frac{1}{K} \sum_k p^t_k \log \frac{p^t_k}{p^s_k}.
# $$ (two-phase)
#
# The student sees target images shrunk, less so as training goes on. For night,
# **NightAug** adds a darkened copy of every source frame.

# %% tags=["hide-input"]
run = Run(
    profile,
    setup="instance-warp",
    task="detect",
    night_aug=True,
    dataset=pictures,
    device=device,
)
image = run.source_frames[0].image / 255
copies = [
    night_aug(image, torch.Generator().manual_seed(seed)) for seed in range(3)
]
report.picture_grid(
    [[image, *copies]],
    ["source", "NightAug", "NightAug", "NightAug"],
    caption="A source frame, and three of NightAug's random copies of it.",
)

# %% [markdown]
# **The released code differs from the paper.** Its Eq. 10 warps source frames
# during self-training too. The code warps them only in the first stage, and so
# do we.
#
# The paper trains ResNet-50 for 120,000 steps on 30 images each. The `laptop`
# profile trains the last two layers of ResNet-18 and a light head for 400 steps
# on two frames each, then self-trains for 100 on `dusk-tune`. We score the
# student.
#
# ## The experiment

# %%
rows = report.with_conditions(results("warp_detection", **chosen))
target = rows["condition"].iloc[0]
paper = pd.concat(
    report.published(f"warp_table_{n}") for n in ("01", "02", "03", "16")
)
comparison = report.Comparison(
    rows,
    paper,
    {"warp": report.WARP_NAMES.get},
    report.UNWARPED,
    [target, "source"],
)
comparison.plot()

# %% [markdown]
# The row "control" takes self-training's steps
# with no target images.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ### By overlap, size and class
#
# The last columns are DAWN's real weather. DAWN is for reporting only, so no
# model has adapted to it. They test the paper's other claim, that warped
# training gives features that carry over better.

# %%
names = report.detection_metrics(rows)
groups = {
    f"{target}, self-trained": {"condition": target, "method": "self-training"}
}
for name in rows["condition"].unique():
    if name not in (target, "source"):
        groups[f"{name}, source only"] = {
            "condition": name,
            "method": "source-only",
        }
report.gains_table(
    rows,
    names,
    groups,
    {"warp": "instance"},
    {"warp": "none"},
    "Gain from the instance warp.",
)

# %% [markdown]
# ### Pictures
#
# As in the paper's Figures 5, 6 and 12, from runs of half the length. Then, as
# in its Figure 8, Grad-CAM of the last layer for the true objects' own classes.

# %% tags=["hide-input"]
steps = {
    n: max(1, run.settings[n] // 2) for n in ("source_steps", "adapt_steps")
}
models = {
    report.WARP_NAMES[w]: run.but(warp=w, **steps).model()
    for w in ("none", "instance")
}
frames = list(run.test_frames(run.dataset.target("night")).thinned(2))
report.detection_grid(
    frames,
    models,
    caption="True boxes at night, and those that each model scores at one "
    "half or more. Cars are yellow, pedestrians blue and bicyclists red. The "
    "default scenes are simulated.",
)

# %% tags=["hide-input"]
heat = [
    report.heat_picture(frames[0].image, detector_grad_cam(model, frames[0]))
    for model in models.values()
]
report.picture_grid(
    [[frames[0].image, *heat]],
    ["image", *models],
    caption="Grad-CAM for the true objects. Brighter is more heat, on each "
    "picture's own scale.",
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("warp_detection")
report.quote_claims("warp_detection")

# %% tags=["remove-cell"]
unadapted = {"warp": "instance", "condition": report.DAWN_WEATHER}
report.quote(
    twophase_gain=report.gain_of(
        ours, "self-training", warp="none", condition="night"
    ),
    twophase_cars=report.select(
        ours,
        metric="ap50/car",
        method="source-only",
        warp="none",
        condition="source",
    ),
    twophase_dawn=report.gain_of(
        ours, "source-only", report.UNWARPED, **unadapted
    ),
)

# %% [markdown]
# <!-- verdicts: warp_detect_night open -->
# **At dusk the claim is open.** The warp changes 2PCNet's mAP50 by
# {glue:text}`warp_detect_night`, where the paper has
# *{glue:text}`warp_detect_night_published`*. The interval holds zero and the
# paper's gain alike.
#
# **Self-training adds nothing either.** Against its control it changes the
# score by {glue:text}`twophase_gain`. NightAug has already shown the model dark
# frames, and 100 steps give the teacher little to add.
#
# <!-- verdicts: warp_detect_source open -->
# **By day the warp is behind in every seed**, by
# {glue:text}`warp_detect_source` before self-training, as it was for
# segmentation. On DAWN it changes the score by {glue:text}`twophase_dawn`.
#
# The static and geometric priors are **not run**. The first command below fills
# them in.
#
# ## Limits and summary
#
# This detector is weak: {glue:text}`twophase_cars` AP50 for cars by day, far
# under that of {doc}`detection`. It finds few pedestrians, so it says little
# about the small objects that the warp is for. Tables 1, 2, 4 and 17 need
# licensed data.
#
# - The warp fits a detector with no change to its boxes or its losses.
# - 2PCNet trusts a teacher's classes, and not its corners.
# - At this size neither the warp nor self-training shows a gain.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: an unsure teacher
# :label: twophase-weight
#
# A student is sure that a box is a car. Which costs it more: a teacher that is
# sure it is background, or one that has no idea?
# ```
#
# ```{solution-start} twophase-weight
# :class: dropdown
# ```
#
# The sure teacher, twice over. It disagrees more, and its top probability
# weights the term.

# %%
student = torch.tensor([0.0, 4.0]).softmax(0)
for name, logits in (("sure", [4.0, 0.0]), ("unsure", [0.0, 0.0])):
    teacher = torch.tensor(logits).softmax(0)
    loss = teacher.max() * (teacher * (teacher / student).log()).mean()
    print(f"{name:7}{loss:.2f}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: the student's schedule
# :label: twophase-scale
#
# `student_scale` draws the student's scale. Find its mean at the start, middle
# and end of self-training. How does shrinking target images sit with a warp
# that enlarges source objects?
# ```
#
# ```{solution-start} twophase-scale
# :class: dropdown
# ```

# %%
generator = torch.Generator().manual_seed(0)
for done in (0, 0.5, 0.99):
    scales = [student_scale(done, generator) for _ in range(500)]
    print(f"{done:4.0%} done: {sum(scales) / len(scales):.2f}")

# %% [markdown]
# They pull in opposite directions. One makes objects easier to learn, and the
# other uses easy objects to teach hard, small ones.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb sweep warp_detection -p priors static,geometric,instance
# poda-nb sweep warp_detection --profile paper --dataset bdd100k-clear -p condition rain
# ```
