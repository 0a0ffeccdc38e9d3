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
# to run. How long do things take, and where does the time go?
#
# **On two cores, adapting a model takes about two minutes, and each seed of the
# main experiment about three.** Most of that time is the arithmetic of CLIP's
# trunk, so the package saves time mainly by not doing any of it twice.
#
# ## Before you start
#
# You will read speed as a ratio, and compare it with a floor that arithmetic
# sets. The chapter takes seconds, because it reads its timings from
# `results/measured/speed.csv`.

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
# ## How long you wait
#
# Some processors can compute in **bfloat16**, a number format of 16 bits, and
# run the trunk about three times as fast. The table times `poda-nb` commands on
# a processor that cannot. Its row `book` is the command that builds this site.
# The times include starting Python, but not downloading the weights.

# %% tags=["hide-input"]
recorded = report.read_records("speed", prefer_own=False)
commands = recorded.query("against != '' and metric == 'our_seconds'")
commands = commands.sort_values("method").set_index(["processor", "work"])
waits = commands["value"].map("{:.0f}".format).rename_axis([None, None])
report.Table(
    waits.rename("On a CPU {}".format, level=0).to_frame("Measured seconds"),
    "One timing of each command on two cores, with nothing stored from an "
    "earlier run. The sweeps ablation_layers and detection had their one seed "
    "split between two processes, so the default may be a little quicker.",
)

# %% [markdown]
# ## Where the time goes
#
# A frozen trunk gives the same features whenever it sees the same crop, so most
# of its work can be done once and shared. The rest is made cheaper.
#
# | Work | How time is saved |
# |---|---|
# | The trunk | Each batch norm is merged into its convolution, and the arithmetic is in 16 bits where the processor allows |
# | Mining | A crop's feature map is shrunk once, before the loop, and only the attention pool's one useful output is computed. In the `laptop` profile one gradient also serves two steps, which keeps the loss [close to that of the authors' code](../book/manual/settings.md#agreement-with-the-authors-code) |
# | Fine-tuning | Heads train on stored features, and the models of a seed share each layer until their styles differ |
# | Scoring | A test frame passes through the trunk once, for all the heads |
# | The warp | Each axis is inverted on its own, at a few dozen points, in place of a grid of half a million |
# | A sweep | Prompts share one source model, and each core works on a seed of its own |
#
# What is left cannot be shared. A style changes layer 1, so every restyled
# model needs its own pass through layers 2 to 4, and every seed draws its own
# crops. Instance-Warp trains a whole ResNet, so it has nothing frozen to share.
#
# ## Against the papers' procedure
#
# How much does all this save? Our **baseline** is a short, literal version of
# the papers' procedure, in 32-bit arithmetic. The baseline and the package do
# the same work in one process, and we divide the baseline's time by the
# package's.

# %% tags=["hide-input", "result"]
operations = ["mining", "finetune", "evaluate", "warp", "sweep"]
on_cpu = recorded.query("against == '' and profile == 'laptop'")
machines = {
    "CPU with bfloat16": on_cpu.query("precision == 'default'"),
    "CPU without bfloat16": on_cpu.query("precision == 'float32'"),
    "GPU": recorded.query("profile == 'gpu' and precision == 'default'"),
}


def figures_of(rows):
    figures = rows.pivot_table("value", "method", "metric")
    return figures.assign(work=rows.groupby("method")["work"].first())


ours = figures_of(machines["CPU with bfloat16"])
if recompute:
    found = benchmark(profile=profile, device=device, record=False)
    machines = {"This machine": pd.concat(found)}
timed = pd.concat(
    {
        machine: figures_of(rows).filter(operations, axis=0)
        for machine, rows in machines.items()
        if len(rows)
    }
).rename_axis([None, None])
table = {
    "Work": timed["work"].str.partition(";")[0],
    "Measured seconds": timed["our_seconds"].map("{:.3g}".format),
    "Measured speed-up": timed["speedup"].map("{:.2f}×".format),
}
report.Table(
    pd.DataFrame(table),
    "The package's time, and the baseline's as a multiple of it. The recorded "
    "rows come from several machines and releases, so compare their ratios and "
    "not their seconds. The recorded sweep has a sixteenth of the laptop "
    "profile's length.",
)

# %% [markdown]
# Every operation is faster than the baseline, and the warp most of all. Without
# bfloat16, fine-tuning and evaluating gain little, because they are almost
# nothing but the network's own arithmetic.
#
# A ratio counts only if the two ways give the same answer, so the benchmark
# checks that too.

# %% tags=["hide-input"]
figures = timed.loc[timed.index[0][0]]
agreement = {
    "Compared by": figures["work"].str.partition("by ")[2],
    "Measured": figures["difference"].map("{:.2g}".format),
    "Allowed": figures["tolerance"].map("{:g}".format),
}
report.Table(
    pd.DataFrame(agreement),
    f"{timed.index[0][0]}: how far the outputs of the two ways differ.",
)

# %% [markdown]
# ## How much faster could it be?
#
# An operation's **floor** is the time that its arithmetic alone needs. We count
# the package's multiplications and additions, and divide by the machine's best
# rate for a large matrix product. The warp does almost no arithmetic, so its
# floor is the time that it takes to copy its inputs.

# %% tags=["hide-input"]
figures = figures.dropna(subset="floor_seconds")
_, axes = plt.subplots(figsize=(7, 2.4))
for name, column, marker, colour in (
    ("baseline", "plain_seconds", "o", "white"),
    ("package", "our_seconds", "D", "dimgrey"),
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
axes.set(xscale="log", xlabel="time, as a multiple of the floor")
axes.xaxis.set_major_formatter("{x:g}")
axes.xaxis.set_minor_formatter("")
axes.margins(y=0.2)
axes.invert_yaxis()
axes.legend()
report.show(
    f"{timed.index[0][0]}: how far each operation is from its floor, which is "
    "the vertical line. The axis is logarithmic.",
    "Dot plot of four operations: the baseline's time and the package's, each "
    "as a multiple of the floor.",
    figures.filter(like="_seconds")
    .dropna(axis=1)
    .reset_index(names="operation"),
    "speed",
)

# %% tags=["remove-cell"]
distance = ours["our_seconds"] / ours["floor_seconds"]
report.quote(
    mining_floor=distance["mining"],
    finetune_floor=distance["finetune"],
    warp_overhead=ours.loc["warp-step", "overhead"],
    least_growth=ours["growth"].min(),
    most_growth=ours["growth"].max(),
)

# %% [markdown]
# In the records with bfloat16, mining takes {glue:text}`mining_floor` times its
# floor, and fine-tuning {glue:text}`finetune_floor` times. Only less arithmetic
# or a faster processor could speed them up much. The warp is far from its
# floor, but it adds only {glue:text}`warp_overhead`% to a training step.
#
# Time also grows in step with the work. We timed detection, self-training,
# prediction and `data check` at ten times their usual size, once each. They
# took between {glue:text}`least_growth` and {glue:text}`most_growth` times as
# long.
#
# ## Does 16-bit arithmetic move the scores?
#
# The `laptop` profile mines and trains in bfloat16 on a CPU that has it. Here
# we compare the main experiment in that format and in float32, which has 32
# bits.

# %% tags=["hide-input"]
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
# Every interval holds zero, so we see no effect of the format. But they come
# from three seeds, and at dusk they are too wide to rule out a few points.
#
# ## Limits and summary
#
# The baseline is ours, and not the authors' code.
# {doc}`The manual <../book/manual/scale>` compares the two. Timings on a GPU
# are **not run**, and float16, which a GPU uses, has run only on a CPU. If you
# have a GPU, `poda-nb bench --offline` measures it with no download.
#
# - A ratio from one run, with outputs that agree, says more than a time does.
# - Stages and features that are shared need to be computed only once.
# - A floor tells you when to stop optimising.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: a free warp
# :label: speed-amdahl
#
# If the warp took no time at all, how much shorter would a training step be?
# And how much longer would it be with the baseline's warp?
# ```
#
# ```{solution-start} speed-amdahl
# :class: dropdown
# ```

# %%
warp = max(ours.loc["warp-step", "overhead"], 0) / 100  # of an unwarped step
saved = warp / (1 + warp)
added = warp * (ours.loc["warp", "speedup"] - 1) / (1 + warp)
print(f"free: {saved:.0%} shorter; the baseline's: {added:.0%} longer")

assert added >= 5 * saved

# %% [markdown]
# The baseline's warp would add many times more than a free one could save. So
# the warp was worth speeding up, but once a part is small, speeding it up
# further gains nothing that anyone can feel.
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
passes = 100 * (counts[2] - counts[1]) / counts[0]
print(
    f"one pass: {counts[0] / 1e9:.1f} billion; one style: {passes:.0f} passes"
)

assert 100 < passes < 200

# %% [markdown]
# A style costs between one and two hundred passes. Each step goes forward and
# back through layers 2 to 4, which are most of the trunk. No weight learns, so
# the way back costs only as much as the way forward.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run performance -p recompute true
# poda-nb bench finetune evaluate --precision float32
# ```
#
# {doc}`The manual <../book/manual/scale>` shows how to time whole commands.
