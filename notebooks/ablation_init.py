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
# The loss that we {doc}`mine styles with <style_mining>` asks only that CLIP
# find the frame close to the prompt. Nothing in it says that the scene must
# stay recognisable. The paper argues that the initialisation does that job,
# because mining starts from the frame's own style. Its Table 12 shows two other
# starts failing badly.
#
# <!-- verdicts: start_identity reproduced; start_random reproduced -->
# **We find the same.** With either of the other starts, the adapted model is
# far worse than the control, both at dusk and by day.
#
# ## Before you start
#
# You will compare three starting points, and see that a starting point can act
# as a **regulariser**, something that keeps an optimisation away from useless
# answers. The default grid is read from the records, in seconds.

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
# Mining begins with a mean $\boldsymbol{\mu}^0$ and a standard deviation
# $\boldsymbol{\sigma}^0$ for each channel. In the table, $\mathbf{f}_s$ is the
# source frame's layer 1 features, and $\mu(\mathbf{f}_s)$ and
# $\sigma(\mathbf{f}_s)$ are their own statistics.
# $\mathcal{N}(\mathbf{0}, \mathbf{I})$ is the standard normal distribution,
# from which each channel gets a separate draw.
#
# | Start | $\boldsymbol{\mu}^0$ | $\boldsymbol{\sigma}^0$ |
# |---|---|---|
# | `source` | $\mu(\mathbf{f}_s)$ | $\sigma(\mathbf{f}_s)$ |
# | `identity` | $\mathbf{0}$ | $\mathbf{1}$ |
# | `random` | drawn from $\mathcal{N}(\mathbf{0}, \mathbf{I})$ | drawn from $\mathcal{N}(\mathbf{0}, \mathbf{I})$ |
#
# Mining takes a limited number of small steps, so a style ends near where it
# began. The last two starts are nothing like the statistics of any photograph.
#
# ## The experiment
#
# The default grid tries each of the three starts with five seeds, and scores
# the models on CamVid's dusk, which the table lists under `night`. All five
# seeds share one set of mined styles.
# {doc}`The chapter on adapting <adaptation>` has ten seeds with styles of their
# own, so its gain differs from that of the `source` start here.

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
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_init")
report.quote_claims("ablation_init")

# %% [markdown]
# <!-- verdicts: start_identity reproduced; start_random reproduced -->
# **The frame's own style is by far the best start.** It beats the identity
# start by {glue:text}`start_identity` points, where the paper has
# *{glue:text}`start_identity_published`*. It beats the random start by
# {glue:text}`start_random`, where the paper has
# *{glue:text}`start_random_published`*.
#
# Both bad starts end far below the control in every seed, and we cannot tell
# them apart. They ruin the daytime score as well, because the head has been
# fine-tuned on features that no photograph produces.
#
# ## Limits and summary
#
# The bad starts had the same steps and learning rate as the good one. More
# steps would lower their loss, but nothing in that loss leads back to real
# statistics.
#
# - The loss alone does not define a useful style.
# - The method relies on starting at a real style and staying near it.
# - A few seeds are enough to show a large effect. Small effects need many.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: negative deviations
# :label: init-negative
#
# The random start draws $\boldsymbol{\sigma}^0$ from a normal distribution, and
# mining sets the negative values to zero. What happens to the content of those
# channels?
# ```
#
# ```{solution-start} init-negative
# :class: dropdown
# ```
#
# They become constant, so their content is erased before the first step. About
# half of the draws are negative. The share printed below is higher, because the
# ReLU after PIN also flattens any channel whose mean is far below zero. So this
# start destroys content as well as being random.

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
# The paper's scores and ours have different scales. For both, express each
# start's score as a share of the `source` start's score.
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
# With a bad start we keep over half of the score, and the paper keeps about a
# third or less. The direction of the effect carries over to our smaller
# setting, but its relative size does not.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_init -p starts source,identity -p prompt "a dark street"
# ```
