# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # How fast, and why
#
# A verdict needs many seeds, and a reader can check a claim only if it is cheap
# to run. This chapter measures what a seed costs. Most of that cost is now the
# arithmetic of CLIP's trunk itself, so only a faster processor can lower it
# much further.
#
# ## Before you start
#
# You will read speed as a ratio from one run, and compare it with a floor that
# arithmetic sets. The page takes a few seconds, because it only reads the
# timings in `results/measured/speed.csv`.

# %% tags=["parameters"]
device = "auto"
profile = "laptop"  # the sizes, if measured again: smoke, laptop or gpu
recompute = False  # True times the five operations here, and records nothing

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
from poda_nb import benchmark, report

report.use_book_style()

# %% [markdown]
# ## What a seed costs
#
# We ran the same sweeps in this version and in version `0.3.0`, each from an
# empty store, on the same two cores. Some processors can compute in bfloat16, a
# number format of 16 bits, and are about three times as fast. This one cannot.
# The same comparison with bfloat16 is not run.

# %% tags=["hide-input"]
recorded = report.read_records("speed")
duels = (
    recorded.query("against == '0.3.0'")
    .pivot_table("value", ["method", "processor", "work"], "metric", sort=False)
    .reset_index()
)


def timings(group):
    own = duels[duels["method"].str.startswith(group)]
    table = {
        "Command": own["work"],
        "Processor": own["processor"],
        "Measured seconds, 0.3.0": own["their_seconds"].map("{:.0f}".format),
        "Measured seconds, now": own["our_seconds"].map("{:.0f}".format),
        "Measured ratio": own["ratio"].map("{:.2f}×".format),
    }
    if own["score_gap"].notna().any():
        table["Measured gap in scores"] = own["score_gap"].map(report.signed)
        table["Measured spread"] = own["seed_spread"].map("{:.1f}".format)
    return pd.DataFrame(table).set_index("Command").rename_axis(None)


report.Table(
    timings("seeds"),
    "Each ratio is from one timing of each version, start-up included. The gap "
    "is this version's mean score minus the older one's. The spread is the "
    "standard deviation of a score over seeds.",
)

# %% tags=["remove-cell"]
ratios = duels.query("processor == 'without bfloat16'").set_index("method")
waits = ratios["ratio"].filter(like="newcomer")
report.quote(
    main_ratio=ratios["ratio"]["seeds-main"],
    warp_results_ratio=ratios["ratio"]["seeds-warp_results"],
    least_ratio=waits.min(),
    most_ratio=waits.max(),
)

# %% [markdown]
# **A seed is cheaper, but far from three times cheaper**, which was our aim.
# The main experiment runs {glue:text}`main_ratio` times as fast, and the scores
# agree to within the spread between seeds. This is where the time is saved.
#
# | Work | How it is saved |
# |---|---|
# | Mining | One gradient serves two steps, and the loss curve stays [close to the authors'](../book/manual/settings.md#agreement-with-the-authors-code) |
# | Caching features | The models of a seed share each layer until their styles differ, and two heads share one cache |
# | The frozen trunk | One kernel does a convolution, its sum and its ReLU |
# | Scoring | Test frames pass through layers 2 to 4 once, for every seed and experiment |
# | Reading frames | A process decodes and resizes each frame once |
# | Idle cores | With two seeds or more, each core runs a process of its own |
#
# **What is left is arithmetic that cannot be shared.** A style changes layer 1,
# so every restyled model needs its own pass through layers 2 to 4. Every seed
# draws its own crops, so seeds cannot share those passes either. These short
# sweeps also pay in full for the test frames, which a long one pays for once.
# `warp_results` trains a whole ResNet at every step, so it has nothing frozen
# to share. Its ratio is {glue:text}`warp_results_ratio`.
#
# The rows for `ablation_layers` and `detection` were timed with their one seed
# split between two processes, as `--processes 2` does. That leaves a core idle
# for part of the time, so the default may be a little quicker.
#
# There are two ways to do less arithmetic, and both would change the results.
# We tried each once, and those trials are not in the records.
# In 8-bit integers the trunk's error is larger on restyled features than on
# plain ones, which would favour the control. With one gradient for three steps,
# the loss curve of mining leaves the authors' by more than our tests allow.
#
# ## What a newcomer waits for

# %% tags=["hide-input"]
report.Table(
    timings("newcomer"),
    "Each command starts a new process with an empty store. The weights are "
    "already downloaded.",
)

# %% [markdown]
# **The waits are little shorter.** These commands run between
# {glue:text}`least_ratio` and {glue:text}`most_ratio` times as fast as they
# did. The book and `adapt` each train a single seed, so they have little to
# share. In `predict`, every frame needs one whole pass through the trunk at the
# frame's own size.
#
# ## Against the papers' procedure
#
# The **baseline** is our own short, literal version of the papers' procedure.
# It runs eager float32 on open_clip's modules, mines up to 16 images at once
# through the whole attention pool, and inverts the warp in two dimensions. Both
# ways do the same work in one process, and a ratio is recorded only if their
# outputs agree.
#
# | Operation | Where the time is saved |
# |---|---|
# | `mining` | Batch norms folded into the convolutions; one query in the attention pool; pooling once, before the loop |
# | `finetune` | The same trunk, channels last, in 16 bits where the hardware has them; a fused optimiser |
# | `evaluate` | The same, with frames decoded ahead, and only a few classes' logits at full size at a time |
# | `warp` | Two inversions of a few dozen knots, in place of one over half a million cells |
# | `sweep` | Prompts share a source model; heads train on cached features; one pass of the trunk scores them all |
#
# The **floor** is the operation's count of multiplications and additions,
# divided by this machine's best rate for a large matrix product. For the warp,
# which does almost no arithmetic, it is the time to copy its inputs.

# %% tags=["hide-input"]
rows = recorded.query("against == ''")
if recompute:
    rows = pd.concat(benchmark(profile=profile, device=device, record=False))
usual = rows[rows["precision"] == "default"]
on_cpu = usual[usual["profile"] != "gpu"].pivot_table(
    "value", "method", "metric", sort=False
)
on_gpu = usual[usual["profile"] == "gpu"].pivot_table(
    "value", "method", "metric"
)

# %% tags=["result"]
operations = ["mining", "finetune", "evaluate", "warp", "sweep"]


def times(figures, metric):
    ratios = figures.reindex(index=operations, columns=[metric])[metric]
    return ratios.map(
        lambda ratio: "not run" if pd.isna(ratio) else f"{ratio:.2f}×"
    )


in_float32 = rows.query(
    "precision == 'float32' and profile != 'gpu'"
).pivot_table("value", "method", "metric")
work = (
    usual.drop_duplicates("method")
    .set_index("method")["work"]
    .str.partition(";")[0]
)
table = {
    "Work": work.reindex(operations),
    "Measured, CPU with bfloat16": times(on_cpu, "speedup"),
    "Measured, CPU without": times(in_float32, "speedup"),
    "Measured, GPU": times(on_gpu, "speedup"),
}
report.Table(
    pd.DataFrame(table),
    "The baseline's time over ours. The two CPU columns are from two machines. "
    "poda-nb bench on a GPU fills the last column.",
)

# %% tags=["hide-input"]
figures = (on_cpu if len(on_cpu) else on_gpu).reindex(operations[:4])
_, axes = plt.subplots(figsize=(7, 2.4))
for name, column, marker, colour in (
    ("baseline", "plain_seconds", "o", "white"),
    ("ours", "our_seconds", "D", "dimgrey"),
):
    axes.plot(
        figures[column] / figures["floor_seconds"],
        figures.index,
        marker,
        color=colour,
        markeredgecolor="dimgrey",
        label=name,
    )
axes.axvline(1, color="black", linewidth=0.8)
axes.set(xscale="log", xlabel="time, as a multiple of our floor")
axes.xaxis.set_major_formatter("{x:g}")
axes.xaxis.set_minor_formatter("")
axes.margins(y=0.2)
axes.invert_yaxis()
axes.legend()
report.show(
    "How far each operation is from the time that its arithmetic needs. The "
    "axis is logarithmic.",
    "Dot plot of four operations: the baseline's time and ours, each as a "
    "multiple of our floor.",
    figures.filter(like="_seconds")
    .dropna(axis=1)
    .reset_index(names="operation"),
    "speed",
)

# %% [markdown]
# Nothing can lie left of the line. A diamond near it has little left to gain on
# this hardware.

# %% tags=["hide-input"]
compared = (
    usual.drop_duplicates("method")
    .set_index("method")["work"]
    .str.partition("by ")[2]
)
every = pd.concat([on_cpu, on_gpu]).query("difference.notna()")
agreement = {
    "Compared by": compared.reindex(every.index),
    "Measured": every["difference"].map("{:.2g}".format),
    "Allowed": every["tolerance"].map("{:g}".format),
}
report.Table(
    pd.DataFrame(agreement).rename_axis(None),
    "How far the two ways' outputs differ.",
)

# %% [markdown]
# ## Does 16-bit arithmetic move the scores?
#
# The `laptop` profile mines and trains in bfloat16 on a CPU that has it. Here
# are the headline runs again in float32, with the same seeds.

# %%
both = report.book_records("precision")
groups = {
    name: {"method": method}
    for method, name in report.METHOD_NAMES.items()
    if method in set(both["method"])
}

report.gains_table(
    report.by_split(both),
    "split",
    groups,
    {"precision": "fastest"},
    {"precision": "float32"},
    "mIoU in bfloat16 minus mIoU in float32.",
)

# %% [markdown]
# ## Ten times the work

# %% tags=["hide-input"]
grown = pd.concat([on_cpu, on_gpu]).query("growth.notna()")
table = {
    "Usual size": work.reindex(grown.index),
    "Measured seconds": grown["our_seconds"].map("{:.2f}".format),
    "Measured seconds, tenfold": grown["tenfold_seconds"].map("{:.2f}".format),
    "Measured growth": grown["growth"].map("{:.1f}×".format),
}
report.Table(
    pd.DataFrame(table).rename_axis(None),
    "Growth under ten means that a fixed cost is shared.",
)

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %% tags=["remove-cell"]
ours = (
    recorded.query("precision == 'default' and profile == 'laptop'")
    .query("against == ''")
    .pivot_table("value", "method", "metric")
)
distance = ours["our_seconds"] / ours["floor_seconds"]
older = (
    report.read_records("speed")
    .query("precision == 'float32' and profile == 'laptop'")
    .pivot_table("value", "method", "metric")
    .loc["finetune"]
)
report.quote(
    mining_floor=distance["mining"],
    finetune_floor=distance["finetune"],
    float32_ceiling=older["plain_seconds"] / older["floor_seconds"],
    sweep_speedup=ours.loc["sweep", "speedup"],
    warp_overhead=ours.loc["warp-step", "overhead"],
    most_growth=ours["growth"].max(),
)

# %% [markdown]
# **With bfloat16, the single operations are near their floors.** Mining takes
# {glue:text}`mining_floor` times its floor, and fine-tuning
# {glue:text}`finetune_floor` times, so only less arithmetic could speed them up
# much. A whole sweep is {glue:text}`sweep_speedup` times as fast as the
# baseline's, timed at a sixteenth of the `laptop` profile's length. The warp
# adds {glue:text}`warp_overhead`% to a supervised step.
#
# **Without bfloat16 there is less to gain.** Even at its floor, fine-tuning
# would be only {glue:text}`float32_ceiling` times as fast as the baseline. We
# found no effect of the number format on the scores. But those intervals come
# from three seeds, and at dusk they are too wide to rule out a few points.
#
# **Time grows in step with the work.** Ten times the job takes at most
# {glue:text}`most_growth` times as long, and each of those figures is a single
# timing.
#
# **The GPU column is not run**, and float16, which a GPU uses, has run only on
# a CPU. `poda-nb bench --offline` fills that column with no download.
#
# ## Limits and summary
#
# The baseline is ours, and not the authors' code. We timed the two side by side
# once; {doc}`../book/manual/scale` has the figures.
#
# - A ratio from one run, with outputs that agree, says more than a time does.
# - The largest gains come from work that is not done: shared stages, cached
#   features, a simpler inverse.
# - A floor tells you when to stop.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: a free warp
# :label: speed-amdahl
#
# If the warp took no time at all, how much faster would a training step be? And
# how much slower would the step be with the baseline's inverse, at the same
# ratio?
# ```
#
# ```{solution-start} speed-amdahl
# :class: dropdown
# ```

# %%
share = max(ours.loc["warp-step", "overhead"], 0) / 100
print(f"free: {share / (1 + share):.1%} faster")
print(
    "baseline: "
    f"{(1 + share * ours.loc['warp', 'speedup']) / (1 + share):.1f}× the time"
)

# %% [markdown]
# Once a part is small, speeding it up further gains nothing that anyone can
# feel.
#
# ```{solution-end}
# ```
#
# ```{exercise} Implement: count the arithmetic
# :label: speed-count
#
# Count the operations in one pass of CLIP's trunk over a 224×224 image. How
# many such passes does one style of 100 steps roughly cost?
# ```
#
# ```{solution-start} speed-count
# :class: dropdown
# ```

# %%
import torch
from poda_nb import load_clip, mine_styles
from torch.utils.flop_counter import FlopCounterMode

clip, image = load_clip(device=device), torch.rand(1, 3, 224, 224)
clip.embed_prompt("fog")  # so that the text's embedding is not counted below
counts = []
for job in (
    lambda: clip.embed_images(image),
    lambda: mine_styles(clip, image, "fog", 1),
    lambda: mine_styles(clip, image, "fog", 2),
):
    with FlopCounterMode(display=False) as counter:
        job()
    counts.append(counter.get_total_flops())
print(
    f"{counts[0] / 1e9:.1f} billion; "
    f"{100 * (counts[2] - counts[1]) / counts[0]:.0f} passes"
)

# %% [markdown]
# Each step goes forward and back through layers 2 to 4. No weight learns, so
# the way back costs one pass and not two.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# The folder `../older` holds a checkout of version `0.3.0`.
#
# ```bash
# poda-nb bench seeds newcomer --against ../older --without-bfloat16
# poda-nb bench
# poda-nb bench finetune evaluate sweep --precision float32
# ```
