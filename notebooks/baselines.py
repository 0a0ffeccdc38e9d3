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
# A control shows whether PØDA does anything, but not whether it is better than
# the alternatives. The paper's Tables 2, 3 and 8 compare it with three other
# methods. We add three plainer ones that a practitioner would try first.
#
# <!-- verdicts: no_prompt_night absent here; sm_ppm open -->
# **At dusk, PØDA is not clearly ahead of any of the plainer methods.** The only
# clear gain there comes from the styles of real dusk frames. In simulated deep
# night, PØDA has the highest mean.
#
# ## Before you start
#
# You will compare methods by what they are told about the target. First read
# {doc}`how a model is adapted <adaptation>`. The scores come from the records,
# in seconds. To make its one picture of repainted frames, the chapter trains
# CLIPstyler on the data set that `pictures` names. That downloads CLIP ViT-B/32
# and takes about seven minutes on two cores.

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
# Every method starts from the same source model, and takes as many fine-tuning
# steps as the control.
#
# | Method | What it is told | What it does |
# |---|---|---|
# | PØDA | a prompt | Restyles layer 1 with mined styles |
# | CLIPstyler {cite:p}`kwon2022clipstyler` | a prompt | Trains a network to repaint the frames |
# | SM-PPM {cite:p}`wu2022smppm` | one target frame | Mixes that frame's style in at the input and at layer 3, and gives more weight to source pixels that resemble it |
# | Darkening | that night is dark | Darkens each frame with a random gain and gamma |
# | Other source styles | nothing | Restyles layer 1 with the styles of other daytime frames |
# | Real target styles | a few target frames | Restyles layer 1 with their styles, which perfect mining would find |
#
# Target frames come from the tuning split, never from the test split. The
# paper's third rival, CIConv {cite:p}`lengyel2021ciconv`, builds the physics of
# light into a network's first layer. It would need CLIP to be trained again, so
# we only quote its published gain.
#
# We run reduced versions of the other two, so our scores do not show how good
# the originals are.
#
# - **CLIPstyler** trains a network for each image. In the `laptop` profile we
#   train one network for all frames and seeds, only for night, and show CLIP
#   fewer patches of each frame. Its content loss, which keeps the scene
#   recognisable, should use VGG-19. We could not obtain those weights, so we
#   use CLIP's own layers 2 and 3.
# - **SM-PPM** runs on our frozen trunk and schedule, not on its own DeepLabv2.
#
# ## What CLIPstyler paints
#
# PØDA changes features, so there is no restyled image to look at. CLIPstyler
# changes pixels, so we can see its work, as in the paper's Figure 4.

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
# Our reduced CLIPstyler is a poor painter. With the defaults it turns the whole
# scene dark green and smears bright yellow along the edges, which looks nothing
# like night. The head is trained on the bottom row with the labels of the top
# row. So wherever the network paints something that was not there, the head is
# taught a wrong answer.
#
# ## The experiment
#
# The default grid runs the six methods with five seeds. It scores them on
# CamVid's real dusk, and on a simulated `deep-night`.
# PØDA's row at dusk repeats the first five of the ten seeds in
# {doc}`the chapter on adapting <adaptation>`, so its mean differs a little from
# the one there.

# %%
rows = results("baselines", **chosen)
comparison = report.Comparison(rows, report.published("table_02"))
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# The paper's scores for SM-PPM and CIConv come from other networks than PØDA's.
# So its Tables 3 and 8 compare each method's gain over its own source model,
# and we do the same below. A method's **prior** is what it is told about the
# target. The published gains are for night, and ours are for dusk.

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
# This section describes the book's own records, whatever parameters you chose.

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
# **PØDA beats our CLIPstyler, but that says little.** Its lead at dusk is
# {glue:text}`clipstyler` points. However, our reduced CLIPstyler changes the
# score by {glue:text}`clipstyler_dusk` against the control, whereas the paper's
# CLIPstyler helps. The lead reflects our shortcuts, so we give no verdict on
# it.
#
# <!-- verdicts: sm_ppm open -->
# **We cannot tell PØDA from SM-PPM.** PØDA's score minus SM-PPM's is
# {glue:text}`sm_ppm` at dusk, so the claim is open.
#
# <!-- verdicts: no_prompt_night absent here -->
# **At dusk, PØDA is not clearly ahead of methods that need no prompt.** It
# gains {glue:text}`poda_dusk` over the control. Darkening gains
# {glue:text}`darken_dusk`, and other daytime frames' styles gain
# {glue:text}`source_styles_dusk`.
#
# <!-- verdicts: no_prompt_night absent here -->
# {doc}`A larger experiment <shifts>` gives the book's verdict on this point.
# Those daytime styles are our **placebo**, because they restyle the features
# just as PØDA does but know nothing of the target. PØDA's score minus the
# placebo's is {glue:text}`no_prompt_night`. That interval holds zero, but it
# rules out even half of the gain that the paper credits to the prompt, so the
# verdict is "absent here". In simulated deep night the order changes. PØDA has
# the highest mean gain, {glue:text}`poda_deep`, while the daytime styles gain
# {glue:text}`source_styles_deep`.
#
# **The styles of real dusk frames work best at dusk.** They gain
# {glue:text}`target_styles_dusk`. They also change the daytime score by only
# {glue:text}`target_styles_day`, where mined styles change it by
# {glue:text}`poda_day`. So PIN and the fine-tuning work. This suggests that
# PØDA falls short at dusk because its mined styles are too unlike the real
# ones.
#
# ## Limits and summary
#
# The target frames that give the real styles, and SM-PPM's frame, come from the
# same drive as the test frames. That flatters both methods. We tuned neither
# darkening nor CLIPstyler.
#
# - Restyling layer 1 can prepare a head for a real shift.
# - If you have a few target frames, use their styles.
# - Compare a method with the plainest thing that could work.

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
dearest = sorted(costs, key=lambda m: costs[m].mean)[:2]
assert set(dearest) == {"poda", "clipstyler"}
assert min(costs[m].high for m in ("source-styles", "target-styles")) > 0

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
# The paper's Table 3 also adapts from synthetic to real frames. Does PØDA gain
# more than SM-PPM there?
# ```
#
# ```{solution-start} baselines-fourth-row
# :class: dropdown
# ```
#
# It gains less. PØDA ends with the higher score, but it starts from a stronger
# source model.

# %%
to_real = report.published("table_03").query("condition == 'real'")
print(to_real.to_string(index=False))
stated = pd.to_numeric(to_real.set_index("method")["stated_gain"])
assert stated["poda"] < stated["sm-ppm"]

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run baselines -p methods poda,darken -p prompt "a dark street"
# ```
