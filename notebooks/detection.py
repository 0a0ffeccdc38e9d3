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
# ## Before you start
#
# You will put two detectors on CLIP's trunk, and adapt each to five conditions.
# The scores are read from the records. The pictures train one detector on
# `streets`, which takes a few minutes on two cores.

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
# Mining and PIN are those of {doc}`adaptation`. Only the head, the loss and the
# metric change.
#
# | Detector | `paper` profile | `laptop` profile |
# |---|---|---|
# | Faster R-CNN {cite:p}`ren2015fasterrcnn` | torchvision's, with a feature pyramid | The same parts on one narrow map, merged from cached layers 3 and 4 |
# | One-stage | One level, dilated blocks and uniform matching, as in YOLOF {cite:p}`chen2021yolof`, with RetinaNet's towers | The same on that narrow map |
#
# **mAP50** is the area under the precision-recall curve, averaged over the
# classes, where a box counts as found at an overlap of one half. **mAP**
# averages over overlaps from there upwards, and so rewards exact corners.
#
# ## The data
#
# We train on CamVid by day. It has only masks, so each connected piece of a
# car, pedestrian or bicyclist becomes a box, unless it is under eight pixels a
# side. Dusk is scored against boxes made in the same way.
#
# DAWN's boxes were drawn by its authors. We count its trucks and buses as cars,
# as CamVid does. We leave out its bicycles and motorcycles, which are boxed
# apart from their riders. So on DAWN the mean is over cars and pedestrians.
#
# ## The experiment
#
# Each condition has its own prompt, such as "driving in fog". The seeds share
# the mined styles.

# %%
rows = report.with_conditions(results("detection", **chosen))
wording = {"head": lambda head: head.removesuffix("-light")}
comparison = report.Comparison(rows, wording=wording)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# The paper's Table 10 has no source-only row for Faster R-CNN, so it does not
# show what the prompt adds. It compares with other papers' detectors instead.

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
# These are the first detector's control scores, and then PØDA's gains over
# them.

# %%
first = rows[rows["head"] == rows["head"].iloc[0]]
names = report.detection_metrics(rows)
by_condition = {c: {"condition": c} for c in rows["condition"].unique()}
report.metrics_table(
    first[first["method"] == "control"], names, by_condition, "The control (%)."
)

# %%
by_condition.pop("source")
report.gains_table(
    first,
    names,
    by_condition,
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
    "more. Cars are yellow, pedestrians blue and bicyclists red. The default "
    "scenes are simulated.",
)

# %% [markdown]
# ## What boxes from masks cost
#
# Touching cars share one box, and a car behind a pole gets two. `streets` has
# true boxes as well as masks, so there we can train on each kind, and score
# both against the truth.

# %%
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
# This section describes the committed records, whatever parameters you chose.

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
# **The detector is a real one.** Before any adapting, Faster R-CNN scores
# {glue:text}`cars_by_day` AP50 for cars by day.
#
# <!-- verdicts: detect_rain reproduced; detect_fog open; detect_snow open; detect_sandstorm open; detect_night open -->
# **In real bad weather PØDA helps it find cars.** Averaged over DAWN's four
# conditions, it gains {glue:text}`dawn_cars` AP50 on cars over the control.
# With the few pedestrians counted in, the gain of {glue:text}`dawn_gain` mAP50
# could be chance. Every condition gains in every seed. Judged one by one, the
# gain is narrowly reproduced in rain, and open in fog, snow and sand. The
# control is weaker on DAWN than the source model, and against that model the
# gain is {glue:text}`dawn_over_source`. At dusk the gain is
# {glue:text}`detect_night`, and by day the five prompts change the score by
# {glue:text}`detect_day`.
#
# <!-- verdicts: one_stage open -->
# **For the one-stage detector the claim is open.** Its gain is
# {glue:text}`one_stage` in fog, and {glue:text}`dawn_one_stage` over all of
# DAWN.
#
# **Boxes from masks cost cars about half their score.** On `streets`, cars fall
# from {glue:text}`cars_auto` to {glue:text}`cars_masks` AP50. On CamVid's own
# test frames that cost is hidden, since their boxes are merged in the same way.
# DAWN's are not, so all our scores there are low for this reason too.
#
# ## Limits and summary
#
# DAWN differs from CamVid in its cameras, countries and viewpoints, and not
# only in its weather. We have no clear-weather DAWN, and ran no irrelevant
# prompt, so some of the gain may be from restyling as such. Some of its splits
# show very few pedestrians, who still count for half of the mean. The rows for
# cars are the steadier ones.
#
# - A new task needs a head, a loss and a metric. The method does not change.
# - These are the book's only real bad-weather scores. They favour PØDA over
#   its control, but have no placebo beside them.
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
# Barely. Its overlap with each is exactly one half, and any gap between them
# makes it less. At best it finds one, and it always misses the other.

# %%
cars = torch.tensor([[0.0, 0, 40, 30], [40, 0, 80, 30]])
print(box_iou(torch.tensor([[0.0, 0, 80, 30]]), cars).tolist())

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
for name in ("car", "pedestrian"):
    scores = report.select(
        ours,
        metric=f"ap50/{name}",
        method="control",
        condition="rain",
        **two_stage,
    )
    print(f"{name:11} sd {scores.std():.1f}")

# %% [markdown]
# A class with a handful of boxes swings by tens of points when one of them is
# found or missed. Count the boxes before you trust a mean over classes.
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
