# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Test your own idea
#
# PØDA restyles each training image with a style that it mined from a prompt.
# Two earlier methods also change styles during training, and need no prompt at
# all: MixStyle {cite:p}`zhou2021mixstyle` and DSU {cite:p}`li2022dsu`. Neither
# is in the package. In this chapter you write both as short functions, and test
# them against the book's control. You can test an idea of your own in the same
# way.
#
# **Each method takes about ten lines, and one call runs the comparison.** With
# the defaults, neither differs clearly from the control in simulated night.
#
# ## Before you start
#
# You will turn a function into a method, compare it over several seeds, and
# save the table and the figure for a paper. First read
# {doc}`the chapter on PIN <pin>`. Nothing here is read from the records, so the
# first run trains for five to fifteen minutes on two cores, depending on the
# processor.

# %% tags=["parameters"]
chances = [0.5, 1.0]  # how often a layer of a batch is restyled
cacheable = True  # False draws new crops at every step, and is much slower
condition = "night"
dataset = "streets"  # or "camvid", for real dusk
profile = "laptop"
seeds = 3
device = "auto"

# %% tags=["hide-input"]
import poda_nb

poda_nb.parameters()

from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from poda_nb import Method, Run, channel_statistics, compare, pin, report
from scipy import stats

report.use_book_style()
run = Run(profile, dataset=dataset, device=device, method="control")
split = run.dataset.target(condition)

# %% [markdown]
# ## An augmentation is one function
#
# While the model is fine-tuned, it calls your function five times for each
# batch. The first call has the images, as layer 0. The other four have the
# outputs of layers 1 to 4. Each time, `features` holds $N$ maps, one for each
# image, with $C$ channels each. The function returns features of the same
# shape, and the next layer goes on from those.
#
# Your function should take its random numbers from `generator`. The seed then
# makes them repeatable. Drawing from it also leaves the run's other random
# choices alone, so your method sees the same crops as the control.
#
# ### MixStyle
#
# Write $\mu_i$ and $\sigma_i$ for the style of image $i$, which is the mean and
# the standard deviation of each channel. MixStyle pairs image $i$ with a random
# image $j$ of the same batch. It blends their styles, with a weight $\lambda$
# between 0 and 1, into a new mean $\mu'$ and standard deviation $\sigma'$:
#
# $$
# \begin{aligned}
# \mu' &= \lambda \mu_i + (1 - \lambda) \mu_j, \\
# \sigma' &= \lambda \sigma_i + (1 - \lambda) \sigma_j.
# \end{aligned}
# $$ (mixstyle)
#
# Each image draws its own $\lambda$ from the distribution
# $\mathrm{Beta}(\alpha, \alpha)$, whose parameter $\alpha$ sets how even the
# blends are. We use an $\alpha$ of one tenth, which puts most weights near zero
# or one. PIN then gives the image the new style. In the code, `chance` is the
# probability that a layer is restyled at all.


# %%
def is_restyled(layer, chance, generator):
    """Layers 1 and 2 are each restyled with that chance."""
    return layer in (1, 2) and torch.rand((), generator=generator) < chance


def mixstyle(layer, features, generator, chance=0.5, alpha=0.1):
    if not is_restyled(layer, chance, generator):
        return features
    mean, std = channel_statistics(features.detach())
    partner = torch.randperm(len(features), generator=generator)
    uniform = torch.rand(len(features), 1, generator=generator)
    weight = torch.tensor(stats.beta.ppf(uniform, alpha, alpha)).to(mean)
    mean = weight * mean + (1 - weight) * mean[partner]
    std = weight * std + (1 - weight) * std[partner]
    return pin(features, mean, std, relu=False)


# %% [markdown]
# ### DSU
#
# DSU treats a style as uncertain. It measures how much each channel's mean and
# standard deviation vary across the batch, and calls those spreads $s_\mu$ and
# $s_\sigma$. It multiplies them by random numbers $\epsilon_\mu$ and
# $\epsilon_\sigma$ from the standard normal distribution, and adds the results
# to the image's own style:
#
# $$
# \mu' = \mu_i + \epsilon_\mu s_\mu, \qquad
# \sigma' = \sigma_i + \epsilon_\sigma s_\sigma.
# $$ (dsu)


# %%
def dsu(layer, features, generator, chance=0.5):
    if not is_restyled(layer, chance, generator) or len(features) < 2:
        return features
    style = torch.stack(channel_statistics(features))  # 2×N×C
    noise = torch.randn(style.shape, generator=generator).to(style)
    spread = (style.var(dim=1, keepdim=True) + 1e-6).sqrt()
    mean, std = style + noise * spread
    return pin(features, mean, std, relu=False)


# %% [markdown]
# Try each function alone before you train with it. An image has a style too, so
# we can hand four frames over as if they were layer 1, and look at the result.

# %%
frames = run.source_frames.thinned(4)
images = torch.stack([frame.image for frame in frames]) / 255
rows = [images]
for augment in (mixstyle, dsu):
    generator = torch.Generator().manual_seed(1)
    rows.append(augment(1, images, generator, chance=1).clamp(0, 1))
report.picture_grid(
    rows,
    row_names=["as it is", "MixStyle", "DSU"],
    caption="Both methods applied to the three colour channels of four frames. "
    "In training they act on hundreds of feature channels instead.",
)

# %% [markdown]
# The scenes keep their shapes, and only their colours change. MixStyle leaves
# some frames almost as they were, as it does whenever $\lambda$ is near 1.
# Every frame still looks like daytime, because both methods draw on the variety
# that the daytime frames already have.
#
# ## The experiment
#
# `Method` gives a function a name. Any parameter of the function that has a
# default, such as `chance`, becomes a setting. You can pass any setting to
# `compare`, and if you pass a list it tries each value. It adds the control and
# the source model itself, and always scores the source domain too.
#
# Unless you say otherwise, a method sees new crops at every step, which is
# slow. Here we set `cacheable`, so each crop is augmented only once, in a batch
# of four, and its features are kept for every later step. The `laptop` profile
# treats PØDA in the same way.

# %%
methods = [
    Method("mixstyle", mixstyle, cacheable=cacheable, label="MixStyle"),
    Method("dsu", dsu, cacheable=cacheable, label="DSU"),
]
shared = {"dataset": dataset, "profile": profile, "device": device}
found = compare(methods, [split], seeds, chance=chances, **shared)
found.plot()

# %% tags=["result"]
found.table()

# %% tags=["hide-input"]
gains = found.gains().query("seeds > 0")
report.quote(
    idea_arms=str(len(gains)),
    idea_above=str((gains["low"] > 0).sum()),
    idea_below=str((gains["high"] < 0).sum()),
)

# %% [markdown]
# Each gain compares a method with the control of the same seed, which had the
# same source model, crops and steps. Of the {glue:text}`idea_arms` intervals,
# {glue:text}`idea_above` lie wholly above zero and {glue:text}`idea_below`
# wholly below it. An interval that holds zero does not show that a method is
# useless. It shows that these seeds cannot tell a small gain from a small loss.
#
# ## Take it with you
#
# `found.rows` is a pandas table with every score. You can save the table of
# results as LaTeX, and the figure as PDF or SVG.

# %%
with TemporaryDirectory() as folder:
    found.table().to_latex(Path(folder, "ablation.tex"))
    found.rows.to_csv(Path(folder, "scores.csv"), index=False)
    print(*sorted(file.name for file in Path(folder).iterdir()))

# %% [markdown]
# For the figure, write `found.plot().savefig("ablation.pdf")`.
#
# ## Limits and summary
#
# The default night is simulated, so this chapter teaches the procedure and
# gives no verdict on either method. Their authors train a whole network with
# them, while we fine-tune only a head on a frozen trunk. We also chose to
# restyle only layers 1 and 2.
#
# - A method is one function, and needs no edit to the package.
# - `compare` makes the control from your method's own settings.
# - Choose your settings on a split that you keep for tuning. Fix the number of
#   seeds before you look at the split that you will report.
#
# A method can also bring a training loss or a mining loss, and the model can be
# your own. The manual's [Python page](../book/manual/api.md#your-own-method)
# shows how.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: an edit
# :label: idea-edit
#
# Trained models are kept on disk, in a folder called the run store. Suppose
# that you edit `is_restyled` and run the comparison again. Which models are
# trained again? Check with each run's `model_key`, which is the name of its
# model in the store.
# ```
#
# ```{solution-start} idea-edit
# :class: dropdown
# ```
#
# Only the models of your own methods are trained again. A model's key depends
# on the code of your function, and of everything that it calls. The control
# uses none of that code, so its key stays the same.


# %%
def keys():
    mine = run.but(method=Method("dsu", dsu, cacheable=True))
    return mine.model_key.hash, mine.but(method="control").model_key.hash


before, as_written = keys(), is_restyled


def is_restyled(layer, chance, generator):
    return layer == 1 and torch.rand((), generator=generator) < chance


after, is_restyled = keys(), as_written
assert after[0] != before[0] and after[1] == before[1]
print("DSU is trained again, and the control is kept.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: a training loss
# :label: idea-loss
#
# A method's `loss(model, batch)` takes the place of `model.loss(batch)`. Write
# one that discourages overconfidence, by adding `weight` times the mean square
# of the logits, which are the class scores before the softmax. Check in the
# tiny `smoke` profile that a weight of zero gives exactly the control.
# ```
#
# ```{solution-start} idea-loss
# :class: dropdown
# ```
#
# This check is worth making for every new method. If switching the method off
# does not give the control, then something else differs between the two.


# %%
def modest(model, batch, weight=0.1):
    logits = model.decode(batch.features, batch.labels.shape[1:])
    return model.loss(batch) + weight * logits.square().mean()


mine = Run("smoke", method=Method("modest", loss=modest), device=device)
control = mine.but(method="control")
assert torch.allclose(mine.but(weight=0).losses(), control.losses())
assert mine.losses()[0] > control.losses()[0]
print("With a weight of zero, the losses are the control's.")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run own_idea -p dataset camvid -p seeds 5
# ```
