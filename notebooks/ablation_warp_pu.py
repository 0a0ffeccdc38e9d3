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
# {doc}`warp_results` used the paper's two constants as given. Its Table 7a says
# that they are the best of five settings, and its Table 7b that the warp beats
# a simpler cure for scale bias. Do both hold?
#
# ## Before you start
#
# You will read a heat map whose cells are differences, and judge it against its
# noise. The default grid is read from the records, in seconds.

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

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import instance_warp, report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# $P$ sets the width of each box's Gaussian, through $s = P/f$. $U$ sets its
# height above the constant background. So a smaller $P$ and a larger $U$ both
# zoom harder.
#
# To save time, every cell goes on from the same unwarped supervised model, and
# only its self-training is warped. That removes one source of noise. It also
# gives the warp a third of the steps that it has in {doc}`warp_results`.
#
# ## P and U

# %%
rows = report.with_conditions(results("ablation_warp_pu", **chosen))
gains = report.with_gains(rows, report.UNWARPED)
first_split = rows["split"].iloc[0]
cells = gains.query(
    "metric == 'miou' and warp_product != '' and split == @first_split"
)


# %% tags=["hide-input"]
def grid_of(table):
    numbers = table.astype({"warp_product": float, "warp_amplitude": float})
    grid = numbers.pivot_table("gain", "warp_product", "warp_amplitude")
    return grid.rename(index="{:g}".format, columns="{:g}".format)


stated = report.published("warp_table_07a")
unwarped = report.select(report.published("warp_table_08"), warp="none").item()
stated["gain"] = stated["value"] - unwarped
grids = grid_of(stated), grid_of(cells)
limit = max(grid.abs().max().max() for grid in grids)

_, panels = plt.subplots(1, 2, figsize=(8, 3))
for axes, grid in zip(panels, grids):
    report.gain_map(
        grid, axes, "gain in mIoU (points)", limit, cbar=axes is panels[1]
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
# The paper varies one constant at a time, and by default so do we. A heat map
# hides its noise, so here is each of ours with its interval.

# %% tags=["result"]
named = cells.assign(
    p="P = " + cells["warp_product"], u="U = " + cells["warp_amplitude"]
)
report.intervals_table(named, "p", "u", "Gain in mIoU over no warp.")

# %% [markdown]
# ## Undersampling
#
# One could cure scale bias by throwing frames away, and keeping those whose
# objects are evenly sized. The paper does not say how it chose them. We add
# frames one at a time, each time the one that leaves the three sizes most even.
# Every model is scored on the source domain.
#
# Here every model takes the same number of steps. The authors' code gives a
# quarter of the frames a quarter of the steps, and a half of them half, so the
# paper's gaps also hold the cost of shorter training. Our `paper` profile does
# as they do.

# %%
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
# **The constants hardly matter.** The paper's choice leads the four others by
# between *{glue:text}`warp_p_512_published`* and
# *{glue:text}`warp_p_128_published`*. Here it differs from them by
# {glue:text}`warp_p_128`, {glue:text}`warp_p_512`, {glue:text}`warp_u_50` and
# {glue:text}`warp_u_75`. The second of those is open, and the paper's other
# three leads are absent here. That fits its remark that the method needs little
# tuning.
#
# **The warp itself helps here.** With the paper's constants it gains
# {glue:text}`pu_night` at dusk, and changes the daytime score by
# {glue:text}`pu_source`. These intervals are far narrower than those of
# {doc}`warp_results`, because both sides start from one model.
#
# <!-- verdicts: warp_share_25 reproduced; warp_share_50 open -->
# **Undersampling to a quarter loses**, as in the paper. All the frames beat a
# balanced quarter of them by {glue:text}`warp_share_25`. Their lead over a
# balanced half, {glue:text}`warp_share_50`, is open. Unlike the paper, we find
# the warp behind by day at every share.
#
# ## Limits and summary
#
# Like the authors, we drop the pseudo-labels from the bottom quarter of each
# frame here, where Cityscapes shows its car's bonnet. CamVid shows none, and
# the other chapters keep those rows, so their scores differ a little from these.
#
# A quarter of our frames is only 76. We did not train on a random quarter, so
# we cannot say whether the balancing hurts, or only the smaller set. Neither
# can the paper.
#
# - Over this range, $P$ and $U$ change the score less than a seed does.
# - Sharing a starting model makes a small effect measurable.
# - Throwing frames away is no cure for scale bias.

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


print(
    pd.DataFrame(
        {
            u: {p: widening(p, u) for p in (128, 256, 512)}
            for u in (0.5, 0.75, 1)
        }
    ).round(1)
)

# %% [markdown]
# Rows are $P$ and columns $U$. The strongest setting zooms about twice as hard
# as the weakest, so the flat scores above are not for want of a difference in
# the warp.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the best cell
# :label: pu-winner
#
# If the five cells were truly equal, would each seed pick the same winner? Find
# each seed's best cell.
# ```
#
# ```{solution-start} pu-winner
# :class: dropdown
# ```
#
# It would not. A winner that changes with the seed is what noise looks like,
# and the paper picked its own from one seed.

# %%
best = cells.loc[cells.groupby("seed")["value"].idxmax()]
print(best[["seed", "warp_product", "warp_amplitude"]].to_string(index=False))

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_warp_pu -p products 64,256 -p amplitudes 1,4 -p corners true
# ```
