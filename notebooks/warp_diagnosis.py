# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # What the warp changes
#
# A score says how much, and not where or why. {cite:t}`zheng2024warp` offer two
# pictures as evidence. Their Figure 8 shows Grad-CAM gathering on objects, and
# their Figure 11 shows accuracy rising nearly everywhere in the frame. We
# redraw both, and put a number on each.
#
# ## Before you start
#
# You will compute Grad-CAM for a segmenter, and test a map of differences
# against its noise. The pictures need the models of {doc}`warp_results`, a few
# minutes' work if they are not stored. The rest is read from the records.

# %% tags=["parameters"]
priors = ["static", "geometric", "instance"]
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

import matplotlib.pyplot as plt
import torch
from poda_nb import Run, grad_cam, report, results

report.use_book_style()

# %% [markdown]
# ## Where the features look
#
# Grad-CAM {cite:p}`selvaraju2017gradcam` weights each channel $A^k$ of the last
# layer by how much it raises a score $y$, on average over the map:
#
# $$
# \text{heat} = \operatorname{ReLU}\Big(\sum_k \overline{\partial y / \partial A^k}\; A^k\Big).
# $$ (grad-cam)
#
# For $y$ we sum the car logit over the pixels that really are cars.

# %%
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
models = {
    report.WARP_NAMES[w]: run.but(warp=w).model() for w in ("none", "instance")
}
car = run.classes.index("car")
frames = list(run.test_frames(run.dataset.target("night")).thinned(2))

heats = [
    [grad_cam(model, f.image, car, f.label == car) for model in models.values()]
    for f in frames
]
print(tuple(heats[0][0].shape))

# %% tags=["hide-input"]
report.picture_grid(
    [
        [f.image, *(report.heat_picture(f.image, heat) for heat in row)]
        for f, row in zip(frames, heats)
    ],
    ["image", *models],
    caption="Grad-CAM for cars in two night frames. Brighter is more heat, on "
    "each picture's own scale. The default scenes are simulated.",
)

# %% [markdown]
# Two frames can be chosen to show anything. So we also measure **focus**: the
# share of the heat that lies on cars, averaged over all the frames that show
# one.

# %% tags=["result"]
rows = report.with_conditions(results("warp_diagnosis", **chosen))
splits = {
    report.describe_split(dataset, s): {"split": s}
    for s in rows["split"].unique()
}
first = next(iter(splits.values()))
columns = report.by_warp(rows["warp"].unique(), **first)
report.metrics_table(
    rows,
    "focus",
    columns,
    f"Grad-CAM's heat on the class (%), on {next(iter(splits))}.",
)

# %% [markdown]
# ## Where accuracy changes
#
# For each cell of the frame we take the pixel accuracy with the instance warp,
# minus that without. As in the paper, the sky is left out. The paper maps
# single pixels. We use larger cells, since we have few test frames.

# %% tags=["hide-input"]
gains = report.with_gains(rows, report.UNWARPED).query("warp == 'instance'")
cells = gains[gains["metric"].str.startswith("region_accuracy/")].copy()
cells[["row", "column"]] = (
    cells["metric"].str.split("/", expand=True)[[1, 2]].astype(int)
)

_, panels = plt.subplots(1, len(splits), figsize=(9, 3), squeeze=False)
limit = cells.groupby(["split", "row", "column"])["gain"].mean().abs().max()
for axes, (name, where) in zip(panels[0], splits.items()):
    each = cells[cells["split"] == where["split"]].groupby(["row", "column"])[
        "gain"
    ]
    effects = each.apply(report.Difference.of).unstack()
    marks = effects.map(lambda e: "•" if e.low > 0 or e.high < 0 else "")
    report.gain_map(
        effects.map(lambda e: e.mean),
        axes,
        "gain in accuracy (points)",
        limit,
        annot=marks,
        cbar=axes is panels[0, -1],
        fmt="",
    )
    axes.set(title=name, xticks=[], yticks=[])
report.show(
    "The frame's cells: blue is better with the instance warp, and red worse. "
    "A dot marks a cell whose 95% interval leaves out zero.",
    "A heat map over the frame for each split, of the change in pixel "
    "accuracy.",
    report.plotted(cells),
    "warp_diagnosis",
)

# %% [markdown]
# By chance alone, about one cell in twenty would have a dot. The paper's map
# has the colours the other way round.

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %% tags=["remove-cell"]
ours = report.book_records("warp_diagnosis")
regions = report.with_gains(ours, report.UNWARPED).query(
    "warp == 'instance' and metric.str.startswith('region')"
)
for condition in ("night", "source"):
    cell_gains = (
        regions[regions["condition"] == condition]
        .groupby("metric")["gain"]
        .mean()
        .dropna()
    )
    focus = [
        report.select(ours, metric="focus/car", warp=w, condition=condition)
        for w in ("instance", "none")
    ]
    report.quote(
        **{
            f"focus_{condition}": report.paired(*focus),
            f"better_{condition}": f"{(cell_gains > 0).mean():.0%}",
        }
    )

# %% [markdown]
# <!-- verdicts: warp_focus open -->
# **We do not see Grad-CAM gather on objects.** The instance warp changes the
# focus on cars by {glue:text}`focus_night` points at dusk, and by
# {glue:text}`focus_source` by day. Neither mean has the paper's sign, but both
# intervals hold zero, so the claim is open.
#
# **The map depends on the domain.** At dusk {glue:text}`better_night` of the
# cells are better with the warp, and by day {glue:text}`better_source`. The
# paper finds most pixels better in both.
#
# ## Limits and summary
#
# Our last layer has only eight by six cells, so its heat is coarse. The paper's
# Figure 8 is of a detector, which {doc}`warp_detection` draws.
#
# - A picture of heat needs a number beside it, over all the frames.
# - Any two models give a coloured map of differences.
# - Neither diagnosis supports "better features" at our scale.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: focus by chance
# :label: diagnosis-chance
#
# What focus would a model have that spread its heat evenly over these frames?
# ```
#
# ```{solution-start} diagnosis-chance
# :class: dropdown
# ```
#
# The share of the frame that cars cover. Focus means something only beside
# this.

# %%
print(
    ""
    ""
    ""
    ""
    ""
    f"{torch.stack([(f.label == car).float().mean() for f in frames]).mean():.1%}"
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Predict: a map of nothing
# :label: diagnosis-null
#
# Subtract one seed's unwarped model from another's. Will that map be pale?
# ```
#
# ```{solution-start} diagnosis-null
# :class: dropdown
# ```
#
# It need not be. Any two models differ by region, so a coloured map is not yet
# evidence for a method.

# %%
plain = ours.query(
    "warp == 'none' and condition == 'night' and "
    "metric.str.startswith('region')"
)
by_seed = plain.pivot(index="metric", columns="seed", values="value")
gap = (by_seed[1] - by_seed[0]).dropna()
print(
    f"mean size {gap.abs().mean():.1f} points; {(gap > 0).mean():.0%} of the "
    "cells are blue"
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warp_diagnosis -p pictures camvid -p priors instance -p recompute true
# ```
