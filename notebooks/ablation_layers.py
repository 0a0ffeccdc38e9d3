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
# ## Before you start
#
# You will see what a second restyled layer does to both domains. Read
# {doc}`pin` and {doc}`adaptation` first. The default grid is read from the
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
# Early channels respond to colour and texture, so their means describe the
# light. Late channels respond to things, so their means describe what is in the
# frame. Putting another frame's layer 4 statistics on this one may tell the
# head that there are cars where the labels say there are none.
#
# The paper does not say how it mines two layers. We mine each on its own, from
# the frame's unstyled features, and draw a style for each independently during
# fine-tuning. All seeds share the mined styles.
#
# ## The experiment

# %%
rows = results("ablation_layers", **chosen)
comparison = report.Comparison(
    rows, report.published("table_05"), wording={"layers": "layers {}"}
)
comparison.plot()

# %% [markdown]
# Compare
# the order of the rows on the two sides, not their values.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_layers")
report.quote_claims("ablation_layers")

# %% [markdown]
# <!-- verdicts: layer_2 open; layer_3 absent here; layer_4 open -->
# **A second layer does no clear harm.** Layer 1 alone, minus layer 1 with a
# second layer, is {glue:text}`layer_2` for layer 2, {glue:text}`layer_3` for
# layer 3 and {glue:text}`layer_4` for layer 4. The paper's loss for layer 3 is
# absent here, and the other two are open.
#
# **What does not agree** is the trend. The paper's loss grows steadily with
# depth, to *{glue:text}`layer_4_published`* at layer 4. Ours shows no order,
# and its interval for layer 4 ends below that figure. Our way of mining two
# layers may differ from the authors', and dusk is a milder shift than their
# night.
#
# ## Limits and summary
#
# One set of styles serves all five seeds, and we did not tune the mining rate
# for the deeper layers.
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
# as well. Does it? Compute the paired differences from layer 1 alone.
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
# Not that we can see. No interval leaves out zero, and with layer 4 the mean is
# even higher. So these records do not support the argument from content.
#
# ```{solution-end}
# ```
#
# ```{exercise} Implement: count the freedom
# :label: layers-freedom
#
# For a 352-pixel crop, how many free numbers does a style have at each layer,
# and over how many positions is each statistic taken?
# ```
#
# ```{solution-start} layers-freedom
# :class: dropdown
# ```
#
# Deeper styles have more freedom to please CLIP, and rest on far fewer
# positions.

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
