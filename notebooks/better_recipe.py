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
# We can in part. Our recipe, **PØDA-plus**, blends each mined style with the
# image's own style, and mines for a quarter of the steps. It scores higher than
# PØDA at dusk, and loses much less by day. However, a placebo with no prompt
# does about as well at dusk, so we cannot credit that gain to the prompt.
#
# ## Before you start
#
# You will see the recipe and the alternatives that it was chosen from. You will
# then take it apart, to find which of its changes matters. The default grid is
# read from the records, in seconds.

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
# \boldsymbol{\mu} = \boldsymbol{\alpha} \odot \boldsymbol{\mu}_t + (1 - \boldsymbol{\alpha}) \odot \mu(\mathbf{f}_s), \qquad \alpha_c \sim \mathcal{U}(0, 1).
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
# ## The alternatives
#
# We chose the recipe from the candidates below, by their scores on CamVid's
# `dusk-tune` and on `streets`. It is the row "25 steps, rate 4, mixing". Some
# of the candidates were suggested by results on `dusk-test`, so that split is
# [not a wholly fresh test](../book/manual/evidence.md#how-settings-were-chosen)
# of the recipe.

# %% tags=["hide-input"]
search = report.with_gains(report.read_records("recipe_search"))
words = {
    "mining_steps": "{} steps",
    "mining_rate": "rate {}",
    "away_from": "directional",
    "strongest": "random strength to {}",
    "style_mixing": "mixing",
    "unstyled": "{} unstyled",
    "style_offsets": "as offsets",
    "style_patches": "patches",
    "style_jitter": "noise",
    "styles": "{} styles",
    "more_prompts": "for each of 4 paraphrases",
    "warp": "warped",
}
tried = search[search["method"] == "poda"].copy()
tried["label"] = [
    ", ".join(
        text.format(row[name]) for name, text in words.items() if row[name]
    )
    or "PØDA"
    for _, row in tried.iterrows()
]
titles = {
    "dusk-tune": "dusk-tune",
    "sim-night-tune": "streets, night",
    "day-test": "streets, day",
}
tried["place"] = tried["split"].map(titles)
searched = report.intervals_table(
    tried.dropna(subset="place"),
    "label",
    "place",
    "Gain in mIoU over the control. Five seeds on CamVid; only the finalists "
    "ran on streets, with three.",
)
searched

# %% [markdown]
# Most of the other ideas **did not help**. This table explains their labels.
# Five seeds cannot rank candidates that are close, so it compares only means.
#
# | Label | Idea | Source | On the tuning splits |
# |---|---|---|---|
# | directional | Mine along the direction from "driving" to the prompt | CLIP the Gap {cite:p}`vidit2023gap` | Better than aiming at the prompt, but behind mixing, and no help when added to it |
# | random strength | Restyle each image by a random amount, which may overshoot the style | Ours | No gain |
# | as offsets | Add the change that mining made to each image's own style | Ours | Worse |
# | patches | Give each patch of an image its own style | [FAMix](https://github.com/astra-vision/FAMix), [SIDA](https://github.com/766O/SIDA) | No gain |
# | noise | Add noise to the styles | After PØDA's §4.4 | Worse |
# | paraphrases | Share the eight styles among four wordings of the prompt | After PØDA's Table 4 | Worse, but these styles came from only two frames |
# | 32 styles | Mine more styles, each for fewer steps | Ours | About as good at dusk, and worse at night |
# | warped | Use the warp together with PIN | Part II | Worse |
# | unstyled | Leave a share of each batch's images in their own style | Ours | Better by day, and worse at night. It is available as the setting `unstyled` |
#
# ## The experiment
#
# We now score the recipe on splits that did not choose it. With the default
# data, "night" is CamVid's real dusk, and "deep-night" is a simulated dark
# night. The three rows after PØDA-plus each change one thing. Two of them undo
# one of its two changes, and the third leaves a quarter of the images unstyled.

# %%
rows = report.with_conditions(results("better_recipe", **chosen))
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
# This section describes the committed records, whatever parameters you chose.
#
# The table holds the recipe to the criteria by which it was chosen. At dusk it
# should gain twice as much as PØDA does, and score two points above it. By day
# it should stay within half a point of the control. In simulated deep night,
# and for detection in DAWN's real weather, it should be no worse than PØDA. All
# the methods have the same seeds and the same training steps.

# %% tags=["hide-input"]
ours, boxes = (
    report.book_records("better_recipe"),
    report.book_records("better_detection"),
)
frozen = {"style_mixing": "", "mining_steps": "", "unstyled": ""}


def scores(method, condition, **changes):
    return report.select(
        ours, method=method, condition=condition, **frozen | changes
    )


def above(method, condition, **changes):
    return report.paired(
        scores("poda-plus", condition, **changes), scores(method, condition)
    )


def on_dawn(metric):
    sides = {"method": "poda-plus"}, {"method": "poda"}
    return report.contrast(
        boxes, *sides, metric=metric, condition=report.DAWN_WEATHER
    )


plus, poda, control = (
    scores(m, "night") for m in ("poda-plus", "poda", "control")
)
goals = {
    "Dusk: its gain, minus twice PØDA's": (
        report.paired(plus - control, 2 * (poda - control)),
        0,
    ),
    "Dusk: above PØDA": (above("poda", "night"), 2),
    "Day: above the control": (above("control", "source"), -0.5),
    "Simulated deep night: above PØDA": (above("poda", "deep-night"), 0),
    "DAWN, mAP50: above PØDA": (on_dawn("map50"), 0),
}
lines = {
    name: {
        "Goal": f"at least {report.signed(least)}",
        "Measured": str(found),
        "The mean": "meets it" if found.mean >= least else "misses it",
        "The interval": "agrees"
        if not found.low < least < found.high
        else "leaves it open",
    }
    for name, (found, least) in goals.items()
}
report.Table(
    pd.DataFrame.from_dict(lines, orient="index"),
    "PØDA-plus, with paired 95% intervals: five seeds on CamVid, and three on "
    "DAWN.",
)

# %% tags=["remove-cell"]
report.quote(
    plus_gain=above("control", "night"),
    plain_gain=report.paired(poda, control),
    plus_day=above("control", "source"),
    plain_day=report.paired(
        scores("poda", "source"), scores("control", "source")
    ),
    plus_deep=above("poda", "deep-night"),
    plus_dawn=on_dawn("map50"),
    plus_dawn_cars=on_dawn("ap50/car"),
    no_mixing=above("control", "night", style_mixing=False),
    long_mining=above("control", "night", mining_steps=100),
    unstyled_day=above("control", "source", unstyled=0.25),
    unstyled_dusk=above("control", "night", unstyled=0.25),
    unstyled_deep=above("poda", "deep-night", unstyled=0.25),
)

# %% [markdown]
# **At dusk the recipe is ahead of PØDA.** It gains {glue:text}`plus_gain` over
# the control, where PØDA gains {glue:text}`plain_gain` with the same five
# seeds. The means meet both criteria for dusk, but the intervals are too wide
# to prove either margin.
#
# **By day it loses less, but it still loses.** Its score differs from the
# control's by {glue:text}`plus_day`, and PØDA's by {glue:text}`plain_day`. The
# likely reason is that the head never sees a plain daytime frame while it
# adapts.
#
# **In deep night it may be behind PØDA.** The difference is
# {glue:text}`plus_deep`. On average, mixing halves the strength of a style,
# which may suit dusk and be too little for the dark.
#
# **On DAWN we cannot tell the two apart.** The recipe's mAP50 differs from
# PØDA's by {glue:text}`plus_dawn`. On cars alone the difference is
# {glue:text}`plus_dawn_cars`.
#
# **The gain at dusk comes from the mixing.** Without mixing, the gain over the
# control is {glue:text}`no_mixing`. With mixing and PØDA's full 100 steps of
# mining it is {glue:text}`long_mining`, so at dusk the shorter mining only
# saves time.
#
# **Unstyled images reduce the daytime loss further.** With `unstyled=0.25`, the
# daytime score differs from the control's by only {glue:text}`unstyled_day`,
# and the gain at dusk is still {glue:text}`unstyled_dusk`. In deep night, this
# variant differs from PØDA by {glue:text}`unstyled_deep`. It is not the
# default, because the recipe was fixed before it was scored on these splits.
#
# **A placebo does about as well at dusk.** Among
# {doc}`the baselines <baselines>` is one that uses the styles of other daytime
# frames, with no prompt and no mining. It gains
# {glue:text}`baselines.ipynb::source_styles_dusk:` over the same control. So we
# cannot credit this recipe's gain at dusk to its prompt.
#
# ## Limits and summary
#
# The recipe beats PØDA at dusk and by day, so it is the default of
# `poda-nb adapt`. But it was chosen for one prompt, on one drive at dusk, and
# with our slim head.
#
# - The one idea that held up is style mixing, from the paper's own Table 7.
# - None of the variants is best at dusk, in deep night and by day at once.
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

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: the winner's curse
# :label: plus-curse
#
# The best of many noisy candidates usually owes part of its lead to luck.
# Compare the recipe's gain over the control on the split that chose it with its
# gain on the split that did not.
# ```
#
# ```{solution-start} plus-curse
# :class: dropdown
# ```

# %%
on_tuning = searched.frame["Measured, dusk-tune"]
print("dusk-tune:", on_tuning["25 steps, rate 4, mixing"])
print(
    "dusk-test:", report.gain_of(ours, "poda-plus", condition="night", **frozen)
)

# %% [markdown]
# The gain is smaller on `dusk-test`, as we would expect if luck had helped on
# `dusk-tune`. But the intervals overlap, and the two splits show different
# streets, so this does not prove it.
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
