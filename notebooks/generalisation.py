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
# **Our clearest result is that style mixing wins back most of the daytime
# score that PØDA loses.** We cannot tell whether the noise helps, and after
# the noise PØDA brings no clear gain.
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

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import channel_statistics, report, results
from torchvision.transforms.v2.functional import resize

report.use_book_style()
demo = poda_nb.Run(profile, device=device, precision="float32")
frames = [demo.test_frames(split)[0] for split in ("day-test", "sim-night")]
day_and_night = resize(torch.stack([frame.image for frame in frames]), 128)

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
# \frac{\lVert\mathbf{v}\rVert}{\sqrt{C}}\;\boldsymbol{\epsilon}.
# $$ (eq-style-noise)
#
# Here $\boldsymbol{\epsilon}$ holds one draw from the standard normal
# distribution for each channel. $\lVert\mathbf{v}\rVert$ is the vector's
# length, so $\lVert\mathbf{v}\rVert / \sqrt{C}$ is the typical size of one
# entry. The paper states only the ratio, and this formula is our reading of
# it. We draw new noise for each crop.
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
# The products are taken channel by channel. The standard deviations are blended
# with the same weights, and PIN then applies the mixed style. On average, a
# frame's style moves only half of the way to the mined one.
#
# ## Build it
#
# Each equation takes two lines. We try them on the channel means of a simulated
# daytime frame. To save mining, the means of the same street at night stand in
# for the mined ones.

# %%
generator = torch.Generator().manual_seed(0)


def with_noise(v, decibels):
    size = 10 ** (-decibels / 20) * v.norm() / len(v) ** 0.5
    return v + size * torch.randn(len(v), generator=generator)


def mix(own, mined):
    alpha = torch.rand(len(own), generator=generator)
    return alpha * mined + (1 - alpha) * own


own, target = channel_statistics(demo.clip.features(day_and_night))[0].cpu()
changed = {
    f"noise at {noise_db[0]:g} dB": with_noise(own, noise_db[0]),
    "target's style": target,
    "mixed style": mix(own, target),
}

# %% tags=["hide-input"]
changes = pd.DataFrame({name: new - own for name, new in changed.items()})
changes = changes.sort_values("target's style").reset_index(names="channel")
_, panels = plt.subplots(1, 2, figsize=(7.5, 3), sharey=True)
for axes, name in zip(panels, (next(iter(changed)), "mixed style")):
    axes.plot(
        changes["target's style"], color="dimgrey", label="target's style"
    )
    axes.plot(changes[name], ".", color=report.COLOURS["poda"], ms=4)
    axes.set(title=name, xlabel="channels, in order of the target's change")
panels[0].set_ylabel("change in the channel's mean")
panels[0].legend()
report.show(
    "How noise and mixing change a daytime frame's channel means. Each dot is "
    "a channel, and the line is the change that the target's style would make.",
    "Two dot plots over the channels. The noise is an even band around zero, "
    "and the mixed style lies between zero and the target's line.",
    changes,
    "generalisation_styles",
)

# %% [markdown]
# The noise knows nothing of the target, so its dots form an even band that
# ignores the line. At the default ratio it is no small change, since it moves
# many channels further than this night does. Every mixed dot lies between zero
# and the line. Mixing always moves a channel towards the target, but only part
# of the way.
#
# ## The experiment
#
# The default grid has two source models, a plain one and one trained with noise
# at 20 dB. Each is fine-tuned as a control, with PØDA, and with PØDA and
# mixing. The paper tries mixing only after noise. We use three seeds and four
# conditions. The condition `night` is CamVid's real dusk, `snow` and `rain` are
# simulated, and `game` is the simulated `streets`.

# %%
rows = results("generalisation", **chosen)
grid = rows[["method", "style_noise_db", "style_mixing"]].drop_duplicates()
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
#     style_noise_db=[None, 20], style_mixing=[False, True],
# )
# ```
#
# At dusk each seed has its own styles, and in the other conditions the seeds
# share them. The row with neither noise nor mixing is PØDA's default with only
# three seeds, so its gain at dusk differs from the one in
# {doc}`the chapter on adapting <adaptation>`. For our best estimate of PØDA's
# gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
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
# This section describes the book's own records, whatever parameters you
# chose. Scores on simulated frames get no verdict, because we judge the
# paper's claims only on real data.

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
# Apply Equation {eq}`eq-style-noise` at 20 dB to a long vector, and recover the
# ratio from the result. A ratio in decibels is ten times the base-10 logarithm
# of a ratio of powers, and a vector's power is the sum of its squares.
# ```
#
# ```{solution-start} noise-ratio
# :class: dropdown
# ```

# %%
v = torch.rand(10_000, generator=generator)
noise = with_noise(v, 20) - v
recovered = 10 * (v.square().sum() / noise.square().sum()).log10()
print(f"{recovered:.1f} dB")
assert abs(recovered - 20) < 0.5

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
    added = report.paired(mixed, plain)
    print(f"{condition:7}", added)
    assert (added.mean > 0) == (condition != "game")
    assert (added.low < 0 < added.high) == (condition != "source")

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
