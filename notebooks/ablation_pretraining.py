# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Is source training needed?
#
# PØDA first trains a head on plain source features, and then fine-tunes it on
# restyled ones. But restyled features come with correct labels too, so why not
# skip the first stage? The paper's Table 13 trains a new head on restyled
# features alone, and finds it worse in every condition.
#
# <!-- verdicts: pretrain_night reproduced -->
# **We also find that it is better to train on the source first.** The lead is
# clear at dusk and on our game frames. In simulated snow and rain it could be
# chance.
#
# ## Before you start
#
# You will compare two ways of training, each with its own control. First read
# {doc}`how a model is adapted <adaptation>`. The default grid is read from the
# records, in seconds.

# %% tags=["parameters"]
conditions = "all"  # the paper's four: night, snow, rain, game
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from poda_nb import Run, report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# Mined styles do not come from real frames. A head that has seen only those
# styles has never met the features of a photograph, and yet it is tested on
# photographs. Source training shows it such features, and a short, gentle
# fine-tuning keeps part of what it learned from them.
#
# The paper gives no schedule for the new head. We train it exactly like the
# source model, with the same steps, learning rate, crops, flips and colour
# jitter, and add the styles. Its control is therefore the source-only model.
#
# ## Build it
#
# The two ways of training differ in their schedules. A stage of $T$ steps
# starts at a learning rate $\eta_0$, and at step $t$ its rate has fallen to
#
# $$
# \eta_t = \eta_0 \, (1 - t / T)^{0.9}.
# $$ (eq-rate-decay)
#
# A `Run` lists its stages without training them, so we can lay them end to end.


# %%
def schedule_of(run):
    stages = []
    for stage in run.stages:
        schedule = stage.settings.schedule
        done = np.arange(schedule.steps) / schedule.steps
        rates = schedule.rate * (1 - done) ** 0.9
        features = "restyled" if stage.method.name == "poda" else "plain"
        stages.append(pd.DataFrame({"rate": rates, "features": features}))
    return pd.concat(stages, ignore_index=True)


schedules = {
    "fine-tuned": schedule_of(Run(profile, device=device)),
    "from scratch": schedule_of(Run(profile, device=device, pretrain=False)),
}

# %% tags=["hide-input"]
colours = {"plain": "source-only", "restyled": "poda"}
_, panels = plt.subplots(1, 2, figsize=(7.5, 2.8), sharex=True, sharey=True)
for axes, (name, schedule) in zip(panels, schedules.items()):
    for features, stage in schedule.groupby("features"):
        colour = report.COLOURS[colours[features]]
        label = f"{features} features"
        axes.fill_between(stage.index, stage["rate"], color=colour, label=label)
    axes.set(title=name, xlabel="training step", ylim=(0, None))
panels[0].set_ylabel("learning rate")
panels[0].legend()
numbers = pd.concat(schedules, names=["head", "step"]).reset_index()
report.show(
    "The learning rate of each head, and the features that it trains on.",
    "Two area plots of the learning rate against the step. The fine-tuned "
    "head has a plain stage and a smaller restyled one. The head from scratch "
    "has one restyled stage.",
    numbers[:: 1 + len(numbers) // 1000],  # the paper's schedule is very long
    "ablation_pretraining_schedules",
)

# %% [markdown]
# The **fine-tuned** head does most of its learning on plain features, and
# meets restyled ones only at a much lower rate. The head trained **from
# scratch** meets only restyled features. It also takes fewer steps in all, so
# each head needs a control of its own, with the same schedule and plain
# features throughout.
#
# ## The experiment
#
# The default grid adapts both heads to four conditions, with three seeds. The
# condition `night` is CamVid's real dusk, `snow` and `rain` are simulated, and
# `game` is the simulated `streets`.

# %%
rows = results("ablation_pretraining", **chosen)
grid = rows[["method", "pretrain"]].drop_duplicates()
report.Table(
    grid.set_index("method"),
    "The models that each seed trains. PØDA has one for each condition.",
)

# %% [markdown]
# This call to `compare` trains the models for dusk. Change it to make a grid of
# your own.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=3,
#     pretrain=[True, False],
# )
# ```
#
# At dusk each seed has its own styles, and in the other conditions the seeds
# share them. The fine-tuned row is PØDA's default with only three seeds, so its
# gain at dusk differs from the one in
# {doc}`the chapter on adapting <adaptation>`. For our best estimate of PØDA's
# gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
wording = {
    "pretrain": lambda yes: "fine-tuned" if yes == "true" else "from scratch"
}
comparison = report.Comparison(rows, report.published("table_13"), wording)
comparison.plot()

# %% [markdown]
# If the paper is right, the fine-tuned PØDA row of each panel lies to the right
# of the PØDA row trained from scratch.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you
# chose. Scores on simulated frames get no verdict, because we judge the
# paper's claims only on real data.

# %%
ours = report.book_records("ablation_pretraining")
report.quote_claims("ablation_pretraining")

# %% tags=["remove-cell"]
tuned, scratch = (
    report.select(ours, method="poda", pretrain=p, condition="source")
    for p in (True, False)
)
report.quote(by_day=report.paired(tuned, scratch))

# %% [markdown]
# <!-- verdicts: pretrain_night reproduced -->
# **The fine-tuned head has the higher mean in all four conditions.** At dusk it
# leads by {glue:text}`pretrain_night` points, where the paper has
# *{glue:text}`pretrain_night_published`*. On the game frames it leads by
# {glue:text}`pretrain_game`. It is also better by day, where its lead, averaged
# over the four prompts, is {glue:text}`by_day`.
#
# **In simulated snow and rain the lead could be chance.** With three seeds,
# both intervals hold zero. The paper's lead is largest in snow, but ours is
# smallest there, at {glue:text}`pretrain_snow`.
#
# ## Limits and summary
#
# Our new head sees only a handful of styles, and the paper's sees thousands.
# That may be why ours falls further behind at dusk than the paper's does at
# night.
#
# - Mined features do not replace real ones.
# - The source model is worth keeping anyway, since every prompt can start from
#   it.
# - Three seeds can confirm only a very large effect.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: a difference of differences
# :label: pretraining-controls
#
# The fine-tuned head has had more training steps in total. To remove that
# advantage, compare the two PØDA models by their gains over their own controls.
# ```
#
# ```{solution-start} pretraining-controls
# :class: dropdown
# ```

# %%
gains = report.with_gains(ours).assign(value=lambda table: table["gain"])
for condition in ("night", "snow", "rain", "game"):
    with_source, without = (
        report.select(gains, method="poda", pretrain=p, condition=condition)
        for p in (True, False)
    )
    lead = report.paired(with_source, without)
    print(f"{condition:6}", lead)
    assert lead.mean > 0 and (lead.low > 0) == (condition == "game")

# %% [markdown]
# Every mean still favours source training, but only on the game frames does the
# interval leave out zero. The intervals are wide, because each includes the
# noise of four models. So at dusk we cannot rule out that the extra steps
# explain the lead.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: worse than nothing?
# :label: pretraining-paper
#
# In the paper, is the head from scratch at least better than the source model?
# ```
#
# ```{solution-start} pretraining-paper
# :class: dropdown
# ```
#
# It is not better everywhere. It is worse in snow, and level on the game
# frames. Table 13 does not show this, because it has no row for the source
# model.

# %%
leads = {}
for condition in ("night", "snow", "rain", "game"):
    scratch = report.select(
        report.published("table_13"), pretrain=False, condition=condition
    )
    source = report.select(
        report.published("table_02"), method="source-only", condition=condition
    )
    leads[condition] = (scratch - source).item()
    print(f"{condition:6} published {leads[condition]:+.2f}")
assert leads["snow"] < -1 and abs(leads["game"]) < 0.1

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_pretraining -p conditions fog
# ```
