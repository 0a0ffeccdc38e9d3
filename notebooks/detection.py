# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # PØDA for detection
#
# PØDA changes features, and knows nothing of what the head does with them. So
# it should help a detector too, as the paper's Table 10 reports
# {cite:p}`fahes2023poda`. Detection also lets us test it in **real bad
# weather**, because DAWN (Kenk and Hassaballah, 2020) has open photographs of
# fog, rain, snow and sandstorms, with boxes.
#
# <!-- verdicts: detect_fog open; detect_snow open; one_stage open -->
# **In real bad weather, PØDA helps Faster R-CNN to find cars.** Once
# pedestrians are counted too, most of the gains could be chance. For a
# one-stage detector we cannot tell whether it helps.
#
# ## Before you start
#
# You will put two detectors on CLIP's trunk, and adapt each to five
# conditions. The scores are read from the records. To draw the pictures we
# train one detector on the data set that `pictures` names, which takes five
# or six minutes on two cores.

# %% tags=["parameters"]
detectors = ["faster-rcnn", "one-stage"]
conditions = "all"  # or some of: night, fog, rain, snow, sandstorm
pictures = "streets"  # or "camvid"; or "dawn", for real fog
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
from poda_nb import Run, report, results
from torchvision.ops import box_iou

report.use_book_style()

# %% [markdown]
# ## The same loop, another head
#
# We mine and apply styles exactly as we did
# {doc}`for segmentation <adaptation>`. Only the head, the loss and the metric
# change. Faster R-CNN works in two stages: it proposes regions, and then
# classifies each one. A one-stage detector predicts its boxes directly from the
# feature map.
#
# | Detector | `paper` profile | `laptop` profile |
# |---|---|---|
# | Faster R-CNN {cite:p}`ren2015fasterrcnn` | torchvision's model, with a feature pyramid | The same parts, on one feature map with few channels that is merged from the cached layers 3 and 4 |
# | One-stage | One feature map, dilated blocks and uniform matching, as in YOLOF {cite:p}`chen2021yolof`, with RetinaNet's class and box branches | The same parts, on that merged map |
#
# A true box counts as found if a predicted box overlaps it with an intersection
# over union (IoU) of at least one half. A class's **AP50**, or average
# precision, is then the area under its precision-recall curve, and **mAP50** is
# the mean over the classes. **mAP75** asks for an IoU of three quarters. Plain
# **mAP** averages over thresholds from one half upwards, so it rewards boxes
# that fit exactly.
#
# ## The data
#
# We train on CamVid by day. CamVid has masks but no boxes, so we draw a box
# around each connected piece of a car, pedestrian or bicyclist, unless it is
# under eight pixels a side. Dusk is scored against boxes made in the same way.
#
# DAWN's boxes were drawn by its authors. We count its trucks and buses as cars,
# as CamVid does. We leave out its bicycles and motorcycles, which are boxed
# apart from their riders. So on DAWN the mean is over cars and pedestrians.
#
# ## The experiment
#
# The default grid adapts both detectors to five conditions, with three seeds.
# One condition is CamVid's dusk, and the other four are DAWN's photographs.
# Each has its own prompt, such as "driving in fog". The seeds share the mined
# styles.

# %%
rows = report.with_conditions(results("detection", **chosen))
wording = {"head": lambda head: head.removesuffix("-light")}
comparison = report.Comparison(rows, wording=wording)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# Each test set shows different scenes, so compare the models within one
# condition. Both detectors even score higher on CamVid's dusk frames than on
# its daytime ones.
#
# The paper's Table 10 has no source-only row for Faster R-CNN, so it does not
# show what the prompt adds. It compares with other papers' detectors instead.
# {doc}`The page of verdicts <report>` lists two scores that the authors later
# corrected.

# %% tags=["hide-input"]
stated = report.published("table_10").pivot(
    index="method", columns="condition", values="value"
)
names = {
    "da-faster": "DA-Faster",
    "visga": "ViSGA",
    "np+": "NP+",
    "s-dgod": "S-DGOD",
    "clip-the-gap": "CLIP the Gap",
    "poda": "PØDA",
}
shown = stated.loc[list(names)].rename(
    index=names, columns="Published, {}".format
)
report.Table(
    shown.rename_axis(index=None, columns=None).astype(object).fillna(""),
    "mAP (%), as printed. The authors later corrected two; see the verdicts.",
)

# %% [markdown]
# ### By overlap, size and class
#
# The next two tables are for the first of the `detectors`, which by default
# is Faster R-CNN. One gives the control's scores, and the other gives PØDA's
# gains over them. Objects count as small, medium or large by the area of
# their boxes, with the thresholds from
# {doc}`the chapter on object sizes <scale_bias>`. A class is marked "absent"
# where the test set has no box of it.

# %% tags=["hide-input"]
first = rows[rows["head"] == rows["head"].iloc[0]]
names = report.detection_metrics(rows)
splits = {s: {"split": s} for s in rows["split"].unique()}
report.metrics_table(
    first[first["method"] == "control"], names, splits, "The control (%)."
)

# %% tags=["hide-input"]
targets = rows.query("condition != 'source'")["split"].unique()
report.gains_table(
    first,
    names,
    {s: splits[s] for s in targets},
    {"method": "poda"},
    {"method": "control"},
    "PØDA minus its control.",
)

# %% [markdown]
# ### Pictures

# %% tags=["hide-input"]
run = Run(
    profile,
    task="detect",
    dataset="camvid" if pictures == "dawn" else pictures,
    device=device,
    prompt="driving in fog",
)
splits = [run.dataset.source_test, run.dataset.target("fog")]
if pictures == "dawn":
    splits[1] = "dawn/fog"
day, fog = map(run.test_frames, splits)
models = {
    "control": run.but(method="control").model(),
    "PØDA, fog": run.model(),
}
report.detection_grid(
    [day[0], fog[0], fog[1]],
    models,
    [*splits, splits[1]],
    caption="True boxes, and those that each model scores at one half or "
    "more. Where two scores would overlap, only the higher is written. The "
    "default scenes are simulated.",
)

# %% [markdown]
# With the defaults, both models find the large, near cars even in fog, and both
# miss most of the small, distant objects.
#
# ## What boxes from masks cost
#
# When boxes are made from masks, two touching cars share one box, and a car
# behind a pole gets two. `streets` has true boxes as well as masks. So there we
# can train one detector on each kind of box, and score both against the true
# ones.

# %% tags=["hide-input"]
boxes = results(
    "detection_boxes",
    **{n: chosen[n] for n in ("profile", "seeds", "device", "recompute")},
)
sources = {
    "true boxes": {"box_source": "auto"},
    "boxes from masks": {"box_source": "masks"},
}
wanted = {
    name: label
    for name, label in names.items()
    if "/" not in name or "ap50" in name
}
report.metrics_table(
    boxes,
    wanted,
    sources,
    "Source-only Faster R-CNN on streets/day-test, simulated (%).",
)

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you
# chose. The paper states only one gain over a source-only detector, for YOLOF
# in fog, so every row is set beside that same pair of scores.

# %%
ours = report.book_records("detection")
report.quote_claims("detection")

# %% tags=["remove-cell"]
two_stage, weather = {"head": "faster-rcnn-light"}, report.DAWN_WEATHER
both = report.book_records("detection_boxes")
on_dawn = {"condition": weather, **two_stage}
report.quote(
    cars_by_day=report.select(
        ours,
        metric="ap50/car",
        method="source-only",
        condition="source",
        **two_stage,
    ),
    dawn_gain=report.gain_of(ours, **on_dawn),
    dawn_cars=report.gain_of(ours, metric="ap50/car", **on_dawn),
    dawn_over_source=report.contrast(
        ours, {"method": "poda"}, {"method": "source-only"}, **on_dawn
    ),
    dawn_one_stage=report.gain_of(
        ours, head="one-stage-light", condition=weather
    ),
    detect_day=report.gain_of(ours, condition="source", **two_stage),
    **{
        f"cars_{source}": report.select(
            both, metric="ap50/car", box_source=source
        )
        for source in ("auto", "masks")
    },
)

# %% [markdown]
# **The small detector works.** Before any adapting, Faster R-CNN's AP50 for
# cars by day is {glue:text}`cars_by_day`.
#
# **In real bad weather, PØDA helps Faster R-CNN to find cars.** Averaged over
# DAWN's four conditions, it raises the AP50 for cars by {glue:text}`dawn_cars`
# points over the control. When the few pedestrians are counted too, the gain in
# mAP50 is {glue:text}`dawn_gain`, which could be chance. On DAWN the control is
# weaker than the source model, and PØDA's gain over that model is only
# {glue:text}`dawn_over_source`.
#
# <!-- verdicts: detect_rain reproduced; detect_fog open; detect_snow open -->
# <!-- verdicts: detect_sandstorm open; detect_night open -->
# With Faster R-CNN, PØDA's mAP50 is above the control's in every condition
# and every seed, but three seeds give wide intervals. The paper's gain is
# narrowly reproduced in rain, and the claim is open in fog, in snow, in
# sandstorms and at dusk. At dusk the gain is {glue:text}`detect_night`. By
# day, the five prompts change the score by {glue:text}`detect_day` on
# average.
#
# <!-- verdicts: one_stage open -->
# **For the one-stage detector the claim is open.** Its gain is
# {glue:text}`one_stage` in fog, and {glue:text}`dawn_one_stage` over all of
# DAWN.
#
# **Boxes from masks cost cars about half their score.** On `streets`, the AP50
# for cars falls from {glue:text}`cars_auto` to {glue:text}`cars_masks`.
# CamVid's own test frames hide that cost, because their boxes merge touching
# cars in the same way. DAWN has a box for each car, which is one reason why our
# scores there are low.
#
# ## Limits and summary
#
# DAWN differs from CamVid in its cameras, countries and viewpoints, and not
# only in its weather. DAWN has no clear weather to compare with, and this
# chapter's grid has no irrelevant prompt. So some of the gain may come from
# restyling as such, whatever the words. Some of DAWN's splits show very few
# pedestrians, who still count for half of the mean, so the rows for cars are
# the more reliable ones.
#
# - A new task needs a head, a loss and a metric. The method does not change.
# - DAWN is the book's only real bad weather. Its scores favour PØDA over the
#   control, but this chapter does not show that the prompt is the cause.
# - What you count as one object limits what a detector can learn.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: two touching cars
# :label: detection-merge
#
# Two equal cars touch, and the detector has learned to draw one box around
# both. Does that box count as finding either?
# ```
#
# ```{solution-start} detection-merge
# :class: dropdown
# ```
#
# It barely does. The box's IoU with each car is exactly one half, and any gap
# between the cars makes it less. One box can be matched to only one car, so at
# best it finds one and misses the other.

# %%
for gap in (0, 2):
    cars = torch.tensor([[0.0, 0, 40, 30], [40 + gap, 0, 80 + gap, 30]])
    overlaps = box_iou(torch.tensor([[0.0, 0, 80 + gap, 30]]), cars)[0]
    print(f"gap of {gap} pixels: IoU", *(f"{iou:.2f}" for iou in overlaps))
    assert (overlaps < 0.5).all() if gap else (overlaps == 0.5).all()

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: which class makes the noise?
# :label: detection-rare
#
# For the control in DAWN's rain, find the spread over the seeds of each class's
# AP50.
# ```
#
# ```{solution-start} detection-rare
# :class: dropdown
# ```

# %%
spread = {}
for name in ("car", "pedestrian"):
    scores = report.select(
        ours,
        metric=f"ap50/{name}",
        method="control",
        condition="rain",
        **two_stage,
    )
    spread[name] = scores.std()
    print(f"{name:11} standard deviation {spread[name]:.1f}")
assert spread["pedestrian"] > 2 * spread["car"]

# %% [markdown]
# The pedestrians' score varies more than twice as much as the cars'. When a
# class has only a handful of boxes, finding or missing one of them moves its
# score by many points. Count the boxes before you trust a mean over classes.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run detection -p pictures dawn -p conditions fog -p recompute true
# poda-nb sweep detection --profile paper --dataset cityscapes
# poda-nb sweep detection --profile paper --dataset diverse-weather -p detectors faster-rcnn
# poda-nb adapt --task detect --dataset my-boxes --prompt "driving in fog" --out fog.safetensors
# ```
#
# The first command measures the scores in fog again, and draws DAWN's
# photographs. The next two repeat the paper's experiments, once you have its
# data. The last adapts a detector to fog, using your own labelled frames in
# the folder `my-boxes`.
