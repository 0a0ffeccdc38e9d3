# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Freezing the trunk
#
# PØDA must leave layer 1 as CLIP made it, since that is where the styles live.
# The paper freezes the other three layers too. Its Table 1 says that a frozen
# trunk is worse on the source domain and much better elsewhere. Its Table 6
# says that PØDA still helps when only layer 1 is frozen.
#
# ## Before you start
#
# You will weigh fitting the source against surviving a shift. Read
# {doc}`adaptation` first. The default grid is read from the records, in
# seconds.

# %% tags=["parameters"]
frozen_layers = [4, 1, 0]  # 4 is the whole trunk
conditions = "all"  # the paper's four: night, snow, rain, game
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
# ## The idea
#
# CLIP has seen snow and darkness; the source data has not. Training the trunk
# on daytime streets can overwrite what it knew. Layers that train use a
# thousandth of the head's learning rate, as in the paper, and their batch norms
# adopt the statistics of the source frames.
#
# A trunk that trains cannot use cached features. So in the `laptop` profile
# **every** model here, the frozen one included, works on half-size frames with
# a shorter schedule. Compare these scores only with each other. All seeds share
# the mined styles.
#
# ## The experiment

# %%
rows = results("ablation_freezing", **chosen)
paper = pd.concat(report.published(name) for name in ("table_06", "table_01"))
ends = {"4": "all frozen", "0": "none frozen"}
wording = {"frozen_layers": lambda n: ends.get(n, f"frozen to layer {n}")}
comparison = report.Comparison(rows, paper, wording)
comparison.plot()

# %% [markdown]
# Each PØDA row has its own control,
# just above it. With nothing frozen there is no PØDA row, because layer 1 is no
# longer CLIP's.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_freezing")
report.quote_claims("ablation_freezing")

# %% tags=["remove-cell"]
report.quote(
    frozen_snow_gain=report.gain_of(ours, frozen_layers=4, condition="snow")
)

# %% [markdown]
# <!-- verdicts: frozen_night open -->
# **What points the paper's way.** At dusk the frozen trunk leads the trained
# one by {glue:text}`frozen_night`, which leaves the claim open. In simulated
# snow it leads by {glue:text}`frozen_snow`. In rain and on `streets` we cannot
# tell them apart.
#
# <!-- verdicts: trained_source reversed -->
# **What is reversed.** The paper's trained trunk wins on the source domain by
# *{glue:text}`trained_source_published`*. Ours changes that score by
# {glue:text}`trained_source`. The likely cause is our schedule. A few hundred
# steps at a tiny learning rate teach the trunk little, while its batch norms
# switch at once to noisy statistics from four small crops. So we see the harm
# of unfreezing and none of its benefit, and the frozen trunk's lead on the
# targets is about its lead at home. That is weaker evidence for robustness than
# the paper's.
#
# <!-- verdicts: partly_night open -->
# **What stays open.** With only layer 1 frozen, PØDA's gain at dusk is
# {glue:text}`partly_night`, and no condition gives a clear answer. At this
# small size PØDA does not help the frozen trunk either: in snow its gain is
# {glue:text}`frozen_snow_gain`.
#
# ## Limits and summary
#
# Three seeds, half-size frames and a short schedule make this the weakest test
# in the book. The `gpu` profile trains far longer.
#
# - Freezing the trunk cost us nothing, and made training much cheaper.
# - Only layer 1 has to be frozen for mined styles to apply.
# - A short schedule cannot show what long training does to a trunk.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: what survives
# :label: freezing-kept
#
# For each source-only model, express its mean score on the targets as a share
# of its score on the source domain.
# ```
#
# ```{solution-start} freezing-kept
# :class: dropdown
# ```

# %%
for frozen in (4, 1, 0):
    where = {"method": "source-only", "frozen_layers": frozen}
    shifted = report.select(
        ours, condition=["night", "snow", "rain", "game"], **where
    )
    at_home = report.select(ours, condition="source", **where)
    print(f"{frozen} frozen: {(shifted / at_home).mean():.0%}")

# %% [markdown]
# All three keep about three quarters. So where the frozen trunk is ahead on a
# target, that is because it starts higher, and not because it loses less.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: PØDA with nothing frozen
# :label: freezing-refused
#
# What should happen if you ask for PØDA on a trunk whose first layer trains?
# ```
#
# ```{solution-start} freezing-refused
# :class: dropdown
# ```
#
# It is refused. The run would finish and give a number, but the styles would
# describe features that the model no longer has.

# %%
from poda_nb import InputError, Run

try:
    Run(method="poda", frozen_layers=0)
except InputError as error:
    print(error)

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_freezing -p frozen_layers 4,3 -p conditions night
# ```
