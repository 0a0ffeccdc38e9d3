# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A better recipe
#
# On our data PØDA has two faults. Its gain at dusk is small and uncertain, and
# it costs several points by day. Can we mend both, still without using a target
# image?
#
# **We can in part. Our recipe, PØDA-plus, scores higher than PØDA at dusk,
# loses much less by day, and mines for a quarter of the steps.** However, a
# placebo with no prompt does about as well at dusk, so we cannot credit that
# gain to the prompt.
#
# ## Before you start
#
# You will see the recipe, score it, and take it apart to find which of its
# changes matters. First read {doc}`how a model is adapted <adaptation>`. The
# scores are read from the records, in seconds.

# %% tags=["parameters"]
prompt = "driving at night"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import pandas as pd
import torch
from poda_nb import report, results

report.use_book_style()

# %% [markdown]
# ## The recipe
#
# PØDA-plus makes two changes. First, it mines each style for 25 steps instead
# of 100, at four times the learning rate. Second, during fine-tuning it blends
# the mined style with the image's own, channel by channel:
#
# $$
# \begin{aligned}
# \boldsymbol{\mu} &= \boldsymbol{\alpha} \odot \boldsymbol{\mu}_t +
# (1 - \boldsymbol{\alpha}) \odot \mu(\mathbf{f}_s), \\
# \alpha_c &\sim \mathcal{U}(0, 1).
# \end{aligned}
# $$ (plus-mixing)
#
# Here $\boldsymbol{\mu}_t$ holds the mined style's mean for each channel, and
# $\mu(\mathbf{f}_s)$ holds the channel means of the source image's features
# $\mathbf{f}_s$. Each channel $c$ draws its own weight $\alpha_c$, uniformly
# between zero and one, and $\odot$ multiplies channel by channel. The standard
# deviations $\boldsymbol{\sigma}$ are blended in the same way, and PIN then
# gives the features the blended style.
#
# This blend is the **style mixing** of {cite:t}`fahes2023poda`, who use it only
# in their Table 7.
#
# ## The experiment
#
# We score the recipe on CamVid's real dusk, in a simulated deep night and by
# day. All the methods have the same seeds and the same training steps. Three
# variants follow the recipe. The first two each undo one of its changes, and
# the third leaves a quarter of the training images in their own style.

# %%
rows = results("better_recipe", **chosen)
wording = {
    "style_mixing": lambda _: "without mixing",
    "mining_steps": lambda _: "with PØDA's mining",
    "unstyled": lambda _: "with unstyled images",
}
comparison = report.Comparison(rows, wording=wording)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# The rest of the chapter describes the book's own records, whatever parameters
# you chose. Each difference is in points of mIoU, with its 95% interval.

# %% tags=["remove-cell"]
ours = report.book_records("better_recipe")
usual = {"style_mixing": "", "mining_steps": "", "unstyled": ""}
plus = {"method": "poda-plus", **usual}
poda, control = {"method": "poda"}, {"method": "control"}
report.quote(
    plus_gain=report.contrast(ours, plus, control, condition="night"),
    plain_gain=report.contrast(ours, poda, control, condition="night"),
    plus_lead=report.contrast(ours, plus, poda, condition="night"),
    plus_day=report.contrast(ours, plus, control, condition="source"),
    plain_day=report.contrast(ours, poda, control, condition="source"),
    plus_deep=report.contrast(ours, plus, poda, condition="deep-night"),
    plus_dawn=report.contrast(
        report.book_records("better_detection"),
        {"method": "poda-plus"},
        poda,
        metric="map50",
        condition=report.DAWN_WEATHER,
    ),
)

# %% [markdown]
# **At dusk the recipe is ahead of PØDA**, by {glue:text}`plus_lead`. It gains
# {glue:text}`plus_gain` over the control, where PØDA gains
# {glue:text}`plain_gain`. That figure for PØDA comes from only five seeds, so
# it differs from {doc}`the one with twenty <shifts>`.
#
# **By day it loses less, but it still loses.** Its score differs from the
# control's by {glue:text}`plus_day`, and PØDA's by {glue:text}`plain_day`.
#
# **Elsewhere we cannot tell the two apart.** In deep night the recipe's score
# differs from PØDA's by {glue:text}`plus_deep`. We also tried both on a
# {doc}`detector <detection>`, in the real weather of the DAWN data set. There
# the detection score, mAP50, differs by {glue:text}`plus_dawn`.
#
# **A placebo does about as well at dusk.** Among
# {doc}`the baselines <baselines>` is one that uses the styles of other daytime
# frames, with no prompt and no mining. It gains
# {glue:text}`baselines.ipynb::source_styles_dusk:` over the same control.
#
# ## What each part adds
#
# Each row compares two models that differ in only that part.

# %% tags=["hide-input"]
parts = {
    "style mixing": (plus, plus | {"style_mixing": False}),
    "shorter mining": (plus, plus | {"mining_steps": 100}),
    "unstyled images": (plus | {"unstyled": 0.25}, plus),
}
titles = {"night": "dusk", "deep-night": "deep night", "source": "day"}
added = {
    f"Measured, {title}": {
        part: str(report.contrast(ours, *models, condition=condition))
        for part, models in parts.items()
    }
    for condition, title in titles.items()
}
report.Table(
    pd.DataFrame(added),
    "mIoU with the part minus mIoU without it. Paired 95% intervals.",
)

# %% [markdown]
# **Style mixing does the work**, both at dusk and by day. It costs a little in
# deep night. On average it halves the strength of a style, which may suit dusk
# and be too little for the dark.
#
# **Shorter mining mainly saves time.** At dusk and by day it changes nothing
# that we can measure, and in deep night it helps a little.
#
# **Unstyled images win back most of the remaining daytime loss**, probably
# because the head then goes on seeing plain daytime frames. They may cost a
# little in the dark. They are an option, and not part of the recipe.
#
# ## Limits and summary
#
# The recipe was chosen for one prompt, on one drive at dusk, and with our slim
# head. Scores on the test frames suggested some of its ideas, so those frames
# are not a wholly fresh test.
# [The manual](../book/manual/evidence.md#how-settings-were-chosen) says more.
#
# - PØDA-plus beats PØDA at dusk and by day, so it is the default of
#   `poda-nb adapt`.
# - It owes that lead to style mixing, from the paper's own Table 7.
# - For a very dark target, try `--method poda`. Where the day matters most, try
#   `--set unstyled=0.25`.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: how far does mixing go?
# :label: plus-spread
#
# In {eq}`plus-mixing`, each of the 256 channels draws its own weight. Does a
# batch then hold some images that are nearly unstyled, and some that are fully
# styled?
# ```
#
# ```{solution-start} plus-spread
# :class: dropdown
# ```
#
# No. The mean weight over the channels hardly varies, so every image lies about
# half way between its own style and the mined one. The model therefore never
# sees a plain daytime frame, unless `unstyled` gives it some.

# %%
weights = torch.rand(
    10_000, 256, generator=torch.Generator().manual_seed(0)
).mean(1)
print(f"from {weights.min():.2f} to {weights.max():.2f} in 10,000 images")

assert weights.min() > 0.4 and weights.max() < 0.6

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: seed by seed
# :label: plus-seeds
#
# You will usually train one model, and not five. For how many of the seeds does
# the recipe beat PØDA at dusk, in deep night and by day?
# ```
#
# ```{solution-start} plus-seeds
# :class: dropdown
# ```

# %%
plain = report.book_records("better_recipe").query(
    "style_mixing == '' and mining_steps == '' and unstyled == ''"
)
wins = {}
for condition, title in titles.items():
    mine, theirs = (
        report.select(plain, method=method, condition=condition)
        for method in ("poda-plus", "poda")
    )
    wins[title] = mine > theirs
    print(f"{title:11} {wins[title].sum()} of {len(mine)}")

assert wins["dusk"].all() and wins["day"].all()
assert 0 < wins["deep night"].mean() < 1

# %% [markdown]
# The recipe wins with every seed at dusk and by day. In deep night the winner
# depends on the seed, so a single run could have told you either story.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run better_recipe -p recompute true
# poda-nb sweep better_detection
# ```
