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
# **Here a second restyled layer brings no clear gain and no clear harm.** We do
# not see the paper's trend, in which deeper layers do more harm.
#
# ## Before you start
#
# You will see what a second restyled layer does to the scores at dusk and by
# day. First read {doc}`how PIN restyles features <pin>` and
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

from poda_nb import report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# The channels of early layers respond to colour and texture, so their means
# describe the light. Those of late layers respond to objects, so their means
# describe what is in the frame. If we give a frame the layer 4 statistics of
# another, its features may tell the head that there are cars where the labels
# say there are none.
#
# The paper does not say how it mines two layers. We mine each layer on its own,
# from the frame's unstyled features. During fine-tuning we draw a style for
# each layer independently.
#
# ## The experiment
#
# The default grid has four models. One restyles layer 1 alone, and the others
# also restyle layer 2, 3 or 4. Each is trained with five seeds and scored on
# CamVid's dusk, which the table lists under `night`.
#
# All five seeds share one set of mined styles.
# {doc}`The chapter on adapting <adaptation>` has ten seeds with styles of their
# own, so its gain for layer 1 differs from the one here.

# %%
rows = results("ablation_layers", **chosen)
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
# - A second restyled layer brought no clear gain, and no clear harm.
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
    print(both, report.contrast(ours, *sides, condition="source"))

# %% [markdown]
# We cannot see that it does. Every interval holds zero, although layer 3's only
# just does, and with layer 4 the mean is even higher. So these records do not
# support the idea that restyling late layers harms the content.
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
# A deeper style has more numbers that mining can change to please CLIP, and
# each of them is estimated from far fewer positions.

# %%
for layer, channels in enumerate(poda_nb.Run().backbone.widths[:4], start=1):
    positions = (352 // 2 ** (layer + 1)) ** 2
    print(f"layer {layer}: {2 * channels:4} numbers, {positions:4} positions")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_layers -p layers 1,2,1+2+3 -p seeds 3
# ```
