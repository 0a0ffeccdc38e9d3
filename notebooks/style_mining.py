# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Mining styles from a prompt
#
# {doc}`The last chapter <pin>` turned a frame's style into numbers that we are
# free to choose. This chapter chooses them from a sentence alone, by gradient
# descent. The paper calls this **mining**, and gives it as Equation 3 and
# Algorithm 1.
#
# **Mining brings a daytime frame closer to the night prompt than night frames
# themselves are.** Yet the frame ends up no closer to those night frames, and
# it does not look like night.
#
# ## Before you start
#
# You will write the mining loop, follow the embeddings as they move, and turn a
# style back into a picture. First read the chapters on {doc}`CLIP <clip_space>`
# and {doc}`PIN <pin>`. This one reuses the quickstart's styles if you have run
# it, and takes a few minutes at most on two cores.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"
prompt = "driving at night"
condition = "night"  # frames to compare with; mining never sees them
mining_steps = 100
seed = 0  # chooses the frames that are mined
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import torch
from poda_nb import channel_statistics, pin, report
from torch.nn.functional import adaptive_avg_pool2d, cosine_similarity
from torchvision.transforms.v2.functional import resize

report.use_book_style()
run = poda_nb.Run(
    profile,
    dataset=dataset,
    prompt=prompt,
    mining_steps=mining_steps,
    seed=seed,
    device=device,
)
target_frames = run.test_frames(run.dataset.target(condition)).thinned(8)
clip = poda_nb.load_clip("RN50", device=device, precision="float32")
images = run.style_images()

# %% [markdown]
# ## The idea
#
# A style is a vector $\boldsymbol{\mu}$ of channel means and a vector
# $\boldsymbol{\sigma}$ of standard deviations. We give that style to a frame's
# layer 1 features with PIN, and pass them through the rest of CLIP. Call the
# resulting embedding $\bar{\mathbf{f}}$, and the prompt's embedding
# $\mathbf{t}$. The loss $\mathcal{L}$ is the cosine distance between the two:
#
# $$
# \mathcal{L}(\boldsymbol{\mu}, \boldsymbol{\sigma}) =
# 1 - \cos(\bar{\mathbf{f}}, \mathbf{t}).
# $$ (eq-mining)
#
# We start from the frame's own style, and lower the loss by gradient descent.
# CLIP's weights and the frame's content stay fixed, so only the style can
# change. Each frame gives one style, so many frames give many versions of the
# target.
#
# ## Build it
#
# First we compute the loss, with open_clip's own modules. CLIP's attention pool
# was built for images of 224×224 pixels, whose layer 1 maps are 56×56. So we
# average the restyled map down to that size.

# %%
visual = clip.model.visual
text = clip.embed_prompt(prompt)
features = clip.features(images[:1], layer=1)


def loss_of(mean, std):
    styled = adaptive_avg_pool2d(pin(features, mean, std).cpu(), 56)
    last = visual.layer4(visual.layer3(visual.layer2(styled.to(clip.device))))
    return 1 - cosine_similarity(visual.attnpool(last), text[None])


print("features:", tuple(features.shape), " prompt:", tuple(text.shape))

# %% [markdown]
# Next comes the loop. The authors use a learning rate of 1 on the *mean* loss
# of a batch of 16 frames. We mine one frame, so we divide its loss by 16 to
# take the same step. Like them, we also keep $\boldsymbol{\sigma}$ from going
# negative.

# %%
mean, std = (part.requires_grad_() for part in channel_statistics(features))
optimiser = torch.optim.SGD([mean, std], lr=1, momentum=0.9, weight_decay=1e-4)
by_hand = []
for _ in range(5):
    loss = loss_of(mean, std)
    optimiser.zero_grad()
    (loss / 16).backward()
    optimiser.step()
    std.data.clamp_(min=0)
    by_hand.append(loss.item())

packaged = poda_nb.mine_styles(clip, images[:1], prompt, 5, pool_first=False)
assert torch.allclose(torch.tensor(by_hand), packaged.loss[0], atol=0.01)
print(*(f"{value:.3f}" for value in by_hand))

# %% [markdown]
# The package's `mine_styles` is a faster version of this loop. It merges each
# batch norm into its convolution, and computes only the output of the attention
# pool that is used. By default it also shrinks the map to 56×56 once, before
# the loop, and not at every step. That is an approximation, and
# {doc}`the manual <../book/manual/settings>` measures its error.
#
# ## The loss curves
#
# Now mine a style for each of several frames.

# %%
styles = run.styles()
print("frames × channels:", tuple(styles.mean.shape))
print("frames × steps:   ", tuple(styles.loss.shape))

# %% tags=["hide-input"]
plt.plot(styles.loss.T, color=report.COLOURS["poda"], alpha=0.6)
plt.xlabel("mining step")
plt.ylabel("cosine distance to the prompt")
report.show(
    "The mining loss, with one curve for each frame.",
    "Line plot of the cosine distance to the prompt, which falls with each "
    "mining step.",
)

# %% [markdown]
# The loss falls quickly at first and then slowly, and it stays far from zero.
# The curve does not tell us when to stop. The paper's number of steps is a
# choice, which {doc}`a later chapter <ablation_steps>` tests.
#
# ## The embeddings on the move
#
# Does a frame that moves towards the prompt also move towards the target's
# images? We plot each embedding's cosine to the prompt against its cosine to
# the mean embedding of some target frames. Mining sees the prompt, but never
# those frames.

# %%
actual = torch.cat([clip.embed_images(f.image[None]) for f in target_frames])
axes_of_plot = torch.stack([text, actual.mean(0) / actual.mean(0).norm()]).T
all_features = clip.features(images, layer=1)

path = []
for steps in (0, mining_steps // 10, mining_steps // 4, mining_steps):
    mined = run.but(mining_steps=steps).styles()
    embedded = clip.embed_features(pin(all_features, mined.mean, mined.std))
    path.append((embedded @ axes_of_plot).cpu())
path, actual_at = torch.stack(path), (actual @ axes_of_plot).cpu()

# %% tags=["hide-input"]
plt.plot(
    path[..., 0], path[..., 1], ".-", color=report.COLOURS["poda"], alpha=0.3
)
plt.scatter(
    *path[0].T,
    color=report.COLOURS["source-only"],
    label="source frames",
    zorder=3,
)
plt.scatter(
    *path[-1].T, color=report.COLOURS["poda"], marker="D", label="after mining"
)
plt.scatter(*actual_at.T, color="dimgrey", marker="*", label="target frames")
plt.xlabel("cosine to the prompt")
plt.ylabel("cosine to the mean target frame")
plt.legend()
report.show(
    "Each path is one frame's embedding after none, a tenth, a quarter and "
    "all of the mining steps.",
    "Scatter plot of the cosine to the mean target frame against the cosine "
    "to the prompt, with a path from each source frame to where mining leaves "
    "it.",
)

# %% tags=["remove-cell"]
report.quote(
    start_cosine=f"{path[0, :, 0].mean():.2f}",
    mined_cosine=f"{path[-1, :, 0].mean():.2f}",
    actual_cosine=f"{actual_at[:, 0].mean():.2f}",
    start_likeness=f"{path[0, :, 1].mean():.2f}",
    mined_likeness=f"{path[-1, :, 1].mean():.2f}",
)

# %% [markdown]
# Mining takes the cosine to the prompt from {glue:text}`start_cosine` to
# {glue:text}`mined_cosine`. The target frames themselves have
# {glue:text}`actual_cosine`. Meanwhile the cosine to those frames goes from
# {glue:text}`start_likeness` to {glue:text}`mined_likeness`.
#
# Follow one path from left to right. With the defaults, it rises towards the
# target frames during the first steps, and then falls away from them as it goes
# on towards the prompt. So moving towards the words is not the same as moving
# towards the target's images. Only a score can settle whether the styles are
# useful, and {doc}`the next chapter <adaptation>` measures one.
#
# ## What a mined style looks like
#
# PØDA changes features and never makes a picture, but we can search for one. We
# change the pixels of a frame until its layer 1 features match the restyled
# ones as well as they can.


# %%
def picture_of(image, mean, std, steps):
    wanted = pin(clip.features(image), mean, std)
    pixels = (image.to(clip.device) / 255).requires_grad_()
    optimiser = torch.optim.Adam([pixels], lr=0.03)
    for _ in range(steps):
        optimiser.zero_grad()
        error = clip.trunk(pixels, last=1)[1] - wanted
        error.square().mean().backward()
        optimiser.step()
        pixels.data.clamp_(0, 1)
    return pixels.detach()


small, mined = resize(images[:4], images.shape[-1] // 2), styles[:4]
pictures = picture_of(small, mined.mean, mined.std, steps=mining_steps)
report.picture_grid(
    [list(small), list(pictures)],
    row_names=["source", "mined"],
    caption="Four source crops, and the pictures whose layer 1 features come "
    "nearest to their restyled ones.",
)

# %% [markdown]
# The scene is unchanged, which is why the labels still hold. With the defaults
# the pictures gain a little grain and a faint tint, but they still look like
# daytime. Mining accepts any style that raises CLIP's cosine, even if no image
# has such statistics. So these pictures are only approximations of the styles.
#
# ## Limits and summary
#
# A lower loss shows that the optimiser works, not that the style is realistic.
# Small rounding errors also grow during mining. Two correct programs will agree
# on the loss curve, but not on the values of single channels.
#
# - Mining is gradient descent on a style, with CLIP as the judge.
# - Nothing in the loss keeps a style realistic. Mining only limits the change,
#   by starting from the frame's own style and stopping early.
# - Different frames give different styles for the same prompt.
#
# ## Exercises
#
# ```{exercise} Predict: another frame's style
# :label: mining-swap
#
# Each style was mined for one frame. During adaptation it is put on others.
# Does it still bring them closer to the prompt?
# ```
#
# ```{solution-start} mining-swap
# :class: dropdown
# ```
#
# With the defaults it does, but by less. Part of the mined change suits only
# the frame that it was mined for, and the rest carries over to other frames.

# %%
cosine = {"no style": path[0, :, 0].mean()}
for name, shift in (("another's", 1), ("its own", 0)):
    style = styles.mean.roll(shift, 0), styles.std.roll(shift, 0)
    restyled = clip.embed_features(pin(all_features, *style))
    cosine[name] = (restyled @ text).mean().cpu()
for name, value in cosine.items():
    print(f"{name:10} {value:.3f}")

# %% tags=["with-defaults"]
assert cosine["no style"] < cosine["another's"] < cosine["its own"]

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Vary: the learning rate
# :label: mining-rate
#
# Mine one frame for a few steps at a quarter of the usual learning rate, and
# again at four times that rate. How far does the loss fall?
# ```
#
# ```{solution-start} mining-rate
# :class: dropdown
# ```

# %%
last = {}
for rate in (0.25, 1, 4):
    quick = poda_nb.mine_styles(
        clip, images[:1], prompt, 10, learning_rate=rate
    )
    last[rate] = quick.loss[0, -1]
    print(f"rate {rate:4}: loss {quick.loss[0, 0]:.3f} -> {last[rate]:.3f}")

# %% tags=["with-defaults"]
assert last[4] < last[1] < last[0.25]

# %% [markdown]
# With the defaults, a larger rate lowers the loss further in the same number of
# steps, so it can stand in for more steps.
# {doc}`Our own recipe <better_recipe>` uses this to mine for a quarter as long.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run style_mining -p prompt "driving through fire" -p condition fire
# ```
