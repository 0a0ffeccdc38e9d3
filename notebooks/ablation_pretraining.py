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

from poda_nb import report, results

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
# ## The experiment
#
# The default grid has a **fine-tuned** head, which starts from the source
# model, and a head trained **from scratch**. Both are adapted to four
# conditions, with three seeds. Our `night` is real dusk, `snow` and `rain` are
# simulated, and `game` is the simulated `streets`.
#
# At dusk each seed has its own styles, and in the other conditions the seeds
# share them. The fine-tuned row at dusk repeats the first three of the ten
# seeds in {doc}`the chapter on adapting <adaptation>`, so its mean gain differs
# from the one there.

# %%
rows = results("ablation_pretraining", **chosen)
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
# This section describes the book's own records, whatever parameters you chose.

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
    print(f"{condition:6}", report.paired(with_source, without))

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
for condition in ("night", "snow", "rain", "game"):
    scratch = report.select(
        report.published("table_13"), pretrain=False, condition=condition
    )
    source = report.select(
        report.published("table_02"), method="source-only", condition=condition
    )
    print(f"{condition:6} published {(scratch - source).item():+.2f}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_pretraining -p conditions fog
# ```
