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
# {doc}`pin` made a frame's style a set of free numbers. This chapter finds
# values for them from a sentence alone: the paper's Equation 3 and Algorithm 1.
# Then it asks what such a style looks like.
#
# ## Before you start
#
# You will write the mining loop, follow the embeddings as they move, and turn a
# style back into a picture. Read {doc}`clip_space` and {doc}`pin` first. The
# chapter shares the quickstart's styles, and takes a few minutes at most on two
# cores.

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
print(f"Seed {seed}, on {clip.device}.")

# %% [markdown]
# ## The idea
#
# Give a frame's layer 1 features the style
# $(\boldsymbol{\mu}, \boldsymbol{\sigma})$ with PIN, and pass them through the
# rest of CLIP. Call the resulting embedding $\bar{\mathbf{f}}$, and the
# prompt's embedding $\mathbf{t}$. The loss is their cosine distance:
#
# $$
# \mathcal{L}(\boldsymbol{\mu}, \boldsymbol{\sigma}) =
# 1 - \cos(\bar{\mathbf{f}}, \mathbf{t}).
# $$ (eq-mining)
#
# Start from the frame's own style and descend. CLIP's weights and the frame's
# content stay fixed, so only the style can lower the loss. Each frame gives one
# style, and many frames give many versions of the target.
#
# ## Build it
#
# First the forward pass, with open_clip's own modules. The attention pool
# accepts only the size that a 224-pixel image gives, so the restyled map is
# averaged down to 56×56.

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
# Then the loop. The authors use a learning rate of 1 on the *mean* loss of 16
# frames, so each frame really takes a sixteenth of that step. They also keep
# $\boldsymbol{\sigma}$ from going negative.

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
# `mine_styles` is this loop made fast. It merges each batch norm into its
# convolution and computes only the attention output that is used. By default it
# also pools once before the loop, an approximation that
# {doc}`the manual <../book/manual/settings>` measures.
#
# ## The loss curves
#
# Now mine a style for each of several frames.

# %%
styles = run.styles()
print(
    "mean and std:",
    tuple(styles.mean.shape),
    " loss:",
    tuple(styles.loss.shape),
)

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
# The loss falls fast, then slowly, and stays far
# from zero. Nothing in it says when to stop: the paper's step count is a
# choice, which {doc}`ablation_steps` tests.
#
# ## The embeddings on the move
#
# Place each embedding by its cosine to the prompt, and by its cosine to the
# mean of actual target frames. Mining sees only the first of these.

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
# The cosine to the prompt goes from {glue:text}`start_cosine` to
# {glue:text}`mined_cosine`, where actual target frames have
# {glue:text}`actual_cosine`. Meanwhile the cosine to those frames goes from
# {glue:text}`start_likeness` to {glue:text}`mined_likeness`. Follow a path:
# with the defaults it first rises towards the target frames, then overshoots
# them and turns away. Moving towards the words is not the same as moving
# towards the target's images. Whether the styles are useful has to be settled
# by a score, in {doc}`adaptation`.
#
# ## What a mined style looks like
#
# PØDA never makes a picture, but we can search for one: change the pixels until
# their layer 1 features match the restyled ones.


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
# The scene survives, which is why the labels still hold. With the defaults the
# pictures lose some contrast and colour, and do not look like night. A style is
# whatever pleases CLIP, and no image need have those statistics, so these
# pictures are only the nearest that pixels come.
#
# ## Limits and summary
#
# A lower loss shows that the optimiser works, not that the style is realistic.
# Single channels also depend on rounding: two correct programs agree on the
# loss curve and not on the styles themselves.
#
# - Mining is gradient descent on a style, with CLIP as the judge.
# - Starting from the frame's own style and stopping early are its only
#   restraints.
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
# Partly. Some of the mined change suits only its own frame, and the rest
# carries over.

# %%
for name, shift in (("own frame", 0), ("next frame", 1)):
    styled = pin(
        all_features, styles.mean.roll(shift, 0), styles.std.roll(shift, 0)
    )
    print(f"{name:11} {(clip.embed_features(styled) @ text).mean():.3f}")
print(f"{'no style':11} {path[0, :, 0].mean():.3f}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Vary: the learning rate
# :label: mining-rate
#
# Mine one frame for a few steps at a quarter of the rate, and at four times it.
# ```
#
# ```{solution-start} mining-rate
# :class: dropdown
# ```

# %%
for rate in (0.25, 1, 4):
    quick = poda_nb.mine_styles(
        clip, images[:1], prompt, 10, learning_rate=rate
    )
    print(
        f"rate {rate:4}: loss {quick.loss[0, 0]:.3f} -> {quick.loss[0, -1]:.3f}"
    )

# %% [markdown]
# A larger rate gets further in the same steps, so rate and steps are two dials
# for one strength. {doc}`better_recipe` uses that to mine for a quarter as
# long.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run style_mining -p prompt "driving through fire" -p condition fire
# ```
