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
# DAFormer has two well-known extensions, MIC and HRDA. Like the warp, HRDA is
# aimed at small objects, which it finds by looking at each frame at two
# resolutions. Does the warp still help beside these extensions, and is it as
# much cheaper than HRDA as {cite:t}`zheng2024warp` say? This chapter covers
# their Tables 11 to 14.
#
# We can answer only the question of cost, because we have not run MIC and HRDA
# for their accuracy. The warp adds little to training and nothing to testing,
# whereas HRDA more than doubles the time of a prediction.
#
# ## Before you start
#
# You will see what MIC and HRDA add to {doc}`self-training <self_training>`,
# and compare their costs with the warp's. The default grid and the costs are
# read from the records, in seconds.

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
# **MIC** {cite:p}`hoyer2023mic` cuts a target frame into blocks, and hides most
# of them from the student. The student must still match the teacher's labels
# over the whole frame, so it has to learn from the context.
#
# **HRDA** {cite:p}`hoyer2022hrda` runs the network twice. A pass over the frame
# at half size gives the context's class scores $z_c$. A pass over a square crop
# at full resolution gives the detail's class scores $z_d$. The prediction $z$
# blends the two:
#
# $$
# z = A\, z_d + (1 - A)\, z_c.
# $$ (hrda)
#
# A second head learns the weight $A$, which lies between zero and one, for each
# class and place. At test time HRDA covers the frame with crops that overlap by
# half.
#
# The paper also tries HRDA "without its detail crop". We take that to mean that
# the detail pass sees the whole frame at full resolution, and we call this
# variant `hrda-whole`.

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
# The authors' released code has two slips, which we do not repeat. It warps
# HRDA's detail crop by boxes that were not moved along with the crop. It also
# warps MIC's masked target image by the boxes of a source image. In our code
# the boxes follow the crop, and MIC's images are not warped.
#
# ## Accuracy
#
# By default we measure only plain DAFormer, with and without the warp.

# %%
rows = results("warp_strategies", **chosen)

# %% tags=["hide-input", "result"]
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
# The paper's Table 12 repeats two of these pairs on Dark Zurich, a data set
# that we do not have.
#
# ## Cost
#
# The paper's Table 11 measures its large transformer, MiT-B5, on an RTX 4090
# GPU. Our figures come from `poda-nb bench strategies`, with the `laptop`
# profile on a CPU. The amounts cannot be compared, so the table gives each cost
# as a multiple of plain DAFormer's.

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
# **We have not measured the accuracy of MIC and HRDA.** Both are implemented,
# and the tests train them in the `smoke` profile. A score for HRDA would say
# little at our size, where its halved frame is only 120 pixels wide. The first
# command at the end of this chapter fills the missing cells. The two rows that
# we did measure are the same runs as in {doc}`our main results <warp_results>`.
#
# **The warp is cheap, as the paper says.** It multiplies the memory of a
# training step by {glue:text}`warp_memory`. It does not run at test time, so
# its ratio of {glue:text}`warp_latency` for inference time shows only the noise
# in our timing.
#
# **HRDA is costly, as the paper also says.** It multiplies inference time by
# {glue:text}`hrda_latency`, and memory by {glue:text}`hrda_memory`. That memory
# cannot be compared with the paper's, whose HRDA trains on frames of twice the
# size.
#
# ## Limits and summary
#
# Our figure for memory counts the tensors that are kept for the backward pass.
# It leaves out the optimiser's state and temporary buffers.
#
# - MIC hides blocks of the frame, and HRDA looks at it at two resolutions. One
#   setting combines either of them with the warp.
# - The warp's cost is small, and is paid only in training.
# - HRDA's cost is paid again for every frame that the model predicts.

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
worth = pixels / view.images.numel()
print(f"{len(passes)} passes, {worth:.1f} frames")

# %% tags=["with-defaults"]
assert len(tested.details) == 3 and round(worth, 1) == 2.5

# %% [markdown]
# With the default frames, the backbone sees the halved frame and three
# overlapping crops, which add up to about two and a half frames. HRDA does this
# work for every prediction, whereas the warp is not used after training.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: the best published row
# :label: strategies-best
#
# The paper concludes that the warp can replace HRDA's detail crop. By how much
# does the best row of its Table 14 beat plain DAFormer with the warp?
# ```
#
# ```{solution-start} strategies-best
# :class: dropdown
# ```

# %%
warped = report.published("warp_table_14").query("warp == 'instance'")
plain = report.select(warped, mic=False, resolutions="single").item()
lead = warped["value"].max() - plain
settings = report.published("warp_table_07a")["value"]
spread = settings.max() - settings.min()
print(f"The lead is {lead:.1f} points, and Table 7a spans {spread:.1f}.")
assert 0 < lead < 1 and lead < spread

# %% [markdown]
# The lead is a fraction of a point, and it comes from one seed. The five
# settings of the warp in the paper's Table 7a differ by more than that.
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
