# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How long to mine
#
# In {doc}`style_mining` the loss was still falling when we stopped. The paper's
# Figure 7 says that stopping is the point: too few steps leave the style short
# of the target, and more than about a hundred over-stylise it. Its Figure 8
# adds that the mined styles differ from one another.
#
# ## Before you start
#
# You will treat the step count as a dial for strength. The scores are read from
# the records, in seconds. The last figure mines a few styles on `pictures`,
# unless the quickstart already has.

# %% tags=["parameters"]
steps = [0, 10, 25, 50, 100, 200, 300]
prompt = "driving at night"
pictures = "streets"  # the data set whose styles are drawn
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from poda_nb import Run, report, results

report.use_book_style()

# %% [markdown]
# ## The experiment
#
# One mining run gives every step count, because each count goes on from the one
# before, momentum included. All seeds share those styles. With no steps at all,
# a frame just wears another daytime frame's style.

# %%
rows = results("ablation_steps", **chosen)
paper = report.published("table_02").query("method != 'clipstyler'")
paper = paper.assign(mining_steps=paper["method"].map({"poda": "100"}))
comparison = report.Comparison(
    rows, paper, wording={"mining_steps": "{} steps"}
)

# %% tags=["hide-input"]
scores = comparison.scores
adapted = scores.query("method == 'poda'").astype({"mining_steps": int})
_, panels = plt.subplots(1, 2)
for axes, condition in zip(panels, ("night", "source")):
    part = adapted[adapted["condition"] == condition]
    where = {"data": part, "x": "mining_steps", "y": "value", "ax": axes}
    sns.scatterplot(**where, color=report.COLOURS["poda"], alpha=0.4)
    sns.lineplot(
        **where, color=report.COLOURS["poda"], marker="D", errorbar=None
    )
    control = report.select(scores, method="control", condition=condition)
    axes.axhline(control.mean(), color=report.COLOURS["control"], linestyle=":")
    axes.set(xlabel="mining steps", ylabel="mIoU (%)")
    report.title_measured(axes, f"Measured: {part['split'].iloc[0]}")
panels[0].axvspan(
    80, 100, color=report.PUBLISHED, alpha=0.2, label="published best range"
)
panels[0].legend(loc="lower left")
report.show(
    "mIoU (%) against the number of mining steps. A dot is a seed, a diamond "
    "their mean, and the dotted line the control.",
    "Two line plots of mIoU against mining steps: on the target, and on the "
    "source domain.",
    report.plotted(scores),
    "ablation_steps",
)

# %% [markdown]
# The
# paper prints no numbers for its curve, so we show the range that its text
# calls best, and in the table its one stated point.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## Are the styles diverse?
#
# As in Figure 8, each box is one of the first twenty channels, over the mined
# styles. We add the frames' own styles, which the paper leaves out.

# %%
run = Run(
    profile,
    dataset=pictures,
    prompt=prompt,
    device=device,
)
banks = {"own": run.but(mining_steps=0).styles(), "mined": run.styles()}

# %% tags=["hide-input"]
long = pd.concat(
    pd.DataFrame(getattr(bank, part)[:, :20].numpy())
    .melt(var_name="channel")
    .assign(style=name, statistic=part)
    for name, bank in banks.items()
    for part in ("mean", "std")
).reset_index(drop=True)
_, panels = plt.subplots(2, figsize=(8, 4.5), sharex=True)
for axes, (part, values) in zip(panels, long.groupby("statistic")):
    sns.boxplot(
        values,
        x="channel",
        y="value",
        hue="style",
        palette=[report.COLOURS["source-only"], report.COLOURS["poda"]],
        fliersize=2,
        legend=part == "mean",
        ax=axes,
    )
    axes.set_ylabel(f"{part} of the activation")
report.show(
    "The spread of the frames' own styles and of the mined ones. A box holds "
    "the middle half. Activations have no unit.",
    "Box plots of the mean and of the standard deviation of twenty channels, "
    "before and after mining.",
    long,
    "ablation_steps_styles",
)

# %% tags=["remove-cell"]
own_spread, mined_spread = (bank.mean.std(0).mean() for bank in banks.values())
report.quote(spread_ratio=float(mined_spread / own_spread))

# %% [markdown]
# Over all channels, the mined means vary {glue:text}`spread_ratio` times as
# much as the frames' own. The styles do not collapse to one answer.

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_steps")
report.quote_claims("ablation_steps")

# %% tags=["remove-cell"]
for count in (0, 10, 100):
    report.quote(
        **{
            f"dusk_{count}": report.gain_of(
                ours, mining_steps=count, condition="night"
            ),
            f"day_{count}": report.gain_of(
                ours, mining_steps=count, condition="source"
            ),
        }
    )
ten, none = (
    report.select(ours, mining_steps=n, condition="night") for n in (10, 0)
)
report.quote(ten_over_none=report.paired(ten, none))

# %% [markdown]
# <!-- verdicts: steps_300 open -->
# **The shape is the paper's.** The mean at dusk rises, peaks and falls. The
# fall from a hundred steps to three hundred, {glue:text}`steps_300`, is within
# the noise.
#
# <!-- verdicts: steps_10 open -->
# **Our peak comes far earlier.** A hundred steps against ten is
# {glue:text}`steps_10`, so that claim is {glue:text}`steps_10_verdict`. Ten
# steps gain {glue:text}`dusk_10` over the control and change the daytime score
# by {glue:text}`day_10`. A hundred gain {glue:text}`dusk_100`, and change it by
# {glue:text}`day_100`. This is the best explanation that we have for the weak
# result in {doc}`adaptation`: the paper's strength suits a deep night, and
# overshoots dusk.
#
# **A surprise.** No mining at all gains {glue:text}`dusk_0`. Ten steps add only
# {glue:text}`ten_over_none` to that. So at dusk, most of the benefit comes from
# swapping styles between daytime frames, with no prompt involved.
#
# We keep the paper's hundred steps everywhere else. Picking ten now would be
# choosing a setting on the test frames.
#
# ## Limits and summary
#
# All of this rests on one set of styles and one mild shift. The best strength
# depends on how far away the target is, which a zero-shot method cannot see.
#
# - The step count sets how strongly features are restyled.
# - The cost by day grows with it.
# - A lower mining loss does not mean a better model.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: one camera, day and night
# :label: steps-both
#
# Your camera works half by day and half at dusk. Which step count is best for
# the mean of the two scores, and does it beat the control?
# ```
#
# ```{solution-start} steps-both
# :class: dropdown
# ```
#
# Choosing on these frames would spoil them as a test. On your own data, choose
# on a split that you do not report.

# %%
both = report.with_gains(ours).query("method == 'poda'")
for count, group in both.groupby("mining_steps", sort=False):
    print(
        f"{count:>3} steps:",
        report.Difference.of(group.groupby("seed")["gain"].mean()),
    )

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Predict: how far the style travels
# :label: steps-drift
#
# Does a style stop moving when its loss levels off? Measure its distance from
# the start after a quarter of the steps, and after all of them.
# ```
#
# ```{solution-start} steps-drift
# :class: dropdown
# ```

# %%
for count in (run.settings["mining_steps"] // 4, run.settings["mining_steps"]):
    distance = (
        run.but(mining_steps=count).styles().mean - banks["own"].mean
    ).norm(dim=1)
    print(f"{count:3} steps: distance {distance.mean():.2f}")

# %% [markdown]
# No. The loss has made most of its fall after a quarter of the steps, and the
# style goes on to travel much further. The step count, and not the loss, is
# what limits it.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_steps -p steps 5,15,40 -p seeds 3
# ```
