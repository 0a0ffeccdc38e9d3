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
# The two papers answer different moments. PØDA is for the day before any target
# image exists, and Instance-Warp's self-training for when some do.
# Self-training is only as good as its first teacher. So does it go further if
# it starts from PØDA's model, and does the warp add anything then?
#
# ## Before you start
#
# You will chain three stages in the one training loop, and read a two-by-two
# experiment. The scores are read from the records, in seconds.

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
# The setting `start_from` names the method whose model a run goes on from.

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
    warped = ", warped" if stage.settings.warps else ""
    print(
        f"{stage.method.name}: {schedule.steps} steps of {schedule.batch}{warped}"
    )

# %% [markdown]
# PØDA's styles belong to CLIP's own layers, so the trunk stays frozen, and only
# the head learns. That is not the setting in which Instance-Warp makes its
# claim, which is about a backbone that trains. Self-training also needs images
# and not a cache, so all these runs use half-size frames.
#
# ## The experiment
#
# A run that starts from PØDA has had one stage more. So it has a control of its
# own, which takes that last stage with no target images.

# %%
rows = report.with_conditions(results("warp_meets_pin", **chosen))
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

# %% tags=["result"]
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
# This section describes the committed records, whatever parameters you chose.

# %% tags=["hide-input"]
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
# **Self-training helps, wherever it starts.** From the source model it gains
# {glue:text}`meets_self` over the control at dusk. Starting from PØDA changes
# that by {glue:text}`meets_start`.
#
# **That is no surprise here.** At half size, PØDA itself changes the dusk score
# by {glue:text}`meets_poda`, so it gives no better teacher. The last stage also
# washes the start out: after it, the daytime scores are alike too.
#
# **The warp adds little.** From PØDA's model it changes dusk by
# {glue:text}`meets_warp`, and day by {glue:text}`meets_warp_day`.
#
# ## Limits and summary
#
# A start that is really better, such as {doc}`better_recipe`'s at full size,
# might carry through. `start_from="poda-plus"` tries that, and we have not.
#
# - The stages chain by one setting, and share what they can.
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
gains = [
    at_dusk(start, "instance") - at_dusk(start, "none")
    for start in ("poda", "source-only")
]
print(report.paired(*gains))

# %% [markdown]
# A difference of differences holds the noise of four models, so it needs more
# seeds than any one effect does.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: what is trained again?
# :label: meets-shared
#
# You change `warp_product`. Which of the three stages must run again?
# ```
#
# ```{solution-start} meets-shared
# :class: dropdown
# ```
#
# Only the last. The earlier ones are not warped, so the setting is not in their
# keys.

# %%
other = run.but(warp_product=128)
for name, a, b in (
    ("self-training", run, other),
    ("PØDA", run.earlier, other.earlier),
):
    print(
        f"{name}: "
        f"{'shared' if a.model_key.hash == b.model_key.hash else 'runs again'}"
    )

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warp_meets_pin -p recompute true
# ```
