# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Which layer to restyle
#
# PØDA restyles layer 1 and lets the change flow through layers 2 to 4. Why not
# restyle a later layer as well, closer to where CLIP compares images with text?
# The paper's Table 5 tries it, and finds that layer 1 alone is best.
#
# <!-- verdicts: layer_2 open; layer_3 absent here; layer_4 open -->
# **At dusk, a second restyled layer brings no clear gain and no clear harm.**
# We do not see the paper's trend, in which deeper layers do more harm.
#
# ## Before you start
#
# You will restyle each layer of a simulated frame, and then see what a second
# restyled layer does to the scores at dusk and by day. First read
# {doc}`how PIN restyles features <pin>` and
# {doc}`how a model is adapted <adaptation>`. The default grid is read from the
# records, in seconds.

# %% tags=["parameters"]
layers = ["1", "1+2", "1+3", "1+4"]  # each item is one model; "2" works too
prompt = "driving at night"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import channel_statistics, pin, report, results
from torch.nn.functional import cosine_similarity
from torchvision.transforms.v2.functional import resize

report.use_book_style()
demo = poda_nb.Run(profile, device=device, precision="float32")
clip = demo.clip
days, nights = demo.test_frames("day-test"), demo.test_frames("sim-night")
images = torch.stack([days[0].image, nights[0].image, days[1].image])
images = resize(images, 64 if profile == "smoke" else 192)

# %% [markdown]
# ## The idea
#
# The channels of early layers respond to colour and texture, so their means
# describe the light. Those of late layers respond to objects, so their means
# describe what is in the frame. If we give a frame the layer 4 statistics of
# another, its features may tell the head that there are cars where the labels
# say there are none.
#
# ## Build it
#
# We can test that idea with no mining, by borrowing styles. We take one frame,
# and two others that lend it their styles. The first lender differs from it
# only in the light, and the second shows another street.

# %% tags=["hide-input"]
lenders = ["same street at night", "another street by day"]
report.picture_grid(
    [list(images)],
    ["the frame", *lenders],
    caption="A simulated frame, and the two frames that lend it their styles.",
)

# %% [markdown]
# The three frames are in `images`. CLIP's trunk can pass each layer's output
# through a function of ours, so restyling a layer takes only a few lines. To
# see how much the head would notice, we compare the new layer 4 with the old
# one. We take the cosine distance at each position, and average it.

# %%
plain = clip.trunk(images)  # each layer's output, for the three frames


def layer_4_after_restyling(restyled, lender):
    style = channel_statistics(plain[restyled][[lender]])

    def restyle(layer, features):
        return pin(features, *style) if layer == restyled else features

    return clip.trunk(images[:1], restyle)[4]


moved = pd.DataFrame(index=pd.Index([1, 2, 3, 4], name="layer"))
for lender, name in enumerate(lenders, start=1):
    after = [layer_4_after_restyling(layer, lender) for layer in moved.index]
    moved[name] = [
        1 - cosine_similarity(f, plain[4][:1]).mean().item() for f in after
    ]

# %% tags=["hide-input"]
colours = [report.CONDITION_COLOURS[name] for name in ("night", "day")]
moved.plot(style=["o-", "s-"], color=colours, xticks=moved.index)
plt.legend(title="style borrowed from", loc="center left")
plt.xlabel("layer that is restyled")
plt.ylabel("cosine distance at layer 4")
plt.ylim(bottom=0)
report.show(
    "How far the frame's layer 4 moves when one layer takes a borrowed style.",
    "Line plot of the change in layer 4 against the layer that is restyled, "
    "with a line for each of the two lending frames.",
    moved.reset_index(),
    "ablation_layers_moved",
)

# %% [markdown]
# The night's style changes layer 4 about as much when we apply it at layer 1 as
# when we apply it at layer 4 itself. So an early layer is enough to carry a
# change of light. The other street's style matters less, but its effect grows
# with depth, which fits the idea that late statistics say more about the scene.
# These are only three frames, and only training can show whether the head
# suffers.
#
# ## The experiment
#
# The default grid has four PØDA models. One restyles layer 1 alone, and the
# others also restyle layer 2, 3 or 4. Each is trained with five seeds and
# scored on CamVid's dusk.
#
# The paper does not say how it mines two layers. We mine each layer on its own,
# from the frame's unstyled features. During fine-tuning we draw a style for
# each layer independently.

# %%
rows = results("ablation_layers", **chosen)
grid = rows[["method", "layers"]].drop_duplicates()
report.Table(grid.set_index("method"), "The models that each seed trains.")

# %% [markdown]
# To train this grid yourself, or one of your own, call `compare`. It adds the
# source model and the control.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=5,
#     layers=["1", "1+2", "1+3", "1+4"], style_seed=0,
# )
# ```
#
# With `style_seed=0`, all five seeds share one set of mined styles. The row for
# layer 1 is PØDA's default with that one set, so its gain at dusk differs from
# the one in {doc}`the chapter on adapting <adaptation>`. For our best estimate
# of PØDA's gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
comparison = report.Comparison(
    rows, report.published("table_05"), wording={"layers": "layers {}"}
)
comparison.plot()

# %% [markdown]
# The published and measured scores come from different data, so compare the
# order of the rows and not their values.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_layers")
report.quote_claims("ablation_layers")

# %% [markdown]
# <!-- verdicts: layer_2 open; layer_3 absent here; layer_4 open -->
# **A second layer does no clear harm.** Each number here is the lead of layer 1
# alone, which the paper finds to be positive. Its lead over layers 1 and 2 is
# {glue:text}`layer_2` points, and over layers 1 and 4 it is
# {glue:text}`layer_4`. Both intervals are wide, so those two claims are open.
# Its lead over layers 1 and 3 is {glue:text}`layer_3`. That rules out even half
# of the paper's effect, so the effect is absent here.
#
# **We do not see the harm grow with depth.** In the paper, the lead of layer 1
# alone grows steadily, and reaches *{glue:text}`layer_4_published`* when the
# second layer is layer 4. Our leads show no such order, and our interval for
# layer 4 ends below that figure. Our way of mining two layers may differ from
# the authors', and dusk is a milder shift than their night.
#
# ## Limits and summary
#
# One set of styles serves all five seeds, and we did not tune the learning rate
# of mining for the deeper layers.
#
# - At dusk, a second restyled layer brought no clear gain, and no clear harm.
# - It costs a second round of mining.
# - Layer 1 alone is the simplest choice, and nothing here argues against it.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: by day
# :label: layers-by-day
#
# If restyling a late layer harms the content, the daytime score should suffer
# as well. Does it? Compute the paired difference between each two-layer model
# and layer 1 alone.
# ```
#
# ```{solution-start} layers-by-day
# :class: dropdown
# ```

# %%
for both in ("1+2", "1+3", "1+4"):
    sides = {"layers": both}, {"layers": "1"}
    change = report.contrast(ours, *sides, condition="source")
    print(both, change)
    assert (change.high < 0) == (both == "1+3")
    assert change.low < 0 and change.high > -0.1
    assert (change.mean > 0) == (both == "1+4")

# %% [markdown]
# Only with layer 3 does the interval lie below zero, and so narrowly that its
# upper end rounds to zero. The other two intervals hold zero, and with layer 4
# the mean is even higher. So these records do not show that the harm to the
# content grows with depth.
#
# ```{solution-end}
# ```
#
# ```{exercise} Implement: count the freedom
# :label: layers-freedom
#
# For a crop of 352 by 352 pixels, how many numbers does a style have at each
# layer? Over how many positions is each mean and standard deviation taken?
# ```
#
# ```{solution-start} layers-freedom
# :class: dropdown
# ```
#
# A style at layer 4 has eight times as many numbers as one at layer 1, so
# mining has more ways to please CLIP. Yet a style at layer 1 is estimated from
# 64 times as many positions.

# %%
numbers = [2 * demo.backbone.channels[layer] for layer in (1, 2, 3, 4)]
positions = [(352 // stride) ** 2 for stride in demo.backbone.strides]
for layer, (count, area) in enumerate(zip(numbers, positions), start=1):
    print(f"layer {layer}: {count:4} numbers, {area:4} positions")
assert numbers[3] == 8 * numbers[0] and positions[0] == 64 * positions[3]

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_layers -p layers 1,2,1+2+3 -p seeds 3
# ```
