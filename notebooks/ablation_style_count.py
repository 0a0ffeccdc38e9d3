# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How many styles
#
# Mining is the costly stage, and the paper mines a style for every source
# frame. Its §4.3 reports that ten styles already give much of the gain, and
# that fewer styles give more variable results. The `laptop` profile mines only
# eight. Is that enough?
#
# <!-- verdicts: more_styles reproduced; less_spread open -->
# **Many styles clearly beat a single one, as in the paper.** Our mean score
# keeps rising up to 32 styles, so eight may be too few. We cannot tell
# whether more styles also make the score steadier.
#
# ## Before you start
#
# You will draw banks of styles, and see how the mean score, and its spread over
# seeds, change as the bank grows. First read
# {doc}`how styles are mined <style_mining>`. The default grid is read from the
# records, in seconds.

# %% tags=["parameters"]
counts = [1, 2, 8, 32, "all"]  # "all" is one style for every source frame
prompt = "driving at night"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import channel_statistics, report, results

report.use_book_style()
demo = poda_nb.Run(profile, device=device, precision="float32")
crops = demo.but(styles=24, mining_crop=96).style_images()

# %% [markdown]
# ## The idea
#
# Fine-tuning gives each crop a style drawn at random from a **bank** of mined
# styles. With one style, the head learns one imagined night, and everything
# depends on whether it resembles the real one. With many styles, the head has
# to cope with many nights, so no single style matters much.
#
# ## Build it
#
# A bank is a table with one row for each style. Mining is slow, so here the
# unmined styles of a few simulated crops stand in for mined ones. We draw forty
# banks of each size, as forty seeds would, and note each bank's average style.

# %%
pool = torch.cat(channel_statistics(demo.clip.features(crops)), 1).cpu()
print("styles, and numbers in each:", tuple(pool.shape))
generator = torch.Generator().manual_seed(0)


def draw_bank(size):
    return pool[torch.randperm(len(pool), generator=generator)[:size]]


averages = {
    size: torch.stack([draw_bank(size).mean(0) for _ in range(40)])
    for size in (1, 2, 8)
}

# %% tags=["hide-input"]
centre = pool.mean(0)
plane = torch.linalg.svd(pool - centre, full_matrices=False).Vh[:2].T
shown = {"every style": pool} | {f"bank of {n}": a for n, a in averages.items()}
places = {
    name: pd.DataFrame(
        (styles - centre) @ plane, columns=["x", "y"], dtype=float
    )
    for name, styles in shown.items()
}
_, panels = plt.subplots(1, 3, figsize=(7.5, 2.6), sharex=True, sharey=True)
for axes, name in zip(panels, list(places)[1:]):
    axes.plot(
        "x", "y", "o", data=places["every style"], color="lightgrey", ms=9
    )
    axes.plot("x", "y", ".", data=places[name], color=report.COLOURS["poda"])
    axes.set(title=name, xlabel="first direction")
panels[0].set_ylabel("second direction")
report.show(
    "A grey dot is a style, and a blue dot is the average style of one bank. "
    "The axes are the two directions in which the styles differ most.",
    "Three scatter plots, in which the banks' averages gather at the centre "
    "of the styles as the banks grow.",
    pd.concat(places, names=["what", "number"]).reset_index(),
    "ablation_style_count_banks",
)

# %% [markdown]
# A bank of one can land on any style, including the most unusual, while the
# averages of banks of eight gather near the centre. So the larger the bank, the
# less a model should depend on the luck of the draw.
#
# ## The experiment
#
# The default grid has banks of 1, 2, 8 and 32 mined styles, and a full bank
# with one style for every source frame. The setting `styles` is `none` for the
# full bank, which means that there is no limit. Each bank is tried with five
# seeds and scored on CamVid's dusk.

# %%
rows = results("ablation_style_count", **chosen)
grid = rows[["method", "styles"]].drop_duplicates()
report.Table(grid.set_index("method"), "The models that each seed trains.")

# %% [markdown]
# To train this grid yourself, or one of your own, call `compare`. It adds the
# source model and the control.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=5,
#     styles=[1, 2, 8, 32, None],
# )
# ```
#
# Each seed draws different styles, so the spread over seeds includes the luck
# of that draw. The largest banks overlap between seeds, because they are mined
# from the same limited set of frames. The row with eight styles is PØDA's
# default with only five seeds, so its gain at dusk differs from the one in
# {doc}`the chapter on adapting <adaptation>`. For our best estimate of PØDA's
# gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
paper = report.published("style_count")
in_both = paper[paper["styles"].isin(rows["styles"])]
wording = {"styles": lambda n: "all styles" if n == "none" else f"styles: {n}"}
comparison = report.Comparison(rows, in_both, wording)
comparison.plot()

# %% [markdown]
# The paper has thousands of source frames and we have about a hundred, so the
# two grids have only two sizes in common, the bank of one style and the full
# bank.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# The next figure adds the sizes that only the paper ran. The paper also claims
# that a small bank makes the score vary more between seeds, so the lower panels
# show the standard deviation (sd) over the seeds.

# %% tags=["hide-input"]
adapted = comparison.scores.query("method == 'poda' and condition == 'night'")
measured = adapted.groupby("styles")["value"].agg(value="mean", sd="std")
by_size = measured.sort_index(key=lambda n: pd.to_numeric(n, errors="coerce"))
sides = [
    (paper.set_index("styles"), "s--", report.PUBLISHED, "white"),
    (by_size, "D-", report.COLOURS["poda"], None),
]
_, panels = plt.subplots(2, 2, figsize=(7.5, 4.6), sharex="col")
panels[1, 1].sharey(panels[1, 0])
for (top, bottom), (side, line, colour, face) in zip(panels.T, sides):
    sizes = side.rename({"none": "all"}).index
    top.plot(sizes, side["value"], line, color=colour, mfc=face)
    bottom.plot(sizes, side["sd"], line, color=colour, mfc=face)
    bottom.set_xlabel("styles")
panels[0, 0].set_ylabel("mean mIoU (%)")
panels[1, 0].set(ylabel="sd of mIoU (points)", ylim=(0, None))
report.title_published(panels[0, 0], "Published")
report.title_measured(panels[0, 1], "Measured")
report.show(
    "The mean score on the target, and how much it varies between seeds, for "
    "each number of styles.",
    "Four line plots: the mean and the standard deviation of mIoU against the "
    "number of styles, published and measured.",
    report.plotted(adapted, paper),
    "ablation_style_count_spread",
)

# %% [markdown]
# Both means rise and then level off. The paper's standard deviation falls
# steeply, and ours shows no trend. Our seeds also differ in their source model,
# which adds a spread that no number of styles can remove. A standard deviation
# from so few seeds is also a rough estimate.

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_style_count")
report.quote_claims("ablation_style_count")

# %% tags=["remove-cell"]
few, every = (
    report.select(ours, styles=n, condition="night") for n in (8, None)
)
report.quote(
    every_over_few=report.paired(every, few),
    **{
        f"gain_{n}": report.gain_of(ours, styles=n, condition="night")
        for n in (1, 32)
    },
)

# %% [markdown]
# <!-- verdicts: more_styles reproduced -->
# **More styles are better.** A style for every frame beats a single style by
# {glue:text}`more_styles` points, where the paper has
# *{glue:text}`more_styles_published`*. As in the paper, one style brings no
# gain: it changes the score by {glue:text}`gain_1` against the control. With 32
# styles the gain is {glue:text}`gain_32`, and beyond that the mean stops
# rising.
#
# <!-- verdicts: less_spread open -->
# **We cannot tell whether the spread shrinks.** The paper compares two standard
# deviations. To get an interval, we take each seed's distance from the mean,
# scaled to match a standard deviation, and compare those distances. The spread
# with one style minus the spread with the full bank is then
# {glue:text}`less_spread`, so the claim is open.
#
# **Eight styles may be too few.** The full bank leads the `laptop` profile's
# eight styles by {glue:text}`every_over_few`. That interval holds zero, but if
# the lead is real, the book's other chapters understate PØDA's gains by about
# that much.
#
# ## Limits and summary
#
# Five seeds give only five draws of the styles, which is too few to estimate a
# spread well.
#
# - A single mined style brings no gain on average.
# - The mean score stops rising at a few dozen styles.
# - If you can spare the time for mining, raise `styles` first.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: how many are enough?
# :label: count-enough
#
# Compare each bank with the full one, as a paired difference. Which is the
# smallest that you cannot tell from it?
# ```
#
# ```{solution-start} count-enough
# :class: dropdown
# ```
#
# Already with two styles, the interval holds zero. That does not prove that the
# banks are equal, because its lower end shows that you might be losing several
# points. Only with 32 styles is the possible loss small.

# %%
full = report.select(ours, styles=None, condition="night")
for count in (1, 2, 8, 32):
    few = report.select(ours, styles=count, condition="night")
    change = report.paired(few, full)
    print(f"{count:2} styles:", change)
    assert (change.high > 0) == (count >= 2)
    assert (-2 < change.low < 0) == (count == 32)

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the error of a standard deviation
# :label: count-sd
#
# Suppose that five seeds give a standard deviation of 1. Between what values
# does the true one lie, with 95% confidence?
# ```
#
# ```{solution-start} count-sd
# :class: dropdown
# ```
#
# If the scores are normally distributed, four times the measured variance over
# the true variance follows a chi-squared distribution with four degrees of
# freedom.

# %%
from scipy import stats

high, low = (4 / stats.chi2.ppf([0.025, 0.975], df=4)) ** 0.5
print(f"{low:.1f} to {high:.1f}")
assert 4.5 < high / low < 5

# %% [markdown]
# The upper end is nearly five times the lower. Two spreads from five seeds each
# must differ severalfold before the difference means anything.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_style_count -p counts 1,4,16
# ```
#
# Each frame is mined once, however many counts and seeds use it.
