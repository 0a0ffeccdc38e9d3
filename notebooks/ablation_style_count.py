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
# that fewer styles give more variable results. The `laptop` profile bets on a
# handful. Is that safe?
#
# ## Before you start
#
# You will follow both the mean and the spread as the bank grows. Read
# {doc}`style_mining` first. The default grid is read from the records, in
# seconds.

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
from poda_nb import report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# With one style, the head learns one imagined night, and everything depends on
# whether it resembles the real one. With many, it has to cope with all of them.
# So each seed here draws different styles, and the spread over seeds includes
# the luck of that draw. The largest banks overlap between seeds, since there
# are only so many frames.
#
# ## The experiment

# %%
rows = results("ablation_style_count", **chosen)
paper = report.published("style_count")
wording = {"styles": lambda n: "all styles" if n == "none" else f"styles: {n}"}
comparison = report.Comparison(rows, paper, wording)
comparison.plot()

# %% [markdown]
# The
# paper has thousands of source frames and we have about a hundred, so the grids
# share only their ends.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# The claim about variance is easier to see by itself.

# %% tags=["hide-input"]
adapted = comparison.scores.query("method == 'poda' and condition == 'night'")
spread = adapted.groupby("styles", sort=False)["value"].std()
_, (left, right) = plt.subplots(1, 2, sharey=True)
left.plot(
    paper["styles"].replace("none", "all"),
    paper["sd"],
    "s--",
    color=report.PUBLISHED,
    mfc="white",
)
right.plot(spread.rename({"none": "all"}), "D-", color=report.COLOURS["poda"])
left.set(xlabel="styles", ylabel="sd of mIoU (points)", ylim=(0, None))
report.title_published(left, "Published")
right.set_xlabel("styles")
report.title_measured(right, "Measured")
report.show(
    "How much the score at night varies between seeds, for each number of "
    "styles.",
    "Two line plots, published and measured, of the standard deviation of "
    "mIoU against the number of styles.",
    report.plotted(adapted, paper),
    "ablation_style_count_spread",
)

# %% [markdown]
# Our seeds also differ in their source model, so our curve cannot fall as far
# as the paper's. A standard deviation from so few seeds is itself a rough
# number.

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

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
# **What agrees.** More styles are better. A style for every frame beats a
# single one by {glue:text}`more_styles`, against the paper's
# *{glue:text}`more_styles_published`*. As in the paper, one style brings no
# gain: {glue:text}`gain_1` against the control. With 32 styles the gain is
# {glue:text}`gain_32`, and beyond that the mean stops rising.
#
# <!-- verdicts: less_spread open -->
# **What stays open.** We do not see the spread shrink. For this claim the
# paper's effect is a difference of standard deviations, and ours is the
# difference in each seed's distance from the mean, scaled to match:
# {glue:text}`less_spread`.
#
# **So is a handful safe?** Perhaps not. The full bank is ahead of the `laptop`
# profile's eight styles by {glue:text}`every_over_few`. The gains in this
# book's other chapters may be understated by about that much.
#
# ## Limits and summary
#
# Five seeds are five draws of the styles, too few to estimate a variance well.
#
# - A single mined style is a gamble.
# - Most of the benefit arrives with a few dozen styles.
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
# An interval that holds zero does not prove equality. Look at its lower end to
# see how much you might be losing.

# %%
full = report.select(ours, styles=None, condition="night")
for count in (1, 2, 8, 32):
    few = report.select(ours, styles=count, condition="night")
    print(f"{count:2} styles:", report.paired(few, full))

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the error of a standard deviation
# :label: count-sd
#
# Five seeds give a standard deviation of 1. Between what values does the true
# one lie, with 95% confidence?
# ```
#
# ```{solution-start} count-sd
# :class: dropdown
# ```

# %%
from scipy import stats

high, low = (4 / stats.chi2.ppf([0.025, 0.975], df=4)) ** 0.5
print(f"{low:.1f} to {high:.1f}")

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
