# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Noise and mixing
#
# {doc}`ablation_prompts` asked whether any restyling would help. The paper's
# Table 7 asks it directly, by shaking the source model's styles with noise that
# knows of no target. It then adds PØDA on top, and finally style mixing.
#
# ## Before you start
#
# You will separate **generalisation**, which prepares for any shift, from
# **adaptation**, which prepares for one. Read {doc}`pin` first. The default
# grid is read from the records, in seconds.

# %% tags=["parameters"]
noise_db = [20]  # signal-to-noise ratios; lower is noisier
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
# **Style noise** acts during source training. For each vector of layer 1
# statistics $\mathbf{v}$, with $C$ channels, and a ratio of $r$ decibels,
#
# $$
# \tilde{\mathbf{v}} = \mathbf{v} + 10^{-r/20}\,
# \frac{\lVert\mathbf{v}\rVert}{\sqrt{C}}\;\boldsymbol{\epsilon},
# \qquad \boldsymbol{\epsilon} \sim \mathcal{N}(\mathbf{0}, \mathbf{I}).
# $$ (eq-style-noise)
#
# The paper states only the ratio. This reading of it is ours, and we draw new
# noise for each crop.
#
# **Style mixing** acts during fine-tuning. It blends the mined style
# $\boldsymbol{\mu}_t$ with the frame's own $\boldsymbol{\mu}_s$, with a uniform
# random weight for each channel, and likewise for $\boldsymbol{\sigma}$:
#
# $$
# \boldsymbol{\mu}_{\text{mix}} = \boldsymbol{\alpha}\,\boldsymbol{\mu}_t +
# (1 - \boldsymbol{\alpha})\,\boldsymbol{\mu}_s .
# $$ (eq-style-mixing)
#
# On average, that halves the restyling.
#
# ## The experiment
#
# The paper tries mixing only after noise. We try both with and without the
# other. Outside `night`, the seeds share their mined styles.

# %%
rows = results("generalisation", **chosen)
wording = {
    "style_noise_db": lambda db: "" if db == "none" else f"{db} dB noise",
    "style_mixing": lambda yes: "mixing" if yes == "true" else "",
}
comparison = report.Comparison(rows, report.published("table_07"), wording)
comparison.plot()

# %% [markdown]
# The lower four rows of each panel
# start from the noisy source model, which the paper calls "Source-only-G".

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("generalisation")
report.quote_claims("generalisation")

# %% tags=["remove-cell"]
for mixing in (False, True):
    where = {"style_noise_db": None, "style_mixing": mixing}
    name = "mixed" if mixing else "plain"
    report.quote(
        **{
            f"{name}_dusk": report.gain_of(ours, condition="night", **where),
            f"{name}_day": report.gain_of(ours, condition="source", **where),
        }
    )

# %% [markdown]
# <!-- verdicts: noise_night open -->
# **What stays open.** Three seeds cannot show whether noise helps the source
# model: at dusk the difference is {glue:text}`noise_night`, and the other
# intervals hold zero too.
#
# <!-- verdicts: after_noise_night absent here -->
# **What is absent here.** After noise, PØDA has no clear gain over its control
# in any condition. At dusk it is {glue:text}`after_noise_night`, and in
# simulated snow {glue:text}`after_noise_snow`. The control is a strong one
# here, since it follows the noisy training with steps on clean features.
#
# **What points the paper's way.** Mixing raises the mean at dusk, in snow and
# in rain, though each of those intervals holds zero. Its clearest effect is one
# that the paper does not report. Without noise, it shrinks the change by day,
# averaged over the four prompts, from {glue:text}`plain_day` to
# {glue:text}`mixed_day`. The gain at dusk goes from {glue:text}`plain_dusk` to
# {glue:text}`mixed_dusk`. That fits {doc}`ablation_steps`: at full strength,
# the styles are too strong for this head.
#
# ## Limits and summary
#
# Our source model sees each frame with one draw of noise, from the cache. The
# paper's draws new noise at every one of its many steps.
#
# - Noise needs no prompt, so it is the baseline that adaptation should beat.
# - Mixing is free, and removes most of PØDA's cost by day.
# - Effects of a point or two need many more than three seeds.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: check the ratio
# :label: noise-ratio
#
# Apply Equation {eq}`eq-style-noise` to a vector, and recover the ratio in
# decibels from the result.
# ```
#
# ```{solution-start} noise-ratio
# :class: dropdown
# ```

# %%
import torch

generator = torch.Generator().manual_seed(0)
v = torch.rand(10_000, generator=generator)
noise = (
    10 ** (-20 / 20)
    * v.norm()
    / len(v) ** 0.5
    * torch.randn(len(v), generator=generator)
)
print(f"{10 * (v.square().sum() / noise.square().sum()).log10():.1f} dB")

# %% [markdown]
# The ratio comes back, up to the luck of the draw. At 20 dB the noise has a
# tenth of the vector's length, and so a hundredth of its power.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: mixing without noise
# :label: noise-mixing-alone
#
# Does mixing need the noisy source model? Compute what it adds to plain PØDA.
# ```
#
# ```{solution-start} noise-mixing-alone
# :class: dropdown
# ```

# %%
for condition in ("night", "snow", "rain", "game", "source"):
    mixed, plain = (
        report.select(
            ours, style_noise_db=None, style_mixing=m, condition=condition
        )
        for m in (True, False)
    )
    print(f"{condition:7}", report.paired(mixed, plain))

# %% [markdown]
# It does not. Alone, mixing raises the mean everywhere but on `streets`, and
# clearly so by day. {doc}`better_recipe` builds on this.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run generalisation -p noise_db 10,20 -p conditions night
# ```
