# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Other architectures
#
# PØDA changes only the trunk's features, so it should work with any head. The
# paper's Table 9 checks this with another head, Semantic FPN
# {cite:p}`kirillov2019fpn`, and with a deeper trunk, CLIP's ResNet-101 (RN101)
# in place of its ResNet-50 (RN50). The question matters to us too, because most
# of this book uses a slim head of our own.
#
# <!-- verdicts: fpn open; deeplab no verdict -->
# **On the half-size frames that we could afford, PØDA helps none of three heads
# at dusk.** That is a weak test of the paper's claim. The choice of head
# changes the score more than the prompt does.
#
# ## Before you start
#
# You will build the slim head, see how far each head looks, and compare PØDA's
# gain across three heads. First read
# {doc}`how a model is adapted <adaptation>`. The default grid is read from the
# records, in seconds.

# %% tags=["parameters"]
models = ["RN50/slim", "RN50/fpn", "RN50/deeplab"]  # RN101 works too
conditions = ["night"]  # or "all"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import Features, report, results
from torch import nn
from torch.nn.functional import interpolate
from torchvision.ops import Conv2dNormActivation as Block

report.use_book_style()
torch.manual_seed(0)
demo = poda_nb.Run(profile, device=device)
classes = len(demo.classes)
heads = {
    name: demo.task.heads[name].build(classes, demo.backbone).eval()
    for name in ("slim", "fpn", "deeplab")
}

# %% [markdown]
# ## The three heads
#
# | Head | Reads | How |
# |---|---|---|
# | `slim` | layers 1 and 4 | Applies two small convolutions to layer 4, and then classifies each position on its own |
# | `deeplab` | layers 1 and 4 | The paper's DeepLabv3+. Applies dilated convolutions to layer 4, and then a decoder of 3×3 convolutions |
# | `fpn` | all four layers | Builds a feature pyramid, brings every level to a quarter of the frame's width and height, and sums them |
#
# A **dilated** convolution leaves gaps between the positions that it reads, so
# it reaches further with the same number of weights. DeepLabv3+ has three,
# which read positions that are 6, 12 and 18 apart.
#
# ## Build it
#
# The slim head fits in one cell. It takes context from layer 4, enlarges it,
# and sets it beside the detail of layer 1. A `Block` is a convolution, a batch
# normalisation and a ReLU, and its arguments are the channels in, the channels
# out and the kernel's size.


# %%
class Slim(nn.Module):
    def __init__(self):
        super().__init__()
        self.context = nn.Sequential(Block(2048, 128, 1), Block(128, 64, 3))
        self.detail = Block(256, 32, 1)
        self.classifier = nn.Sequential(
            Block(96, 64, 1), nn.Conv2d(64, classes, 1)
        )

    def forward(self, levels):  # each layer's output, by its number
        detail, context = self.detail(levels[1]), self.context(levels[4])
        context = interpolate(context, detail.shape[2:], mode="bilinear")
        return self.classifier(torch.cat([detail, context], 1))


slim = Slim().eval()
slim.load_state_dict(heads["slim"].state_dict())  # the package's own head
levels = {1: torch.rand(1, 256, 16, 16), 4: torch.rand(1, 2048, 2, 2)}
assert torch.allclose(slim(levels), heads["slim"](Features(levels)), atol=1e-5)

# %% [markdown]
# What does each head see? The package's three untrained heads are in `heads`.
# We give them random features, choose one prediction near the top left corner,
# and take its gradient with respect to layer 4. The gradient is zero at every
# position that the prediction does not read. As in the paper, DeepLabv3+ gets a
# layer 4 with twice the usual resolution.


# %%
def reach(name, side):
    strides = (4, 8, 16, 16 if name == "deeplab" else 32)
    levels = {
        layer: torch.rand(1, 128 * 2**layer, side // stride, side // stride)
        for layer, stride in enumerate(strides, start=1)
    }
    levels[4].requires_grad_()
    logit = heads[name](Features(levels))[0, 0, side // 32, side // 32]
    strength = torch.autograd.grad(logit, levels[4])[0][0].norm(dim=0)
    return strength / strength.max()


full, half = demo.settings["crop"], demo.but(copies=None).settings["crop"]
reaches = {side: {n: reach(n, side) for n in heads} for side in (full, half)}

# %% tags=["hide-input"]
figure, panels = plt.subplots(
    len(reaches), 3, figsize=(7.5, 2.3 * len(reaches)), squeeze=False
)
numbers = {}
for row, (side, maps) in zip(panels, reaches.items()):
    for axes, (name, strength) in zip(row, maps.items()):
        heat = axes.imshow(strength, vmin=0, vmax=1, cmap="magma")
        width = len(strength)
        axes.set(title=f"{name}, {width}×{width}", xticks=[], yticks=[])
        numbers[side, name] = pd.DataFrame(strength.numpy()).stack()
    row[0].set_ylabel(f"crop of {side} pixels")
figure.colorbar(heat, ax=panels, label="gradient, as a share of the largest")
numbers = pd.concat(numbers, names=["crop", "head", "row", "column"])
report.show(
    "The positions of layer 4 that one prediction reads. Brighter is a "
    "stronger gradient, and each title gives the size of layer 4.",
    "Heat maps for three heads. The slim head and the pyramid read a patch "
    "near the corner, and DeepLabv3+ reads a lattice of distant patches.",
    numbers.reset_index(name="gradient"),
    "architectures_reach",
)

# %% [markdown]
# The slim head reads only a small patch around the prediction, and the
# pyramid reads a slightly larger one. On a full-size crop, DeepLabv3+ reaches
# right across the map. Both larger heads also take an average over the whole
# map, which is too faint to show here. The lower row shows the half-size
# crops that the `laptop` profile uses in this chapter. There, only the
# shortest of DeepLabv3+'s three dilations lands inside the map, and the other
# two reach into the padding.
#
# ## The experiment
#
# The default grid puts each of the three heads on RN50. Each is trained with
# three seeds, which share their mined styles, and is scored on CamVid's dusk.
# We could not obtain CLIP's RN101 weights for the records, so its rows say "not
# run". The code for it is tested on weights of the same shape.

# %%
rows = results("architectures", **chosen)
grid = rows[["method", "backbone", "head", "dilate"]].drop_duplicates()
report.Table(grid.set_index("method"), "The models that each seed trains.")

# %% [markdown]
# This call to `compare` trains the slim head and Semantic FPN. For
# DeepLabv3+, give it `head="deeplab"` and `dilate=True`, which doubles the
# resolution of layer 4.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=3,
#     head=["slim", "fpn"], copies=None, style_seed=0,
# )
# ```
#
# The slim head is fast because it can train on a cached sample of positions.
# The larger heads need whole feature maps, and `copies=None` turns the cache
# off for the slim head too. In the `laptop` profile, **every** model here
# therefore works on half-size frames with a shorter schedule. The scores and
# gains differ from those of {doc}`the full-size runs <adaptation>`, so compare
# the rows only with each other. For our best estimate of PØDA's gain at dusk,
# see {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
rn50 = report.published("table_02").query("method != 'clipstyler'")
paper = pd.concat(
    [report.published("table_09"), rn50.assign(backbone="RN50", head="deeplab")]
)
comparison = report.Comparison(
    rows, paper, wording={"backbone": "{}", "head": "{}"}
)
comparison.plot()

# %% [markdown]
# Compare each PØDA row with its own control, which is just above it.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("architectures")
report.quote_claims("architectures")

# %% tags=["remove-cell"]
for head in ("slim", "deeplab"):
    report.quote(
        **{
            f"{head}_gain": report.gain_of(ours, head=head, condition="night"),
            f"{head}_day": report.gain_of(ours, head=head, condition="source"),
            f"{head}_control": report.select(
                ours, method="control", head=head, condition="night"
            ),
        }
    )
report.quote(
    deeplab_by_day=report.select(
        ours, method="control", head="deeplab", condition="source"
    )
)

# %% [markdown]
# <!-- verdicts: fpn open; deeplab no verdict -->
# **At this size, no head gains at dusk.** With Semantic FPN, PØDA changes the
# score by {glue:text}`fpn` points, which leaves the paper's claim open. With
# the slim head the change is {glue:text}`slim_gain`. With the paper's own
# DeepLabv3+ it is {glue:text}`deeplab`. That is a clear loss, but we give no
# verdict on it, because our setting does not test the claim. There are three
# reasons.
#
# - DeepLabv3+ has almost nothing to recover. Its control scores
#   {glue:text}`deeplab_control` at dusk and {glue:text}`deeplab_by_day` by day.
#   So PØDA's usual cost, which is {glue:text}`deeplab_day` by day, has no gain
#   to offset it.
# - These styles are mined on crops that are smaller than CLIP's input, and have
#   to be stretched to fit. They may be worse than full-size styles, but we
#   have not tested that.
# - Layer 4 of such a crop is only ten positions wide. Two of the head's three
#   dilated convolutions reach further than that, so they see nothing but
#   padding around their centre.
#
# **The three heads move in the same direction.** PØDA lowers each one's mean,
# both at dusk and by day. We would expect them to respond alike to a method
# that acts on the trunk.
#
# **The choice of head matters more than the prompt here.** At dusk the control
# scores {glue:text}`slim_control` with the slim head and
# {glue:text}`deeplab_control` with DeepLabv3+.
#
# ## Limits and summary
#
# Three seeds on half-size frames are a weak test, and Semantic FPN is far from
# fully trained. For a fair test, run
# `poda-nb sweep architectures --profile gpu`.
#
# - PØDA runs unchanged with any head.
# - If a model barely suffers from a shift, adapting has little to win back.
# - We have not run RN101.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: count the weights
# :label: heads-size
#
# How many weights does each head have?
# ```
#
# ```{solution-start} heads-size
# :class: dropdown
# ```

# %%
weights = {}
for name, head in heads.items():
    weights[name] = sum(w.numel() for w in head.parameters())
    print(f"{name:8} {weights[name]:>11,}")
assert weights["deeplab"] > 40 * weights["slim"]

# %% [markdown]
# DeepLabv3+ has over forty times as many weights as the slim head. The slim
# head is what lets this book afford many seeds on a CPU.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: a deeper trunk, or a prompt?
# :label: heads-deeper
#
# In the paper's tables, which is better in each condition: RN101 with no
# adaptation, or RN50 with PØDA?
# ```
#
# ```{solution-start} heads-deeper
# :class: dropdown
# ```

# %%
for condition in ("night", "snow", "rain", "game"):
    where = {"head": "deeplab", "condition": condition}
    deeper = report.select(
        paper, method="source-only", backbone="RN101", **where
    )
    adapted = report.select(paper, method="poda", backbone="RN50", **where)
    print(
        f"{condition:6} published: RN101 {deeper.item():.1f}, RN50 with PØDA "
        f"{adapted.item():.1f}"
    )
    lead = (adapted - deeper).item()
    assert lead > 2 if condition == "night" else abs(lead) < 1

# %% [markdown]
# RN50 with PØDA wins clearly only at night. Elsewhere the two are within a
# point of each other, so a larger model is a baseline worth trying first.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run architectures -p models RN50/fpn -p conditions all
# poda-nb sweep architectures -p models RN101/deeplab
# ```
