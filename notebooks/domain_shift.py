# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Domain shift
#
# The {doc}`quickstart <quickstart>` improved a model without asking what was
# wrong with it. This chapter looks at the failure itself. What breaks when the
# light or the weather changes, and where in the network does the change show?
#
# **A daytime model loses accuracy in every new condition, and some classes
# suffer far more than others.** The change can already be measured in the
# network's first layer, which is where PØDA later acts.
#
# ## Before you start
#
# You will measure a model's drop in each condition, read a confusion matrix,
# and find the statistics that PØDA later edits. You need to know what a
# convolutional network is. The chapter uses the daytime model that the
# quickstart trains, and takes a minute or two on two cores. If you have not run
# the quickstart, it needs a little longer to train that model itself.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"
condition = "night"  # the shift that is examined closely
seed = 0
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch
from poda_nb import Run, channel_statistics, report, score

report.use_book_style()
source = Run(
    profile, method="source-only", dataset=dataset, seed=seed, device=device
)
data = source.dataset
splits = {"day": data.source_test, condition: data.target(condition)}
splits |= {
    name: data.targets[name]
    for name in ("snow", "rain", "fog")
    if name in data.targets
}

# %% [markdown]
# ## The failure, seen
#
# A model learns from the **source domain**, which here is daytime streets, so
# we call it the **source model**. A **domain shift** is a change in the inputs
# that leaves the task as it was: a car is still a car in fog. The condition in
# which the model must then work is the **target domain**.
#
# Below, one source model labels every pixel of a frame from each condition.
# Each row is named after its **split**, the set of frames that it comes from.
# Splits whose names start with `sim-` are simulated.

# %%
frames = [source.test_frames(split)[0] for split in splits.values()]
report.prediction_grid(
    frames,
    {"source only": source.model()},
    row_names=list(splits.values()),
    caption="One daytime model in each condition: the first test frame, its "
    "true labels and the prediction.",
)

# %% [markdown]
# With the default parameters, the model fails in different ways. In snow and
# rain the errors are scattered specks, much like the flakes and streaks that
# cover the frame. In fog it loses the distant trees. At night a whole region
# takes one wrong class: most of the sky is labelled as tree. An error as large
# as that suggests that the network's features have changed across the entire
# frame.
#
# ## The failure, counted
#
# We count every labelled pixel of a split in a **confusion matrix** $M$, where
# $M_{ij}$ is the number of pixels of class $i$ that were predicted as class
# $j$. The **intersection over union** (IoU) of a class $k$ divides its correct
# pixels by all the pixels that either belong to it or were predicted as it. The
# **mIoU** is the mean of the IoU over all $K$ classes:
#
# $$
# \begin{aligned}
# \mathrm{IoU}_k &= \frac{M_{kk}}{\sum_j M_{kj} + \sum_i M_{ik} - M_{kk}}, \\
# \mathrm{mIoU} &= \frac{1}{K}\sum_k \mathrm{IoU}_k .
# \end{aligned}
# $$ (eq-miou)
#
# The counts are summed over the whole split before we divide. If we averaged
# each frame's own IoU instead, one frame with three pixels of fence could swing
# the score.

# %%
scores = {name: score(source, split) for name, split in splits.items()}

counts = scores[condition].confusion.double()
hits = counts.diagonal()
iou = 100 * hits / (counts.sum(1) + counts.sum(0) - hits)

assert abs(iou.nanmean() - scores[condition].miou) < 1e-6
print("confusion matrix:", tuple(counts.shape))

# %% tags=["hide-input", "result"]
table = pd.DataFrame(
    {
        f"Measured, {name}": {"mIoU": s.miou, **s.iou}
        for name, s in scores.items()
    }
)
report.Table(table, f"IoU (%) of the source model, seed {seed}.")

# %% tags=["remove-cell"]
drops = pd.Series(scores["day"].iou) - pd.Series(scores[condition].iou)
report.quote(
    day_miou=scores["day"].miou,
    target_miou=scores[condition].miou,
    worst_class=drops.idxmax(),
    worst_drop=float(drops.max()),
    condition=condition,
)

# %% [markdown]
# The mIoU goes from {glue:text}`day_miou` by day to {glue:text}`target_miou` in
# the condition {glue:text}`condition`. The loss is uneven. The class that
# suffers most is {glue:text}`worst_class`, which loses {glue:text}`worst_drop`
# points. The confusion matrix shows which classes its pixels were given
# instead.

# %% tags=["hide-input"]
shares = pd.DataFrame(
    (100 * counts / counts.sum(1, keepdim=True)).numpy(),
    index=data.classes,
    columns=data.classes,
)
_, axes = plt.subplots(figsize=(7, 4.6))
sns.heatmap(shares, annot=True, fmt=".0f", cmap="Blues", cbar=False, ax=axes)
axes.set(
    xlabel="predicted class",
    ylabel="true class",
    title=f"Share of each true class (%), {splits[condition]}",
)
report.show(
    "The confusion matrix. Each row gives, in percent, where the pixels of "
    "one true class went.",
    "Heat map of true class against predicted class, with the share written "
    "in each cell.",
)

# %% [markdown]
# Each row sums to a hundred, apart from rounding. A dark cell off the diagonal
# is a mistake that the model makes again and again. A column that is shaded in
# many rows is a class that the model falls back on. In the default night, that
# class is tree.
#
# ## Where the shift shows
#
# The model's **trunk** is the part that turns an image into features. Its first
# layer puts out 256 **channels**, each of which is a map of how strongly some
# colour, edge or texture appears. We average each channel over a frame, and
# then over frames, which gives 256 means for each domain. We compare the
# target's means with those of the training frames. To see how much they would
# differ with no shift, we do the same for other daytime frames.


# %%
def channel_means(frames):
    features = (
        source.clip.features(frame.image[None]) for frame in frames.thinned(16)
    )
    return torch.cat([channel_statistics(f)[0] for f in features]).mean(0).cpu()


trained_on = channel_means(source.source_frames)
others = {
    name: channel_means(source.test_frames(splits[name]))
    for name in ("day", condition)
}
distance = {name: (means - trained_on).norm() for name, means in others.items()}

# %% tags=["hide-input"]
_, panels = plt.subplots(1, 2, sharex=True, sharey=True)
for axes, (name, means) in zip(panels, others.items()):
    axes.axline((0, 0), slope=1, color="grey", linewidth=1)
    axes.scatter(trained_on, means, s=10, color="dimgrey", alpha=0.6)
    axes.set(title=splits[name], xlabel="channel mean, training frames")
panels[0].set_ylabel("channel mean, test frames")
report.show(
    "Each dot is one channel of layer 1, and a dot on the line has not moved. "
    "Activations have no unit.",
    "Two scatter plots of the channels' means on test frames against those on "
    "training frames: by day, and in the target condition.",
)

# %% tags=["remove-cell"]
report.quote(distance_ratio=float(distance[condition] / distance["day"]))

# %% [markdown]
# Other daytime frames have almost the same means as the training frames. The
# target's means lie {glue:text}`distance_ratio` times as far away.
#
# PØDA builds on this. If part of a shift is a change in a few hundred
# statistics, then we can imitate the shift by changing them ourselves. We only
# need to know in which direction. {doc}`The next chapter <clip_space>` shows
# how a sentence can tell us.
#
# ## Limits and summary
#
# These scores come from one seed. Simulated weather is our own invention, and a
# shift in channel means does not prove that those means cause the errors.
#
# - A shift costs some classes far more than others.
# - The IoU of each class, and their mean, come from one confusion matrix over
#   the whole split.
# - A shift is already visible in the first layer's channel statistics.
#
# ## Exercises
#
# ```{exercise} Implement: pixel accuracy
# :label: shift-accuracy
#
# Compute the share of correct pixels from `counts`. Why does the field report
# mIoU instead?
# ```
#
# ```{solution-start} shift-accuracy
# :class: dropdown
# ```
#
# With the defaults, accuracy is much the higher of the two. Road, sky and
# buildings hold most of the pixels, so accuracy would barely fall if a model
# missed every pedestrian. The mIoU gives each class the same weight.

# %%
accuracy = 100 * hits.sum() / counts.sum()
print(f"accuracy {accuracy:.1f}, mIoU {iou.nanmean():.1f}")

# %% tags=["with-defaults"]
assert accuracy > iou.nanmean() + 10

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Vary: only the brightness
# :label: shift-dimming
#
# Dim one daytime frame step by step. Predict first: does the model fail
# gradually, or all at once?
# ```
#
# ```{solution-start} shift-dimming
# :class: dropdown
# ```

# %%
model, frame = source.model(), frames[0]
as_by_day = model.predict(frame.image[None])
kept = {}
for brightness in (1, 0.5, 0.25, 0.1, 0.05):
    dimmed = model.predict(frame.image[None] / 255 * brightness)
    kept[brightness] = share = (dimmed == as_by_day).float().mean()
    print(f"brightness {brightness:4}: {share:.0%} of pixels keep their class")

# %% tags=["with-defaults"]
assert kept[0.25] > 0.9
assert kept[0.5] > kept[0.1] > kept[0.05]

# %% [markdown]
# With the defaults, the model fails gradually. Even at a quarter of the
# brightness, nearly every pixel keeps its class. So the lack of light cannot be
# all that hurts at night. A night frame also changes which things are bright:
# the lamps are lit, and the sky is among the darkest parts of the frame.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run domain_shift -p dataset camvid -p condition night
# ```
