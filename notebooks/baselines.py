# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Baselines
#
# Beating a control shows that PØDA does something. Is it better than the
# alternatives? The paper's Tables 2, 3 and 8 compare it with three other
# methods. We add three plainer ones that a practitioner would try first.
#
# ## Before you start
#
# You will compare methods by what they are told about the target. Read
# {doc}`adaptation` first. The scores come from the records, in seconds. The
# picture trains CLIPstyler on `pictures`, which downloads CLIP ViT-B/32 and
# takes a few minutes on two cores.

# %% tags=["parameters"]
methods = [
    "poda",
    "clipstyler",
    "sm-ppm",
    "darken",
    "source-styles",
    "target-styles",
]
prompt = "driving at night"
pictures = "streets"  # the data set that the picture is made from
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

import pandas as pd
from poda_nb import Run, report, results

report.use_book_style()

# %% [markdown]
# ## The methods
#
# All start from the same source model and take the control's fine-tuning steps.
#
# | Method | Is told | Does |
# |---|---|---|
# | PØDA | a prompt | Restyles layer 1 with mined styles |
# | CLIPstyler {cite:p}`kwon2022clipstyler` | a prompt | Trains a network to repaint the frames |
# | SM-PPM {cite:p}`wu2022smppm` | one target frame | Mixes in its style at the input and layer 3, and weights pixels that resemble it |
# | Darkening | that night is dark | Applies a random gain and gamma to each frame |
# | Other source styles | nothing | PIN with other daytime frames' styles |
# | Real target styles | a few target frames | PIN with their styles: what perfect mining would find |
#
# Target frames come from the tuning split, never from the test split. CIConv
# {cite:p}`lengyel2021ciconv` builds the physics of light into a network's first
# layer. It would need CLIP to be trained again, so we only quote it.
#
# Two of these are reduced, and their scores do not speak for the originals.
#
# - **CLIPstyler** trains a network for each image. In the `laptop` profile we
#   train one for all frames and seeds, for night only, with fewer patches. We
#   could not obtain VGG-19's weights, so CLIP's own layers 2 and 3 give its
#   content loss.
# - **SM-PPM** runs on our frozen trunk and schedule, not on its own DeepLabv2.
#
# ## What CLIPstyler paints
#
# PØDA's styles are never seen. CLIPstyler's are, as in the paper's Figure 4.

# %%
styler = Run(
    profile,
    method="clipstyler",
    dataset=pictures,
    prompt=prompt,
    device=device,
)
versions = {
    "source": styler.source_frames,
    "CLIPstyler": styler.method.repainted(styler, styler.source_frames),
}
report.picture_grid(
    [
        [frame.image for frame in frames.thinned(3)]
        for frames in versions.values()
    ],
    row_names=list(versions),
    caption="Three source frames, and the same frames as CLIPstyler repaints "
    "them. The default scenes are simulated.",
)

# %% [markdown]
# Our reduced CLIPstyler is a poor painter: with the defaults it darkens the
# sky, but also smears and discolours the scene. The labels stay those of the
# top row. Wherever the network paints something that was not there, the head is
# taught a wrong answer.
#
# ## The experiment

# %%
rows = results("baselines", **chosen)
comparison = report.Comparison(rows, report.published("table_02"))
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# The paper ran SM-PPM and quotes CIConv on other networks, so Tables 3 and 8
# compare each method's gain over its own source model.

# %% tags=["hide-input"]
priors = report.published("table_08").set_index("method")
night = comparison.scores.query("condition == 'night'")
source = report.select(night, method="source-only")
report.Table(
    pd.DataFrame(
        {
            "Prior": priors["prior"],
            "Published gain over source": "+" + priors["stated_gain"],
            "Measured gain over source": [
                str(report.paired(report.select(night, method=m), source))
                for m in priors.index
            ],
        }
    ).rename(index=report.METHOD_NAMES),
    "Points of mIoU at night. CIConv's figure is for Dark Zurich.",
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("baselines")
report.quote_claims("baselines")

# %% tags=["remove-cell"]
for method in (
    "poda",
    "clipstyler",
    "darken",
    "source-styles",
    "target-styles",
):
    key = method.replace("-", "_")
    report.quote(
        **{
            f"{key}_{name}": report.gain_of(ours, method, condition=condition)
            for name, condition in (
                ("dusk", "night"),
                ("deep", "deep-night"),
                ("day", "source"),
            )
        }
    )

# %% [markdown]
# <!-- verdicts: clipstyler no verdict -->
# **CLIPstyler gets no verdict.** PØDA beats our CLIPstyler at dusk, by
# {glue:text}`clipstyler`. But that is because our reduced CLIPstyler does
# badly, {glue:text}`clipstyler_dusk` against the control, where the paper's
# gains. It speaks of our shortcut, and not of CLIPstyler.
#
# <!-- verdicts: sm_ppm open -->
# **What stays open.** PØDA against SM-PPM is {glue:text}`sm_ppm`.
#
# <!-- verdicts: no_prompt_night absent here -->
# **What the plain controls add.** Darkening gains {glue:text}`darken_dusk` at
# dusk, and other daytime styles {glue:text}`source_styles_dusk`. Neither needs
# a prompt, and PØDA's {glue:text}`poda_dusk` is not clearly ahead of either.
# The daytime styles are our placebo with no prompt. PØDA's lead over it,
# {glue:text}`no_prompt_night`, is absent here. On simulated deep night the
# picture changes: PØDA has the highest mean gain,
# {glue:text}`poda_deep`, and daytime styles give
# {glue:text}`source_styles_deep`.
#
# The oracle is the most telling. Real dusk styles gain
# {glue:text}`target_styles_dusk`, and change the daytime score by only
# {glue:text}`target_styles_day`, where mined ones change it by
# {glue:text}`poda_day`. So PIN and the fine-tuning work. What falls short at
# dusk is how well the mined styles resemble the real ones.
#
# ## Limits and summary
#
# The oracle's and SM-PPM's frames come from the same drive as the test frames,
# which flatters them. Darkening was not tuned, and neither was CLIPstyler.
#
# - Styles at layer 1 can carry a real shift.
# - If you have a few target frames, use their styles.
# - A method should be compared with the plainest thing that could work.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: the price by day
# :label: baselines-cost
#
# Rank the methods by what they cost on the source domain.
# ```
#
# ```{solution-start} baselines-cost
# :class: dropdown
# ```

# %%
by_day = report.with_gains(ours).query(
    "condition == 'source' and method != 'control'"
)
costs = {
    method: report.Difference.of(group["gain"])
    for method, group in by_day.groupby("method")
}
for method in sorted(costs, key=lambda m: costs[m].mean):
    print(f"{method:14}", costs[method])

# %% [markdown]
# The two methods that follow a prompt cost the most. Styles taken from real
# frames, by day or at dusk, cost nothing that we can measure.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the other direction
# :label: baselines-fourth-row
#
# Table 3 also tests synthetic to real. Does PØDA gain more than SM-PPM there?
# ```
#
# ```{solution-start} baselines-fourth-row
# :class: dropdown
# ```
#
# No. It ends higher, but it starts from a stronger source model.

# %%
print(
    report.published("table_03")
    .query("condition == 'real'")
    .to_string(index=False)
)

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run baselines -p methods poda,darken -p prompt "a dark street"
# ```
