# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does warping help?
#
# {doc}`warping` built the warp. {cite:t}`zheng2024warp` report that training
# through it improves a segmenter on its own domain, on unseen bad weather, and
# most of all after self-training. This chapter tests their Tables 5, 6, 9, 10,
# 15 and 18.
#
# ## Before you start
#
# You will compare three priors before and after self-training. The
# scores are read from the records. The pictures train four small models on
# `streets`, which takes a few minutes on two cores.

# %% tags=["parameters"]
priors = ["static", "geometric", "instance"]
conditions = "all"  # or some of: night, fog, real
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
from poda_nb import Run, report, results

report.use_book_style()

# %% [markdown]
# ## Two stages
#
# Unlike PØDA, this method trains the **backbone**, since its claim is about the
# backbone's features. It may also see target images, without their labels.
#
# 1. **Supervised training** on source frames, through the warp. Our tables call
#    this model "source only".
# 2. **Self-training**, by DAFormer's recipe {cite:p}`hoyer2022daformer`, which
#    {doc}`the previous chapter <self_training>` builds. A teacher $F_t$ labels
#    target images $x_b$, and the student $F_s$ learns from those labels too.
#
# $$
# \mathcal{L} = \mathcal{L}_\text{sup}\big(y_a, F'_s(x_a)\big) + \mathcal{L}_\text{unsup}\big(F_t(x_b), F_s(x_b)\big).
# $$ (self-training)
#
# Here $x_a$ is a source frame and $y_a$ its true labels. Both losses are the
# cross-entropy of a prediction against its labels. The prime marks the one pass
# that is warped, which is the student's on source frames. Scoring never is.
#
# | Part of the recipe | What it does |
# |---|---|
# | Teacher | A moving average of the student's weights |
# | Pseudo-labels | The teacher's likeliest class, weighted by the share of pixels that it is sure of |
# | ClassMix | Pastes half of a source frame's classes, with their true labels, onto the target frame |
# | Rare-class sampling | Draws source frames that show rare classes more often |
# | Feature distance | Keeps objects' features near those of the ImageNet backbone |
#
# The paper trains MiT-B5 at 1024×512 for 40,000 steps. The `laptop` profile
# trains ResNet-18 at 240×180 for 300 steps, and self-trains for 150 on
# `dusk-tune`. Like the released code we score the student, although the paper
# says the teacher. Unlike that code we keep the last step, and never choose one
# by its target score.
#
# ## The experiment
#
# A warp's control is the same training with no warp, from the same seed and on
# the same frames. The row "control" asks a different question: it takes
# self-training's steps with no target images.

# %%
rows = report.with_conditions(results("warp_results", **chosen))
tables = ("05", "09", "18")
paper = pd.concat(report.published(f"warp_table_{n}") for n in tables).query(
    "warp != ''"
)
comparison = report.Comparison(
    rows, paper, {"warp": report.WARP_NAMES.get}, report.UNWARPED
)
comparison.plot()

# %% [markdown]
# "real" is the shift from synthetic to
# real: for us, from `streets` to CamVid by day.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ### By class and by size
#
# The warp is meant for objects, and above all small ones. These are its gains
# on the first target.

# %%
target = rows[rows["split"] == rows["split"].iloc[0]]
stages = {
    "before self-training": {"method": "source-only"},
    "after": {"method": "self-training"},
}
sides = {"warp": "instance"}, {"warp": "none"}
report.gains_table(
    target, "iou", stages, *sides, "Gain in IoU from the instance warp."
)

# %%
report.gains_table(
    target,
    "object_recall",
    stages,
    *sides,
    "Gain in the share of an object's pixels that are right.",
)

# %% [markdown]
# ### Pictures
#
# These follow the paper's Figures 7, 10 and 13.

# %% tags=["hide-input"]
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
day, night = (
    run.test_frames(name)
    for name in (run.dataset.source_test, run.dataset.target("night"))
)
methods = ["source-only", "self-training", "self-training"]
models = {
    report.WARP_NAMES[warp]: [
        run.but(warp=warp, method=m).model() for m in methods
    ]
    for warp in ("none", "instance")
}
report.prediction_grid(
    [day[0], night[0], night[1]],
    models,
    ["day", "night", "night"],
    caption="Supervised models by day, then self-trained ones at night. The "
    "frames are the first of their splits, not chosen ones. The default "
    "scenes are simulated.",
)

# %% [markdown]
# The paper's Figure 9 argues that a synthetic source helps only if it is seen
# from a car, as GTA5 is and Synthia is not. These are our synthetic source
# frames.

# %% tags=["hide-input"]
streets = Run(profile, dataset="streets").source_frames.thinned(4)
report.picture_grid(
    [[frame.image for frame in streets]],
    caption="Four source frames of the simulated streets, seen from a car's "
    "height.",
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("warp_results")
report.quote_claims("warp_results")

# %% tags=["remove-cell"]
by_day = ours.query("dataset == 'camvid' and target_split == ''")
report.quote(
    self_training=report.gain_of(
        by_day, "self-training", warp="none", condition="night"
    ),
    self_training_fog=report.gain_of(
        ours, "self-training", warp="none", condition="fog"
    ),
    fog_before=report.gain_of(
        ours, "source-only", report.UNWARPED, warp="instance", condition="fog"
    ),
    day_after=report.gain_of(
        by_day,
        "self-training",
        report.UNWARPED,
        warp="instance",
        condition="source",
    ),
)

# %% [markdown]
# <!-- verdicts: warp_after open; warp_beats_static open; warp_beats_geometric open -->
# **At dusk the warp's gain is open.** After self-training it is
# {glue:text}`warp_after`, and the paper's is
# *{glue:text}`warp_after_published`*. Three seeds cannot tell ours from zero,
# nor rank the three priors.
#
# <!-- verdicts: warp_before no verdict; warp_source no verdict -->
# **Before self-training we give no verdict.** The warp then changes dusk by
# {glue:text}`warp_before` and the day by {glue:text}`warp_source`, where the
# paper has *{glue:text}`warp_before_published`* and
# *{glue:text}`warp_source_published`*. But a model that trains briefly on
# small frames, all of them warped, is no fair test. After self-training, which
# also shows the student unwarped images, the loss by day is
# {glue:text}`day_after`. From `streets` to CamVid the change is
# {glue:text}`warp_real`.
#
# **The likely cause of the loss** is that a warped model sees no plain frame
# until it is tested. {doc}`ablation_warp_placement` checks that by warping the
# test frames too. The paper trains over a hundred times as long, with a
# transformer and four times the resolution, and may not suffer from it.
#
# **Self-training itself works.** Without any warp, it beats its control by
# {glue:text}`self_training` at dusk, and by {glue:text}`self_training_fog` in
# simulated fog. In that fog the warp changes the score by
# {glue:text}`fog_before` before self-training, and by {glue:text}`warp_fog`
# after.
#
# ## Limits and summary
#
# These models are small and far from converged, and they score well under Part
# I's heads on CLIP. A loss here says that the method is not free at this scale.
# It does not say that the paper's figures are wrong. Tables 6 and 10 need
# licensed data, and are not run.
#
# - Unlabelled target images help, through a teacher that trails the student.
# - The warp may help at dusk, but our seeds are too few to say.
# - In a short run it clearly costs accuracy on the source domain.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: pool the priors
# :label: warp-pooled
#
# Three seeds leave each prior's gain at dusk uncertain. Average the three
# priors within each seed. Does the interval narrow? Which effect does it
# then describe?
# ```
#
# ```{solution-start} warp-pooled
# :class: dropdown
# ```

# %%
after = {"method": "self-training", "condition": "night"}
for warps in (["instance"], ["static", "geometric", "instance"]):
    gain = report.contrast(ours, {"warp": warps}, {"warp": "none"}, **after)
    print(f"{len(warps)} of the priors:", gain)

# %% [markdown]
# It narrows a good deal, since the warped runs' own luck averages out, and it
# still holds zero. It now describes warping in general, and not the paper's
# warp. Decide on such pooling before you see the scores, or it becomes one more
# try at a gain.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: one seed
# :label: warp-seeds
#
# The paper reports one seed. If we had, what range of gains might we have
# published for the instance warp after self-training?
# ```
#
# ```{solution-start} warp-seeds
# :class: dropdown
# ```

# %%
gains = report.select(ours, warp="instance", **after) - report.select(
    ours, warp="none", **after
)
print(gains.map(report.signed).to_string())

# %% [markdown]
# Anything from a small loss to most of the paper's gain. A table from one seed
# cannot show which of these it holds.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warp_results -p conditions night -p priors instance -p recompute true
# poda-nb sweep warp_results --profile paper --dataset cityscapes  # Tables 5, 6, 15, 18
# poda-nb sweep warp_results --profile paper --dataset gta5-all    # Table 9
# poda-nb sweep warp_results --profile paper --dataset synthia     # Table 10
# ```
