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
# Restyled features come with correct labels. So why train on plain ones first?
# The paper's Table 13 trains a new head on restyled features alone, and finds
# it worse in every condition.
#
# ## Before you start
#
# You will compare two orders of training, each with its own control. Read
# {doc}`adaptation` first. The default grid is read from the records, in
# seconds.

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
# Mined styles are not real. A head that has seen only them has never met the
# features of a photograph, and the target is a photograph. Source training
# supplies that, and a short, gentle fine-tuning keeps part of it.
#
# The paper gives no schedule for the new head. Ours trains exactly as the
# source model does, with the same steps, learning rate, crops, flips and colour
# jitter, and with the styles added. Its control is therefore the source-only
# model. Outside `night`, the seeds share their mined styles.
#
# ## The experiment

# %%
rows = results("ablation_pretraining", **chosen)
wording = {
    "pretrain": lambda yes: "fine-tuned" if yes == "true" else "from scratch"
}
comparison = report.Comparison(rows, report.published("table_13"), wording)
comparison.plot()

# %% [markdown]
# The claim is that the fine-tuned PØDA
# row lies to the right of the one from scratch.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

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
# **What agrees.** Source training first has the higher mean in all four
# conditions. At dusk it leads by {glue:text}`pretrain_night`, against the
# paper's *{glue:text}`pretrain_night_published`*, and on the game frames by
# {glue:text}`pretrain_game`. By day, averaged over the prompts, it leads by
# {glue:text}`by_day`.
#
# **In simulated snow and rain**, three seeds leave the interval across zero.
# Snow, where the paper's effect is largest, is our smallest, at
# {glue:text}`pretrain_snow`.
#
# ## Limits and summary
#
# Our new head sees only a handful of styles, and the paper's sees thousands.
# That probably makes ours fail harder at night.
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
# The fine-tuned head has had more steps in all. Remove that advantage: compare
# the two PØDA models by their gains over their own controls.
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
# interval leave out zero. The intervals are wide, since each holds the noise of
# four models. So at dusk we cannot rule out that the extra steps explain it.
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
# Not everywhere, which Table 13 hides by leaving that row out.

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
