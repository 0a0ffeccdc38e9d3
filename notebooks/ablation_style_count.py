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
# stops rising at 32 styles, so eight may be too few. We cannot tell whether
# more styles also make the score steadier.
#
# ## Before you start
#
# You will see how the mean score, and its spread over seeds, change as the bank
# of styles grows. First read {doc}`how styles are mined <style_mining>`. The
# default grid is read from the records, in seconds.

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
# whether it resembles the real one. With many styles, the head has to cope with
# many nights, so no single style matters much.
#
# To measure this, each seed here draws different styles, and the spread over
# seeds includes the luck of that draw. The largest banks overlap between seeds,
# because they are mined from the same limited set of frames.
#
# ## The experiment
#
# The default grid has banks of 1, 2, 8 and 32 styles, and a full bank with one
# style for every source frame. Each is tried with five seeds and scored on
# CamVid's dusk, which the table lists under `night`. The row with eight styles
# repeats the first five of the ten seeds in
# {doc}`the chapter on adapting <adaptation>`, so its mean differs a little from
# the one there.

# %%
rows = results("ablation_style_count", **chosen)
paper = report.published("style_count")
wording = {"styles": lambda n: "all styles" if n == "none" else f"styles: {n}"}
comparison = report.Comparison(rows, paper, wording)
comparison.plot()

# %% [markdown]
# The paper has thousands of source frames and we have about a hundred, so the
# two grids share only a single style and the full bank. Our counts come first.
# The last three rows are counts that only the paper ran.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# The paper also claims that a small bank makes the score vary more between
# seeds. To check that, we plot the standard deviation (sd) over the seeds.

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
# The paper's curve falls steeply, and ours shows no trend. Our seeds also
# differ in their source model, which adds a spread that no number of styles can
# remove. A standard deviation from so few seeds is also a rough estimate.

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
    print(f"{count:2} styles:", report.paired(few, full))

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
