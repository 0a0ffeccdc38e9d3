# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Other architectures
#
# PØDA touches only the trunk's features, so it should not care what sits on
# top. The paper's Table 9 checks this with another head, Semantic FPN
# {cite:p}`kirillov2019fpn`, and with a deeper trunk, RN101. The question
# matters twice for us, since the rest of this book uses a slim head of our own.
#
# ## Before you start
#
# You will compare the gain across heads. Read {doc}`adaptation` first. The
# default grid is read from the records, in seconds.

# %% tags=["parameters"]
models = ["RN50/slim", "RN50/fpn", "RN50/deeplab"]  # RN101 works too
conditions = ["night"]  # or "all"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import pandas as pd
from poda_nb import report, results

report.use_book_style()

# %% [markdown]
# ## The three heads
#
# | Head | Reads | How |
# |---|---|---|
# | `slim` | layers 1 and 4 | Two small convolutions on layer 4, then one position at a time |
# | `deeplab` | layers 1 and 4 | The paper's: dilated convolutions on layer 4, then a 3×3 decoder |
# | `fpn` | all four layers | A feature pyramid, with every level brought to stride 4 and summed |
#
# The larger heads cannot train on sampled positions, so they run without the
# cache. In the `laptop` profile **every** model here works on half-size frames
# with a shorter schedule; compare these scores only with each other. All seeds
# share the mined styles.
#
# We could not obtain CLIP's RN101 weights when we made the records, so its
# cells are not run. The code path is tested on weights of the same shape.
#
# ## The experiment

# %%
rows = results("architectures", **chosen)
rn50 = report.published("table_02").query("method != 'clipstyler'")
paper = pd.concat(
    [report.published("table_09"), rn50.assign(backbone="RN50", head="deeplab")]
)
comparison = report.Comparison(
    rows, paper, wording={"backbone": "{}", "head": "{}"}
)
comparison.plot()

# %% [markdown]
# Each PØDA row has its own control,
# just above it.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("architectures")
report.quote_claims("architectures")

# %% tags=["remove-cell"]
for head in ("slim", "deeplab"):
    report.quote(
        **{
            f"{head}_gain": report.gain_of(ours, head=head, condition="night"),
            f"{head}_day": report.gain_of(ours, head=head, condition="source"),
            f"{head}_control": report.select(
                ours, method="control", head=head, condition="night"
            ),
        }
    )
report.quote(
    deeplab_by_day=report.select(
        ours, method="control", head="deeplab", condition="source"
    )
)

# %% [markdown]
# <!-- verdicts: fpn open; deeplab no verdict -->
# **At this size, no head gains at dusk.** Semantic FPN has {glue:text}`fpn`,
# which leaves its claim open, and the slim head has {glue:text}`slim_gain`. The
# paper's own DeepLabv3+ has {glue:text}`deeplab`, but we give no verdict on
# that loss, because this setting does not test the claim.
#
# There are three reasons. First, DeepLabv3+ has almost nothing to recover: its
# control scores {glue:text}`deeplab_control` at dusk and
# {glue:text}`deeplab_by_day` by day. It pays PØDA's price,
# {glue:text}`deeplab_day` by day, for no return. Second, these styles are mined
# on crops smaller than CLIP's native size, which have to be stretched to fit.
# They may be worse than full-size ones, and we have not separated that from the
# rest. Third, layer 4 of such a crop is only ten cells wide, so two of the
# head's three dilated convolutions see nothing but padding around their centre.
#
# **What agrees.** The three heads respond alike, as a method that acts on the
# trunk should make them.
#
# The choice of head matters more than the prompt here. At dusk the control
# scores {glue:text}`slim_control` with the slim head and
# {glue:text}`deeplab_control` with DeepLabv3+.
#
# ## Limits and summary
#
# Three seeds on half-size frames are a weak test, and Semantic FPN is far from
# converged. `poda-nb sweep architectures --profile gpu` is the fair one.
#
# - PØDA runs unchanged with any head.
# - Where a model barely suffers from a shift, adapting to it can only cost.
# - RN101 is not run.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: count the weights
# :label: heads-size
#
# How many weights does each head have?
# ```
#
# ```{solution-start} heads-size
# :class: dropdown
# ```

# %%
run = poda_nb.Run()
for name, kind in run.task.heads.items():
    head = kind.build(len(run.classes), run.backbone)
    print(f"{name:10} {sum(w.numel() for w in head.parameters()):>11,}")

# %% [markdown]
# DeepLabv3+ has over forty times the weights of the slim head. The slim one is
# what lets this book afford many seeds on a CPU.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: a deeper trunk, or a prompt?
# :label: heads-deeper
#
# In the paper's tables, which is better in each condition: RN101 with no
# adaptation, or RN50 with PØDA?
# ```
#
# ```{solution-start} heads-deeper
# :class: dropdown
# ```

# %%
for condition in ("night", "snow", "rain", "game"):
    where = {"head": "deeplab", "condition": condition}
    deeper = report.select(
        paper, method="source-only", backbone="RN101", **where
    )
    adapted = report.select(paper, method="poda", backbone="RN50", **where)
    print(
        f"{condition:6} published: RN101 {deeper.item():.1f}, RN50 with PØDA "
        f"{adapted.item():.1f}"
    )

# %% [markdown]
# The prompt wins clearly only at night. Elsewhere a deeper trunk with no
# adapting comes within a point, so a larger model is a baseline worth trying
# first.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run architectures -p models RN50/fpn -p conditions all
# poda-nb sweep architectures -p models RN101/deeplab
# ```
