# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # With MIC and HRDA
#
# DAFormer has two well-known extensions. One of them, HRDA, also attacks scale
# bias, by looking at each frame twice. Does the warp still help beside them,
# and is it as much cheaper as {cite:t}`zheng2024warp` say? This chapter covers
# their Tables 11 to 14.
#
# ## Before you start
#
# You will see what MIC and HRDA add to {doc}`self-training <warp_results>`, and
# compare their costs with the warp's. The default grid and the costs are read
# from the records, in seconds.

# %% tags=["parameters"]
strategies = ["daformer"]  # also mic, hrda, hrda-whole and mic-hrda
pictures = "streets"  # the frames shown
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

import pandas as pd
import torch
from poda_nb import Run, Views, mask_blocks, report, results

report.use_book_style()

# %% [markdown]
# ## The ideas
#
# **MIC** {cite:p}`hoyer2023mic` hides most of a frame's blocks from the
# student, which must still match the teacher's labels for all of it. So it has
# to use context.
#
# **HRDA** {cite:p}`hoyer2022hrda` runs the network on the halved frame, for
# context, and on a square crop at full resolution, for detail. A second head
# learns a weight $a$ for each class and place:
#
# $$
# \hat{y} = a\, \hat{y}_\text{detail} + (1 - a)\, \hat{y}_\text{context}.
# $$ (hrda)
#
# At test time, half-overlapping crops cover the frame. The paper also tries
# HRDA "without its detail crop". We read that as one full-resolution pass over
# the whole frame, and call it `hrda-whole`.

# %% tags=["hide-input"]
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
view, generator = (
    Views.of(run.source_frames[0]),
    torch.Generator().manual_seed(0),
)
hidden = mask_blocks(view.images / 255, run.backbone.mean, generator)
hrda = run.but(resolutions="hrda").new_network()
seen = hrda.features_of(view, lambda part: {0: part.images}, generator)
report.picture_grid(
    [[view.images[0], hidden[0], seen.levels[0][0], seen.details[0][1][0][0]]],
    ["frame", "MIC", "HRDA's context", "HRDA's detail"],
    caption="One frame as MIC's student sees it, and as the two passes of "
    "HRDA do. The default scenes are simulated.",
)

# %% [markdown]
# Reading the released code, we saw two slips that we do not repeat. It warps
# the detail crop by boxes that were not moved with the crop. It also warps
# MIC's masked target image by a source image's boxes. Here the boxes follow the
# crop, and MIC's batch is not warped.
#
# ## Accuracy

# %% tags=["result"]
rows = results("warp_strategies", **chosen)
paper = pd.concat(report.published(f"warp_table_{n}") for n in (14, 13))
wording = {
    "mic": {"true": "MIC", "false": ""}.get,
    "resolutions": {
        "single": "",
        "hrda": "HRDA",
        "hrda-whole": "HRDA without crop",
    }.get,
    "warp": report.WARP_NAMES.get,
}
report.Comparison(rows, paper, wording, report.UNWARPED).table()

# %% [markdown]
# Table 12 repeats two of these pairs on Dark Zurich, which we do not have.
#
# ## Cost
#
# The paper's Table 11 is from an RTX 4090 with MiT-B5. Ours is from
# `poda-nb bench strategies`, with the `laptop` profile on a CPU, so compare the
# ratios and not the amounts.

# %% tags=["hide-input"]
stated = (
    report.published("warp_table_11").set_index("strategy").apply(pd.to_numeric)
)
speed = report.read_records("speed").query(
    "profile == 'laptop' and precision == 'default'"
)
cost = speed[speed["method"].str.startswith("daformer")].pivot(
    index="method", columns="metric", values="value"
)
ratios = (
    (cost / cost.loc["daformer"])
    .rename(index=lambda name: name.partition("+")[2])
    .drop("")
)
table = pd.DataFrame(
    {
        "Published memory": 1
        + stated["added_memory_gb"] / stated["training_memory_gb"].max(),
        "Measured memory": ratios["memory_mb"],
        "Measured step time": ratios["step_seconds"],
        "Published inference time": 1
        + stated["added_inference_ms"] / stated["inference_ms"].max(),
        "Measured inference time": ratios["inference_seconds"],
    }
).loc[["warp", "mic", "hrda"]]
shown = table.map(lambda ratio: "" if pd.isna(ratio) else f"{ratio:.2f}×")
report.Table(
    shown.rename(index={"warp": "instance warp", "mic": "MIC", "hrda": "HRDA"}),
    "Relative to DAFormer. Our memory is what one step keeps for its backward "
    "pass.",
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("warp_strategies")
report.quote_claims("warp_strategies")

# %% tags=["remove-cell"]
report.quote(
    **{
        f"{name}_{short}": f"{ratios.loc[name, metric]:.2f}"
        for name in ("warp", "hrda")
        for short, metric in (
            ("memory", "memory_mb"),
            ("latency", "inference_seconds"),
        )
    }
)

# %% [markdown]
# **The accuracy of MIC and HRDA is not run.** Both are implemented, and the
# tests train them in the `smoke` profile. HRDA would also say little at our
# size, where its halved frame is 120 pixels wide. The command below fills those
# cells. The two measured rows are those of {doc}`warp_results`.
#
# **The costs agree with the paper in kind.** The warp multiplies a step's
# memory by {glue:text}`warp_memory`. It is absent at test time, so its
# {glue:text}`warp_latency` there only shows the noise of the clock, as does any
# step time under one. HRDA multiplies inference time by
# {glue:text}`hrda_latency`. Its memory, at {glue:text}`hrda_memory`, is not
# comparable with the paper's, whose HRDA trains on frames of twice the size.
#
# ## Limits and summary
#
# Memory here counts the tensors kept for the backward pass, and leaves out the
# optimiser and the workspaces.
#
# - MIC hides blocks, and HRDA looks twice. Either combines with the warp by a
#   setting.
# - The warp's cost is small, and is paid only in training.
# - HRDA pays again for every frame that it ever sees.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: count HRDA's passes
# :label: strategies-passes
#
# How many frames' worth of pixels does HRDA's backbone see at test time?
# ```
#
# ```{solution-start} strategies-passes
# :class: dropdown
# ```

# %%
tested = hrda.features_of(view, lambda part: {0: part.images}, None)
passes = [tested.levels, *(levels for _, levels in tested.details)]
pixels = sum(levels[0].numel() for levels in passes)
print(f"{len(passes)} passes, {pixels / view.images.numel():.1f} frames")

# %% [markdown]
# One halved frame and three overlapping crops. HRDA pays that for every frame
# that it is ever shown, whereas the warp is gone after training.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the best published row
# :label: strategies-best
#
# The paper concludes that the warp can replace the detail crop. By how much
# does its best row beat plain DAFormer with the warp?
# ```
#
# ```{solution-start} strategies-best
# :class: dropdown
# ```

# %%
warped = report.published("warp_table_14").query("warp == 'instance'")
plain = report.select(warped, mic=False, resolutions="single").item()
print(f"{warped['value'].max() - plain:.1f} points")

# %% [markdown]
# That is one seed, and less than the spread of the paper's own Table 7a.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb sweep warp_strategies --profile gpu -p strategies daformer,mic,hrda,hrda-whole,mic-hrda
# poda-nb bench strategies
# ```
