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
# The largest gains that {cite:t}`zheng2024warp` report are for detection, in
# their Tables 1 to 4, 16 and 17. {doc}`The warp <warping>` is undone on the
# backbone's features, before any box is predicted, so it fits a detector
# without any change. Does it help one?
#
# <!-- verdicts: warp_detect_night open; warp_detect_source open -->
# With our small detector we see no gain from the warp, and none from
# self-training. But the warp's intervals are so wide that they also hold the
# paper's gains, so our results do not count against the paper.
#
# ## Before you start
#
# You will meet 2PCNet, a way to self-train a detector, and add the warp to it.
# Read the {doc}`first chapter on detection <detection>` beforehand, for the
# data and for the metric, mAP50. The scores are read from the records. The
# pictures need two detectors trained on `streets`, which takes about ten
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
# 2PCNet {cite:p}`kennerley2023twopcnet` first trains a Faster R-CNN detector on
# the source. That detector becomes the student, and a moving average of its
# weights becomes the teacher. On each target image the teacher then teaches in
# two phases.
#
# 1. The teacher's confident boxes show where there are objects. They train the
#    student's proposal network, the part that suggests boxes. They are not used
#    to train the exact positions of a box's corners.
# 2. The teacher classifies the boxes that the student proposes, and the student
#    is pulled towards the teacher's answers.
#
# The second phase's consistency loss for one box is
#
# $$
# \mathcal{L}_\text{cons} = \max_k p^t_k \cdot \frac{1}{K} \sum_k p^t_k \log \frac{p^t_k}{p^s_k}.
# $$ (two-phase)
#
# Here $p^t_k$ and $p^s_k$ are the teacher's and the student's probabilities for
# class $k$, and $K$ counts the classes, including the background. The sum is
# zero when the two networks agree. The factor in front is the teacher's top
# probability, so a box counts for more when the teacher is sure of it.
#
# The student sees the target images shrunk, and they grow towards their full
# size as training goes on. When the target is night, **NightAug** also adds a
# randomly darkened copy of every source frame.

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
# **The released code differs from the paper.** The paper's Equation 10 warps
# the source frames during self-training too. The code warps them only in the
# first, supervised stage, and so do we.
#
# The paper trains ResNet-50 for 120,000 steps, with 30 images in each step. The
# `laptop` profile trains the last two layers of ResNet-18 and a light head for
# 400 steps, with two frames in each. It then self-trains for 100 steps on the
# images of `dusk-tune`. We score the student.
#
# ## The experiment

# %%
rows = report.with_conditions(results("warp_detection", **chosen))

# %% tags=["hide-input"]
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
# With the default data, the lower panels show CamVid by day, which the table
# calls "source". It shows other streets than the dusk does, so compare scores
# only within a group. The rows named "control" take as many extra steps as
# self-training does, but see no target images.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ### By overlap, size and class
#
# The next table gives the warp's gain in each of the
# {doc}`metrics for detection <detection>`. Its last columns are for the real
# bad weather of DAWN, to which none of these models has adapted, and whose
# labels have no bicyclists. They test another claim of the paper, that training
# through the warp gives features that carry over better to unseen conditions.

# %% tags=["hide-input"]
names = report.detection_metrics(rows)
groups = {}
for split, name in dict(zip(rows["split"], rows["condition"])).items():
    if name != "source":
        method = "self-training" if name == target else "source-only"
        title = f"{split}, {method.replace('-only', ' only')}"
        groups[title] = {"split": split, "method": method}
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
# The first picture compares the boxes found with and without the warp, as the
# paper's Figures 5, 6 and 12 do. These two detectors train for half as many
# steps as those above.
#
# The second picture follows the paper's Figure 8. It uses Grad-CAM, which marks
# the places in the backbone's last layer that raise the scores of the true
# objects' classes. In the default scene, much of the heat lies away from the
# objects, above all without the warp. A frame or two can illustrate the models,
# but cannot rank them.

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
    "half or more. Where two scores would overlap, only the higher is "
    "written. The default scenes are simulated.",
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
# {glue:text}`warp_detect_night`, where the paper reports
# *{glue:text}`warp_detect_night_published`*. Our interval holds both zero and
# the paper's gain.
#
# **Self-training shows no gain either.** Against its control, it changes the
# score by {glue:text}`twophase_gain`. A likely reason is that NightAug has
# already shown the model dark frames, and that 100 steps give the teacher
# little time to add more.
#
# <!-- verdicts: warp_detect_source open -->
# **By day the claim is open too.** Before self-training, the warp is behind in
# each of our three seeds, as it was on average for segmentation. But the
# interval of the difference, {glue:text}`warp_detect_source`, still holds zero.
# Averaged over DAWN's four kinds of weather, the warp changes the score by
# {glue:text}`twophase_dawn`.
#
# We have **not run** the static and geometric priors. The first command at the
# end of this chapter fills in their rows.
#
# ## Limits and summary
#
# This detector is weak. Its AP50 for cars by day is {glue:text}`twophase_cars`,
# far below that of {doc}`our detector on CLIP <detection>`. It also finds few
# pedestrians, so it says little about the small objects that the warp is meant
# for. The paper's Tables 1, 2, 4 and 17 need licensed data.
#
# - The warp fits a detector with no change to its boxes or its losses.
# - 2PCNet trusts the teacher about what is in a box, but not about exactly
#   where its corners are.
# - At this size, neither the warp nor self-training shows a gain.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: an unsure teacher
# :label: twophase-weight
#
# A student is sure that a box is a car. Which teacher gives the larger loss:
# one that is sure that the box is background, or one that has no idea?
# ```
#
# ```{solution-start} twophase-weight
# :class: dropdown
# ```
#
# The sure teacher gives the larger loss, for two reasons. It disagrees with the
# student more, and its higher top probability gives the box more weight.

# %%
student = torch.tensor([0.0, 4.0]).softmax(0)  # background, car
factors = []
for name, logits in (("sure", [4.0, 0.0]), ("unsure", [0.0, 0.0])):
    teacher = torch.tensor(logits).softmax(0)
    weight = float(teacher.max())
    gap = float((teacher * (teacher / student).log()).mean())
    print(f"{name:7}weight {weight:.2f} × gap {gap:.2f} = {weight * gap:.2f}")
    factors.append((weight, gap))
assert all(sure > unsure for sure, unsure in zip(*factors))

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: the student's schedule
# :label: twophase-scale
#
# `student_scale` draws the random factor by which the student's target images
# are shrunk. Find its mean at the start, middle and end of self-training. Why
# might one shrink the target images, when the warp enlarges the source's
# objects?
# ```
#
# ```{solution-start} twophase-scale
# :class: dropdown
# ```

# %%
generator = torch.Generator().manual_seed(0)
means = []
for done in (0, 0.5, 0.99):
    scales = [student_scale(done, generator) for _ in range(500)]
    means.append(sum(scales) / len(scales))
    print(f"{done:4.0%} done: {means[-1]:.2f}")
assert 0.45 < means[0] < 0.55 < means[1] < 0.9 < means[2] <= 1

# %% [markdown]
# The factor rises from about a half to nearly one. Shrinking and warping
# approach small objects from opposite sides. The warp enlarges them, so that
# they are easier to learn. Shrinking turns objects that the teacher finds
# easily into small ones for the student to practise on.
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
