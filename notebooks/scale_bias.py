# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Most objects are small
#
# Part I adapted a model with words. The second paper, Instance-Warp
# {cite:p}`zheng2024warp`, starts from geometry. A camera on a road sees many
# far objects and few near ones, so most of the objects that a model trains on
# are only a few pixels wide. The paper calls this **scale bias**, and argues
# that it also harms adaptation. How strong is the bias, and does it show in a
# model's mistakes?
#
# We find that the bias is strong. More than half of CamVid's objects are small,
# and our segmenter misses nearly all of their pixels. The paper's remedy is a
# warp that enlarges objects during training. It does enlarge them, but these
# runs cannot tell whether small objects are then found more often.
#
# ## Before you start
#
# You will measure the sizes of a data set's objects, turn them into the paper's
# expansion factor (its Equation 6), and redraw its Figure 2. The pictures come
# from the simulated `streets`. The scores are read from the book's records, so
# the chapter takes seconds.

# %% tags=["parameters"]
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

import math

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import Run, Views, expansion_factor, report, results, size_classes
from torchvision.ops import box_area

report.use_book_style()
SIZES = ("small", "medium", "large")

# %% [markdown]
# ## Three sizes
#
# The paper takes its three sizes from the COCO data set. An object is **small**
# if its box covers fewer than $32^2$ pixels, **large** if it covers $96^2$ or
# more, and **medium** otherwise. The paper's frames are at least 1280×720. Ours
# are smaller, so we shrink both thresholds in proportion.
#
# Some data sets have masks and no boxes. There, we count each connected piece
# of a sign, vehicle or person as one object, as the paper's Appendix F does.

# %%
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
frames = run.boxed(run.source_frames.thinned(64))
views = [Views.of(frame) for frame in frames]
warps = [run.guide(view) for view in views]

size = views[0].size
shrunk = min(1, math.sqrt(size[0] * size[1] / (720 * 1280)))
limits = [32 * shrunk, 96 * shrunk]
print(f"Objects: {', '.join(run.objects)}.")
print(
    f"At {size[1]}×{size[0]}, the limits are {limits[0]:.0f} and "
    f"{limits[1]:.0f} pixels a side."
)

# %% tags=["hide-input"]
top, bottom = [], []
for view, warp in list(zip(views, warps))[:3]:
    moved = warp.move_boxes(view.boxes[0])
    for row, images, boxes in (
        (top, view.images, view.boxes[0]),
        (bottom, warp(view.images), moved),
    ):
        kinds = size_classes(boxes, view.size)
        row.append(report.boxed_picture(images[0], boxes, kinds))
report.picture_grid(
    [top, bottom],
    row_names=["as taken", "warped"],
    caption="Three frames before and after the warp. Small objects are boxed "
    "in yellow, medium ones in blue and large ones in orange.",
)

# %% [markdown]
# The second row shows the paper's remedy, which we build in the next chapter,
# {doc}`warping`. The frame keeps its size, so the pixels that objects gain are
# taken from the road, sky and walls. A box changes colour when it grows into
# the next size. The histogram below counts the objects of each size, before and
# after this warp.

# %% tags=["hide-input"]
plain = torch.cat([view.boxes[0] for view in views])
warped = torch.cat([w.move_boxes(v.boxes[0]) for v, w in zip(views, warps)])

_, axes = plt.subplots()
bins = torch.logspace(0, math.log10(max(size)), 25)
for name, boxes, line, method in (
    ("as taken", plain, "-", "control"),
    ("warped", warped, "--", "instance-warp"),
):
    axes.hist(
        box_area(boxes).sqrt(),
        bins,
        histtype="step",
        linewidth=2,
        linestyle=line,
        color=report.COLOURS[method],
        label=name,
    )
for limit in limits:
    axes.axvline(limit, color="grey", linestyle=":")
axes.set(
    xscale="log",
    xlabel="side of a square of the same area (pixels)",
    ylabel="objects",
)
axes.xaxis.set_major_formatter("{x:g}")
axes.legend()
report.show(
    "How many objects have each size. The dotted lines are the two thresholds.",
    "Two histograms of the objects' sizes on a logarithmic axis, as taken and "
    "after the warp.",
)

# %% [markdown]
# The warp moves the whole distribution to the right, towards larger sizes. It
# does not make all sizes equally common.
#
# ## From sizes to the strength of the warp
#
# The paper chooses how strongly to warp from how biased the data set is. Let
# $\psi_\text{small}$, $\psi_\text{medium}$ and $\psi_\text{large}$ be the
# shares of the objects that have each size. The number $r$ measures how far
# each size outnumbers the next larger one, and the **expansion factor** $f$ is
# $r$ rounded down to a power of two:
#
# $$
# \begin{aligned}
# r &= \frac{\psi_\text{small}}{\psi_\text{medium}} +
# \frac{\psi_\text{medium}}{\psi_\text{large}}, \\
# f &= 2^{\max(\lfloor \log_2 r \rfloor,\, 0)}.
# \end{aligned}
# $$ (expansion)
#
# The brackets $\lfloor \cdot \rfloor$ round down, and the maximum keeps $f$
# from falling below one. A stronger bias gives a larger $f$.
#
# The factor then sets the warp's **bandwidth**, $s = P/f$, where $P$ is a
# constant that the paper sets to 256. The bandwidth says how widely the zoom is
# spread around each object. A larger $f$ gives a smaller $s$, which
# concentrates the zoom on the object and so enlarges it more.

# %%
kinds = torch.cat([size_classes(v.boxes[0], v.size) for v in views])
counts = kinds.bincount(minlength=3).tolist()
small, medium, large = (max(count, 1) for count in counts)
f = 2 ** max(math.floor(math.log2(small / medium + medium / large)), 0)

assert f == expansion_factor([small, medium, large])
print(f"small, medium, large: {counts}, so f = {f} and s = {256 / f:g}")

# %% [markdown]
# **The authors' released code never computes $f$.** It trains with $s = 64$ on
# every data set, which corresponds to $f = 4$. We do the same by default. If
# you set `warp_expansion=None`, the package computes $f$ from your data by
# {eq}`expansion`.
#
# ## Does the bias show in the mistakes?
#
# So far we have counted the objects in the pictures' data set. The two tables
# below are about `dataset`, which is CamVid by default, so their shares differ
# from those counts.
#
# We train two segmenters on daytime frames, one with the warp and one without.
# The first table shows what share of the training objects has each size, in the
# images that each model receives.
#
# The second table scores the two models. For each object in the test frames, we
# take the share of its pixels that the model labels correctly. We then average
# those shares over the objects of each size.

# %%
rows = report.with_conditions(results("scale_bias", **chosen))
pair = report.by_warp(["none", "instance"])
report.metrics_table(
    rows,
    "source_share",
    pair,
    "Share of the training objects (%), as the backbone sees them.",
)

# %% tags=["hide-input", "result"]
groups = {
    f"{split}, {name}": {"split": split, **where}
    for split in rows["split"].unique()
    for name, where in pair.items()
}
report.metrics_table(
    rows, "object_recall", groups, "An object's pixels that are right (%)."
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %% tags=["remove-cell"]
ours = report.book_records("scale_bias")


def recorded(metric, warp="none", condition="source"):
    return report.select(ours, metric=metric, warp=warp, condition=condition)


shares = [recorded(f"source_share/{size}").mean() for size in SIZES]
report.quote(
    bias_small=shares[0],
    bias_large=shares[2],
    bias_f=expansion_factor(shares),
    bias_small_warped=recorded("source_share/small", "instance").mean(),
    recall_small=recorded("object_recall/small"),
    recall_large=recorded("object_recall/large"),
    recall_gain=report.paired(
        *(
            recorded("object_recall/small", w, "night")
            for w in ("instance", "none")
        )
    ),
)

# %% [markdown]
# **CamVid has the bias.** Of its training objects, {glue:text}`bias_small`% are
# small and {glue:text}`bias_large`% are large. These shares give $f$ =
# {glue:text}`bias_f`, which is the value that the authors use. After the warp,
# only {glue:text}`bias_small_warped`% of the objects are small.
#
# **The model misses most of each small object.** By day, the model that trained
# without the warp labels {glue:text}`recall_large`% of a large object's pixels
# correctly, and only {glue:text}`recall_small`% of a small object's.
#
# **We cannot tell whether the warp helps with small objects.** At dusk it
# changes their score by {glue:text}`recall_gain` points. The brackets give the
# 95% interval over seeds, and that interval includes zero.
#
# ## Limits and summary
#
# Small objects are harder here than in the paper, for two reasons. Our model
# sees frames at half size, where a small object is under seven pixels wide.
# Also, many of the small pieces of a mask are slivers of larger objects that
# are partly hidden.
#
# - Because of perspective, small objects are the most common, both in real
#   streets and in simulated ones.
# - The paper turns the shares of the three sizes into one number, $f$. Its code
#   does not compute that number, and always uses 4.
# - Showing a model larger objects does not guarantee that it scores higher.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: a data set with no bias
# :label: scale-even
#
# What is $f$ when the three sizes are equally common? Does the paper's rule
# then switch the warp off?
# ```
#
# ```{solution-start} scale-even
# :class: dropdown
# ```
#
# Each of the two ratios is one, so $r = 2$ and $f = 2$. The warp stays on. Even
# the smallest factor, $f = 1$, gives the bandwidth $s = P$, which still warps
# the frame. The rule can weaken the warp, but it can never remove it.

# %%
assert expansion_factor([1, 1, 1]) == 2

box = torch.tensor([[492.0, 236, 532, 276]])
weakest = poda_nb.instance_warp([box], (512, 1024), scale=256)
growth = float(box_area(weakest.move_boxes(box)) / box_area(box))
print(f"With f = 1, a lone box still gets {growth:.1f} times its area.")
assert growth > 1

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: count pixels, not objects
# :label: scale-pixels
#
# A segmenter's loss counts pixels rather than objects. What share of the total
# area of the boxes belongs to each size?
# ```
#
# ```{solution-start} scale-pixels
# :class: dropdown
# ```

# %%
area = torch.zeros(3).index_add(0, kinds, box_area(plain))
print(pd.Series(area / area.sum(), SIZES).map("{:.0%}".format).to_string())

# %% tags=["with-defaults"]
assert small > medium > large
assert area[0] < area[1] < area.sum() / 2 < area[2]

# %% [markdown]
# Counted by area, the order is the opposite, and large objects dominate. Small
# objects are many, but they hold so few pixels that they add little to the
# loss. The warp does not change this, because the loss is computed on labels
# that are never warped.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run scale_bias -p pictures camvid -p recompute true
# ```
