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
# A score says how much a model has changed, but not where or why.
# {cite:t}`zheng2024warp` offer two pictures as evidence that the warp gives
# better features. Their Figure 8 shows that the model attends more closely to
# objects, and their Figure 11 shows accuracy rising nearly everywhere in the
# frame. We redraw both pictures, and put a number on each.
#
# With our small models, neither picture gives clear support to the paper. We do
# not see the model attend more closely to cars, and its accuracy rises in some
# parts of the frame and falls in others.
#
# ## Before you start
#
# You will compute Grad-CAM for a segmenter, and compare a map of differences
# with the noise between seeds. The pictures need the two self-trained models of
# {doc}`our main results <warp_results>`, which take about ten minutes to train
# on two cores if they are not stored yet. The scores are read from the book's
# records.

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
# Grad-CAM {cite:p}`selvaraju2017gradcam` draws a **heat map** of the places
# whose features raise a chosen score $y$:
#
# $$
# \text{heat} = \operatorname{ReLU}\Big(
# \sum_k \overline{\partial y / \partial A^k}\; A^k\Big).
# $$ (grad-cam)
#
# Here $A^k$ is channel $k$ of the backbone's last layer. The gradient
# $\partial y / \partial A^k$ says how much that channel raises the score, and
# the bar averages the gradient over all positions. The channels are added up
# with those averages as their weights, and the ReLU sets negative sums to zero.
#
# A segmenter has a score, or logit, for every class at every pixel, but
# Grad-CAM needs a single number. For $y$, we add up the logits for "car" over
# the pixels that really are cars.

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
print("one heat map:", tuple(heats[0][0].shape))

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
# Two well-chosen frames could support almost any claim. So we also measure the
# **focus**, which is the share of a frame's heat that lies on cars. We average
# it over all the test frames that show a car. This table and the maps below are
# for self-trained models on `dataset`, which is CamVid by default.

# %% tags=["hide-input", "result"]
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
# We divide the frame into a grid of cells. In each cell, we take the pixel
# accuracy of the model that trained with the instance warp, and subtract that
# of the model that trained without it. As in the paper, the sky is left out.
# The paper maps single pixels, but we have too few test frames for that.

# %% tags=["hide-input"]
gains = report.with_gains(rows, report.UNWARPED).query("warp == 'instance'")
cells = gains[gains["metric"].str.startswith("region_accuracy/")].copy()
cells[["row", "column"]] = (
    cells["metric"].str.split("/", expand=True)[[1, 2]].astype(int)
)

_, panels = plt.subplots(
    1, len(splits), figsize=(9, 3), squeeze=False, gridspec_kw={"wspace": 0.1}
)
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
    axes.spines[:].set(visible=True, color="black")
report.show(
    "The frame's cells: blue is better with the instance warp, and red worse. "
    "A dot marks a cell whose 95% interval leaves out zero.",
    "A heat map over the frame for each split, of the change in pixel "
    "accuracy.",
    report.plotted(cells),
    "warp_diagnosis",
)

# %% [markdown]
# Even if the warp changed nothing, about one cell in twenty would have a dot by
# chance. In the default maps, the largest gains at dusk are at the bottom
# right, but they have no dots, so the seeds disagree about them. The largest
# losses by day are at the bottom left, and they do have dots. If you compare
# these maps with the paper's, note that it uses red and blue the other way
# round.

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
# **We do not see the warp draw more heat to cars.** The instance warp changes
# the focus on cars by {glue:text}`focus_night` points at dusk, and by
# {glue:text}`focus_source` points by day. The paper leads us to expect a rise,
# and both means are negative. However, both 95% intervals include zero, so the
# claim is open.
#
# **The map of accuracy depends on the domain.** The warp improves
# {glue:text}`better_night` of the cells at dusk, and {glue:text}`better_source`
# of them by day. The paper finds that most pixels improve in both the source
# and the target domain.
#
# ## Limits and summary
#
# Our backbone's last layer has only eight by six cells, so its heat map is
# coarse. Also, the paper's Figure 8 shows a detector, and we measured a
# segmenter. The chapter {doc}`warp_detection` draws a detector's heat.
#
# - A heat map of a few frames needs a number beside it that is measured over
#   all the frames.
# - Any two models differ from place to place, so a map of their differences
#   must be compared with the noise between seeds.
# - With models as small as ours, neither diagnosis shows that the warp gives
#   better features.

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
# Its focus would equal the share of the frame that cars cover. A model's focus
# shows that it attends to cars only if it is well above this share.

# %%
for f in frames:
    even, on_cars = torch.ones(f.label.shape), f.label == car
    chance = even[on_cars].sum() / even.sum()
    assert torch.isclose(chance, on_cars.float().mean())
    print(f"focus by chance: {chance:.1%}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Predict: a map of nothing
# :label: diagnosis-null
#
# Take two models that trained without the warp and differ only in their seed.
# If you map the difference between their accuracies, will every cell be close
# to zero?
# ```
#
# ```{solution-start} diagnosis-null
# :class: dropdown
# ```
#
# No. The two models differ by several points in an average cell, although their
# method is the same. A strongly coloured map is therefore not enough to show
# that a method has an effect.

# %%
plain = ours.query(
    "warp == 'none' and condition == 'night' and "
    "metric.str.startswith('region')"
)
by_seed = plain.pivot(index="metric", columns="seed", values="value")
gap = (by_seed[1] - by_seed[0]).dropna()
print(f"In an average cell they differ by {gap.abs().mean():.1f} points.")
assert gap.abs().mean() > 3

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warp_diagnosis -p pictures camvid -p priors instance -p recompute true
# ```
