# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Does the prompt matter?
#
# PØDA makes two claims at once: that restyled features help a model in the
# target domain, and that the meaning of the prompt is the reason. This chapter
# tests the two apart, on real photographs and with twenty seeds.
#
# <!-- verdicts: helps_night absent here; no_prompt_night reversed -->
# **At real dusk, the gain that the paper reports is absent here, and PØDA does
# no better than a placebo that has no prompt at all.** That placebo also costs
# nothing by day, where PØDA loses several points.
#
# ## Before you start
#
# You will build two placebos, and judge PØDA against them. First read
# {doc}`how to read the evidence <reading_evidence>` and
# {doc}`how styles are mined <style_mining>`. The default scores are read from
# the records, and the picture takes about a minute. Any of the {doc}`nine real shifts <../book/manual/data>` can go
# in `conditions`, but one that has no records takes an hour or more on two
# cores.

# %% tags=["parameters"]
conditions = ["CamVid dusk"]  # the real shifts, such as "PACS sketch"
profile = "laptop"
seeds = 20
mining_steps = 100  # for the picture alone
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["mining_steps"]

import matplotlib.pyplot as plt
import pandas as pd
from poda_nb import Run, channel_statistics, mine_styles, report, results

report.use_book_style()

# %% [markdown]
# ## Build the placebos
#
# A **placebo** keeps PØDA's whole procedure, and changes only where the styles
# come from. Here are three styles for one simulated daytime frame. The first is
# mined from the right prompt. The second is mined from a **wrong prompt**,
# which has nothing to do with the target. The third uses **no prompt**: it is
# simply the style of another daytime frame. We print how far each style moves
# a channel's mean, on average.

# %%
run = Run(profile, dataset="streets", device=device)
images = run.style_images()[:2]
own, other = channel_statistics(run.clip.features(images, layer=1))[0].cpu()

prompts = {"PØDA": "driving at night", "wrong prompt": "a wheel of cheese"}
means = {
    name: mine_styles(run.clip, images[:1], prompt, mining_steps).mean[0]
    for name, prompt in prompts.items()
}
means["no prompt"] = other
changes = pd.DataFrame({name: mean - own for name, mean in means.items()})
moved = changes.abs().mean()
print(moved.round(2).to_string())

# %% tags=["with-defaults"]
assert 1 / 2 < moved["wrong prompt"] / moved["PØDA"] < 2
assert moved["no prompt"] < moved[list(prompts)].min() * 2 / 3

# %% tags=["hide-input"]
_, panels = plt.subplots(
    1, 3, figsize=(7, 2.6), sharex=True, sharey=True, layout="constrained"
)
for axes, (name, change) in zip(panels, changes.items()):
    colour = report.COLOURS["poda" if name == "PØDA" else "other"]
    axes.scatter(own, change, s=6, color=colour)
    axes.axhline(0, color="grey", linestyle=":")
    axes.set(title=name, xlabel="the frame's own mean")
panels[0].set_ylabel("change in the mean")
report.show(
    "How each style changes the frame's layer 1. Each dot is a channel.",
    "Three scatter plots of the change in each channel's mean against that "
    "mean, for PØDA and for each placebo.",
    changes.assign(own=own),
    "shifts_styles",
)

# %% [markdown]
# With the defaults, mining moves the channels about as far for cheese as for
# night, and the style of another daytime frame moves them less. So the two
# placebos ask different questions. The one with no prompt asks whether mild
# restyling would have been enough. The wrong prompt asks whether any strong
# restyling would have done as well.
#
# ## The experiment
#
# Each seed trains one source model, and fine-tunes it four times on the same
# crops: with no styles (the control), with PØDA's, and with each placebo's. A
# seed draws its own crops, head and styles, and has a different wrong prompt
# from every other seed. All seeds share the source frames and the test frames.
#
# We fixed the number of seeds before we ran any. In
# {doc}`an earlier experiment <adaptation>`, the gain had a standard deviation
# of about four points between seeds. Twenty seeds then give an interval of
# about two points to each side, against a published gain of nearly seven.

# %%
rows = results("shifts", **chosen)
comparison = report.Comparison(rows)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("shifts", conditions=["CamVid dusk"])
judged = [one for one in report.judge("shifts") if one.measured.seeds]
report.claims_table(judged, links=False)

# %% tags=["remove-cell"]
report.quote_claims("shifts")
for method in ("poda", "no-prompt", "wrong-prompt"):
    for place, condition in (("dusk", "night"), ("day", "source")):
        gain = report.gain_of(ours, method, condition=condition)
        report.quote(**{f"{method.replace('-', '_')}_{place}": gain})
report.quote(resampled=judged[0].resampled)

# %% [markdown]
# <!-- verdicts: helps_night absent here -->
# **PØDA gains little over its control.** The gain is {glue:text}`helps_night`
# points. That interval holds zero, and rules out even half of the paper's
# *{glue:text}`helps_night_published`*, so the effect is absent here.
#
# <!-- verdicts: no_prompt_night reversed -->
# **The placebo with no prompt does slightly better than PØDA.** It gains
# {glue:text}`no_prompt_dusk` over the control. PØDA's score minus the placebo's
# is {glue:text}`no_prompt_night`, so that claim is narrowly reversed. Restyling
# layer 1 does help at dusk, but it needs no words to do so.
#
# <!-- verdicts: wrong_prompt_night open -->
# **Whether the right prompt beats a wrong one is still open.** The wrong
# prompts gain {glue:text}`wrong_prompt_dusk` over the control, and PØDA's lead
# over them is {glue:text}`wrong_prompt_night`. The table says how many seeds
# would settle it. We did not add seeds after seeing the scores.
#
# **Mined styles cost accuracy by day, whatever their words.** The daytime score
# changes by {glue:text}`poda_day` with the night prompt, and by
# {glue:text}`wrong_prompt_day` with a wrong one. With no prompt it changes by
# {glue:text}`no_prompt_day`.
#
# ## Would other test frames have said the same?
#
# The usual interval covers the luck of training, and not the luck of which
# frames we score. Neighbouring frames of a drive look alike, so we cannot treat
# them as separate evidence. Instead we cut the test frames into eight runs of
# neighbours, and score every model again without each run. The more the gain
# moves when one run is left out, the more it depends on these frames. This
# method is called the **jackknife**.

# %%
without_a_run = pd.Series(
    report.gain_of(ours, condition="night", metric=f"without_run/{n}").mean
    for n in range(8)
)
print("PØDA's gain without each run:", *without_a_run.map(report.signed))

# %% [markdown]
# The gain stays small whichever run we leave out. With the jackknife's variance
# added to that of the seeds, it is {glue:text}`resampled`. The table above
# gives this second interval under each claim. For PØDA against no prompt it
# holds zero, so on other frames the two might be level.
#
# ## Limits and summary
#
# Only one of the nine shifts has records. Dusk is milder than the night that
# the prompt describes, and all its frames come from one drive. Our head is far
# smaller than the paper's, and we mine eight styles where the authors mine
# thousands. {doc}`More styles <ablation_style_count>` or a darker target may
# give another answer. The profile was tuned for PØDA's gain on the first half
# of the same drive, and the control was not tuned apart from it.
#
# - A gain over the control does not show that the prompt is the reason.
# - Try other source frames' styles first. They need no mining.
# - Five seeds are too few for an effect of this size.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: the best wrong prompt
# :label: shifts-best-wrong
#
# `Run(method="wrong-prompt", seed=seed).settings["prompt"]` is the wrong prompt
# of a seed. Which one gained most at dusk? Would a paper about that prompt
# alone have looked convincing?
# ```
#
# ```{solution-start} shifts-best-wrong
# :class: dropdown
# ```

# %%
control, poda, wrong = (
    report.select(ours, method=method, condition="night")
    for method in ("control", "poda", "wrong-prompt")
)
best = int((wrong - control).idxmax())
words = Run(method="wrong-prompt", seed=best).settings["prompt"]
print(f"{words}: {report.signed((wrong - control)[best])}")
assert (wrong - control)[best] > (poda - control).mean()

# %% [markdown]
# It would have. That one run gains more than PØDA does on average. But we chose
# it as the best of twenty, so much of its gain is the luck of its seed.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: four groups of five
# :label: shifts-five-seeds
#
# Many papers run five seeds. Split our twenty into four such experiments. How
# much wider will their intervals for PØDA's gain be?
# ```
#
# ```{solution-start} shifts-five-seeds
# :class: dropdown
# ```

# %%
groups = (poda - control).groupby(poda.index // 5)
fives = [report.Difference.of(differences) for _, differences in groups]
whole = report.paired(poda, control)
print(*fives, f"all seeds: {whole}", sep="\n")
widths = pd.Series([gain.high - gain.low for gain in fives])
assert widths.mean() > 2 * (whole.high - whole.low)

# %% [markdown]
# On average they are more than twice as wide. A quarter of the seeds doubles
# the standard error, and Student's factor grows as well.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# The sweep can be stopped and started again, and keeps each finished seed.
#
# ```bash
# python data_scripts/pacs.py
# poda-nb sweep shifts -p conditions "PACS sketch"
# poda-nb run shifts -p conditions "PACS sketch" -p seeds 10
# ```
