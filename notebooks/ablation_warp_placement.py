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
# At dusk our means are lowest when the test frames are warped, but three seeds
# cannot settle it. By day, a model that trained only through the static warp
# does clearly better when its test frames are warped too. We see no advantage
# in true boxes.
#
# ## Before you start
#
# You will compare three choices of which frames to warp, and two sources of
# boxes. The default grid is read from the records, in seconds.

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

import torch
from poda_nb import InputError, Run, report, results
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
# If only the source is warped, the backbone trains on stretched objects and is
# then tested on plain ones. Warping every frame removes that mismatch. But it
# assumes that the target's objects lie in the same parts of the frame as the
# source's did.
#
# ## Placement
#
# With the default data, the group named "night" is CamVid's real dusk. The
# published scores are for all four of ACDC's bad conditions together. The
# table's last column gives our scores by day.

# %%
rows = report.with_conditions(results("ablation_warp_placement", **chosen))
paper = report.published("warp_table_08")
wording = {
    "warp": report.WARP_NAMES.get,
    "warp_target": {"true": "on target", "false": ""}.get,
    "warp_test": {"true": "on test", "false": ""}.get,
}
own = rows[
    (rows["dataset"] == rows["dataset"].iloc[0])
    & (rows["box_source"] != "masks")
]
placement = report.Comparison(
    own, paper.query("box_source != 'masks'"), wording, report.UNWARPED
)
placement.plot()

# %% tags=["result"]
placement.table()

# %% [markdown]
# ## True boxes against boxes from masks
#
# Where a data set has no boxes, we draw one around each connected region of a
# class in the mask. But a mask does not say where one car ends and the next
# begins. Cars that touch then share a box, and a car behind a pole gets two.

# %% tags=["hide-input"]
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
frames = run.source_frames.thinned(16)
true, from_masks = (
    list(run.but(box_source=s).boxed(frames)) for s in ("auto", "masks")
)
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
# CamVid has no true boxes, so all our other runs on it use boxes from masks. To
# compare the two kinds, we train on `streets`, which has both, and adapt to
# CamVid by day. The table calls this shift "real".

# %%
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
static = {"warp": "static", "warp_target": True, "condition": "source"}
report.quote(
    tested_warped=report.contrast(
        ours, {"warp_test": True}, {"warp_test": False}, **static
    ),
    still_behind=report.gain_of(
        ours, "self-training", report.UNWARPED, warp_test=True, **static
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
# **Whether to warp the test frames as well is open too.** Warping only the
# source is ahead of warping everything by {glue:text}`warp_static_test` with
# the static prior, and by {glue:text}`warp_geometric_test` with the geometric
# one.
#
# **By day, a model that knows only warped frames needs them at test time.**
# Unlike above, we take one model, which trained with the static warp on both
# source and target, and score it twice. Warping its daytime test frames gains
# {glue:text}`tested_warped`, although at dusk the same change lowers its mean
# score. Even then it differs from a model with no warp by
# {glue:text}`still_behind` by day. So the mismatch between training and test
# can explain much of the daytime loss in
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
# - By day, a model that trained only through the static warp scores higher on
#   warped frames than on plain ones.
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
print(f"{(torch.cat(overlaps) >= 0.5).float().mean():.0%}")

# %% [markdown]
# Many true boxes have no such match. That matters little to the warp, which
# smooths the saliency over a quarter of the frame. It matters more to a
# detector that trains on these boxes, as the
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
