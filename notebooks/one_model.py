# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Several prompts, one model
#
# PØDA makes one model for each prompt, which we call a **specialist**. A car
# would then have to know the weather before it could choose a model.
# [ULDA](https://github.com/Yangsenqiao/ULDA) (Yang and others, 2024) trains one
# head for all its prompts instead. Can we do the same with the parts that we
# have, and what does it cost?
#
# **One model for four prompts does as well as the four specialists.** But the
# specialists gain little themselves, so this is an easy test to pass.
#
# ## Before you start
#
# You will compare one model for four prompts with four specialists. Each is
# scored in the weather that it was meant for, and in the other conditions too.
# The scores are read from the records, in seconds.

# %% tags=["parameters"]
conditions = "all"  # or some of: night, fog, rain, snow
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
from poda_nb import Run, prompt_for, report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# We put the styles of all the prompts into one pool, and each training image
# draws a style from it. The model takes as many steps as one specialist does,
# and is not told the weather at test time. We borrow only this aim from ULDA,
# which also aligns regions and pixels with text, and corrects the restyled
# features. Our models are trained with {doc}`PØDA-plus <better_recipe>`. The
# setting `more_prompts` adds prompts to the pool, as this example in the tiny
# `smoke` profile shows.

# %%
pooled = Run(
    "smoke",
    method="poda-plus",
    prompt="driving at night",
    more_prompts=["driving in fog"],
    device=device,
)
single = pooled.but(more_prompts=[])
print(f"styles for one prompt: {len(single.styles())}")
print(f"styles for both:       {len(pooled.styles())}")

# %% [markdown]
# ## The experiment
#
# Every model is scored in every condition, and on the daytime frames of the
# source domain. The dusk is real, and the fog, rain and snow are simulated. All
# seeds share the same mined styles.

# %%
rows = report.with_conditions(results("one_model", **chosen))
gains = report.with_gains(rows).query("method == 'poda-plus'")

# %% tags=["hide-input"]
gains["model"] = gains["prompt"].where(
    gains["more_prompts"] == "", "all the prompts"
)
gains["frames"] = gains["condition"].mask(gains["split"] == "dusk-test", "dusk")
means = gains.pivot_table("gain", "model", "frames", sort=False)
_, axes = plt.subplots(figsize=(7, 2.8))
report.gain_map(means, axes, "gain in mIoU (points)")
axes.set(xlabel="scored on", ylabel="adapted to")
report.show(
    "The measured gain over the control, as a mean over the seeds, for each "
    "model in each condition.",
    "Heat map with a row for each model and a column for each condition, and "
    "the gain written in each cell.",
    report.plotted(gains),
    "one_model",
)

# %% tags=["hide-input", "result"]
report.intervals_table(
    gains, "model", "frames", "Gain in mIoU over the control."
)

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %% tags=["remove-cell"]
ours = report.book_records("one_model")
pool = ours[ours["more_prompts"] != ""]
names = ["night", "fog", "rain", "snow"]
together = report.select(pool, condition=names)
specialists = sum(
    report.select(
        ours, prompt=prompt_for(name), more_prompts="", condition=name
    )
    for name in names
) / len(names)
report.quote(
    one_against_four=report.paired(together, specialists),
    one_against_control=report.paired(
        together, report.select(ours, method="control", condition=names)
    ),
    fog_specialist=report.gain_of(
        ours, "poda-plus", prompt=prompt_for("fog"), condition="fog"
    ),
)

# %% [markdown]
# **One model is as good as four.** We compare it with the right specialist in
# each condition, and average over the four conditions. Its score differs from
# the specialists' by {glue:text}`one_against_four` points of mIoU, and from the
# control's by {glue:text}`one_against_control`.
#
# **The specialists have little advantage in their own weather.** At dusk, the
# rain and snow prompts do nearly as well as the night prompt. In simulated fog,
# even the fog prompt shows no gain: it changes the score by
# {glue:text}`fog_specialist`. So pooling the styles had little to lose.
#
# ## Limits and summary
#
# Three of the four conditions are simulated, and
# {doc}`the chapter on detection <detection>` shows that real fog can give quite
# a different result. Here a prompt seems to help more by supplying varied
# styles than by describing the target.
#
# - Pooling styles needs no new code and no more steps, and the model does not
#   have to be told the weather.
# - It cost nothing that we could measure.
# - Before you credit a gain to a prompt's meaning, score its model in other
#   conditions too.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: the wrong specialist
# :label: one-wrong
#
# A car picks its specialist at random, since it cannot tell the weather. How
# does that compare with the one model?
# ```
#
# ```{solution-start} one-wrong
# :class: dropdown
# ```

# %%
ours = report.book_records("one_model").query(
    "method == 'poda-plus' and condition != 'source'"
)
one = report.select(ours.query("more_prompts != ''"))
each = ours.query("more_prompts == '' and metric == 'miou'")
not_fog = each.query("prompt != 'driving in fog'")
lead = report.paired(one, report.select(each))
lead_without_fog = report.paired(one, report.select(not_fog))
print(f"over any specialist {lead}, over any but fog's {lead_without_fog}")

assert lead.low > 0 and lead_without_fog.mean < lead.mean / 2
worst = each.pivot_table("value", "prompt", "condition").idxmin()
assert set(worst) == {"driving in fog"}

# %% [markdown]
# The one model is ahead. Most of its lead comes from the times when the car
# picks the fog specialist, which is the worst model in every condition.
#
# ```{solution-end}
# ```
#
# ```{exercise} Vary: more prompts, same steps
# :label: one-share
#
# With eight prompts in place of four, how many restyled frames does each get in
# the `laptop` profile? Which setting would give it more?
# ```
#
# ```{solution-start} one-share
# :class: dropdown
# ```
#
# That profile computes one restyled copy of each frame in advance, so the
# frames are shared out among the prompts. Twice as many prompts get half as
# many frames each. The setting `copies` makes more restyled copies of each
# frame.

# %%
settings = Run("laptop").settings
restyled = settings.frames.count * settings.views.copies
for prompts in (4, 8):
    print(f"{prompts} prompts: {restyled // prompts} frames each")

assert settings.views.copies == 1

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run one_model -p conditions night,fire,sandstorm
# poda-nb adapt --dataset my-folder --prompt "driving at night" \
#     --prompt "driving in fog" --out all.safetensors
# ```
