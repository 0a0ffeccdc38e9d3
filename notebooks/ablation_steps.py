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
# When we {doc}`mined styles <style_mining>`, the loss was still falling at the
# last step. The paper's Figure 7 says that it is right to stop there. Too few
# steps leave the style short of the target, and more than about a hundred make
# it too strong. Its Figure 8 adds that the mined styles differ from one
# another.
#
# <!-- verdicts: steps_10 open; steps_300 open -->
# **Longer mining clearly lowers the daytime score, and at dusk our best mean
# comes after only 10 to 25 steps.** Five seeds are too few to be sure of that
# peak. Most of its gain appears with no mining at all.
#
# ## Before you start
#
# You will see how the number of steps sets the strength of the restyling. The
# scores are read from the records, in seconds. The figures of styles use the
# data set that `pictures` names. The last of those figures mines a few styles
# in full, which takes a minute or two on two cores, unless the quickstart has
# already mined them.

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
import torch
from poda_nb import Run, mine_styles, report, results

report.use_book_style()
run = Run(profile, dataset=pictures, prompt=prompt, device=device)
clip, crop = run.but(precision="float32").clip, run.but(styles=1).style_images()

# %% [markdown]
# ## Build it
#
# Mining can stop and go on later, because its result keeps the optimiser's
# momentum. So one long run gives the styles for every smaller number of steps.
# We use this to follow one crop's style through its first ten steps.

# %%
path = [mine_styles(clip, crop, prompt, steps=0)]
for _ in range(min(10, run.settings["mining_steps"])):
    path.append(mine_styles(clip, crop, prompt, steps=1, resume=path[-1]))

# %% tags=["with-defaults"]
at_once = mine_styles(clip, crop, prompt, steps=2)
assert torch.allclose(path[2].mean, at_once.mean, atol=1e-3)

# %% [markdown]
# How far has the style moved? We measure the distance between its channel means
# and those that it started with. For a sense of scale, we also measure how far
# the own styles of other daytime crops are from that start.

# %%
distances = [(styles.mean - path[0].mean).norm().item() for styles in path]
others = run.but(mining_steps=0).styles().mean[1:]
usual = (others - path[0].mean).norm(dim=1).mean().item()

# %% tags=["hide-input"]
losses = pd.Series(path[-1].loss[0].tolist())
curves = pd.DataFrame({"loss": losses, "distance": pd.Series(distances)})
_, (left, right) = plt.subplots(1, 2, figsize=(7.5, 2.8), sharex=True)
left.plot(curves["loss"], "o-", color=report.COLOURS["poda"])
left.set(xlabel="mining steps", ylabel="cosine distance to the prompt")
right.plot(curves["distance"], "o-", color=report.COLOURS["poda"])
right.axhline(usual, color="grey", linestyle=":", label="other daytime crops")
right.set(xlabel="mining steps", ylabel="distance from the start")
right.legend()
report.show(
    "The first steps of mining for one crop: its loss, and how far its "
    "channel means have moved.",
    "Two line plots against the mining steps. The loss falls, and the "
    "distance from the starting style grows.",
    curves.assign(other_crops=usual).reset_index(names="steps"),
    "ablation_steps_path",
)

# %% [markdown]
# With the defaults, about eight steps take the style as far from its start as
# the styles of other daytime crops are, and after ten it is still moving
# steadily. So a few steps give a change of an everyday size, and the paper's
# hundred go well beyond it.
#
# ## The experiment
#
# The default grid mines for 0, 10, 25, 50, 100, 200 and 300 steps. With no
# steps at all, a frame is simply given another daytime frame's style. Each
# count is tried with five seeds and scored on CamVid's dusk.

# %%
rows = results("ablation_steps", **chosen)
grid = rows[["method", "mining_steps"]].drop_duplicates()
report.Table(grid.set_index("method"), "The models that each seed trains.")

# %% [markdown]
# To train this grid yourself, or one of your own, call `compare`. It adds the
# source model and the control.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=5,
#     mining_steps=[0, 10, 25, 50, 100, 200, 300], style_seed=0,
# )
# ```
#
# With `style_seed=0`, all five seeds share one set of mined styles. The row
# with 100 steps is PØDA's default with that one set, so its gain at dusk
# differs from the one in {doc}`the chapter on adapting <adaptation>`. For our
# best estimate of PØDA's gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
paper = report.published("table_02").query("method != 'clipstyler'")
paper = paper.assign(mining_steps=paper["method"].map({"poda": "100"}))
comparison = report.Comparison(
    rows, paper, wording={"mining_steps": "{} steps"}
)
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
# The paper prints no numbers for its curve, so the shaded band shows the range
# that its text calls best. The table has the one score that the paper does
# state, for a hundred steps.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## Are the styles diverse?
#
# As in Figure 8, we plot the first twenty channels. Each box shows how one
# channel's mean or standard deviation varies over the mined styles. Beside it
# we add the frames' own styles, which the paper leaves out.

# %%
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
# much as the frames' own. So mining does not lead every frame to the same
# style.

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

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
# **The mean at dusk rises, peaks and falls, as the paper's curve does.** But
# the score after a hundred steps beats the score after three hundred by only
# {glue:text}`steps_300` points, so that fall could be chance.
#
# <!-- verdicts: steps_10 open -->
# **Our peak comes far earlier than the paper's.** The paper claims that a
# hundred steps beat ten. Here, going from ten steps to a hundred changes the
# score by {glue:text}`steps_10`. The interval just holds zero, so that claim
# is {glue:text}`steps_10_verdict`. The next table gives the gain over the
# control for both counts.
#
# | Mining steps | At dusk | By day |
# |---|---|---|
# | 10 | {glue:text}`dusk_10` | {glue:text}`day_10` |
# | 100 | {glue:text}`dusk_100` | {glue:text}`day_100` |
#
# This suggests that the paper's hundred steps suit a deep night, and are too
# many for dusk. It is our best guess at why
# {doc}`PØDA's gain at dusk <adaptation>` is so weak.
#
# **Most of the gain at dusk needs no prompt.** With no mining at all, the gain
# is {glue:text}`dusk_0`, and ten steps add only {glue:text}`ten_over_none` to
# that. So most of the benefit comes from swapping styles between daytime
# frames.
#
# We still run PØDA with the paper's hundred steps in the other chapters. To
# pick ten now would be to choose a setting on the test frames.
#
# ## Limits and summary
#
# All of this rests on one set of styles and one mild shift. The best number of
# steps probably depends on how far the target is from the source, and a method
# that has no target images cannot measure that.
#
# - The number of steps sets how strongly the features are restyled.
# - The more steps, the more the daytime score falls.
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
# Ten steps are best and clearly beat the control, and no mining at all is
# nearly as good. From fifty steps on, the mean is below the control's. Making
# this choice on the test frames spoils them as a test, so on your own data
# choose on a split that you do not report.

# %%
both = report.with_gains(ours).query("method == 'poda'")
gains = {}
for count, group in both.groupby("mining_steps", sort=False):
    gain = report.Difference.of(group.groupby("seed")["gain"].mean())
    gains[int(count)] = gain.mean
    print(f"{count:>3} steps:", gain)
    assert gain.low > 0 or int(count) > 10
    assert (gain.mean < 0) == (int(count) >= 50)
assert max(gains, key=gains.get) == 10 and gains[10] - gains[0] < 0.5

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
last = run.settings["mining_steps"]
travelled = []
for count in (last // 4, last):
    moved = run.but(mining_steps=count).styles().mean - banks["own"].mean
    travelled.append(moved.norm(dim=1).mean())
    print(f"{count:3} steps: distance {travelled[-1]:.2f}")
loss = banks["mined"].loss.mean(0)
fallen = (loss[0] - loss[last // 4]) / (loss[0] - loss[-1])
print(f"{fallen:.0%} of the loss's fall comes in the first quarter")

# %% tags=["with-defaults"]
assert fallen > 0.5 and travelled[1] > 4 / 3 * travelled[0]

# %% [markdown]
# It does not stop. The loss has made most of its fall after a quarter of the
# steps, yet the style's distance from its start goes on growing by a third or
# more. So it is the number of steps that limits how far a style moves.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_steps -p steps 5,15,40 -p seeds 3
# ```
