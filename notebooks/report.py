# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # The verdicts
#
# Which claims of PØDA {cite:p}`fahes2023poda` and of Instance-Warp
# {cite:p}`zheng2024warp` hold when someone else runs them? We test the
# direction of each effect, with smaller models on other data. A verdict speaks
# of our data and models, and never of the authors' numbers.

# %% tags=["parameters", "remove-cell"]
dataset = "camvid"  # read first, before the other sets that have records
profile = "laptop"

# %% tags=["remove-input"]
import poda_nb

chosen = poda_nb.parameters()

import pandas as pd
from poda_nb import report

report.use_book_style()
judgements = report.judge(**chosen)
report.verdicts_figure(judgements)

# %% tags=["remove-cell"]
report.quote(tally=report.tally(judgements))
not_run = [j for j in judgements if not j.measured.seeds]
simulated = [j for j in judgements if j.withheld == report.SIMULATED]
real = [j for j in judgements if j not in not_run + simulated]

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.
#
# <!-- verdicts: helps_night absent here; no_prompt_night reversed; wrong_prompt_night open -->
# **At dusk, we cannot credit a gain to PØDA's prompt.** With twenty seeds, its
# gain over the control is absent here, and its lead over no prompt is narrowly
# reversed. Its lead over a wrong prompt is open.
#
# <!-- verdicts: detect_rain reproduced; detect_fog open; detect_snow open; detect_sandstorm open; no_prompt_detect_rain not run; wrong_prompt_detect_rain not run -->
# **It helps a detector in rain.** That gain is narrowly reproduced, and those
# in fog, snow and sand are open. The detector's placebos are not run.
#
# <!-- verdicts: more_styles reproduced; start_random reproduced; pretrain_night reproduced -->
# **Some of its design choices are reproduced.** It is better to mine many
# styles, to start from each image's own, and to train on the source first.
#
# <!-- verdicts: warp_after open; warp_detect_night open; warp_beats_static open -->
# **Instance-Warp's main claims are open**, for segmentation and for detection.
#
# ## How to read a verdict
#
# Each claim says that one score is higher than another. We take that difference
# within each seed, and judge its 95% interval on each real shift separately.
#
# | Verdict | The interval |
# |---|---|
# | reproduced | Lies on the claimed side of zero |
# | reversed | Lies on the other side |
# | absent here | Holds zero, and rules out even half the published effect |
# | open | Is too wide for any of these. We give the seeds that would settle it |
#
# Where our setting does not test a claim, we give no verdict and say why. Where
# PØDA's paper compares with its source model, we compare with a control that
# trains as long. [Evidence](../book/manual/evidence.md#verdicts) has the rules.
#
# {glue:text}`tally` Many claims share models, so do not read that as a score.
# Each claim below links to its chapter.
#
# ## PØDA's claims

# %% tags=["result", "remove-input"]
report.claims_table(j for j in real if j.claim.paper == "PØDA")

# %% [markdown]
# ## Instance-Warp's claims

# %% tags=["result", "remove-input"]
report.claims_table(j for j in real if j.claim.paper != "PØDA")

# %% [markdown]
# The paper's other headline, in Table 11, is that the warp adds no time to a
# prediction. That holds by construction, since a trained model runs without the
# warp. {doc}`warp_strategies` times it once, so there is no interval to judge.

# %% tags=["remove-input"]
stated = report.published("warp_table_11").set_index("strategy")
paper_time = float(stated.loc["daformer", "inference_ms"])
added = float(stated.loc["warp", "added_inference_ms"])
timings = report.read_records("speed").query("metric == 'inference_seconds'")
our_time = 1000 * timings.groupby("method")["value"].last()
columns = {
    "Published time": [paper_time + added, paper_time],
    "Measured time": [our_time["daformer+warp"], our_time["daformer"]],
}
report.Table(
    pd.DataFrame(columns, index=["Trained with the warp", "Trained without"]),
    "Milliseconds for one frame: MiT-B5 on a GPU in the paper, and ResNet-18 "
    "on a CPU here.",
)

# %% [markdown]
# ## Claims tested on simulated data
#
# These scores teach, and give no verdict.

# %% tags=["remove-input", "hide-output"]
report.claims_table(simulated)

# %% [markdown]
# ## What is not run
#
# These claims have no records on any data. Each chapter ends with the commands
# that run it again, and {doc}`../book/manual/papers` has those for the licensed
# data. `poda-nb sweep shifts` runs PØDA and its placebos on the real shifts.

# %% tags=["remove-input", "hide-output"]
report.claims_table(not_run)

# %% [markdown]
# ## Slips in PØDA's paper
#
# We transcribed the tables into `results/published/`. Their arithmetic holds:
# each row of Table 15 averages to its stated mIoU. These are the slips that we
# can show. None overturns a conclusion.
#
# **Table 15 mislabels its fourth block.** The block for "driving in a game"
# names GTA5 as the source and Cityscapes as the target. Its scores are those
# that Table 2 gives for the opposite direction.

# %% tags=["remove-input"]
blocks = {
    "Published, Table 15, fourth block": ("table_15", "game"),
    "Published, Table 2, Cityscapes to GTA5": ("table_02", "game"),
    "Published, Table 2, GTA5 to Cityscapes": ("table_02", "real"),
}
columns = {
    title: report.published(name)
    .set_index(["condition", "method"])
    .loc[condition, "value"]
    .map("{:.2f}".format)
    for title, (name, condition) in blocks.items()
}
report.Table(
    pd.DataFrame(columns).rename(index=report.METHOD_NAMES).rename_axis(None),
    "mIoU (%).",
)

# %% [markdown]
# **Two detection scores in Table 10 were corrected.** The authors
# [report](https://github.com/astra-vision/PODA) that they had evaluated on the
# wrong split.

# %% tags=["remove-input"]
corrected = (
    report.published("table_10").query("corrected != ''").set_index("condition")
)
names = {"value": "Published mAP", "corrected": "Published correction"}
report.Table(
    corrected[list(names)].rename(columns=names).rename_axis(None), "mAP (%)."
)

# %% tags=["remove-cell"]
table_7 = report.published("table_07")
mixed, plain = (
    report.select(table_7, style_mixing=m, condition="night").item()
    for m in (True, False)
)
report.quote(mixed_night=f"{mixed:.2f}", plain_night=f"{plain:.2f}")

# %% [markdown]
# **The text overstates Table 7.** It says that style mixing boosts performance
# further. At night the table has *{glue:text}`mixed_night`* with mixing and
# *{glue:text}`plain_night`* without.
#
# **Equation 2 omits a ReLU** that the authors' code applies; see {doc}`pin`.
# The stated learning rate for mining is also for the mean loss of a batch; see
# {doc}`style_mining`.
#
# ## Slips in Instance-Warp's paper
#
# **Table 6 divides by two different numbers.** Three of the 19 classes are
# absent from Dark Zurich's validation frames. Most rows count them as zero and
# divide by 19. Before self-training, the static and instance rows divide by 18.
# With one divisor, those two gains shrink by about half or more.

# %% tags=["remove-input"]
table_6 = report.published("warp_table_06").query("method == 'source-only'")
table_6 = table_6.set_index("warp").rename(index=report.WARP_NAMES)
total = table_6.loc[:, "road":].apply(pd.to_numeric).sum(axis=1)
columns = {
    "Published mIoU": table_6["value"],
    "Published classes, summed over 19": total / 19,
    "Published classes, summed over 18": total / 18,
}
report.Table(
    pd.DataFrame(columns).rename_axis(None),
    "mIoU (%) on Dark Zurich, before self-training.",
)

# %% tags=["remove-cell"]
table_4 = report.published("warp_table_04").set_index("warp")["value"]
report.quote(table_4_gain=report.signed(table_4["instance"] - table_4["none"]))

# %% [markdown]
# **Table 4's caption overstates its rows.** It claims a gain of `+1.7` mAP50,
# and the rows give *{glue:text}`table_4_gain`*.
#
# **Table 7b's subsets also trained for less time.** The paper puts their lower
# scores down to the missing frames. But `experiments.py` in the authors'
# [DAFormer code](https://github.com/ShenZheng2000/DAFormer) gives the quarter
# and the half of the frames a quarter and a half of the steps.
#
# **The released code differs from the text** in how it uses $U$ and $f$, in the
# geometric prior, in which model it scores and in when a detector is warped.
# {doc}`scale_bias`, {doc}`warping`, {doc}`warp_results` and
# {doc}`warp_detection` say how.
#
# ## Exercises
#
# ```{exercise} Implement: how many seeds?
# :label: report-power
#
# For PØDA's gain at dusk, how many seeds would narrow the interval to one point
# either side, if the spread stayed as it is?
# ```
#
# ```{solution-start} report-power
# :class: dropdown
# ```

# %%
from scipy import stats

dusk = report.judge("shifts")[0]
sd = (dusk.first - dusk.second).std()


def seeds_for(reach):
    counts = range(2, 10_000)
    return next(
        n for n in counts if stats.t.ppf(0.975, n - 1) * sd / n**0.5 < reach
    )


print(f"{seeds_for(1)} seeds, and {seeds_for(1 / 2)} for half a point")
assert 3 < seeds_for(1 / 2) / seeds_for(1) < 5

# %% [markdown]
# An interval narrows with the square root of the number of seeds, so halving it
# costs about four times the runs.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: verdicts by chance
# :label: report-chance
#
# If no claim were true and no effect existed, how many of the tested claims
# would you expect to have an interval wholly on the claimed side of zero?
# ```
#
# ```{solution-start} report-chance
# :class: dropdown
# ```
#
# One in forty, since a 95% interval misses zero once in twenty, and half of
# those misses are on each side.

# %%
tested = sum(not j.withheld for j in real)
chance = stats.norm.sf(stats.norm.ppf(0.975))
print(f"{tested * chance:.1f} of {tested}")
assert round(1 / chance) == 40

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# The page only reads records, and takes seconds. New ones fill it in. After
# sweeps of your own on the papers' data, choose their data and profile.
#
# ```bash
# poda-nb run report -p dataset cityscapes -p profile paper
# ```
