# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Assignment 1: PIN and style mining
#
# Can one sentence tell a model what night looks like? PØDA's answer is to
# change the *style* of CLIP's features until CLIP agrees with the sentence.
# Here you build that, for a whole batch and for any encoder, and then ask what
# its falling loss proves.
#
# You will:
#
# - compute a style, and replace it with prompt-driven instance normalisation;
# - write an optimiser whose result does not depend on the batch;
# - separate what mining optimises from what we want of it.
#
# Read the book's chapters `pin` and `style_mining` first.
#
# Replace each `...` with your code, then run the check below it. A failed check
# gives a hint. Hidden checks try the same specification on other inputs. Your
# functions may call one another, but not the package's versions of them.
#
# Each answer is marked on its own, as it stands when its check runs. A slip in
# one answer costs no marks in another, and neither does a scratch cell. Your
# plots and tables do use all your answers together, so mend any failed check
# before you read them.
#
# Keep this file's name, and keep it beside its `tests` folder. Before you hand
# it in, restart the kernel, run every cell and save.

# %%
profile = "laptop"  # "smoke" shrinks the experiment, for a quick trial

# %%
import matplotlib.pyplot as plt
import pandas as pd
import torch
from torch.nn.functional import cosine_similarity

import poda_nb

# %% [raw]
# # BEGIN QUESTION
# name: style
# points: 3

# %% [markdown]
# ## 1. A style
#
# Each channel $c$ of each image $n$ has a mean and a standard deviation over
# its $H \times W$ positions $p$:
#
# $$
# \mu_{nc} = \frac{1}{HW} \sum_p f_{ncp}, \qquad
# \sigma_{nc} = \sqrt{\frac{1}{HW - 1} \sum_p (f_{ncp} - \mu_{nc})^2 + 10^{-5}}.
# $$
#
# Write `style_of`. It takes N×C×H×W features and returns both, each N×C.
# The shape N×C×1×1, which `keepdim=True` gives, is accepted too.


# %% [raw]
# # BEGIN SOLUTION


# %%
def style_of(features):
    # BEGIN SOLUTION
    positions = features.flatten(2)
    return positions.mean(2), (positions.var(2) + 1e-5).sqrt()
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def each_image_has_its_own_style(style_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    levels = torch.arange(6.0).view(2, 3)
    ripple = torch.tensor([[-0.1, 0.1, 0], [0.1, 0, -0.1]])
    mean, std = own(style_of)(levels[..., None, None] + ripple)
    pooled = "Statistics over the batch mix the images: reduce H and W only."
    assert 3 not in (mean.numel(), std.numel()), pooled
    assert {mean.shape, std.shape} <= {(2, 3), (2, 3, 1, 1)}, (
        "Return two N x C tensors, with one value for each image and channel."
    )
    mean = mean.flatten(1)
    assert not close(mean, levels.mean(0).expand(2, 3)), pooled
    assert close(mean, levels), "Return first the mean over both H and W."
    assert std.max() < 1, "The deviations are too large. Reduce H and W only."


# %%
def the_variance_is_unbiased(style_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    _, std = own(style_of)(torch.tensor([[[[0.0, 0, 0], [0, 3, 9]]]]))
    std, variance = std.flatten(), 66 / 5
    assert not close(std, [11**0.5]), "This variance is biased: use HW - 1."
    assert not (close(std, [variance]) or close(std, [11])), (
        "That is the variance. Take its square root."
    )
    assert close(std, [variance**0.5]), (
        "The values 0, 0, 0, 0, 3 and 9 have a deviation of about 3.63."
    )


# %%
# HIDDEN
def a_flat_channel_has_a_deviation(style_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    _, std = own(style_of)(torch.full((1, 1, 3, 5), 2.0))
    assert close(std.flatten(), [1e-5**0.5]), (
        "A flat channel's deviation must be the square root of 1e-5."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: restyle
# points: 3

# %% [markdown]
# ## 2. PIN
#
# PIN takes out a map's own style and puts on another,
# $(\boldsymbol{\mu}', \boldsymbol{\sigma}')$. As in the authors' code, a ReLU
# follows:
#
# $$
# \mathrm{PIN}(f)_{ncp} = \max\left(0,\;
# \sigma'_{nc} \frac{f_{ncp} - \mu_{nc}}{\sigma_{nc}} + \mu'_{nc}\right).
# $$
#
# Write `restyle`, where `mean` and `std` are N×C. Leave `features` as they are,
# and let gradients reach `mean` and `std`.


# %% [raw]
# # BEGIN SOLUTION


# %%
def restyle(features, mean, std):
    # BEGIN SOLUTION
    own_mean, own_std = (part[..., None, None] for part in style_of(features))
    content = (features - own_mean) / own_std
    return (content * std[..., None, None] + mean[..., None, None]).relu()
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_result_wears_the_new_style(restyle):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    features = 3 * torch.arange(120.0).view(2, 3, 4, 5).sin() + 1
    mean = torch.arange(10.0, 16).view(2, 3)
    styled = own(restyle)(features.clone(), mean, mean / 8)
    assert styled.shape == features.shape, "Keep the shape N x C x H x W."
    assert close(styled.mean((2, 3)), mean, 0.01), (
        "The result lacks the new mean. Remove each image's own style first."
    )
    assert close(styled.std((2, 3)), mean / 8, 0.01), (
        "The result lacks the new deviation. Divide by the map's own first."
    )


# %%
def nothing_is_negative(restyle):
    import torch
    from poda_nb.tools.coursework.checks import own

    features = torch.arange(16.0).view(1, 1, 4, 4)
    styled = own(restyle)(features, torch.zeros(1, 1), torch.ones(1, 1))
    assert styled.min() >= 0, "Apply the ReLU last."
    assert styled.min() == 0 < styled.max(), (
        "With a mean of 0, PIN should cut the lower part of a ramp to zero."
    )


# %%
# HIDDEN
def gradients_reach_the_style(restyle):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import pin

    features = torch.arange(90.0).view(3, 2, 3, 5).square().sin()
    # The means are so high that the ReLU, which has its own check, is idle.
    style = torch.linspace(0.1, 2, 12).view(2, 3, 2)
    style[0] += 6
    style.requires_grad_()
    given = features.clone()
    styled = own(restyle)(given, *style)
    assert close(given, features), "Do not change the features in place."
    assert close(styled, pin(features, *style)), "This is not the equation."
    assert styled.requires_grad, "Do not detach the new style: it is learned."
    styled.square().sum().backward()
    assert style.grad.all(), "Gradients must reach both mean and std."


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: distance
# points: 2

# %% [markdown]
# ## 3. The loss
#
# The rest of CLIP turns image $n$'s restyled map into an embedding
# $\mathbf{e}_n$. Its loss is the cosine distance to the prompt's embedding
# $\mathbf{t}$:
#
# $$
# \mathcal{L}_n = 1 - \frac{\mathbf{e}_n \cdot \mathbf{t}}
# {\lVert \mathbf{e}_n \rVert \, \lVert \mathbf{t} \rVert}.
# $$
#
# Write `distance_to`, for N×D embeddings and a prompt of length D. Return N
# losses. Neither input need have unit length.


# %% [raw]
# # BEGIN SOLUTION


# %%
def distance_to(embeddings, text):
    # BEGIN SOLUTION
    return 1 - cosine_similarity(embeddings, text.expand_as(embeddings))
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_distance_runs_from_zero_to_two(distance_to):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    embeddings = torch.tensor([[1.0, 0], [0, 1], [-1, 0]])
    found = own(distance_to)(embeddings, embeddings[0])
    assert found.shape == (3,), "Return one loss for each image, not a mean."
    assert close(found, [0, 1, 2]), "A distance is 1 minus the similarity."


# %%
# HIDDEN
def lengths_do_not_count(distance_to):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    near, far = torch.tensor([[[0.6, 0.8]], [[0, -1]]])
    text, distance = torch.tensor([0.0, 1]), own(distance_to)
    assert close(distance(5 * near, 2 * text), distance(near, text)), (
        "Divide by the length of both vectors."
    )
    apart = distance(far, text) - distance(near, text)
    assert close(apart.abs().sum(), 1.8), (
        "The loss must follow the cosine of the angle between the vectors."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: mining
# points: 4

# %% [markdown]
# ## 4. Mining
#
# Write `mine`. `embed` is the rest of the encoder: it maps N×C×H×W features to
# N×D embeddings. Start from each image's own style, and at each step:
#
# 1. restyle the features, embed them, and note the N losses;
# 2. take a step of `torch.optim.SGD` on $\frac{1}{16} \sum_n \mathcal{L}_n$,
#    with learning rate `rate`, momentum 0.9 and weight decay $10^{-4}$;
# 3. raise any negative $\sigma'$ to zero.
#
# The authors descend the mean loss of 16 images. The fixed 16 gives each image
# that same step in a batch of any size.
#
# Return the mined means and deviations, each N×C, and the N×`steps` losses.
# `features` may come from a model that is being trained, so no gradient may
# flow back into it. What you return must carry no graph either.


# %% [raw]
# # BEGIN SOLUTION


# %%
def mine(features, text, embed, steps, rate=1.0):
    # BEGIN SOLUTION
    features = features.detach()
    mean, std = (part.requires_grad_() for part in style_of(features))
    descent = torch.optim.SGD([mean, std], rate, 0.9, weight_decay=1e-4)
    history = []
    for _ in range(steps):
        losses = distance_to(embed(restyle(features, mean, std)), text)
        descent.zero_grad()
        (losses.sum() / 16).backward()
        descent.step()
        with torch.no_grad():
            std.clamp_(min=0)
        history.append(losses.detach())
    return mean.detach(), std.detach(), torch.stack(history, 1)
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def every_loss_falls(mine):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    features = torch.arange(120.0).view(2, 3, 4, 5).square().sin() + 1
    text = torch.tensor([1.0, 0, 0])
    mean, std, losses = own(mine)(features, text, lambda f: f.amax((2, 3)), 6)
    assert {mean.shape, std.shape} <= {(2, 3), (2, 3, 1, 1)}, (
        "Return N x C styles."
    )
    assert losses.shape == (2, 6), "Return N x steps losses."
    first = 1 - torch.cosine_similarity(features.amax((2, 3)), text[None])
    assert close(losses[:, 0], first), (
        "Start from the image's own style, and note each loss before its step."
    )
    assert (losses[:, -1] < first - 0.01).all(), (
        "The loss does not fall. Does the optimiser hold the tensors you use?"
    )


# %%
def nothing_stays_on_the_graph(mine):
    import torch
    from poda_nb.tools.coursework.checks import own

    weights = torch.arange(60.0).view(1, 3, 4, 5).requires_grad_()
    features, text = weights.sin() + 1, torch.tensor([1.0, 0, 0])
    attached = "The features are still on their model's graph: detach them."
    try:
        mined = own(mine)(features, text, lambda f: f.amax((2, 3)), 2)
    except (RuntimeError, ValueError) as error:
        if "leaf" in str(error) or "second time" in str(error):
            raise AssertionError(attached) from None
        raise
    assert weights.grad is None, attached
    assert not any(part.requires_grad for part in mined), (
        "Detach what you return, or later training will reach into the styles."
    )


# %%
def the_batch_makes_no_difference(mine):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    features = torch.arange(240.0).view(4, 3, 4, 5).square().sin() + 1
    text = torch.tensor([1.0, 0, 0])
    together, alone = (
        own(mine)(batch, text, lambda f: f.amax((2, 3)), 5)[0][0].flatten()
        for batch in (features, features[:1])
    )
    assert not close(alone, features[0].mean((1, 2))), "No style has moved."
    assert close(together, alone), (
        "An image's style depends on its batch. Sum the losses and divide by "
        "16, not by N."
    )


# %%
# HIDDEN
def the_steps_are_the_papers(mine):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import channel_statistics, pin

    def embed(maps):
        return maps.amax((2, 3))

    features = torch.arange(120.0).view(2, 3, 4, 5).square().sin() + 2
    text = torch.tensor([1.0, 0, -0.5])
    style, velocity = torch.stack(channel_statistics(features)), 0
    for _ in range(6):
        styled = pin(features, *style.requires_grad_())
        likeness = torch.cosine_similarity(embed(styled), text[None])
        (slope,) = torch.autograd.grad(-likeness.sum() / 16, style)
        velocity = 0.9 * velocity + slope + 1e-4 * style.detach()
        style = style.detach() - 8 * velocity
        style[1].clamp_(min=0)
    mean, std, _ = own(mine)(features, text, embed, 6, rate=8)
    assert std.min() >= 0, "Raise negative deviations to 0 after each step."
    assert close(torch.stack([mean, std]).flatten(2), style, 1e-3), (
        "The steps differ from the specification. Check zero_grad, the rate, "
        "the momentum, the weight decay and the division by 16."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## 5. On CLIP
#
# Now mine CLIP's own features of simulated daytime streets, with a prompt about
# night and a prompt about nothing relevant.

# %%
count, steps = (4, 40) if profile == "laptop" else (1, 2)
clip = poda_nb.load_clip("RN50", device="cpu")
run = poda_nb.Run(profile, mining_crop=224, device="cpu")
features = clip.features(run.style_images()[:count])

mined = {}
for prompt in ("driving at night", "playful dolphins in the ocean"):
    text = clip.embed_prompt(prompt)
    mined[prompt] = mine(features, text, clip.embed_features, steps)

for colour, (prompt, (_, _, losses)) in zip(("C0", "C1"), mined.items()):
    plt.plot(losses.T, color=colour)[0].set_label(prompt)
plt.xlabel("step")
plt.ylabel("cosine distance to its prompt")
plt.legend()
plt.show()

# %% [markdown]
# Mining never saw a night frame, but we have some. The table gives each set of
# styles' distance from the average style of those frames.

# %%
frames = run.test_frames("sim-night-tune").thinned(2 * count)
night = style_of(clip.features(torch.stack([f.image for f in frames])))


def gap(found, wanted):
    return (found.flatten(1) - wanted.flatten(1).mean(0)).norm(dim=1).mean()


styles = {"not mined": style_of(features)} | mined
gaps = {name: list(map(gap, style, night)) for name, style in styles.items()}
pd.DataFrame(gaps, ["means", "deviations"], dtype=float).T.round(2)

# %% [raw]
# # BEGIN QUESTION
# name: what_the_loss_shows
# points: 4
# manual: true

# %% [markdown]
# ## 6. What does the loss show?
#
# A colleague sees the night curves fall, and concludes that the mined styles
# are those of night. Use your plot and table to judge that. What experiment
# would show whether the styles are useful? Write at most 150 words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# The loss falls for the dolphins too, so a falling loss shows only that the
# optimiser works: a style has enough freedom to move an embedding towards
# almost any sentence. The table tests the claim itself. If the styles were
# night's, the night row would be well below both the unmined row and the
# dolphins'. Mining has no term that asks for that, and a few frames give only a
# rough figure. Usefulness is a separate question: fine-tune with these styles,
# score on night frames, and compare over several seeds with the same
# fine-tuning without them (the control) and with the dolphins' styles (a
# placebo).
#
# **Rubric**, one mark each: uses the irrelevant prompt's curve; quotes the
# table and reads it correctly; separates closeness to the words from closeness
# to the images; proposes a task score against a control.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: what_pin_can_change
# points: 4
# manual: true

# %% [markdown]
# ## 7. What can PIN change?
#
# Why do the daytime labels still fit restyled features? Name one thing about
# night that PIN can imitate and one that it cannot, with reasons. When does PIN
# destroy information? Write at most 150 words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# PIN gives each channel one gain and one offset, the same at every position. It
# moves nothing, so each position still belongs to the same object. It can
# imitate a change to the whole frame, such as lower contrast or a tint. It
# cannot put glare round one lamp, since two positions with equal values before
# PIN are equal after it. It destroys information where the ReLU cuts values to
# zero, and in a channel whose new deviation is zero.
#
# **Rubric**, one mark each: nothing moves, because the map is the same at every
# position; a global effect that it can imitate; a local one that it cannot,
# with the reason; the ReLU, or a deviation of zero.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## Summary
#
# - A style belongs to one image, and so does its loss.
# - Mining changes the style and nothing else; detaching keeps it so.
# - A loss measures what was optimised. Usefulness needs an experiment, which is
#   the next assignment.
