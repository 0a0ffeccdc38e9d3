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
# far objects and few near ones, so a model trains mostly on objects a few cells
# wide. The paper calls this **scale bias**, and argues that it also harms
# adaptation. How strong is the bias, and does it show in a model's mistakes?
#
# ## Before you start
#
# You will measure a data set's object sizes, turn them into the paper's
# expansion factor (its Eq. 6), and redraw its Figure 2. The pictures come from
# the simulated `streets`. The scores are read from the records, in seconds.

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
# COCO calls an object **small** below $32^2$ pixels and **large** from $96^2$.
# The paper's frames are at least 1280×720. Ours are smaller, so we shrink both
# thresholds in proportion.
#
# Where a data set has only masks, each connected piece of a sign, vehicle or
# person counts as one object, as in the paper's Appendix F.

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
    "in yellow, medium ones in blue and large ones in red.",
)

# %% [markdown]
# The second row
# shows the paper's remedy, which {doc}`warping` builds. The frame keeps its
# size, so the pixels that objects gain are taken from the road, sky and walls.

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
# The warp moves the whole distribution
# to the right, but it does not make it flat.
#
# ## From sizes to a strength
#
# With $\psi$ for each size's share of the objects, the **expansion factor** is
#
# $$
# f = 2^{\max(\lfloor \log_2 r \rfloor,\, 0)}, \qquad
# r = \frac{\psi_\text{small}}{\psi_\text{medium}} +
# \frac{\psi_\text{medium}}{\psi_\text{large}}.
# $$ (expansion)
#
# A stronger bias gives a larger $f$. The warp's bandwidth is $s = P/f$, with
# $P = 256$, and a narrower bandwidth zooms in harder.

# %%
kinds = torch.cat([size_classes(v.boxes[0], v.size) for v in views])
counts = kinds.bincount(minlength=3).tolist()
small, medium, large = (max(count, 1) for count in counts)
f = 2 ** max(math.floor(math.log2(small / medium + medium / large)), 0)

assert f == expansion_factor([small, medium, large])
print(f"small, medium, large: {counts}, so f = {f} and s = {256 / f:g}")

# %% [markdown]
# **The released code never computes $f$.** It trains with $s = 64$ on every
# data set, which is $f = 4$. We follow it. The setting `warp_expansion=None`
# uses {eq}`expansion` instead.
#
# ## Does the bias show?
#
# We train a segmenter by day, with and without the warp. Then for each object
# in the test frames we take the share of its pixels that are right, and average
# over the objects of each size.

# %%
rows = report.with_conditions(results("scale_bias", **chosen))
pair = report.by_warp(["none", "instance"])
report.metrics_table(
    rows,
    "source_share",
    pair,
    "Share of the training objects (%), as the backbone sees them.",
)

# %% tags=["result"]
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
# small and {glue:text}`bias_large`% large. That gives $f$ =
# {glue:text}`bias_f`, the value that the authors use. The warp brings the small
# ones down to {glue:text}`bias_small_warped`%.
#
# **Small objects are mostly missed.** By day, the unwarped model gets
# {glue:text}`recall_large`% of a large object's pixels right, and
# {glue:text}`recall_small`% of a small one's.
#
# **We cannot tell whether the warp mends that.** At dusk it changes the score
# of small objects by {glue:text}`recall_gain` points.
#
# ## Limits and summary
#
# Our model sees frames at half size, where a small object is under seven pixels
# wide. Many small pieces of a mask are also slivers of larger, half-hidden
# things. Both make small objects harder here than in the paper.
#
# - Perspective makes most objects small, in real and in simulated streets.
# - The paper turns the size shares into one number, which its code then fixes
#   at 4.
# - Changing the sizes that a backbone sees does not by itself raise a score.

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
# Each ratio is one, so their sum is two and $f = 2$. Even at $f = 1$ the
# bandwidth is only $P$, which still warps. The rule weakens the warp, and never
# removes it.

# %%
print(expansion_factor([1, 1, 1]))

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: count pixels, not objects
# :label: scale-pixels
#
# A segmenter's loss counts pixels. What share of all the boxes' area belongs to
# each size?
# ```
#
# ```{solution-start} scale-pixels
# :class: dropdown
# ```

# %%
area = torch.zeros(3).index_add(0, kinds, box_area(plain))
print(pd.Series(area / area.sum(), SIZES).map("{:.0%}".format).to_string())

# %% [markdown]
# By area it is the opposite. Small objects are many, yet the loss hardly sees
# them. The warp does not change that, since the labels are never warped.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run scale_bias -p pictures camvid -p recompute true
# ```
