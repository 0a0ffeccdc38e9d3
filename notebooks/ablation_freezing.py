# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Freezing the trunk
#
# A layer is **frozen** if training does not change it. PØDA must keep layer 1
# frozen, because its styles are mined for that layer as CLIP made it. The paper
# freezes the other three layers too. Its Table 1 says that a frozen trunk is
# worse on the source domain and much better elsewhere. Its Table 6 says that
# PØDA still helps when only layer 1 is frozen.
#
# <!-- verdicts: trained_source reversed -->
# <!-- verdicts: frozen_night open; partly_night open -->
# **With our short schedule, the frozen trunk is better even on the source
# domain.** At dusk, three seeds cannot settle whether freezing helps, or
# whether PØDA helps a partly frozen trunk.
#
# ## Before you start
#
# You will freeze a trunk by hand, and then compare how well each model fits the
# source domain with how well it survives a shift. First read
# {doc}`how a model is adapted <adaptation>`. The default grid is read from the
# records, in seconds.

# %% tags=["parameters"]
frozen_layers = [4, 1, 0]  # 4 is the whole trunk
conditions = "all"  # the paper's four: night, snow, rain, game
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

from copy import deepcopy

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import report, results
from torch import nn
from torch.nn.functional import cosine_similarity
from torchvision.transforms.v2.functional import normalize

report.use_book_style()
demo = poda_nb.Run(profile, device=device, precision="float32")
clip = demo.clip
crops = demo.but(copies=None, styles=4).style_images().to(clip.device) / 255
crops = normalize(crops, demo.backbone.mean, demo.backbone.std)

# %% [markdown]
# ## The idea
#
# CLIP has seen snow and darkness, but the source data shows neither. Training
# the trunk on daytime streets can overwrite what it knew, in two ways. Its
# weights change, although here, as in the paper, they use only a thousandth of
# the head's learning rate. Its **batch normalisation** changes too. A frozen
# layer scales each channel with statistics that CLIP stored, while a layer that
# trains uses those of the current batch.
#
# ## Build it
#
# To freeze a layer we therefore do two things. `requires_grad_(False)` fixes
# its weights, and `eval()` fixes its statistics. Layer 1 includes the stem,
# which is the few convolutions that come before it.

# %%
*first, second, third, fourth, _ = clip.model.visual.children()
pretrained = nn.Sequential(nn.Sequential(*first), second, third, fourth)


def frozen_to(count):
    trunk = deepcopy(pretrained).train().requires_grad_(True)
    trunk[:count].eval().requires_grad_(False)
    return trunk


def training_weights(trunk):
    return sum(w.numel() for w in trunk.parameters() if w.requires_grad)


trunks = {count: frozen_to(count) for count in (4, 1, 0)}
for count, trunk in trunks.items():
    print(f"{count} frozen: {training_weights(trunk):>10,} weights train")
packaged = demo.but(frozen_layers=1).new_network().trunk  # the package's own
assert training_weights(trunks[1]) == training_weights(packaged)

# %% [markdown]
# Layer 1 holds about a hundredth of the weights, so freezing it alone leaves
# nearly all of them free. To see what the statistics do, we pass a batch of
# four simulated crops through each trunk, and compare every layer's output with
# the frozen trunk's. We take no training step, so the three trunks still have
# the same weights.

# %%
likeness = {}
with torch.no_grad():
    outputs = dict.fromkeys(trunks, crops)
    for layer in (1, 2, 3, 4):
        outputs = {n: trunks[n][layer - 1](f) for n, f in outputs.items()}
        likeness[layer] = {
            f"{n} frozen": cosine_similarity(f, outputs[4]).mean().item()
            for n, f in outputs.items()
        }

# %% tags=["hide-input"]
cosines = pd.DataFrame(likeness).T.rename_axis("layer")
cosines.plot(style=["o-", "s--", "^:"], xticks=cosines.index, ylim=(0, 1.05))
plt.ylabel("cosine to the frozen output")
report.show(
    "How much each layer's output resembles the frozen trunk's, before any "
    "weight has changed. The cosine is a mean over all positions.",
    "Line plot of the cosine to the frozen trunk's output against the layer, "
    "with four layers frozen, with one, and with none.",
    cosines.reset_index(),
    "ablation_freezing_statistics",
)

# %% [markdown]
# Layers 1 to 3 barely change, but layer 4 loses much of its likeness to CLIP's,
# whether or not layer 1 is frozen. So a trunk that is allowed to train gives
# the head different features from its very first batch, however small its
# learning rate is.
#
# ## The experiment
#
# The default grid freezes all four layers, only layer 1, or none. Each model is
# trained with three seeds, which share their mined styles, and is scored in
# four conditions. The condition `night` is CamVid's real dusk, `snow` and
# `rain` are simulated, and `game` is the simulated `streets`.

# %%
rows = results("ablation_freezing", **chosen)
grid = rows[["method", "frozen_layers"]].drop_duplicates()
report.Table(
    grid.set_index("method"),
    "The models that each seed trains. PØDA has one for each condition.",
)

# %% [markdown]
# This call to `compare` trains the models for dusk that freeze at least one
# layer. Change it to make a grid of your own.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=3,
#     frozen_layers=[4, 1], copies=None, style_seed=0,
# )
# ```
#
# A trunk that trains cannot use cached features, so it is much slower, and
# `copies=None` turns the cache off for the frozen trunk too. In the `laptop`
# profile, **every** model here therefore works on half-size frames with a
# shorter schedule. The scores and gains differ from those of
# {doc}`the full-size runs <adaptation>`, so compare the rows only with each
# other. For our best estimate of PØDA's gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
paper = pd.concat(report.published(name) for name in ("table_06", "table_01"))
ends = {"4": "all frozen", "0": "none frozen"}
wording = {"frozen_layers": lambda n: ends.get(n, f"frozen to layer {n}")}
comparison = report.Comparison(rows, paper, wording)
comparison.plot()

# %% [markdown]
# Compare each PØDA row with its own control, which is just above it. With
# nothing frozen there is no PØDA row, because layer 1 is no longer CLIP's.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you
# chose. Scores on simulated frames get no verdict, because we judge the
# paper's claims only on real data.

# %%
ours = report.book_records("ablation_freezing")
report.quote_claims("ablation_freezing")

# %% tags=["remove-cell"]
report.quote(
    frozen_snow_gain=report.gain_of(ours, frozen_layers=4, condition="snow")
)

# %% [markdown]
# <!-- verdicts: frozen_night open -->
# **We cannot tell whether a frozen trunk is better at dusk.** Before any
# adapting, it leads the fully trained trunk by {glue:text}`frozen_night`
# points, which leaves the claim open. In simulated snow it leads by
# {glue:text}`frozen_snow`. In rain and on `streets` we cannot tell the two
# apart.
#
# <!-- verdicts: trained_source reversed -->
# **On the source domain, the paper's result is reversed.** Training the trunk
# raises the paper's score by *{glue:text}`trained_source_published`*, but
# changes ours by {glue:text}`trained_source`. The likely cause is our schedule.
# A few hundred steps at a tiny learning rate teach the trunk little, while its
# batch normalisation switches at once to noisy statistics from four small
# crops.
#
# So we see the harm of training the trunk and none of its benefit. On average,
# our frozen trunk leads by no more on the targets than on the source domain.
# That is weaker evidence than the paper's that freezing protects against a
# shift.
#
# <!-- verdicts: partly_night open; fully reproduced -->
# **We cannot tell whether PØDA helps when only layer 1 is frozen.** Its gain at
# dusk is {glue:text}`partly_night`, and the intervals in the other conditions
# hold zero too. On these small frames PØDA does not help the fully frozen trunk
# either, and in snow it changes that score by {glue:text}`frozen_snow_gain`.
# Still, as in the paper, PØDA scores higher at dusk with the whole trunk frozen
# than with only layer 1, by {glue:text}`fully`.
#
# ## Limits and summary
#
# Three seeds, half-size frames and a short schedule make this the weakest test
# in the book. The `gpu` profile trains far longer.
#
# - Freezing the trunk cost us nothing, and made training much cheaper.
# - Only layer 1 has to be frozen for mined styles to apply.
# - A short schedule cannot show what long training does to a trunk.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: what survives
# :label: freezing-kept
#
# For each of the three source-only models, express its mean score on the
# targets as a share of its score on the source domain.
# ```
#
# ```{solution-start} freezing-kept
# :class: dropdown
# ```

# %%
for frozen in (4, 1, 0):
    where = {"method": "source-only", "frozen_layers": frozen}
    shifted = report.select(
        ours, condition=["night", "snow", "rain", "game"], **where
    )
    at_home = report.select(ours, condition="source", **where)
    kept = (shifted / at_home).mean()
    print(f"{frozen} frozen: {kept:.0%}")
    assert 0.7 < kept < 0.8

# %% [markdown]
# All three keep about three quarters. So where the frozen trunk is ahead on a
# target, that is because it starts higher, and not because it loses less.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: PØDA with nothing frozen
# :label: freezing-refused
#
# What should happen if you ask for PØDA on a trunk whose first layer trains?
# ```
#
# ```{solution-start} freezing-refused
# :class: dropdown
# ```
#
# The package refuses it. Such a run could finish and give a number, but its
# styles would describe features that the model no longer has.

# %%
from poda_nb import InputError, Run

try:
    Run(method="poda", frozen_layers=0)
except InputError as error:
    print(error)
else:
    raise AssertionError("The run should have been refused.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_freezing -p frozen_layers 4,3 -p conditions night
# ```
