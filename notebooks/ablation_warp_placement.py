# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where to warp
#
# So far we have warped only the source frames. The static and geometric priors
# need no labels, so they could warp target and test frames too, as their own
# authors do. Table 8 of {cite:t}`zheng2024warp` says that this lowers the
# score. It also says that true boxes guide the warp better than boxes made from
# masks.
#
# <!-- verdicts: warp_static_test open; warp_geometric_test open -->
# Three seeds cannot settle whether warping only the source is best at dusk. But
# if we take one model and warp its test frames, its score falls at dusk and
# rises by day. We see no advantage in true boxes.
#
# ## Before you start
#
# You will build three choices of which frames to warp and two kinds of box, and
# then compare their scores. The default grid is read from the records, in
# seconds.

# %% tags=["parameters"]
priors = ["static", "geometric"]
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

import pandas as pd
import torch
from poda_nb import InputError, Run, Views, instance_warp, report, results
from scipy import ndimage
from torchvision.ops import box_iou

report.use_book_style()

# %% [markdown]
# ## The idea
#
# A **placement** is a choice of which frames to warp.
#
# | Placement | What is warped |
# |---|---|
# | Source | The labelled source frames, in both stages of training |
# | On target | Also the target frames that the teacher labels, and the mixed frames that the student learns from |
# | On test | Also every frame that is scored. The model is the same as in the row above |
#
# Two settings choose the placement. Our grid tries the three placements with
# each of the `priors`, beside no warp and the instance warp.

# %%
placements = {
    "source": {"warp_target": False, "warp_test": False},
    "on target": {"warp_target": True, "warp_test": False},
    "on test": {"warp_target": True, "warp_test": True},
}

# %% [markdown]
# To see them, we need a warp that works without a frame's labels. The static
# prior is simply the instance warp of many source frames' boxes, pooled as if
# they were in one frame. A training run pools all the source frames, and here
# we pool 16. As in the chapter {doc}`warping`, the bandwidth is scaled to the
# size of our frames.

# %%
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
frames = run.source_frames.thinned(16)
true = list(run.boxed(frames))

size = Views.of(true[0]).size
pooled = torch.cat([Views.of(f).resized(size).boxes[0] for f in true])
bandwidth = 64 * math.sqrt(size[0] * size[1] / (512 * 1024))
static_warp = instance_warp([pooled], size, scale=bandwidth)


def seen(sample, is_warped):
    images = Views.of(sample).resized(size).images.clone()
    images[..., torch.arange(size[0]) % 40 < 2, :] = 200  # even lines, which
    images[..., torch.arange(size[1]) % 40 < 2] = 200  # make a warp visible
    return (static_warp(images) if is_warped else images)[0]


# %% tags=["hide-input"]
target, test = run.test_frames(run.dataset.target("night")).thinned(2)
samples = {"source": true[0], "target": target, "test": test}
panels, titles = [], []
for where in placements.values():
    flags = {role: where.get(f"warp_{role}", True) for role in samples}
    panels.append([seen(samples[role], on) for role, on in flags.items()])
    titles += [f"{r}, {'warped' if on else 'plain'}" for r, on in flags.items()]
report.picture_grid(
    panels,
    titles,
    list(placements),
    caption="What the backbone sees under each placement. The lines are evenly "
    "spaced before the warp. The default scenes are simulated.",
)

# %% [markdown]
# If only the source is warped, the backbone trains on stretched objects and is
# then tested on plain ones. Warping every frame removes that mismatch. But it
# assumes that the target's objects lie in the same parts of the frame as the
# source's did.
#
# ## Placement
#
# The paper scores its models on all four of ACDC's bad conditions together. We
# score ours on the target, which is CamVid's dusk by default, and also by day.
# The paper gives no daytime scores for these models, so one panel of the figure
# is empty.

# %%
rows = report.with_conditions(results("ablation_warp_placement", **chosen))
paper = report.published("warp_table_08")

# %% tags=["hide-input"]
wording = {
    "warp": report.WARP_NAMES.get,
    "warp_target": {"true": "on target", "false": ""}.get,
    "warp_test": {"true": "on test", "false": ""}.get,
}
own = rows[
    (rows["dataset"] == rows["dataset"].iloc[0])
    & (rows["box_source"] != "masks")
]
compared = own, paper.query("box_source != 'masks'"), wording, report.UNWARPED
report.Comparison(*compared, list(own["condition"].unique())).plot()

# %% tags=["hide-input", "result"]
report.Comparison(*compared).table()

# %% [markdown]
# The next table takes the placements one step at a time. Each line gives the
# change in the score when one more kind of frame is warped.


# %% tags=["hide-input"]
def changes(prior):
    before = {"warp": "none"}
    for role, where in zip(samples, placements.values()):
        after = {"warp": prior, **where}
        line = {
            f"Measured, {s}": str(report.contrast(own, after, before, split=s))
            for s in own["split"].unique()
        }
        yield (report.WARP_NAMES[prior], f"warping the {role} frames"), line
        before = after


lines = dict(line for prior in priors for line in changes(prior))
report.Table(
    pd.DataFrame.from_dict(lines, orient="index"),
    "Change in mIoU from each step. Paired 95% intervals.",
)

# %% [markdown]
# ## True boxes against boxes from masks
#
# Where a data set has no boxes, we draw one around each connected region of a
# class in the mask. SciPy's `label` numbers the regions, and its `find_objects`
# gives the rows and columns that each one spans.


# %%
def boxes_around(mask, classes):
    boxes = []
    for index in classes:
        regions, _ = ndimage.label(mask == index, torch.ones(3, 3))
        for down, across in ndimage.find_objects(regions):
            boxes.append([across.start, down.start, across.stop, down.stop])
    return boxes


objects = [k for k, name in enumerate(run.classes) if name in run.objects]
drawn = boxes_around(true[0].label, objects)
assert drawn == poda_nb.boxes_from_mask(true[0].label, objects)[0].tolist()
print(f"{len(true[0].boxes)} true boxes, and {len(drawn)} from the mask")

# %% tags=["hide-input"]
from_masks = list(run.but(box_source="masks").boxed(frames))
report.picture_grid(
    [
        [
            report.boxed_picture(f.image, f.boxes, 0 * f.box_classes)
            for f in kind[:3]
        ]
        for kind in (true, from_masks)
    ],
    row_names=["true boxes", "from masks"],
    caption="The same three frames with their true boxes, and with boxes made "
    "from their masks. The default scenes are simulated.",
)

# %% [markdown]
# A mask does not say where one car ends and the next begins. Cars that touch
# therefore share a box, and a car behind a pole gets two.
#
# CamVid has no true boxes, so all our other runs on it use boxes from masks. To
# compare the two kinds, we train on `streets`, which has both, and adapt to
# CamVid by day. The table calls this shift "real". Its published scores are for
# another shift, from Cityscapes to ACDC.

# %% tags=["hide-input"]
last = rows[rows["dataset"] == rows["dataset"].iloc[-1]]
last = last[(last["warp"] == "none") | (last["warp_target"] == "")]
sources = {"auto": "true boxes", "masks": "boxes from masks"}
report.Comparison(
    last,
    paper[paper["warp_target"] == ""],
    {"warp": report.WARP_NAMES.get, "box_source": sources.get},
    report.UNWARPED,
).table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_warp_placement")
report.quote_claims("ablation_warp_placement")

# %% tags=["remove-cell"]
static = {"warp": "static", "warp_target": True}
tested = {"warp_test": True}, {"warp_test": False}
report.quote(
    tested_dusk=report.contrast(ours, *tested, condition="night", **static),
    tested_day=report.contrast(ours, *tested, condition="source", **static),
    still_behind=report.gain_of(
        ours,
        "self-training",
        report.UNWARPED,
        warp_test=True,
        condition="source",
        **static,
    ),
)

# %% [markdown]
# <!-- verdicts: warp_static_target open; warp_geometric_target open -->
# **At dusk, whether to warp the target frames is open.** Warping only the
# source is ahead of warping source and target by
# {glue:text}`warp_static_target` with the static prior. With the geometric
# prior the difference is {glue:text}`warp_geometric_target`.
#
# <!-- verdicts: warp_static_test open; warp_geometric_test open -->
# **At dusk, whether to warp everything is open too.** Warping only the source
# is ahead of warping source, target and test frames by
# {glue:text}`warp_static_test` with the static prior, and by
# {glue:text}`warp_geometric_test` with the geometric one.
#
# **For one model, warping the test frames hurts at dusk and helps by day.** The
# last two placements score the same model twice, so their difference holds
# little of the luck of training. With the static prior, warping the test frames
# changes the score by {glue:text}`tested_dusk` at dusk, and by
# {glue:text}`tested_day` by day. The geometric prior's changes are smaller, and
# have the same signs.
#
# Even on warped test frames, the static prior's model differs from one with no
# warp by {glue:text}`still_behind` by day. So the mismatch between training and
# test can explain much of the daytime loss in
# {doc}`our main results <warp_results>`, but not all of it.
#
# <!-- verdicts: warp_true_boxes no verdict -->
# **True boxes are not better here.** Their score minus that of boxes from masks
# is {glue:text}`warp_true_boxes`, where the paper has
# *{glue:text}`warp_true_boxes_published`*. But on this shift both kinds of box
# score below no warp on average, so we may only have learnt which does less
# harm. Because these models train on simulated streets, we give no verdict.
#
# ## Limits and summary
#
# In this chapter we follow the authors and ignore the pseudo-labels in the
# bottom quarter of each frame, where Cityscapes shows the bonnet of its own
# car. CamVid shows no bonnet, so our main results keep those pixels, and their
# scores differ a little from these.
#
# We compare the two kinds of box on a shift from simulated to real daytime
# frames. The paper compares them on a shift from day to bad weather.
#
# - Only a prior that needs no labels can warp target or test frames.
# - A model that trained only on warped frames prefers warped test frames by
#   day, and plain ones at dusk.
# - In our one comparison, boxes from masks did no worse than true boxes.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: the instance warp at test time
# :label: placement-instance
#
# Why is there no row for the instance warp on target or test frames?
# ```
#
# ```{solution-start} placement-instance
# :class: dropdown
# ```
#
# The instance warp is made from a frame's labels. Target frames have none, and
# on a test frame the warp would give away where the objects are. The package
# therefore refuses this setting.

# %%
try:
    run.but(warp="instance", warp_test=True)
except InputError as error:
    print(error)
else:
    raise AssertionError("The package should have refused this setting.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: how alike are the boxes?
# :label: placement-match
#
# For what share of the true boxes is there a box from the masks with an
# intersection over union of at least one half?
# ```
#
# ```{solution-start} placement-match
# :class: dropdown
# ```

# %%
overlaps = [
    box_iou(a.boxes, b.boxes).amax(1)
    for a, b in zip(true, from_masks)
    if len(b.boxes)
]
matched = (torch.cat(overlaps) >= 0.5).float().mean()
print(f"{matched:.0%} of the true boxes have a match.")

# %% tags=["with-defaults"]
assert matched < 0.75

# %% [markdown]
# In the default scenes, over a quarter of the true boxes have no such match.
# That matters little to the warp, which blurs the saliency widely. It matters
# more to a detector that trains on these boxes, as the
# {doc}`chapter on detection <detection>` shows.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_warp_placement -p priors static -p recompute true
# ```
