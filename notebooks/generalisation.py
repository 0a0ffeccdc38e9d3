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
# {doc}`The chapter on prompts <ablation_prompts>` asked whether any restyling
# would help, whatever the words. The paper's Table 7 tests this directly. It
# adds random noise to the styles while the source model trains, which needs no
# knowledge of the target. It then applies PØDA to that model, and finally adds
# style mixing.
#
# <!-- verdicts: noise_night open; after_noise_night absent here -->
# **Our clearest result is that style mixing removes most of PØDA's cost by
# day.** We cannot tell whether the noise helps, and after the noise PØDA brings
# no clear gain.
#
# ## Before you start
#
# You will separate **generalisation**, which prepares a model for any shift,
# from **adaptation**, which prepares it for one. First read
# {doc}`how PIN restyles features <pin>`. The default grid is read from the
# records, in seconds.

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
# **Style noise** acts during source training. Let $\mathbf{v}$ hold either the
# means or the standard deviations of the $C$ channels of layer 1. For a
# signal-to-noise ratio of $r$ decibels (dB), we replace it with the noisy
# vector
#
# $$
# \tilde{\mathbf{v}} = \mathbf{v} + 10^{-r/20}\,
# \frac{\lVert\mathbf{v}\rVert}{\sqrt{C}}\;\boldsymbol{\epsilon},
# \qquad \boldsymbol{\epsilon} \sim \mathcal{N}(\mathbf{0}, \mathbf{I}).
# $$ (eq-style-noise)
#
# Here $\boldsymbol{\epsilon}$ holds one standard normal draw for each channel.
# $\lVert\mathbf{v}\rVert$ is the vector's length, so
# $\lVert\mathbf{v}\rVert / \sqrt{C}$ is the typical size of one entry. The
# paper states only the ratio, and this formula is our reading of it. We draw
# new noise for each crop.
#
# **Style mixing** acts during fine-tuning. It blends the mined means
# $\boldsymbol{\mu}_t$ with the frame's own means $\boldsymbol{\mu}_s$. The
# vector $\boldsymbol{\alpha}$ holds one weight for each channel, drawn
# uniformly between zero and one:
#
# $$
# \boldsymbol{\mu}_{\text{mix}} = \boldsymbol{\alpha}\,\boldsymbol{\mu}_t +
# (1 - \boldsymbol{\alpha})\,\boldsymbol{\mu}_s .
# $$ (eq-style-mixing)
#
# The standard deviations are blended in the same way. On average, a frame's
# style then moves only half of the way to the mined one.
#
# ## The experiment
#
# The default grid has two source models, a plain one and one trained with noise
# at 20 dB. Each is fine-tuned as a control, with PØDA, and with PØDA and
# mixing. The paper tries mixing only after noise. We use three seeds and four
# conditions. Our `night` is real dusk, `snow` and `rain` are simulated, and
# `game` is the simulated `streets`.
#
# At dusk each seed has its own styles, and in the other conditions the seeds
# share them. Plain PØDA at dusk repeats the first three of the ten seeds in
# {doc}`the chapter on adapting <adaptation>`, so its mean gain differs from the
# one there.

# %%
rows = results("generalisation", **chosen)
wording = {
    "style_noise_db": lambda db: "" if db == "none" else f"{db} dB noise",
    "style_mixing": lambda yes: "mixing" if yes == "true" else "",
}
comparison = report.Comparison(rows, report.published("table_07"), wording)
comparison.plot()

# %% [markdown]
# The lower four rows of each panel start from the noisy source model, which the
# paper calls "Source-only-G".

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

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
# **We cannot tell whether noise helps the source model.** At dusk it changes
# the score by {glue:text}`noise_night` points. With three seeds, the intervals
# in the other conditions hold zero too.
#
# <!-- verdicts: after_noise_night absent here -->
# **After noise, PØDA has no clear gain over its control in any condition.** At
# dusk it changes the score by {glue:text}`after_noise_night`, so the paper's
# gain is absent here. In simulated snow it does a little harm, changing the
# score by {glue:text}`after_noise_snow`. This control is hard to beat, perhaps
# because it follows the noisy training with steps on clean features.
#
# **Mixing removes most of the cost by day**, which the paper does not report.
# Without noise, and averaged over the four prompts, plain PØDA changes the
# daytime score by {glue:text}`plain_day`. With mixing, the change is only
# {glue:text}`mixed_day`.
#
# Mixing also raises the mean at dusk, in snow and in rain, but those rises
# could be chance. At dusk, the gain over the control goes from
# {glue:text}`plain_dusk` to {glue:text}`mixed_dusk`. Like
# {doc}`the experiment on mining steps <ablation_steps>`, this suggests that the
# unmixed styles are too strong for our head.
#
# ## Limits and summary
#
# Our source model trains on cached features, so it sees each frame with only
# one draw of noise. The paper's model gets new noise at every one of its many
# steps.
#
# - Noise needs no prompt, so it is the baseline that adaptation should beat.
# - Mixing takes no extra time, and removes most of PØDA's cost by day.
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
# We recover 20 dB, apart from a small error due to the random draw. At that
# ratio the noise has a tenth of the vector's length, and so a hundredth of its
# power.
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
# It does not. Without noise, mixing raises the mean everywhere but on
# `streets`, although only the daytime interval leaves out zero.
# {doc}`Our own recipe <better_recipe>` builds on this.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run generalisation -p noise_db 10,20 -p conditions night
# ```
