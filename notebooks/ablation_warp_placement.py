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
# So far only source frames were warped. The two fixed priors need no labels, so
# they could warp target and test frames too, as their own authors do. Table 8
# of {cite:t}`zheng2024warp` says that this hurts. It also says that true boxes
# guide the warp better than boxes made from masks.
#
# ## Before you start
#
# You will compare three placements and two sources of boxes. The default grid
# is read from the records, in seconds.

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
# | Placement | Warped |
# |---|---|
# | Source | The supervised pass, in both stages |
# | Target | Also the teacher's pass and the student's mixed pass |
# | Test | Also every scored frame. The model is the one above |
#
# Warping only the source leaves a gap: the backbone trains on stretched
# objects, and is tested on plain ones. Warping everything closes that gap, but
# trusts the target's objects to lie where the source's did.
#
# ## Placement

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
# A mask does not say where one car ends and the next begins. Touching cars
# share a box, and a car behind a pole gets two.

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
# compare the two we train on `streets`, which has both, and adapt to CamVid by
# day.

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
# <!-- verdicts: warp_static_test open; warp_geometric_test open; warp_static_target open; warp_geometric_target open -->
# **At dusk, whether to warp target and test frames is open.** Leaving
# target and test plain changes the score by {glue:text}`warp_static_test` for
# the static prior, and by {glue:text}`warp_geometric_test` for the geometric
# one. For the target alone the figures are {glue:text}`warp_static_target` and
# {glue:text}`warp_geometric_target`.
#
# **By day, warping the test frames helps.** Take the model that only ever
# trained through the static warp. Warping its daytime test frames too gains
# {glue:text}`tested_warped`, and leaves it {glue:text}`still_behind` from the
# unwarped model. So the gap between training and test explains much of the
# daytime loss in {doc}`warp_results`, though not all.
#
# <!-- verdicts: warp_true_boxes no verdict -->
# **True boxes are not better here.** They differ from boxes from masks by
# {glue:text}`warp_true_boxes`, where the paper has
# *{glue:text}`warp_true_boxes_published`*. But on this shift the warp does
# harm, so this may only show which boxes do less of it. These models also
# train on simulated streets, so they give no verdict.
#
# ## Limits and summary
#
# Like the authors, we drop the pseudo-labels from the bottom quarter of each
# frame here, where Cityscapes shows its car's bonnet. CamVid shows none, and
# the other chapters keep those rows, so their scores differ a little from these.
#
# The comparison of boxes is from simulated to real daytime frames, and the
# paper's is from day to bad weather.
#
# - Only priors that need no labels can warp target or test frames.
# - A model that trains only through a warp comes to expect it.
# - Boxes from masks are good enough to guide a warp.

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
# It is made from the labels. At test time it would tell the model where the
# objects are, which is the answer.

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
# What share of the true boxes has a box from masks that overlaps it by at least
# a half?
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
# The warp blurs saliency over a quarter of the frame, so it forgives such
# errors. A detector does not: see {doc}`detection`.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_warp_placement -p priors static -p recompute true
# ```
