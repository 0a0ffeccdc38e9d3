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
# PØDA makes one model for each prompt. A car would then have to know the
# weather before it could choose a model.
# [ULDA](https://github.com/Yangsenqiao/ULDA) (Yang and others, 2024) trains one
# head for all its prompts. Can we do the same with the parts that we have, and
# what does it cost?
#
# ## Before you start
#
# You will compare one model for four prompts with four specialists, in the
# weather that each was meant for and in the others. The scores are read from
# the records, in seconds.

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
# We pool the styles of all the prompts, and each training image draws from the
# pool. The model takes the same number of steps as one specialist, and is told
# nothing at test time. ULDA also aligns regions and pixels with text, and
# corrects the simulated features. We take only its aim, and use the recipe of
# {doc}`better_recipe`.

# %%
pooled = Run(
    "smoke",
    method="poda-plus",
    prompt="driving at night",
    more_prompts=["driving in fog"],
    device=device,
)
print(
    len(pooled.but(more_prompts=[]).styles()),
    "styles for one prompt,",
    len(pooled.styles()),
    "for two",
)

# %% [markdown]
# ## The experiment
#
# Every model is scored on every condition. Dusk is real, and the rest of the
# weather here is simulated. The seeds share the mined styles.

# %%
rows = report.with_conditions(results("one_model", **chosen))
gains = report.with_gains(rows).query("method == 'poda-plus'")
gains["model"] = gains["prompt"].where(
    gains["more_prompts"] == "", "all the prompts"
)

# %% tags=["hide-input"]
means = gains.pivot_table("gain", "model", "condition", sort=False)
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

# %% tags=["result"]
report.intervals_table(
    gains, "model", "condition", "Gain in mIoU over the control."
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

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
# **One model is as good as four.** Averaged over the conditions, it differs
# from the right specialist for each by {glue:text}`one_against_four`, and from
# the control by {glue:text}`one_against_control`.
#
# **But the specialists are hardly special.** The rain and snow prompts do
# nearly as well at dusk as the night prompt. The fog prompt changes the score
# in simulated fog by {glue:text}`fog_specialist`. So there was little for
# pooling to lose.
#
# ## Limits and summary
#
# Three of the four conditions are simulated, and {doc}`detection` shows that
# real fog can answer quite differently. Here a prompt seems to act more as a
# source of varied styles than as a description.
#
# - Pooling styles needs no new code, no more steps and no condition label.
# - It cost nothing that we could measure.
# - Score a specialist outside its own condition before you credit its prompt.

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
targets = ["night", "fog", "rain", "snow"]
guessing = report.select(
    ours, method="poda-plus", more_prompts="", condition=targets
)
print("one model minus a random specialist:", report.paired(together, guessing))

# %% [markdown]
# The one model is ahead. It matches the right specialist, so it must beat a
# guess among them unless they are all alike.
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
# The cache holds one restyled copy of each frame, so the frames are shared out
# among the prompts. `copies` raises their number.

# %%
settings = Run("laptop").settings
print(
    {
        prompts: settings.frames.count * settings.views.copies // prompts
        for prompts in (1, 4, 8)
    }
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run one_model -p conditions night,fire,sandstorm
# poda-nb adapt --dataset my-folder --prompt "driving at night" --prompt "driving in fog" --out all.safetensors
# ```
