# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Fire, sand and old film
#
# A prompt is most useful where no one can collect data. The paper's Figure 6
# shows PØDA on a fire, a sandstorm and an old film. It gives pictures only,
# because such frames have no labels. Simulated frames do, so we can count.
#
# ## Before you start
#
# You will put numbers to a qualitative claim. Read {doc}`main_results` first.
# The scores come from the records, in seconds. The picture adapts a model for
# each condition on `pictures`, which takes a few minutes on two cores.

# %% tags=["parameters"]
conditions = ["fire", "sandstorm", "old-film"]
pictures = "streets"  # the data set that the picture is made from
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

from poda_nb import Run, prompt_for, report, results

report.use_book_style()

# %% [markdown]
# ## The experiment
#
# Each condition is simulated on CamVid's daytime test frames, and has its own
# prompt. All seeds share that prompt's mined styles.

# %%
rows = results("uncommon_conditions", **chosen)
comparison = report.Comparison(rows)
for condition in comparison.conditions:
    print(f"{condition:10} “{prompt_for(condition)}”")
comparison.plot()

# %% [markdown]
# The
# paper has no numbers to set beside these.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## Our Figure 6
#
# Here is one frame of each condition, with the control and with its own prompt.

# %%
base = Run(profile, dataset=pictures, device=device)
shown = [c for c in comparison.conditions if c in base.dataset.targets]
frames = [base.test_frames(base.dataset.target(c))[0] for c in shown]
models = {
    "control": base.but(method="control").model(),
    "PØDA": [base.but(prompt=prompt_for(c)).model() for c in shown],
}
report.prediction_grid(
    frames,
    models,
    [f"simulated {c}" for c in shown],
    caption="The first test frame of each condition, not a chosen one.",
)

# %% [markdown]
# Look for errors that no style could mend. A flame hides what is behind it,
# while the label still names the building.

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("uncommon_conditions")
report.quote_claims("uncommon_conditions")

# %% tags=["remove-cell"]
report.quote(
    **{
        f"{name}_control": report.select(ours, method="control", condition=c)
        for name, c in (("film", "old-film"), ("day", "source"))
    }
)

# %% [markdown]
# **What agrees.** On simulated old film, PØDA gains
# {glue:text}`helps_old_film`, its largest mean gain in segmentation. It is also
# the largest shift: the control falls from {glue:text}`day_control` by day to
# {glue:text}`film_control`. And losing colour and sharpness affects the whole
# frame alike, which is what a style can express.
#
# **What is unclear.** In fire the gain is {glue:text}`helps_fire`, and in the
# sandstorm {glue:text}`helps_sandstorm`. The paper's pictures improve in all
# three conditions; our simulations agree clearly in one.
#
# ## Limits and summary
#
# These conditions are our own simulations, with three seeds and one set of
# styles each. Nothing here says that a model would be safe in a real fire.
#
# - A picture of a success does not give the average.
# - PØDA helped most where the shift was large and uniform.
# - With no labelled target frames, you cannot know which case is yours.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: the share recovered
# :label: uncommon-share
#
# Each condition costs the control some of its daytime score. What share of that
# loss does PØDA win back?
# ```
#
# ```{solution-start} uncommon-share
# :class: dropdown
# ```

# %%
by_day = report.select(ours, method="control", condition="source").mean()
for condition in ("fire", "sandstorm", "old-film"):
    plain, adapted = (
        report.select(ours, method=m, condition=condition).mean()
        for m in ("control", "poda")
    )
    print(f"{condition:10} {(adapted - plain) / (by_day - plain):.0%}")

# %% [markdown]
# Even at its best, PØDA wins back under a third of the loss. A gain that is
# clearly above zero can still leave a model unusable.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: which is closest to a change of style?
# :label: uncommon-global
#
# Fit one gain and one offset to each colour channel, from a clear frame to its
# simulated version. For which condition does that explain the most?
# ```
#
# ```{solution-start} uncommon-global
# :class: dropdown
# ```

# %%
import torch

streets = Run(profile, dataset="streets")
clear = streets.test_frames("day-test")[0]
for condition in ("fire", "sandstorm", "old-film"):
    changed = streets.test_frames(f"sim-{condition}")[0]  # the same scene
    pairs = zip(clear.image, changed.image)
    fits = [
        torch.stack(pair).flatten(1).float().corrcoef()[0, 1] ** 2
        for pair in pairs
    ]
    print(f"{condition:10} {sum(fits) / 3:.0%} of the variance")

# %% [markdown]
# Old film, which is also where PØDA gains. But the sandstorm is not far behind
# and shows no gain, so this fit alone does not predict where a prompt helps.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run uncommon_conditions -p conditions fire -p pictures camvid
# ```
