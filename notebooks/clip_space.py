# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # CLIP's shared space
#
# {doc}`The last chapter <domain_shift>` showed that a new condition moves a
# network's statistics. To guess that move without an image of the condition,
# PØDA asks CLIP {cite:p}`radford2021clip`, a model that compares images with
# text. Does CLIP know what "driving at night" looks like?
#
# **Each of our prompts for night and weather is closest to the frames that it
# describes.** But some of the margins are small, and no frame comes close to
# any sentence.
#
# ## Before you start
#
# You will turn a prompt into a vector, do the same for frames, and compare the
# two. You need to know what a dot product is. Nothing is trained, and the
# chapter takes under a minute on two cores.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"
prompt = "driving at night"
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import open_clip
import pandas as pd
import seaborn as sns
import torch
from poda_nb import prompt_for, report

report.use_book_style()
run = poda_nb.Run(profile, dataset=dataset, prompt=prompt, device=device)
clip = poda_nb.load_clip("RN50", device=device, precision="float32")

# %% [markdown]
# ## The idea
#
# CLIP is two networks. One turns an image into a vector, and the other turns a
# sentence into a vector with as many entries. Such a vector is called an
# **embedding**. The networks were trained together on captioned images from the
# web, so that the embeddings of an image and its caption point in similar
# directions. We compare two embeddings $\mathbf{a}$ and $\mathbf{b}$ by the
# cosine of the angle between them:
#
# $$
# \cos(\mathbf{a}, \mathbf{b}) =
# \frac{\mathbf{a} \cdot \mathbf{b}}{\lVert\mathbf{a}\rVert\,\lVert\mathbf{b}\rVert}.
# $$ (eq-cosine)
#
# Here $\mathbf{a} \cdot \mathbf{b}$ is the dot product, and
# $\lVert\mathbf{a}\rVert$ is the length of $\mathbf{a}$. For vectors of length
# one, the cosine is just the dot product.
#
# ## From a prompt to a vector
#
# A **prompt** is a short description of the target, such as "driving at night".
# CLIP learned from captions, and a bare phrase makes an unusual caption. So we
# put the prompt into each of the sentence templates that CLIP's authors wrote
# for ImageNet.

# %%
sentences = [fill(prompt) for fill in open_clip.OPENAI_IMAGENET_TEMPLATES]
print(f"{len(sentences)} sentences, such as:", *sentences[:4], sep="\n")

# %% [markdown]
# Many of these sentences read oddly. The hope is that their oddities cancel
# when we average them. Each sentence is cut into tokens, which are numbered
# words or parts of words, and is padded to CLIP's fixed length. The text
# encoder turns those tokens into a vector. We average the vectors, and then
# scale their mean to length one.

# %%
tokens = open_clip.tokenize(sentences)
vectors = clip.model.encode_text(tokens.to(clip.device))
target = vectors.mean(0) / vectors.mean(0).norm()
print(
    tuple(tokens.shape), "->", tuple(vectors.shape), "->", tuple(target.shape)
)

assert torch.allclose(target, clip.embed_prompt(prompt), atol=1e-4)

# %% [markdown]
# From now on we call `clip.embed_prompt`, which gives the same vector. It saves
# time by skipping the padding, which cannot affect the result. It also refuses
# a prompt that is too long for CLIP.
#
# ## From a frame to a vector
#
# The image encoder is a ResNet with four layers. It ends in an **attention
# pool**, which turns the last feature map into one vector by taking a weighted
# mean over its positions. We embed a few frames of each condition.

# %%
data = run.dataset
conditions = [
    name for name in ("night", "snow", "rain", "fog") if name in data.targets
]
splits = {"day": data.source_test} | {
    name: data.targets[name] for name in conditions
}
frames = {
    name: list(run.test_frames(split).thinned(8))
    for name, split in splits.items()
}
embedded = {
    name: torch.cat([clip.embed_images(frame.image[None]) for frame in group])
    for name, group in frames.items()
}
print("one condition:", tuple(embedded["day"].shape))
report.picture_grid(
    [[g[0].image for g in frames.values()]],
    list(splits.values()),
    caption="The first of the frames that are embedded, in each condition.",
)

# %% [markdown]
# ## Do words and frames agree?
#
# Take the mean cosine between each condition's frames and each prompt.

# %%
prompts = list(
    dict.fromkeys(
        ["driving on a clear day", *(prompt_for(c) for c in conditions), prompt]
    )
)
texts = torch.stack([clip.embed_prompt(text) for text in prompts])
cosines = pd.DataFrame(
    {
        name: (texts @ images.T).mean(1).cpu()
        for name, images in embedded.items()
    },
    index=prompts,
)

# %% tags=["hide-input"]
axes = sns.heatmap(cosines, annot=True, fmt=".3f", cmap="Blues", cbar=False)
axes.set(xlabel="frames", ylabel="prompt")
report.show(
    "The mean cosine between each prompt and each condition's frames. Darker "
    "is closer.",
    "Heat map with a row for each prompt and a column for each condition, and "
    "the cosine written in each cell.",
)

# %% tags=["remove-cell"]
matches = sum(cosines.loc[prompt_for(c)].idxmax() == c for c in conditions)
report.quote(
    matches=matches,
    conditions=len(conditions),
    highest=f"{cosines.to_numpy().max():.2f}",
    prompt_to_prompt=f"{texts[0] @ texts[1]:.2f}",
)

# %% [markdown]
# Read along a row to see which frames a prompt prefers. Of the
# {glue:text}`conditions` prompts for night and weather, {glue:text}`matches`
# are closest to their own frames.
#
# With the default frames, the prompt for a clear day is the exception. Its row
# is almost flat, and its highest cosine is with the night frames. So this
# prompt cannot pick out daytime frames, even though those frames are closer to
# it than to any other prompt. To see which prompt a set of frames prefers, read
# down its column. The snow frames prefer the prompt for rain.
#
# All of these cosines are small. The best match reaches only
# {glue:text}`highest`, while the first two prompts have a cosine of
# {glue:text}`prompt_to_prompt` with each other. The reason is that images and
# sentences occupy separate regions of the space. To see this gap, we plot all
# the embeddings along the two directions in which they differ most.

# %% tags=["hide-input"]
everything = torch.cat([*embedded.values(), texts]).cpu()
centred = everything - everything.mean(0)
flat = centred @ torch.linalg.svd(centred, full_matrices=False).Vh[:2].T
kinds = [f"{name} frames" for name, rows in embedded.items() for _ in rows]
kinds += ["prompts"] * len(texts)

colours = [*(report.CONDITION_COLOURS[name] for name in embedded), "dimgrey"]
axes = sns.scatterplot(
    x=flat[:, 0], y=flat[:, 1], hue=kinds, style=kinds, palette=colours
)
axes.set(xlabel="first principal axis", ylabel="second principal axis")
sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), frameon=False)
report.show(
    "Frames and prompts on the two axes along which their embeddings differ "
    "most. An embedding has length one.",
    "Scatter plot in which the frames form one group and the prompts another, "
    "far from it.",
)

# %% [markdown]
# No frame is near any prompt. So when PØDA pulls a frame's embedding towards
# the night prompt, it will never reach it, and pulling harder need not make the
# frame more like a real night. We return to this when we
# {doc}`mine styles <style_mining>`, and when we ask
# {doc}`how long to mine <ablation_steps>`.
#
# ## Limits and summary
#
# We used only a few frames of each condition, and most or all of them are
# simulated. They show how CLIP behaves, and do not measure how well it
# recognises weather.
#
# - A prompt's embedding is the mean over the templates, scaled to length one.
# - A frame and a prompt can be compared by one dot product.
# - That cosine is always small, so compare it with other cosines and do not
#   judge it by its size.
#
# ## Exercises
#
# ```{exercise} Predict: negation
# :label: clip-negation
#
# Is "not driving at night" closer to "driving at night" or to "driving by day"?
# ```
#
# ```{solution-start} clip-negation
# :class: dropdown
# ```
#
# It is closer to "driving at night". CLIP responds to the words in a sentence
# far more than to its logic. So describe what the target looks like, and never
# what it lacks.

# %%
negated = clip.embed_prompt("not driving at night")
to_night = negated @ clip.embed_prompt("driving at night")
to_day = negated @ clip.embed_prompt("driving by day")
print(f"cosine to night {to_night:.3f}, to day {to_day:.3f}")

assert to_night > to_day

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: a classifier with no training
# :label: clip-zero-shot
#
# Label each frame with its closest prompt, and count the labels for each
# condition. Then try it with `templates=False`.
# ```
#
# ```{solution-start} clip-zero-shot
# :class: dropdown
# ```

# %%
votes = {}
for templates in (True, False):
    vectors = torch.stack([clip.embed_prompt(p, templates) for p in prompts])
    counts = {
        name: (images @ vectors.T).argmax(1).bincount(minlength=len(prompts))
        for name, images in embedded.items()
    }
    votes[templates] = pd.DataFrame(
        {name: count.tolist() for name, count in counts.items()}, index=prompts
    )
    print(f"templates={templates}", votes[templates], sep="\n")

# %% tags=["with-defaults"]
correct = [v.to_numpy().trace() / v.to_numpy().sum() for v in votes.values()]
assert min(correct) > 0.5 and max(correct) - min(correct) < 0.2
assert votes[True]["snow"].idxmax() == "driving under rain"

# %% [markdown]
# With the default frames, CLIP labels most frames correctly, but it takes our
# simulated snow for rain. The templates make little difference on so few
# frames. The snow is a warning: a prompt leads to what CLIP means by the words,
# which may not be what your target looks like.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run clip_space -p prompt "a dark road lit by street lamps"
# ```
