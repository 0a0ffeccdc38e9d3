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
# The last two chapters built {doc}`the warp <warping>` and
# {doc}`self-training <self_training>`. {cite:t}`zheng2024warp` report that
# training through the warp improves a segmenter on its own domain and in bad
# weather, and that the gain is largest after self-training. This chapter tests
# their Tables 5, 6, 9, 10, 15 and 18.
#
# <!-- verdicts: warp_after open -->
# With our small models, self-training clearly helps at dusk, but three seeds
# cannot tell whether the warp adds to it. By day, the warp lowers the score.
#
# ## Before you start
#
# You will compare three priors, or rules for where to zoom in, before and after
# self-training. The scores are read from the records. The pictures need four
# small models trained on `streets`, which takes about ten minutes on two cores.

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
# Unlike PØDA, this method trains the **backbone**, because its claim is about
# the backbone's features. It may also see target images, without their labels.
# Training has two stages.
#
# 1. **Supervised training** uses the labelled source frames, seen through the
#    warp. Our tables call the resulting model "source only".
# 2. **Self-training** follows DAFormer's recipe {cite:p}`hoyer2022daformer`. A
#    teacher network $F_t$ labels the target images $x_b$, and the student
#    network $F_s$ learns from those labels as well as from the source's.
#
# The student's loss in the second stage has two terms:
#
# $$
# \begin{aligned}
# \mathcal{L} ={}& \mathcal{L}_\text{sup}\big(y_a, F'_s(x_a)\big) \\
# &+ \mathcal{L}_\text{unsup}\big(F_t(x_b), F_s(x_b)\big).
# \end{aligned}
# $$ (self-training)
#
# Here $x_a$ is a source frame and $y_a$ holds its true labels. The supervised
# loss $\mathcal{L}_\text{sup}$ is the cross-entropy against those true labels,
# and the unsupervised loss $\mathcal{L}_\text{unsup}$ is the cross-entropy
# against the teacher's labels. The prime in $F'_s$ marks the only pass that is
# warped, which is the student's pass over source frames. Test frames are not
# warped.
#
# | Part of the recipe | What it does |
# |---|---|
# | Teacher | Keeps a moving average of the student's weights |
# | Pseudo-labels | Give each pixel the teacher's likeliest class, and count for more when the teacher is sure of more pixels |
# | ClassMix | Pastes half of a source frame's classes, with their true labels, onto the target frame |
# | Rare-class sampling | Draws a source frame more often if it shows a rare class |
# | Feature distance | Keeps the features of objects near those of the ImageNet backbone |
#
# The paper trains a large transformer, MiT-B5, on frames of 1024×512 for 40,000
# steps. The `laptop` profile trains ResNet-18 on frames of 240×180 for 300
# steps, and then self-trains for 150 steps on the images of `dusk-tune`, which
# are dusk frames that we do not test on.
#
# The paper says that it scores the teacher, but its released code scores the
# student, and so do we. That code also picks the checkpoint with the best score
# on the target, whereas we always score the last step's model.
#
# ## The experiment
#
# To measure the warp's gain, we repeat the same training with no warp, from the
# same seed and on the same frames. The row named "control" serves to measure
# self-training instead: it takes as many extra steps, but sees no target
# images.

# %%
rows = report.with_conditions(results("warp_results", **chosen))

# %% tags=["hide-input"]
tables = ("05", "09", "18")
paper = pd.concat(report.published(f"warp_table_{n}") for n in tables).query(
    "warp != ''"
)
comparison = report.Comparison(
    rows, paper, {"warp": report.WARP_NAMES.get}, report.UNWARPED
)
comparison.plot()

# %% [markdown]
# With the default data, the dusk is real, and the fog is simulated on CamVid's
# daytime frames. In the last pair of panels, which the table calls "real", the
# models train on the simulated `streets` and are scored on CamVid by day. The
# table's last column scores each model on its own source domain.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ### By class and by size
#
# The warp is meant to help with objects, and above all with small ones. The
# next two tables split its gain by class and by object size, on the first of
# the targets above. At dusk nearly every interval holds zero, and small objects
# show no clear gain.

# %% tags=["hide-input"]
target = rows[rows["split"] == rows["split"].iloc[0]]
stages = {
    "before self-training": {"method": "source-only"},
    "after": {"method": "self-training"},
}
sides = {"warp": "instance"}, {"warp": "none"}
report.gains_table(
    target, "iou", stages, *sides, "Gain in IoU from the instance warp."
)

# %% tags=["hide-input"]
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
# As in the paper's Figures 7, 10 and 13, we set the predictions of models
# trained with and without the warp side by side. On the default scenes, both
# find the road and the near cars, and both miss most poles and pedestrians.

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
# With its Figure 9, the paper argues that the warp helps a synthetic source
# only if that source has the scale bias of real driving. GTA5 has it, because
# it shows traffic from a car. Many of Synthia's frames do not. Our own
# synthetic frames, below, are seen from a car.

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
# **At dusk the warp's gain is open.** After self-training we measure
# {glue:text}`warp_after` points of mIoU, where the paper reports
# *{glue:text}`warp_after_published`*. With three seeds we cannot tell our gain
# from zero, and we cannot rank the three priors.
#
# <!-- verdicts: warp_before no verdict; warp_source no verdict -->
# **Before self-training we give no verdict.** At that stage the warp changes
# the score at dusk by {glue:text}`warp_before`, where the paper reports
# *{glue:text}`warp_before_published`*. By day it changes the score by
# {glue:text}`warp_source`, against the paper's
# *{glue:text}`warp_source_published`*. But our model trains briefly on small
# frames, all of them warped, so this is not a fair test of the paper's claim.
#
# **The loss by day has a likely cause.** A model that trains through the warp
# sees no plain frame until it is tested. Self-training does show it some plain
# frames, and the daytime change then shrinks to {glue:text}`day_after`. A
# {doc}`later chapter <ablation_warp_placement>` checks this explanation by
# warping the test frames too. The paper's model may not have the problem, since
# it is a transformer that trains over a hundred times as long, on frames four
# times as wide.
#
# **Self-training itself works.** Without any warp, it beats its control by
# {glue:text}`self_training` at dusk, and by {glue:text}`self_training_fog` in
# simulated fog.
#
# <!-- verdicts: warp_fog no verdict; warp_real no verdict -->
# **On simulated data the warp shows no clear gain.** In fog it changes the
# score by {glue:text}`fog_before` before self-training, and by
# {glue:text}`warp_fog` afterwards. From `streets` to CamVid, the warp clearly
# lowers the score before self-training, and the change afterwards is
# {glue:text}`warp_real`. Simulated data cannot settle the paper's claims, so
# these rows get no verdict.
#
# ## Limits and summary
#
# These models are small and far from converged, and they score well below the
# CLIP models of Part I. Our results show that the warp has a cost at this
# scale. They do not show that the paper's figures are wrong. Its Tables 6 and
# 10 need licensed data, so we have not run them.
#
# - Self-training on unlabelled target images raises the score on the target.
# - The warp may help at dusk, but our seeds are too few to say.
# - In a short run, the warp clearly costs accuracy on the source domain.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: pool the priors
# :label: warp-pooled
#
# Three seeds leave each prior's gain at dusk uncertain. Average the scores of
# the three priors within each seed, and compare that average with no warp. Does
# the interval get narrower? Is it still an interval for the paper's warp?
# ```
#
# ```{solution-start} warp-pooled
# :class: dropdown
# ```

# %%
after = {"method": "self-training", "condition": "night"}
alone, pooled = (
    report.contrast(ours, {"warp": warps}, {"warp": "none"}, **after)
    for warps in (["instance"], ["static", "geometric", "instance"])
)
print(f"the instance warp: {alone}\nall three priors:  {pooled}")
assert pooled.high - pooled.low < alone.high - alone.low
assert pooled.low < 0 < pooled.high

# %% [markdown]
# The interval gets narrower, because the luck of the single warped runs
# averages out, but it still holds zero. It now describes warping in general,
# and not the paper's warp. Decide whether to pool before you see the scores.
# Otherwise pooling is just one more chance to find a gain by luck.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: one seed
# :label: warp-seeds
#
# The paper reports one seed. Suppose that we had done the same. What range of
# gains might we have published for the instance warp after self-training?
# ```
#
# ```{solution-start} warp-seeds
# :class: dropdown
# ```


# %%
def gain_in(table, **where):
    warped = report.select(table, warp="instance", **where)
    return warped - report.select(table, warp="none", **where)


gains = gain_in(ours, **after)
table_5 = report.published("warp_table_05")
stated = gain_in(table_5, method="self-training", condition="adverse")
print("our seeds:", *gains.map(report.signed))
print("the paper:", *stated.map(report.signed))
assert gains.min() < 0 and gains.max() > stated.item() / 2

# %% [markdown]
# We might have published anything from a loss to most of the paper's gain. The
# reader of a table from one seed cannot tell whether that seed was a lucky one.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# The first command measures the instance warp at dusk again. The other three
# need licensed data. Cityscapes is the source in the paper's Tables 5, 6, 15
# and 18, GTA5 in Table 9, and Synthia in Table 10.
#
# ```bash
# poda-nb run warp_results -p conditions night -p priors instance -p recompute true
# poda-nb sweep warp_results --profile paper --dataset cityscapes
# poda-nb sweep warp_results --profile paper --dataset gta5-all
# poda-nb sweep warp_results --profile paper --dataset synthia
# ```
