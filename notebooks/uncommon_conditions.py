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
# shows PØDA on a fire, a sandstorm and an old film. It gives only pictures,
# because such frames have no labels. Simulated frames do have labels, so we can
# score them.
#
# **In our simulations PØDA clearly helps on old film.** In the fire and the
# sandstorm we cannot tell it from the control.
#
# ## Before you start
#
# You will measure a claim that the paper makes with pictures. First read
# {doc}`the main results <main_results>`. The scores are read from the
# records, in seconds. The last figure adapts a model to each condition on the
# data set that `pictures` names, which takes about five minutes on two cores.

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

import torch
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
# PØDA has the higher mean where its diamond lies to the right of the dotted
# line, which is the control. The table's intervals show whether that could be
# chance. The paper has no scores to set beside these.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## Our Figure 6
#
# Here is one frame of each condition, by default from `streets` and not from
# CamVid. It is segmented by the control, and by a model that was adapted with
# that condition's prompt.

# %% tags=["hide-input"]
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
# Some errors are beyond any style. A flame hides the building behind it, for
# example, but the true label of those pixels is still "building". In the
# default picture, both models take the flames on the right for pedestrians.

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you
# chose. No row gets a verdict, because we judge the paper's claims only on
# real data, and all three conditions are simulated.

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
# **PØDA helps on simulated old film.** It gains {glue:text}`helps_old_film`
# points of mIoU. This is also the largest of the three shifts: the control
# falls from {glue:text}`day_control` by day to {glue:text}`film_control`. Old
# film loses colour and sharpness over the whole frame alike, which is the kind
# of change that a style can express.
#
# **In the fire and the sandstorm we cannot tell.** The gain is
# {glue:text}`helps_fire` in the fire and {glue:text}`helps_sandstorm` in the
# sandstorm, and both intervals hold zero. The paper's pictures improve in all
# three conditions.
#
# ## Limits and summary
#
# These conditions are our own simulations, with three seeds and one set of
# styles each. Nothing here says that a model would be safe in a real fire.
#
# - A picture of one success does not tell you the average gain.
# - PØDA helped most where the shift was large and covered the whole frame.
# - Without labelled target frames, you cannot know whether it has helped you.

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
won_back = {}
for condition in ("fire", "sandstorm", "old-film"):
    plain, adapted = (
        report.select(ours, method=m, condition=condition).mean()
        for m in ("control", "poda")
    )
    won_back[condition] = (adapted - plain) / (by_day - plain)
    print(f"{condition:10} {won_back[condition]:.0%}")

assert max(won_back.values()) < 1 / 3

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
# A change of style scales and shifts each channel. Do the same to each colour
# channel of a clear frame, to match its simulated version as well as you can.
# For which condition does this explain most of the variance?
# ```
#
# ```{solution-start} uncommon-global
# :class: dropdown
# ```

# %%
streets = Run(profile, dataset="streets")
clear = streets.test_frames("day-test")[0]
explained = {}
for condition in ("fire", "sandstorm", "old-film"):
    changed = streets.test_frames(f"sim-{condition}")[0]  # the same scene
    pairs = zip(clear.image, changed.image)
    fits = [
        torch.stack(pair).flatten(1).float().corrcoef()[0, 1] ** 2
        for pair in pairs
    ]
    explained[condition] = sum(fits) / 3
    print(f"{condition:10} {explained[condition]:.0%} of the variance")

# %% tags=["with-defaults"]
assert explained["old-film"] > explained["sandstorm"] > explained["fire"]
assert explained["sandstorm"] > explained["old-film"] / 2

# %% [markdown]
# The best such fit explains a share of the variance that equals the squared
# correlation. That share is largest for old film, which is also where PØDA
# gains. But the sandstorm is not far behind and shows no gain, so this fit
# alone does not predict where a prompt helps.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run uncommon_conditions -p conditions fire -p pictures camvid
# ```
