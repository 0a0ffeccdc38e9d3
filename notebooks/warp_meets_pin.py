# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From a prompt to self-training
#
# The two papers suit different stages of a project. PØDA is for when you have
# no target images. Instance-Warp is for when you have unlabelled ones. It uses
# **self-training**, in which a teacher model guesses their labels and a student
# learns from those guesses. A better first teacher should guess better. So does
# self-training go further if it starts from PØDA's model, and does the warp add
# anything then?
#
# **Self-training helps at dusk, but neither starting from PØDA nor warping
# improves on it here.**
#
# ## Before you start
#
# You will chain three stages: source training, PØDA and self-training. You will
# then compare self-training from two starting points, each with and without the
# warp. The scores are read from the records, in seconds.

# %% tags=["parameters"]
prompt = "driving at night"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

from poda_nb import Run, report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# The setting `start_from` names the method whose finished model a run starts
# from. Below, self-training starts from PØDA's model, and only that last stage
# is warped. Each line gives a stage's steps and the size of its batches.

# %%
run = Run(
    profile,
    method="self-training",
    start_from="poda",
    warp="instance",
    warp_stages="adapt",
    prompt=prompt,
    device=device,
)
for stage in run.stages:
    schedule = stage.settings.schedule
    work = f"{schedule.steps} steps of {schedule.batch} frames"
    warped = ", warped" if stage.settings.warps else ""
    print(f"{stage.method.name}: {work}{warped}")

# %% [markdown]
# PØDA's styles are mined for CLIP's own layers, so the trunk stays frozen and
# only the head learns. Instance-Warp makes its claim about a backbone that is
# trained too, so this experiment does not test that claim. Self-training is
# also slow, because it must pass images through the trunk at every step and
# cannot reuse stored features. So all these runs use frames of half the usual
# size.
#
# ## The experiment
#
# A run that starts from PØDA has trained for one stage more than the others. So
# it has a control of its own, "PØDA, then control", which takes the last stage
# with no target images.

# %%
rows = report.with_conditions(results("warp_meets_pin", **chosen))

# %% tags=["hide-input", "result"]
groups = {
    "source only": {"method": "source-only"},
    "control": {"method": "control", "start_from": ""},
    "PØDA": {"method": "poda"},
    "PØDA, then control": {"method": "control", "start_from": "poda"},
}
for start, first in (("source-only", ""), ("poda", "PØDA, then ")):
    for warp, last in (("none", ""), ("instance", ", warped")):
        groups[f"{first}self-training{last}"] = {
            "method": "self-training",
            "start_from": start,
            "warp": warp,
        }

scores = report.metrics_table(
    report.by_split(rows), "split", groups, "mIoU (%)."
)
turned = scores.frame.T.rename(
    index=lambda name: name.removeprefix("Measured, ")
)
report.Table(turned.add_prefix("Measured, "), scores.caption)

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %% tags=["remove-cell"]
ours = report.book_records("warp_meets_pin")


def at_dusk(start, warp, condition="night"):
    where = {"start_from": start, "warp": warp, "condition": condition}
    return report.select(ours, method="self-training", **where)


control = report.select(
    ours, method="control", start_from="", condition="night"
)
report.quote(
    meets_self=report.paired(at_dusk("source-only", "none"), control),
    meets_start=report.paired(
        at_dusk("poda", "none"), at_dusk("source-only", "none")
    ),
    meets_poda=report.paired(
        report.select(ours, method="poda", condition="night"), control
    ),
    meets_warp=report.paired(
        at_dusk("poda", "instance"), at_dusk("poda", "none")
    ),
    meets_warp_day=report.paired(
        *(at_dusk("poda", w, "source") for w in ("instance", "none"))
    ),
)

# %% [markdown]
# **Self-training helps, wherever it starts.** From the source model, it gains
# {glue:text}`meets_self` points of mIoU over the control at dusk. Starting from
# PØDA's model changes its score by {glue:text}`meets_start`.
#
# **PØDA does not give a clearly better teacher here.** On half-size frames,
# PØDA itself differs from the control at dusk by {glue:text}`meets_poda`. That
# comes from three seeds that share their styles, so it need not match
# {doc}`the gain with twenty seeds at full size <shifts>`.
#
# The last stage also undoes much of what PØDA changed. PØDA lowers the daytime
# score, but after self-training both starting points score alike by day.
#
# **The warp does not help, and it costs a little by day.** When we start from
# PØDA's model, it changes the dusk score by {glue:text}`meets_warp` and the
# daytime score by {glue:text}`meets_warp_day`.
#
# ## Limits and summary
#
# A starting model that scored higher at dusk might keep its lead through
# self-training. To start from {doc}`PØDA-plus <better_recipe>`, set
# `start_from="poda-plus"`. We have not run that.
#
# - One setting chains the methods, and runs that begin with the same stages
#   share them.
# - Unlabelled target images were worth more than the prompt here.
# - A later stage can erase what an earlier one gained or lost.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: do the two ideas interact?
# :label: meets-interaction
#
# Find the warp's gain from each starting point, and the paired difference
# between those two gains.
# ```
#
# ```{solution-start} meets-interaction
# :class: dropdown
# ```

# %%
ours = report.book_records("warp_meets_pin")
trained = ours.query("method == 'self-training' and condition == 'night'")
gains = [
    report.select(trained, start_from=start, warp="instance")
    - report.select(trained, start_from=start, warp="none")
    for start in ("poda", "source-only")
]
interaction = report.paired(*gains)
print(interaction)

assert interaction.low < 0 < interaction.high

# %% [markdown]
# The interval holds zero, so we see no sign that the warp's effect depends on
# the starting point. This difference carries the noise of four models, so it
# generally needs more seeds than a single gain does.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: what is trained again?
# :label: meets-shared
#
# You change `warp_product`, the setting that controls how strongly the warp
# zooms in. Which of the three stages must run again?
# ```
#
# ```{solution-start} meets-shared
# :class: dropdown
# ```
#
# Only the last stage runs again. The earlier ones are not warped, so they do
# not depend on this setting, and their stored models are reused.

# %%
other = run.but(warp_product=run.settings["warp_product"] / 2)
reused = {
    before.method.name: before.model_key.hash == after.model_key.hash
    for before, after in zip(run.stages, other.stages)
}
print(reused)

assert reused == {"source-only": True, "poda": True, "self-training": False}

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warp_meets_pin -p recompute true
# ```
