# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How hard to warp
#
# Two constants, $P$ and $U$, set how strongly the warp zooms in. Our
# {doc}`main results <warp_results>` used the paper's values. Its Table 7a says
# that they are the best of five settings. Its Table 7b says that the warp beats
# a simpler cure for scale bias, which is to train only on frames whose objects
# are balanced in size. Do both claims hold?
#
# We find that the five settings score about the same, and that each is about a
# point ahead of no warp at dusk. Keeping only a balanced quarter of the frames
# lowers the daytime score, as it does in the paper, but here the warp lowers it
# too.
#
# ## Before you start
#
# You will warp one frame with each setting, and then judge the differences
# between the settings' scores against their noise. The default grid is read
# from the records, in seconds.

# %% tags=["parameters"]
products = [128, 256, 512]  # P
amplitudes = [0.5, 0.75, 1.0]  # U
corners = False  # True also changes P and U together
shares = [0.25, 0.5, 1.0]  # of the source frames
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import math
from itertools import batched, product

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import Run, Views, instance_warp, report, results
from torchvision.ops import box_area

report.use_book_style()

# %% [markdown]
# ## The idea
#
# The warp zooms in where the saliency map $S$ is high. As in the chapter
# {doc}`warping`, that map has one Gaussian bump $g_i$ for each box $i$, on a
# flat background:
#
# $$
# S \propto \sum_i \left(U g_i + \frac{1}{61^2}\right), \qquad
# s = \frac{P}{f}.
# $$ (pu-saliency)
#
# The sign $\propto$ means that the map is then divided by its sum. The constant
# $U$ sets the height of the bumps, and the bandwidth $s$ sets their width. We
# keep the {doc}`expansion factor <scale_bias>` $f$ at 4, so the constant $P$
# decides the bandwidth.
#
# The paper uses $P = 256$ and $U = 1$. Its ablation changes one of the two at a
# time, and by default so does our grid.

# %%
grid = [
    (p, u)
    for p, u in product(sorted(products), sorted(amplitudes))
    if p == 256 or u == 1 or corners
]
print("(P, U):", *(f"({p:g}, {u:g})" for p, u in grid))

# %% [markdown]
# We make each setting's warp for one simulated frame, and check that a training
# run with that setting would make the same one. The paper's bandwidth is in
# pixels of a 1024×512 frame, so we scale it to the size of ours.

# %%
run = Run(profile, setup="instance-warp", dataset="streets", device=device)
view = Views.of(run.boxed(run.source_frames)[0])
boxes, (height, width) = view.boxes[0], view.size

warps = {}
for p, u in grid:
    s = p / 4 * math.sqrt(height * width / (512 * 1024))
    warps[p, u] = instance_warp([boxes], view.size, scale=s, amplitude=u)
    packaged = run.but(warp_product=p, warp_amplitude=u).guide(view)
    assert torch.allclose(warps[p, u].x, packaged.x, atol=1e-4)

# %% tags=["hide-input"]
yellow = torch.zeros(len(boxes), dtype=torch.long)
warped = {"no warp": report.boxed_picture(view.images[0], boxes, yellow)}
for (p, u), warp in warps.items():
    moved = warp.move_boxes(boxes)
    growth = (box_area(moved) / box_area(boxes)).median()
    title = f"P = {p:g}, U = {u:g}: area × {growth:.1f}"
    warped[title] = report.boxed_picture(warp(view.images)[0], moved, yellow)
report.picture_grid(
    list(batched(warped.values(), 3, strict=False)),
    list(warped),
    caption="One simulated frame under each setting of the grid. A title says "
    "how much the median box grows.",
)

# %% [markdown]
# A smaller $P$ and a larger $U$ both zoom in harder on the crowd of distant
# objects. The question is whether a model's score notices the difference.
#
# ## P and U
#
# To save time, all the settings start from the same supervised model, which was
# trained without a warp. Only their self-training is warped. This removes one
# source of noise, but it leaves the warp a third of the training steps that it
# has in our main results.

# %%
rows = report.with_conditions(results("ablation_warp_pu", **chosen))
gains = report.with_gains(rows, report.UNWARPED)
first_split = rows["split"].iloc[0]
cells = gains.query(
    "metric == 'miou' and warp_product != '' and split == @first_split"
)
assert cells.groupby(["warp_product", "warp_amplitude"]).ngroups == len(warps)


# %% tags=["hide-input"]
def map_of(table):
    numbers = table.astype({"warp_product": float, "warp_amplitude": float})
    means = numbers.pivot_table("gain", "warp_product", "warp_amplitude")
    return means.rename(index="{:g}".format, columns="{:g}".format)


stated = report.published("warp_table_07a")
unwarped = report.select(report.published("warp_table_08"), warp="none").item()
stated["gain"] = stated["value"] - unwarped
maps = map_of(stated), map_of(cells)
limit = max(means.abs().max().max() for means in maps)

_, panels = plt.subplots(1, 2, figsize=(8, 3))
for axes, means in zip(panels, maps):
    report.gain_map(
        means, axes, "gain in mIoU (points)", limit, cbar=axes is panels[1]
    )
    axes.set(xlabel="U", ylabel="P")
shown = report.describe_split(dataset, first_split)
report.title_published(panels[0], "Published: ACDC")
report.title_measured(panels[1], f"Measured: {shown}")
report.show(
    "The gain over no warp for each P and U. Ours is a mean over the seeds. "
    "An empty cell was not run.",
    "Two heat maps, published and measured, with P down and U across, and the "
    "gain written in each cell.",
    report.plotted(cells, stated),
    "ablation_warp_pu_map",
)

# %% [markdown]
# The paper's map peaks at its chosen setting, and ours is nearly flat. A heat
# map does not show how noisy its cells are, so this table gives each of our
# gains with its interval.

# %% tags=["hide-input", "result"]
named = cells.assign(
    p="P = " + cells["warp_product"], u="U = " + cells["warp_amplitude"]
)
intervals = report.intervals_table(
    named, "p", "u", "Gain in mIoU over no warp."
)
in_order = intervals.frame.loc[
    [f"P = {p}" for p in sorted(set(cells["warp_product"]), key=float)],
    [
        f"Measured, U = {u}"
        for u in sorted(set(cells["warp_amplitude"]), key=float)
    ],
]
report.Table(in_order, intervals.caption)

# %% [markdown]
# ## Undersampling
#
# **Undersampling** tries to cure scale bias by throwing frames away, so that
# small, medium and large objects are about equally common in the rest. The
# paper does not say how it chose its frames. We add frames one at a time, and
# always take the one that leaves the three sizes most even. Every model in this
# section is scored on the source domain, and the percentage in its name is the
# share of the frames that it keeps.
#
# All our models take the same number of steps. The authors' code instead
# shortens the training along with the data, so that a quarter of the frames
# gets a quarter of the steps. The paper's differences therefore include the
# cost of shorter training. Our `paper` profile does as the authors do.

# %% tags=["hide-input"]
balanced = report.Comparison(
    rows[rows["balanced_share"] != ""],
    report.published("warp_table_07b"),
    {
        "balanced_share": lambda share: f"{float(share):.0%}",
        "warp": report.WARP_NAMES.get,
    },
    report.UNWARPED,
    conditions=["source"],
)
balanced.plot()

# %%
balanced.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_warp_pu")
report.quote_claims("ablation_warp_pu")

# %% tags=["remove-cell"]
usual = {"warp_product": 256, "warp_amplitude": 1}
report.quote(
    **{
        f"pu_{condition}": report.gain_of(
            ours, "self-training", report.UNWARPED, condition=condition, **usual
        )
        for condition in ("night", "source")
    }
)

# %% [markdown]
# <!-- verdicts: warp_p_128 absent here; warp_p_512 open; warp_u_50 absent here; warp_u_75 absent here -->
# **The constants hardly matter.** In the paper, the chosen setting leads the
# four others by between *{glue:text}`warp_p_512_published`* and
# *{glue:text}`warp_p_128_published`* points. Here its lead over $P = 128$ is
# {glue:text}`warp_p_128`. Its lead over the smallest $U$ is
# {glue:text}`warp_u_50`, and over the middle one {glue:text}`warp_u_75`. These
# three of the paper's leads are absent here. The lead over $P = 512$,
# {glue:text}`warp_p_512`, is open, because the paper's own lead is too small
# for us to rule out.
#
# **Used only in self-training, the warp helps at dusk.** With the paper's
# constants it gains {glue:text}`pu_night` there, although it changes the
# daytime score by {glue:text}`pu_source`. These intervals are far narrower than
# those of {doc}`our main results <warp_results>`, because the runs with and
# without the warp start from the same model.
#
# <!-- verdicts: warp_share_25 reproduced; warp_share_50 open -->
# **Keeping a quarter of the frames lowers the score**, as in the paper.
# Training on all the frames beats training on a balanced quarter by
# {glue:text}`warp_share_25`. The lead over a balanced half,
# {glue:text}`warp_share_50`, is open. Unlike the paper, we find that the warp
# lowers the daytime score whatever share of the frames we keep.
#
# ## Limits and summary
#
# In this chapter we follow the authors and ignore the pseudo-labels in the
# bottom quarter of each frame, where Cityscapes shows the bonnet of its own
# car. CamVid shows no bonnet, so our main results keep those pixels, and their
# scores differ a little from these.
#
# A quarter of our training set is only 76 frames. Neither we nor the paper
# trained on a random quarter, so we cannot say whether the loss comes from the
# balancing or just from having fewer frames.
#
# - Over this range, $P$ and $U$ change the score less than a change of seed
#   does.
# - A small effect is easier to measure when the runs start from the same model.
# - Throwing frames away to balance the sizes did not raise the score.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: what the constants do
# :label: pu-zoom
#
# For one 40-pixel box in the middle of a 1024×512 frame, find how much wider it
# gets under each $P$ and $U$.
# ```
#
# ```{solution-start} pu-zoom
# :class: dropdown
# ```

# %%
box = torch.tensor([[492.0, 236, 532, 276]])


def widening(p, u):
    warp = instance_warp([box], (512, 1024), scale=p / 4, amplitude=u)
    x1, _, x2, _ = warp.move_boxes(box)[0]
    return float(x2 - x1) / 40


wider = pd.DataFrame(
    {u: {p: widening(p, u) for p in (128, 256, 512)} for u in (0.5, 0.75, 1)}
)
print(wider.rename_axis(index="P", columns="U").round(1))
assert wider.stack().idxmax() == (128, 1)
assert wider.stack().idxmin() == (512, 0.5)
assert 1.8 < wider.loc[128, 1] / wider.loc[512, 0.5] < 2.2

# %% [markdown]
# The smallest $P$ with the largest $U$ makes the box about twice as wide as the
# opposite corner of the table does. So these constants give quite different
# warps, even though the scores that we measured are alike.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the best cell
# :label: pu-winner
#
# If the five settings were equally good, would you expect the same one to win
# in every seed? Find each seed's best setting.
# ```
#
# ```{solution-start} pu-winner
# :class: dropdown
# ```
#
# No, because noise would then decide the winner. In our records the winner
# changes with the seed. The paper chose its setting from a single seed.

# %%
setting = ["warp_product", "warp_amplitude"]
scores = ours.query(
    "metric == 'miou' and condition == 'night' and warp_product != ''"
).reset_index(drop=True)
best = scores.loc[scores.groupby("seed")["value"].idxmax()]
print(best[["seed", *setting]].to_string(index=False))
assert len(best[setting].drop_duplicates()) > 1

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_warp_pu -p products 64,256 -p amplitudes 1,4 -p corners true
# ```
