# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where mining starts
#
# The loss of {doc}`style_mining` asks only that CLIP be pleased. Nothing in it
# says that the scene must stay recognisable. The paper argues that starting
# from the frame's own style does that job, and its Table 12 shows other starts
# failing badly.
#
# ## Before you start
#
# You will compare three starting points, and see that a starting point can act
# as a regulariser. The default grid is read from the records, in seconds.

# %% tags=["parameters"]
starts = ["source", "identity", "random"]
prompt = "driving at night"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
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
# | Start | $\boldsymbol{\mu}^0$ | $\boldsymbol{\sigma}^0$ |
# |---|---|---|
# | `source` | $\mu(\mathbf{f}_s)$ | $\sigma(\mathbf{f}_s)$ |
# | `identity` | $\mathbf{0}$ | $\mathbf{1}$ |
# | `random` | drawn from $\mathcal{N}(\mathbf{0}, \mathbf{I})$ | drawn from $\mathcal{N}(\mathbf{0}, \mathbf{I})$ |
#
# Mining takes a limited number of small steps, so a style ends near where it
# began. The last two starts are nothing like the statistics of any photograph.
# All seeds share the mined styles.
#
# ## The experiment

# %%
rows = results("ablation_init", **chosen)
comparison = report.Comparison(
    rows, report.published("table_12"), wording={"mining_start": "{} start"}
)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_init")
report.quote_claims("ablation_init")

# %% [markdown]
# <!-- verdicts: start_identity reproduced; start_random reproduced -->
# **This agrees fully.** Starting from the frame's own style beats the identity
# start by {glue:text}`start_identity`, and the random start by
# {glue:text}`start_random`. The paper's gaps are
# *{glue:text}`start_identity_published`* and
# *{glue:text}`start_random_published`*. Both bad starts end far below the
# control, in every seed, and they ruin the daytime score as well. The head has
# been fine-tuned on features that no photograph produces.
#
# We cannot tell the two bad starts apart.
#
# ## Limits and summary
#
# The bad starts had the same steps and learning rate as the good one. More
# steps would lower their loss, but nothing in that loss leads back to real
# statistics.
#
# - The loss alone does not define a useful style.
# - Starting at a real style, and staying near it, is the method's regulariser.
# - A large effect is clear with few seeds; it is the small ones that need many.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: negative deviations
# :label: init-negative
#
# The random start draws $\boldsymbol{\sigma}$ from a normal distribution, and
# mining clamps it at zero. What happens to the content of those channels?
# ```
#
# ```{solution-start} init-negative
# :class: dropdown
# ```
#
# About half the channels become constant, so their content is erased before the
# first step. This start tests more than randomness.

# %%
import torch
from poda_nb import pin

generator = torch.Generator().manual_seed(0)
features = torch.rand(1, 256, 8, 8, generator=generator)
mean, std = torch.randn(2, 256, generator=generator)
flat = pin(features, mean, std.clamp(min=0)).std((2, 3)) < 1e-6
print(f"{flat.float().mean():.0%} of the channels are flat")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: compare relative losses
# :label: init-relative
#
# The paper's scores and ours have different scales. Express each start as a
# share of the `source` start, for both.
# ```
#
# ```{solution-start} init-relative
# :class: dropdown
# ```

# %%
for start in ("identity", "random"):
    shares = [
        report.select(table, mining_start=start, condition="night").mean()
        / report.select(table, mining_start="source", condition="night").mean()
        for table in (report.published("table_12"), ours)
    ]
    print(f"{start:9} published {shares[0]:.0%}, measured {shares[1]:.0%}")

# %% [markdown]
# We keep over half of the score, and the paper a third or less. The direction
# carries over to our smaller setting, and the size does not.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_init -p starts source,identity -p prompt "a dark street"
# ```
