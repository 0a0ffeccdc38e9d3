# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How to read the evidence
#
# A method raises a score. Did the method do that, or did something else? This
# chapter takes PØDA's gain at dusk, and asks four questions of it. Each one
# makes the gain smaller or less certain. Every later chapter asks the same four.
#
# ## Before you start
#
# You will meet controls, paired seeds, placebos and the four verdicts. You need
# to know what a mean and a standard deviation are. The chapter trains nothing.
# It reads the book's records, which takes a few seconds.

# %% tags=["parameters"]
seeds = 20  # how many of the twenty recorded seeds to use
profile = "laptop"  # only `laptop` has records, so this changes nothing

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import numpy as np
from poda_nb import report
from scipy import stats

report.use_book_style()

# %% [markdown]
# ## Would training longer have done as well?
#
# PØDA starts from a **source model**, which was trained by day, and fine-tunes
# it on restyled features. So it differs from that model in two ways: it has seen
# the styles, and it has trained for longer. A **control** takes the same extra
# steps with no styles. Only the lead over the control belongs to the method.
#
# Each score below is the mIoU on CamVid's frames of real dusk, for one seed. A
# **seed** decides everything that is drawn at random, such as the crops.

# %%
rows = report.book_records("shifts", conditions=["CamVid dusk"])
rows = rows[rows["seed"].isin(seeds)]
source, control, poda = (
    report.select(rows, method=method, condition="night")
    for method in ("source-only", "control", "poda")
)
print(f"over the source model: {(poda - source).mean():+.1f}")
print(f"over the control:      {(poda - control).mean():+.1f}")

# %% [markdown]
# ## Would another seed have said the same?
#
# One line in this plot joins the control and PØDA of one seed. The two started
# from the same source model, so we call them a **pair**.

# %% tags=["hide-input"]
_, axes = plt.subplots(figsize=(5, 3.2))
axes.plot([control, poda], color="grey", linewidth=0.8)
for place, (name, scores) in enumerate(
    {"control": control, "poda": poda}.items()
):
    axes.plot([place] * len(scores), scores, "o", color=report.COLOURS[name])
axes.set_xticks([0, 1], ["control", "PØDA"])
axes.set(xlim=(-0.4, 1.4), ylabel="mIoU at dusk (%)")
report.show(
    "The control and PØDA for each seed. A rising line is a seed in which "
    "PØDA is ahead.",
    "Two columns of dots, for the control and for PØDA, with a line between "
    "the two dots of each seed.",
    report.plotted(rows.query("metric == 'miou' and condition == 'night'")),
    "reading_evidence",
)

# %% [markdown]
# With all twenty seeds, some lines rise and some fall. A paper that ran one seed
# could have reported either. So we take the difference $d$ within each of the
# $n$ pairs, and give its mean $\bar{d}$ with Student's interval:
#
# $$
# \bar{d} \pm t\, \frac{s}{\sqrt{n}}.
# $$ (paired-interval)
#
# Here $s$ is the standard deviation of the differences. The factor $t$ is
# chosen so that 95% of such intervals hold the true mean. It is a little over
# two for twenty seeds, and over four for three seeds.

# %% tags=["result"]
differences = poda - control
n = len(differences)
reach = stats.t.ppf(0.975, n - 1) * differences.std() / n**0.5
gain = report.paired(poda, control)
np.testing.assert_allclose(gain.high, differences.mean() + reach)
print(gain)

# %% [markdown]
# The book writes every difference in this way: the mean, and then the interval
# in brackets. The interval covers the luck of training. It says nothing about
# other cities or cameras, because every seed is scored on the same frames.
#
# ## Was it the prompt?
#
# Restyling features might help whatever the words are. A **placebo** keeps the
# whole procedure, and takes away only the part that gets the credit. The placebo
# with no prompt gives each frame the style of another daytime frame. The placebo
# with a wrong prompt mines styles for words such as "playful dolphins in the
# ocean".

# %%
for method in ("poda", "no-prompt", "wrong-prompt"):
    scores = report.select(rows, method=method, condition="night")
    print(f"{method:12} over the control:", report.paired(scores, control))

# %% [markdown]
# With all the seeds, the placebo with no prompt has the highest mean. So even
# if PØDA helps at dusk, these records do not show that its prompt is the reason.
# {doc}`The chapter on placebos <shifts>` takes this further.
#
# ## Verdicts
#
# An interval that holds zero can mean two different things. It may be so narrow
# that the effect must be small, or so wide that we have learned little. We tell
# them apart by asking whether it also holds half of the paper's effect.
#
# | Verdict | The interval |
# |---|---|
# | reproduced | Lies on the claimed side of zero |
# | reversed | Lies on the other side |
# | absent here | Holds zero, and rules out even half the published effect |
# | open | Is too wide for any of these |


# %%
def verdict(effect, published):
    if effect.low > 0:
        return "reproduced"
    if effect.high < 0:
        return "reversed"
    return "absent here" if effect.high < published / 2 else "open"


judged = report.judge("shifts")[0]
assert verdict(judged.measured, judged.published) == judged.verdict
print(f"{judged.measured}, published {judged.published:+.1f}: {judged.verdict}")

# %% [markdown]
# A verdict speaks of our data and our small models. It never says that the
# authors' own numbers are wrong. {doc}`The page of verdicts <report>` judges
# every claim in this way.
#
# ## Limits and summary
#
# The intervals are not corrected for the number of claims that the book tests,
# so a few will miss the true mean by chance.
#
# - Compare a method with a control that trains as long.
# - Subtract within each seed, and give an interval.
# - Credit a prompt only with what its placebos do not gain.
# - "We found no effect" and "we found that it is small" are different results.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: stop when you like the answer
# :label: evidence-peeking
#
# Suppose that a method has no effect at all. You add one seed at a time, from
# three to thirty, and stop as soon as the interval lies above zero. Simulate
# this. How often do you report a gain?
# ```
#
# ```{solution-start} evidence-peeking
# :class: dropdown
# ```

# %%
noise = np.random.default_rng(0).normal(size=(2_000, 30))
clears_zero = np.array(
    [
        stats.ttest_1samp(noise[:, :count], 0, axis=1).confidence_interval().low
        > 0
        for count in range(3, 31)
    ]
)
fixed, peeking = clears_zero[-1].mean(), clears_zero.any(0).mean()
print(f"with thirty seeds {fixed:.0%}, when peeking {peeking:.0%}")
assert peeking > 3 * fixed

# %% [markdown]
# You report a false gain over three times as often as with a fixed number of
# seeds. That is why the number must be chosen before the scores are seen.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: four times the seeds
# :label: evidence-width
#
# If the differences kept their spread, how much narrower would the interval be
# with forty seeds than with ten?
# ```
#
# ```{solution-start} evidence-width
# :class: dropdown
# ```

# %%
ten, forty = (stats.t.ppf(0.975, count - 1) / count**0.5 for count in (10, 40))
print(f"{forty / ten:.0%} of the width")
assert 0.4 < forty / ten < 0.5

# %% [markdown]
# It would be a little under half as wide. Equation {eq}`paired-interval` divides
# by the square root of the number of seeds, and its factor shrinks slightly too.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run reading_evidence -p seeds 3
# ```
