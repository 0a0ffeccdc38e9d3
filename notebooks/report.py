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
# {cite:p}`zheng2024warp` hold when someone else runs them? This page has one
# row for each claim, with a verdict computed from our records.
#
# **CamVid is not the papers' data.** They train on Cityscapes and BDD100K, and
# test on sets such as ACDC. We train smaller models on a small open data set,
# and test on real dusk, on DAWN's real weather and on simulated weather. So we
# test the **direction** of each effect. Only the `paper` profile, on the
# papers' data, can test its **size**, and we have not run that.
#
# ## Before you start
#
# The page only reads records, and takes seconds. The parameters choose which:
# after your own sweeps, set `dataset` to `"cityscapes"` and `profile` to
# `"paper"`.

# %% tags=["parameters"]
dataset = "camvid"
profile = "laptop"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
from poda_nb import report

report.use_book_style()

# %% [markdown]
# ## How a verdict is reached
#
# Each claim says that one thing scores higher than another. We take that
# difference within each seed, and give its mean and 95% interval. Where PØDA's
# paper compares with its source model, we compare with a control that has had
# the same fine-tuning steps. A warp's control is the same training without it.
#
# | Verdict | Means |
# |---|---|
# | reproduced | The whole interval lies on the claimed side of zero |
# | contradicted | The whole interval lies on the other side |
# | inconclusive | The interval holds zero, or there are fewer than three seeds. This is not evidence against the claim |
# | not run | There are no records |
#
# ## PØDA's claims

# %% tags=["result"]
judgements = report.judge(**chosen)
of_warp = [j for j in judgements if j.claim.key.startswith("warp_")]
report.claims_table(j for j in judgements if j not in of_warp)

# %% [markdown]
# ## Instance-Warp's claims

# %% tags=["result"]
report.claims_table(of_warp)

# %% tags=["remove-cell"]
tally = pd.Series([j.verdict for j in judgements]).value_counts()
real = [j for j in judgements if j.data and "simulated" not in j.data]
report.quote(
    claims=len(judgements),
    real_claims=len(real),
    real_reproduced=sum(j.verdict == "reproduced" for j in real),
    real_contradicted=sum(j.verdict == "contradicted" for j in real),
    **{
        name.replace(" ", "_"): tally.get(name, 0)
        for name in ("reproduced", "inconclusive", "contradicted", "not run")
    },
)

# %% [markdown]
# Of {glue:text}`claims` claims, {glue:text}`reproduced` are reproduced,
# {glue:text}`inconclusive` inconclusive, {glue:text}`contradicted` contradicted
# and {glue:text}`not_run` not run. Of the {glue:text}`real_claims` tested on
# real photographs, {glue:text}`real_reproduced` are reproduced and
# {glue:text}`real_contradicted` contradicted. The intervals are not corrected
# for the number of claims, and many claims share models, so do not read the
# tally as a score.

# %% tags=["hide-input"]
points = pd.DataFrame(
    {
        "claim": j.claim.text,
        "paper": "Instance-Warp" if j in of_warp else "PØDA",
        "verdict": j.verdict,
        "published": j.published,
        "measured": j.measured.mean,
        "low": j.measured.low,
        "high": j.measured.high,
    }
    for j in judgements
).dropna(subset=["published", "measured"])
markers = {"reproduced": "^", "inconclusive": "o", "contradicted": "v"}
figure, panels = plt.subplots(1, 2, figsize=(8, 3.8), sharey=True)
for axes, paper in zip(panels, ("PØDA", "Instance-Warp")):
    colour = report.COLOURS["poda" if paper == "PØDA" else "instance-warp"]
    for verdict, marker in markers.items():
        group = points.query("paper == @paper and verdict == @verdict")
        axes.errorbar(
            group["published"],
            group["measured"],
            yerr=group["high"] - group["measured"],
            fmt=marker,
            color=colour,
            mfc="white" if verdict == "inconclusive" else colour,
            elinewidth=0.6,
            label=verdict,
        )
    axes.axhline(0, color="black", linewidth=0.8)
    axes.set(title=paper, xlabel="published effect (points)")
    axes.legend(loc="lower right")
panels[0].set_ylabel("measured effect (points)")
report.show(
    "Each point is a claim with a published number, and its bar is our 95% "
    "interval.",
    "Measured effect against published effect, in a panel for each paper, "
    "with a marker for each verdict.",
    points,
    "verdicts",
)

# %% [markdown]
# A point above the line has the
# paper's sign. The length of the bars is the honest summary of what a few seeds
# on a CPU can settle.
#
# ## What is not run
#
# | Claim | Needs | Command |
# |---|---|---|
# | Nighttime Driving, NightCity | {doc}`Licensed data <../book/manual/data>` | `poda-nb sweep main_results --profile paper --dataset cityscapes` |
# | RN101 | CLIP's RN101 weights | `poda-nb sweep architectures -p models RN101/deeplab` |
# | PØDA against NP+ | That method, which we have not implemented, and Foggy Cityscapes | |
# | Bird paintings | CUB and its paintings | `poda-nb sweep classification --profile paper --dataset cub` |
# | The warp on Dark Zurich | Licensed data | `poda-nb sweep warp_results --profile paper --dataset cityscapes` |
# | The warp with MIC and HRDA | More computing | `poda-nb sweep warp_strategies -p strategies mic,hrda,hrda-whole,mic-hrda` |
# | 2PCNet with the fixed priors | More computing | `poda-nb sweep warp_detection -p priors static,geometric` |
# | 2PCNet adapting to fog or rain | Licensed data | `poda-nb sweep warp_detection --profile paper --dataset bdd100k-clear -p condition fog` |
#
# ## Slips in PØDA's paper
#
# We transcribed the tables into `results/published/`. Their arithmetic holds:
# each row of Table 15 averages to its stated mIoU. These are the slips that we
# can show. None overturns a conclusion.
#
# **Table 15 mislabels its fourth block.** The block for "driving in a game"
# names GTA5 as the source and Cityscapes as the target. Its scores are those
# that Table 2 gives for the opposite direction.

# %% tags=["hide-input"]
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

# %% tags=["hide-input"]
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

# %% tags=["hide-input"]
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
# For the first claim, how many seeds would narrow the interval to one point
# either side, if the spread stayed as it is?
# ```
#
# ```{solution-start} report-power
# :class: dropdown
# ```

# %%
from scipy import stats

first = report.judge("main")[0].measured
sd = (
    (first.high - first.mean)
    / stats.t.ppf(0.975, first.seeds - 1)
    * first.seeds**0.5
)
print(
    next(
        n
        for n in range(2, 10_000)
        if stats.t.ppf(0.975, n - 1) * sd / n**0.5 < 1
    )
)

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
# would you expect to be called reproduced?
# ```
#
# ```{solution-start} report-chance
# :class: dropdown
# ```
#
# One in forty, since each 95% interval has that chance of lying wholly above
# zero.

# %%
tested = sum(j.verdict != "not run" for j in judgements)
print(f"{tested / 40:.1f} of {tested}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run report -p dataset cityscapes -p profile paper
# ```
