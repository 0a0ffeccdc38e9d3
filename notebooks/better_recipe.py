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
# Part I left PØDA with two faults on our data. Its gain at dusk is small and
# unsure, and it costs several points by day. If we understand the method, we
# should be able to mend that, still without a single target image. We set five
# goals before we began, each against PØDA with the same seeds and training
# steps.
#
# 1. Twice its gain over the control on `dusk-test`, and two points above it.
# 2. Within half a point of the control by day.
# 3. No worse in simulated deep night.
# 4. No worse for detection in DAWN's real weather.
# 5. A quarter of its mining steps.
#
# ## Before you start
#
# You will follow a search, see what survived it, and check each goal with a
# paired interval. The default grid is read from the records, in seconds.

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
# ## The search
#
# We chose on CamVid's `dusk-tune` and on `streets`, and on nothing else. But we
# were not blind. Part I had already scored shorter mining, more styles and
# style mixing on `dusk-test`, and the directional target came from a prototype
# that was scored on all the dusk frames. Those results suggested candidates.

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
# Most of the ideas **did not help** here.
#
# | Idea | Source | On the tuning splits |
# |---|---|---|
# | Aim along the direction from "driving" to the prompt | CLIP the Gap {cite:p}`vidit2023gap` | Better than the same steps aimed at the prompt, but behind mixing, and no better with it |
# | A random strength for each image, also beyond its style | Ours | No gain |
# | Add what mining changed to each image's own style | Ours | Worse |
# | A style for each patch | [FAMix](https://github.com/astra-vision/FAMix), [SIDA](https://github.com/766O/SIDA) | No gain |
# | Noise on the styles | After PØDA's §4.4 | Worse |
# | Paraphrases, sharing the eight styles | After PØDA's Table 4 | Worse; they were also mined from only two frames |
# | More styles, each mined for fewer steps | Ours | As good at dusk, and worse at night |
# | Warping together with PIN | Part II | Worse |
# | Unstyled images in each batch | Ours | Better by day, and worse at night. Kept as the setting `unstyled` |
#
# Five seeds cannot rank close candidates, so "no gain" means that we saw none.
# The first five ideas are no longer in the package. They are in its history, at
# the commits that `results/measured/recipe_search.csv` names.
#
# ## The recipe
#
# What survived is modest. **PØDA-plus** mines for 25 steps at four times the
# rate. It then blends each mined style with the image's own, channel by
# channel:
#
# $$
# \boldsymbol{\mu} = \boldsymbol{\alpha} \odot \boldsymbol{\mu}_t + (1 - \boldsymbol{\alpha}) \odot \mu(\mathbf{f}_s), \qquad \alpha_c \sim \mathcal{U}(0, 1),
# $$ (plus-mixing)
#
# and likewise for $\boldsymbol{\sigma}$. That blend is PØDA's own style mixing
# {cite:p}`fahes2023poda`, which the paper uses only in its Table 7. No
# candidate met every goal on the tuning splits. We froze the one that met the
# most, and then scored the reporting splits once.
#
# ## The experiment
#
# The rows after PØDA-plus take one of its two parts away, or add unstyled
# images.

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
# ## Which goals were met
#
# This section describes the committed records, whatever parameters you chose.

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
# **Met, in the mean: dusk.** The recipe gains {glue:text}`plus_gain` over the
# control, where PØDA gains {glue:text}`plain_gain` with these seeds. The
# intervals do not prove either margin.
#
# **Missed: the day.** It still costs {glue:text}`plus_day`, down from PØDA's
# {glue:text}`plain_day`. The head never sees a plain daytime frame while it
# adapts.
#
# **Missed, in the mean: deep night**, at {glue:text}`plus_deep` from PØDA.
# Mixing halves the strength of a style, which suits dusk and is too little for
# the dark.
#
# **Met, in the mean: DAWN**, at {glue:text}`plus_dawn` from PØDA. On cars alone
# it is behind, at {glue:text}`plus_dawn_cars`.
#
# **Met: a quarter of the mining steps**, by construction.
#
# **Mixing does the work.** Without it the gain at dusk is
# {glue:text}`no_mixing`. With PØDA's full mining it is
# {glue:text}`long_mining`, so the short mining only saves time. With
# `unstyled=0.25` the daytime cost falls to {glue:text}`unstyled_day` and dusk
# keeps {glue:text}`unstyled_dusk`, while deep night is
# {glue:text}`unstyled_deep` from PØDA. We did not switch to it after seeing
# these scores.
#
# **A placebo does about as well at dusk.** With no prompt and no mining, other
# daytime frames' styles gain {glue:text}`baselines.ipynb::source_styles_dusk:`
# over the same control in {doc}`baselines`. So we cannot credit this recipe's
# gain at dusk to its prompt.
#
# ## Limits and summary
#
# The recipe beats PØDA at dusk and by day, so it is the default of
# `poda-nb adapt`. It was chosen for one prompt, on one drive at dusk, with our
# slim head.
#
# - Of many ideas, one from the paper's own Table 7 held up.
# - No one strength is best for dusk, deep night and day at once.
# - For a very dark target, try `--method poda`. Where the day matters most, try
#   `--set unstyled=0.25`.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: how far does mixing go?
# :label: plus-spread
#
# Each of 256 channels draws its own weight. Does a batch then hold some images
# that are nearly unstyled, and some that are fully styled?
# ```
#
# ```{solution-start} plus-spread
# :class: dropdown
# ```
#
# No. The mean weight over the channels hardly varies, so every image lies about
# half way. That is why the model still never sees a plain daytime frame, and
# why `unstyled` can buy something back.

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
# The best of many noisy candidates is flattered by luck. Compare the recipe's
# gain over the control on the split that chose it with its gain on the split
# that did not.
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
# The two splits also show different streets, so luck is not the only
# difference.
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
