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
# You will read a heat map of gains, and judge its differences against their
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
# The warp zooms in where a saliency map is high, and that map has one Gaussian
# bump for each object's box. The bandwidth $s = P/f$ sets how wide the bumps
# are. Here $f$ is the {doc}`expansion factor <scale_bias>`, which we keep at 4,
# so the constant $P$ decides the width. The constant $U$ sets the height of the
# bumps above the map's flat background. A smaller $P$ and a larger $U$ both
# give a stronger zoom. The paper uses $P = 256$ and $U = 1$.
#
# To save time, all the settings start from the same supervised model, which was
# trained without a warp. Only their self-training is warped. This removes one
# source of noise, but it leaves the warp a third of the training steps that it
# has in our main results.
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
# does not show how noisy its cells are, so this table gives each of our gains
# with its interval.

# %% tags=["result"]
named = cells.assign(
    p="P = " + cells["warp_product"], u="U = " + cells["warp_amplitude"]
)
report.intervals_table(named, "p", "u", "Gain in mIoU over no warp.")

# %% [markdown]
# ## Undersampling
#
# **Undersampling** tries to cure scale bias by throwing frames away, so that
# small, medium and large objects are about equally common in the rest. The
# paper does not say how it chose its frames. We add frames one at a time, and
# always take the one that leaves the three sizes most even. Every model in this
# section is scored on the source domain.
#
# All our models take the same number of steps. The authors' code instead
# shortens the training along with the data, so that a quarter of the frames
# gets a quarter of the steps. The paper's differences therefore include the
# cost of shorter training. Our `paper` profile does as the authors do.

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
# **The constants hardly matter.** In the paper, the chosen setting leads the
# four others by between *{glue:text}`warp_p_512_published`* and
# *{glue:text}`warp_p_128_published`* points. Here its lead over $P = 128$ is
# {glue:text}`warp_p_128`. Its lead over the smallest $U$ is
# {glue:text}`warp_u_50`, and over the middle one {glue:text}`warp_u_75`. These
# three of the paper's leads are absent here. The lead over $P = 512$,
# {glue:text}`warp_p_512`, is open, because the paper's own lead is too small
# for us to rule out.
#
# **The warp itself helps at dusk.** With the paper's constants it gains
# {glue:text}`pu_night` there, although it changes the daytime score by
# {glue:text}`pu_source`. These intervals are far narrower than those of
# {doc}`our main results <warp_results>`, because the runs with and without the
# warp start from the same model.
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


print(
    pd.DataFrame(
        {
            u: {p: widening(p, u) for p in (128, 256, 512)}
            for u in (0.5, 0.75, 1)
        }
    ).round(1)
)

# %% [markdown]
# Each row is a value of $P$, and each column a value of $U$. The strongest
# setting makes the box about twice as wide as the weakest does. So the settings
# give quite different warps, even though their scores are alike.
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
# No, because noise would then decide the winner. In our records each of the
# three seeds has a different one. The paper chose its setting from a single
# seed.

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
