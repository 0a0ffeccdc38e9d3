# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # From AdaIN to PIN
#
# {doc}`The last chapter <clip_space>` showed that CLIP can judge how much a
# frame resembles a prompt. Now we need a way to change a frame's look while its
# labels stay true. This chapter builds one, from Equations 1 and 2 of the
# paper.
#
# **We can change the look by replacing the mean and the standard deviation of
# each channel.** Every object stays where it was, and CLIP finds that the frame
# has moved part of the way towards the new condition.
#
# ## Before you start
#
# You will compute a frame's style, swap it for another frame's, and then make
# it a parameter that needs no second frame. You need to know means, standard
# deviations and basic PyTorch. Nothing is trained, and the chapter takes under
# a minute on two cores.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"
condition = "night"  # lends its style
layer = 1  # 1 to 4
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import torch
from poda_nb import prompt_for, report

report.use_book_style()
run = poda_nb.Run(profile, dataset=dataset, device=device)
day = run.test_frames(run.dataset.source_test)[0].image[None] / 255
other = run.test_frames(run.dataset.target(condition))[-1].image[None] / 255
clip = poda_nb.load_clip("RN50", device=device, precision="float32")

# %% [markdown]
# ## A style is two numbers per channel
#
# Take a feature map $\mathbf{f}$ with $C$ channels, each of $H$ rows and $W$
# columns. Its **style** is each channel's mean $\mu(\mathbf{f})$ and standard
# deviation $\sigma(\mathbf{f})$ over all positions. If you shuffle the
# positions the style stays the same, so a style cannot say where anything is.
# The pattern within each channel does say that, and we call it the **content**.
# The code handles a batch of $N$ maps at once.


# %%
def style_of(f):  # N×C×H×W -> two of N×C×1×1
    mean = f.mean((2, 3), keepdim=True)
    variance = f.var((2, 3), keepdim=True)
    return mean, (variance + 1e-5).sqrt()  # a flat channel must not give 0


# %% [markdown]
# ## AdaIN: borrow a style
#
# Adaptive instance normalisation, or **AdaIN** {cite:p}`huang2017adain`,
# removes the style of a source map $\mathbf{f}_s$ and gives it the style of a
# target map $\mathbf{f}_t$:
#
# $$
# \begin{aligned}
# &\mathrm{AdaIN}(\mathbf{f}_s, \mathbf{f}_t) \\
# &\quad = \sigma(\mathbf{f}_t)\,
# \frac{\mathbf{f}_s - \mu(\mathbf{f}_s)}{\sigma(\mathbf{f}_s)} +
# \mu(\mathbf{f}_t).
# \end{aligned}
# $$ (eq-adain)
#
# The fraction gives each channel a mean of zero and a standard deviation of
# one. The other two terms then scale and shift it to match the target. An image
# is a map with three channels, so we can watch AdaIN work on pixels.


# %%
def adain(f_s, f_t):
    (mean_s, std_s), (mean_t, std_t) = style_of(f_s), style_of(f_t)
    return std_t * (f_s - mean_s) / std_s + mean_t


restyled = adain(day, other).clamp(0, 1)
report.picture_grid(
    [[day[0], other[0], restyled[0]]],
    ["content", "style", "AdaIN on pixels"],
    caption="A daytime frame, the frame that lends its style, and the first "
    "with the second's colour statistics. The default scenes are simulated.",
)

# %% [markdown]
# Three means and three standard deviations carried the brightness and the tint
# across, and every object stayed where it was. But so few numbers cannot treat
# the sky differently from a wall of the same colour. A layer of CLIP has
# hundreds of channels, some of which respond mostly to sky. So we now apply
# AdaIN to such a layer's features.

# %%
f_s, f_t = clip.features(day, layer), clip.features(other, layer)
f_adain = adain(f_s, f_t)
print(tuple(day.shape), "->", tuple(f_s.shape))

(made_mean, made_std), (lent_mean, lent_std) = style_of(f_adain), style_of(f_t)
print(f"error in the means: {(made_mean - lent_mean).abs().mean():.1e}")
print(f"error in the stds:  {(made_std - lent_std).abs().mean():.1e}")

# %% tags=["hide-input"]
moved = (style_of(f_t)[0] - style_of(f_s)[0]).flatten().abs().topk(3).indices
maps = {"source": f_s, "AdaIN": f_adain, "target": f_t}
_, panels = plt.subplots(3, 3, figsize=(7, 5.2))
for row, channel in zip(panels, moved.tolist()):
    top = max(float(f[0, channel].quantile(0.99)) for f in maps.values())
    for axes, f in zip(row, maps.values()):
        axes.imshow(f[0, channel].cpu(), vmin=0, vmax=top, cmap="magma")
        axes.set(xticks=[], yticks=[])
    row[0].set_ylabel(f"channel {channel}")
for axes, name in zip(panels[0], maps):
    axes.set_title(name)
report.show(
    "The three channels whose means differ most. Brighter is a stronger "
    "activation, on one scale in each row.",
    "Nine feature maps: three channels, each for the source frame, after "
    "AdaIN, and for the target frame.",
)

# %% [markdown]
# Each map in the middle column has the layout of the source, on its left, and
# the average strength of the target, on its right. The layout is unchanged, so
# the daytime labels still fit it. With the default night, two of the target's
# channels are mostly grain. AdaIN copies their strength, but it cannot copy the
# grain itself.
#
# ## PIN: a style with no image
#
# AdaIN needs a target image, and we have none. But it uses only that image's
# statistics. **Prompt-driven instance normalisation** (PIN) replaces them with
# two vectors that we are free to choose. The vector $\boldsymbol{\mu}$ holds a
# new mean for each channel, and $\boldsymbol{\sigma}$ holds a new standard
# deviation:
#
# $$
# \mathrm{PIN}(\mathbf{f}_s, \boldsymbol{\mu}, \boldsymbol{\sigma}) =
# \boldsymbol{\sigma}\,
# \frac{\mathbf{f}_s - \mu(\mathbf{f}_s)}{\sigma(\mathbf{f}_s)}
# + \boldsymbol{\mu}.
# $$ (eq-pin)
#
# The authors' code follows this with a ReLU, which sets negative values to
# zero. The paper does not mention it. The next layer of CLIP was trained only
# on values of zero or more, and the ReLU keeps its input in that range.


# %%
def pin(f_s, mean, std):
    mean_s, std_s = style_of(f_s)
    return (std * (f_s - mean_s) / std_s + mean).relu()


mean_t, std_t = style_of(f_t)
packaged = poda_nb.pin(f_s, mean_t.flatten(1), std_t.flatten(1))
assert torch.allclose(pin(f_s, mean_t, std_t), packaged, atol=1e-3)
assert torch.allclose(pin(f_s, *style_of(f_s)), f_s, atol=1e-3)  # own style

# %% [markdown]
# ## Does CLIP notice?
#
# We now move the style in small steps, from the frame's own to the borrowed one
# and beyond. At each step we pass the restyled features through the rest of
# CLIP, and take the cosine between their embedding and the condition's prompt.

# %%
text = clip.embed_prompt(prompt_for(condition))
mean_s, std_s = style_of(f_s)
amounts = torch.linspace(0, 1.5, 7).tolist()
cosines = []
for amount in amounts:
    mean, std = mean_s.lerp(mean_t, amount), std_s.lerp(std_t, amount)
    styled = pin(f_s, mean, std.clamp(min=0))
    cosines.append(float(clip.embed_features(styled, layer) @ text))
actual = float(clip.embed_features(f_t, layer) @ text)

# %% tags=["hide-input"]
plt.plot(
    amounts,
    cosines,
    "o-",
    color=report.COLOURS["poda"],
    label="restyled source",
)
plt.axhline(
    actual, color="grey", linestyle=":", label="the target frame itself"
)
plt.xlabel("share of the borrowed style")
plt.ylabel(f"cosine to “{prompt_for(condition)}”")
plt.legend()
report.show(
    "How close the restyled frame is to the prompt, from its own style at 0 "
    "to the borrowed one at 1, and beyond.",
    "Line plot of the cosine to the prompt against the share of the borrowed "
    "style, with a level line for the target frame.",
)

# %% tags=["remove-cell"]
report.quote(
    own_cosine=f"{cosines[0]:.3f}",
    lent_cosine=f"{cosines[4]:.3f}",
    actual_cosine=f"{actual:.3f}",
)

# %% [markdown]
# The cosine is {glue:text}`own_cosine` with the frame's own style, and
# {glue:text}`lent_cosine` with the borrowed one. The target frame itself has
# {glue:text}`actual_cosine`. With the defaults, the borrowed style takes the
# cosine about halfway to the target frame's, and exaggerating that style takes
# it no further. So the cosine responds to the style. Every operation between
# the style and the cosine is also differentiable, which means that gradient
# descent can search for a style that raises the cosine.
# {doc}`The next chapter <style_mining>` does that.
#
# ## Limits and summary
#
# PIN scales and shifts each channel by the same amount everywhere in the frame.
# It cannot switch on a street lamp or lay snow on one roof. The curve above
# comes from only one pair of frames.
#
# - A style is a mean and a standard deviation for each channel.
# - Replacing it keeps every object in place, so the labels stay valid.
# - PIN treats the style as parameters that can be optimised.
#
# ## Exercises
#
# ```{exercise} Predict: two styles in a row
# :label: pin-twice
#
# Apply one style and then another. Is that the same as applying only the
# second? Does the ReLU change your answer?
# ```
#
# ```{solution-start} pin-twice
# :class: dropdown
# ```
#
# Without the ReLU the two are the same, because the second PIN starts by
# normalising, which undoes the first. With the ReLU they differ. It discards
# the values that fell below zero, and nothing later can bring them back.

# %%
first = (mean_s - std_s).flatten(1), std_s.flatten(1)
second = mean_t.flatten(1), std_t.flatten(1)
gap = {}
for relu in (False, True):
    twice = poda_nb.pin(poda_nb.pin(f_s, *first, relu), *second, relu)
    once = poda_nb.pin(f_s, *second, relu)
    gap[relu] = (twice - once).abs().mean()
    print(f"relu={relu}: mean difference {gap[relu]:.4f}")

assert gap[False] < gap[True] / 100

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: which half matters?
# :label: pin-halves
#
# Borrow only the means, then only the standard deviations. Which moves the
# cosine more?
# ```
#
# ```{solution-start} pin-halves
# :class: dropdown
# ```

# %%
halves = {
    "neither": (mean_s, std_s),
    "means": (mean_t, std_s),
    "stds": (mean_s, std_t),
    "both": (mean_t, std_t),
}
cosine = {}
for name, style in halves.items():
    cosine[name] = float(clip.embed_features(pin(f_s, *style), layer) @ text)
    print(f"{name:8} {cosine[name]:.3f}")

# %% tags=["with-defaults"]
assert cosine["neither"] < cosine["stds"] < cosine["means"] < cosine["both"]

# %% [markdown]
# With the defaults, the means move the cosine more than the standard deviations
# do, and the two together move it most. That is why PIN lets both change.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run pin -p condition fog -p layer 2
# ```
