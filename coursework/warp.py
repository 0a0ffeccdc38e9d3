# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Assignment 3: the warp and its inverse
#
# A distant car may cover less than one cell of a backbone's feature map. Can we
# give it more cells without a larger image, and without touching its label?
# Instance-Warp stretches the image round its objects, and puts the features
# back afterwards.
#
# You will:
#
# - turn boxes into saliency, and saliency into a sampling grid;
# - invert that grid, at any resolution;
# - measure what the warp gains, and who pays for it.
#
# Read the book's chapter `warping` first. Positions run from −1, the centre of
# the first pixel, to 1, the centre of the last. A size is (height, width).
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
import math

import matplotlib.pyplot as plt
import pandas as pd
import torch
from torch.nn.functional import grid_sample, interpolate, pad

import poda_nb

# %% [raw]
# # BEGIN QUESTION
# name: saliency
# points: 2

# %% [markdown]
# ## 1. Saliency
#
# Lay a lattice of 31 rows and 51 columns evenly over the frame, from 0 to its
# height and from 0 to its width. A box with centre $(x_i, y_i)$, width $w_i$
# and height $h_i$ puts a bell on it:
#
# $$
# B_i(x, y) = \exp\left(-\frac{(x - x_i)^2}{2 s w_i}
# - \frac{(y - y_i)^2}{2 s h_i}\right),
# \qquad
# S \propto \sum_i \left(\frac{B_i}{\sum_{x, y} B_i} + \frac{1}{61^2}\right).
# $$
#
# Each bell has the same mass, so small objects make tall peaks. The constant
# keeps empty regions from vanishing.
#
# Write `saliency_of`, for K×4 boxes (x1, y1, x2, y2) in pixels and `scale` $s$.
# Return $S$, 31×51 with a sum of 1. With no boxes it is uniform.


# %% [raw]
# # BEGIN SOLUTION


# %%
def saliency_of(boxes, size, scale):
    # BEGIN SOLUTION
    rows = torch.linspace(0, size[0], 31)[:, None]
    columns = torch.linspace(0, size[1], 51)
    total = torch.full((31, 51), max(len(boxes), 1) / 61**2)
    for left, top, right, bottom in boxes:
        sideways = (columns - (left + right) / 2) ** 2 / (right - left)
        upwards = (rows - (top + bottom) / 2) ** 2 / (bottom - top)
        bump = torch.exp(-(sideways + upwards) / (2 * scale))
        total += bump / bump.sum()
    return total / total.sum()
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_peak_is_on_the_box(saliency_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    box = torch.tensor([[90.0, 190, 110, 210]])
    found = own(saliency_of)(box, (300, 500), 32)
    assert found.shape == (31, 51), "Return 31 rows (y) by 51 columns (x)."
    assert close(found.sum(), 1), "Divide the map by its sum."
    assert divmod(int(found.argmax()), 51) == (20, 10), (
        "The peak is off the box. Are x and y, or height and width, swapped?"
    )
    assert found.min() > 1e-4, "Add the constant, or empty regions vanish."


# %%
# HIDDEN
def every_box_has_the_same_mass(saliency_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import instance_warp

    boxes = torch.tensor([[20.0, 30, 34, 60], [150, 40, 310, 170]])
    wanted = instance_warp([boxes], (200, 320), 20).saliency[0]
    assert close(own(saliency_of)(boxes, (200, 320), 20), wanted, 1e-5), (
        "Each bell has variances s*w and s*h, a sum of 1 and its own constant."
    )
    empty = own(saliency_of)(boxes[:0], (200, 320), 20)
    assert close(empty * 31 * 51, torch.ones(31, 51)), "No boxes: be uniform."


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: curves
# points: 3

# %% [markdown]
# ## 2. Two curves
#
# The warp treats the axes apart. For $x$, sum $S$ over its rows, which leaves
# $m_j$ at positions $p_j$, evenly spaced from −1 to 1. Column $j$ of the warped
# lattice then reads the source at a weighted mean of the positions near it:
#
# $$
# X_j = \frac{\sum_{r=-30}^{30} k_r \, m_{j+r} \, p_{j+r}}
# {\sum_{r=-30}^{30} k_r \, m_{j+r}},
# \qquad k_r = \exp\left(-4 \ln 2 \, \frac{r^2}{13^2}\right).
# $$
#
# Beyond the frame, $m$ is mirrored ($m_{-1} = m_1$) while $p$ goes on at the
# same spacing. Interpolate $X$ linearly to one value per pixel, ends aligned.
# Do the same for $y$.
#
# Write `curves_of`. It returns `x`, of length W, and `y`, of length H.


# %% [raw]
# # BEGIN SOLUTION


# %%
def curves_of(saliency, size):
    # BEGIN SOLUTION
    offsets = torch.arange(-30, 31)
    window = torch.exp(-4 * math.log(2) * (offsets / 13) ** 2)

    def along(mass, length):
        around = pad(mass[None], (30, 30), mode="reflect")[0].unfold(0, 61, 1)
        cells = torch.arange(len(mass))[:, None] + offsets
        pull, places = around * window, 2 * cells / (len(mass) - 1) - 1
        coarse = ((pull * places).sum(1) / pull.sum(1))[None, None]
        fine = interpolate(coarse, length, mode="linear", align_corners=True)
        return fine.flatten()

    return along(saliency.sum(0), size[1]), along(saliency.sum(1), size[0])
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def uniform_saliency_moves_nothing(curves_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    x, y = own(curves_of)(torch.ones(31, 51) / (31 * 51), (60, 100))
    assert (x.shape, y.shape) != ((60,), (100,)), "x and y are swapped."
    assert (x.shape, y.shape) == ((100,), (60,)), "Return W and H positions."
    assert close(x, torch.linspace(-1, 1, 100)), (
        "Uniform saliency must move nothing. Mirror the saliency at the edges "
        "but not the positions, and interpolate with align_corners=True."
    )
    assert close(y, torch.linspace(-1, 1, 60)), "Treat y as you treat x."


# %%
def samples_crowd_where_saliency_is(curves_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    saliency = torch.ones(31, 51)
    saliency[:, 23:28] = 9
    x, y = own(curves_of)(saliency / saliency.sum(), (101, 101))
    assert close(y, torch.linspace(-1, 1, 101)), (
        "A salient column moved the rows. Are x and y swapped?"
    )
    assert (x.diff() > 0).all(), "The curve must rise, or the image folds."
    assert x.diff()[50] < 0.015, "Samples must crowd on the salient column."


# %%
# HIDDEN
def the_curves_are_the_papers(curves_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import Warp

    saliency = torch.ones(31, 51)
    saliency[1:6, 40:50], saliency[20:23, :4] = 30, 80
    saliency /= saliency.sum()
    x, y = own(curves_of)(saliency, (90, 70))
    wanted = Warp.of(saliency[None], (90, 70))
    assert close(torch.cat([x, y]), torch.cat([wanted.x[0], wanted.y[0]])), (
        "Check the kernel's width, and that the edges are mirrored."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: sampling
# points: 2

# %% [markdown]
# ## 3. Sample
#
# The warped image is a lookup: $I'[i, j] = I(x_j, y_i)$, interpolated
# bilinearly.
#
# Write `read_at`, with `grid_sample`. It takes N×C×h×w maps, and returns
# N×C×`len(y)`×`len(x)`. The same curves serve every map of the batch.


# %% [raw]
# # BEGIN SOLUTION


# %%
def read_at(maps, x, y):
    # BEGIN SOLUTION
    points = torch.stack(torch.broadcast_tensors(x[None], y[:, None]), -1)
    points = points.expand(len(maps), -1, -1, -1)
    return grid_sample(maps, points, align_corners=True)
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def even_curves_copy_the_image(read_at):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    image, even = torch.arange(25.0).view(1, 1, 5, 5), torch.linspace(-1, 1, 5)
    found = own(read_at)(image, even, even)
    assert not close(found, image.mT), (
        "x and y are swapped: grid_sample wants (x, y) at each [row, column]."
    )
    assert close(found, image), "Even curves must copy it. Align the corners."


# %%
# HIDDEN
def any_batch_is_read_between_pixels(read_at):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    maps = torch.arange(90.0).view(3, 2, 3, 5)
    x, y = torch.tensor([-0.75, 0, 0.25, 1]), torch.tensor([-0.5, 0.9])
    wanted = maps[..., :1, :1] + 2 * (x + 1) + 5 * (y[:, None] + 1)
    assert close(own(read_at)(maps, x, y), wanted), (
        "Return N x C x len(y) x len(x) values, interpolated bilinearly."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: inverse
# points: 3

# %% [markdown]
# ## 4. Invert
#
# A curve $X$ says which source position each warped position reads. To undo the
# warp we need the opposite: for a source position $v$, the warped position $u$
# with
#
# $$
# X(u) = v.
# $$
#
# $X$ is known at evenly spaced $u$, rises from −1 to 1, and is straight in
# between. Write `inverse_of`. It returns a tensor of $u$ for `length` evenly
# spaced $v$ from −1 to 1. `torch.searchsorted` or `numpy.interp` will help.


# %% [raw]
# # BEGIN SOLUTION


# %%
def inverse_of(curve, length):
    # BEGIN SOLUTION
    wanted = torch.linspace(-1, 1, length)
    above = torch.searchsorted(curve, wanted).clamp(1, len(curve) - 1)
    share = (wanted - curve[above - 1]) / (curve[above] - curve[above - 1])
    return (2 * (above - 1 + share) / (len(curve) - 1) - 1).clamp(-1, 1)
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_inverse_undoes_the_curve(inverse_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    curve = torch.tensor([-1, -0.75, -0.5, 0, 1])
    found = own(inverse_of)(curve, 5)
    assert not close(found, curve), (
        "That is the forward map. Swap the curve's inputs and outputs."
    )
    assert not close(found, 2 * torch.linspace(-1, 1, 5) - curve), (
        "Negating the displacement only approximates the inverse."
    )
    assert close(found, [-1, 0, 0.5, 0.75, 1]), (
        "For each even v, find where the curve passes v, between its samples."
    )


# %%
def the_inverse_has_any_length(inverse_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    found = own(inverse_of)(torch.tensor([-1, 0.5, 1]), 9)
    assert len(found) == 9, "Return `length` positions, whatever the curve's."
    assert close(found[[0, 8]], [-1, 1]), "The ends must stay at -1 and 1."
    assert close(found[[3, 6]], [-0.5, 0]), "Interpolate between the samples."


# %%
# HIDDEN
def a_real_warp_is_inverted(inverse_of):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import instance_warp

    box = torch.tensor([[30.0, 40, 50, 60]])
    warp = instance_warp([box], (151, 251), scale=16)
    found = own(inverse_of)(warp.x[0], 32)
    assert close(found, warp.inverse((8, 32))[0][0], 1e-3), (
        "The inverse is wrong for a strong warp and a short length."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: unwarping
# points: 2

# %% [markdown]
# ## 5. Round the backbone
#
# The backbone $B$ sees the warped image, and its features are unwarped before
# the head or the labels meet them:
#
# $$
# F = W^{-1}\big(B(W(I))\big).
# $$
#
# Write `through_warp`. The features are smaller than the image, and $F$ keeps
# their size. Gradients must reach the backbone.


# %% [raw]
# # BEGIN SOLUTION


# %%
def through_warp(backbone, images, x, y):
    # BEGIN SOLUTION
    bent = backbone(read_at(images, x, y))
    height, width = bent.shape[2:]
    return read_at(bent, inverse_of(x, width), inverse_of(y, height))
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def features_return_to_their_places(through_warp):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    seen = []

    def backbone(images):
        seen.append(images)
        return images[..., ::2, ::2]

    x, y = torch.linspace(-1, 1, 41), torch.linspace(-1, 1, 21)
    ramps = torch.stack(torch.broadcast_tensors(x, y[:, None]))[None]
    x, y = (x + x**3) / 2, (3 * y - y**3 / 2) / 2.5
    found = own(through_warp)(backbone, ramps, x, y)
    assert seen, "Call the backbone."
    assert close(seen[0][0, 0, 0], x), "The backbone must see the warped image."
    assert found.shape == (1, 2, 11, 21), "Keep the features' own size."
    assert close(found, ramps[..., ::2, ::2], 0.02), (
        "The features are out of place. Read them at the inverse curves."
    )


# %%
# HIDDEN
def the_backbone_can_learn(through_warp):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from torch.nn.functional import avg_pool2d

    from poda_nb import instance_warp

    gain = torch.ones(1, requires_grad=True)

    def backbone(images):
        return gain * avg_pool2d(images, 4)

    images = (torch.arange(2 * 64 * 96) / 15).sin().view(2, 1, 64, 96)
    warp = instance_warp([torch.tensor([[20.0, 30, 30, 44]])], (64, 96), 6)
    found = own(through_warp)(backbone, images, warp.x[0], warp.y[0])
    assert close(found, warp.around(backbone)(images), 0.03), (
        "For a batch of two, the unwarped features are wrong."
    )
    assert found.requires_grad, "Do not detach: the backbone must learn."


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## 6. On a street
#
# Warp a simulated frame at three scales, and undo each warp.

# %%
frames = poda_nb.Run().source_frames.thinned(16 if profile == "laptop" else 2)
scales, frame = (4, 32, 256), frames[0]
image, size = frame.image[None] / 255, frame.image.shape[1:]

_, panels = plt.subplots(2, 3, figsize=(9, 4.6), layout="constrained")
for (above, below), scale in zip(panels.T, scales):
    x, y = curves_of(saliency_of(frame.boxes, size, scale), size)
    back = through_warp(lambda warped: warped, image, x, y)
    above.imshow(read_at(image, x, y)[0].permute(1, 2, 0).clamp(0, 1))
    below.imshow((back - image)[0].abs().mean(0), vmin=0, vmax=0.1)
    above.set(title=f"warped, s = {scale}", xticks=[], yticks=[])
    below.set(title="error of the round trip", xticks=[], yticks=[])
plt.show()

# %% [markdown]
# The inverse's slope is the local magnification. Over several frames, measure
# it on the objects and on the rest, beside the round trip's error in grey
# levels.


# %%
def measure(frame, scale):
    image = frame.image[None].float()
    x, y = curves_of(saliency_of(frame.boxes, size, scale), size)
    across, down = (
        torch.gradient(inverse_of(c, len(c)), spacing=2 / (len(c) - 1))[0]
        for c in (x, y)
    )
    zoom, on_object = down[:, None] * across, frame.instances > 0
    error = (through_warp(lambda warped: warped, image, x, y) - image).abs()
    return {
        "scale": scale,
        "zoom on objects": float(zoom[on_object].mean()),
        "zoom elsewhere": float(zoom[~on_object].mean()),
        "zoom overall": float(zoom.mean()),
        "round-trip error": float(error.mean()),
    }


table = pd.DataFrame(measure(f, scale) for f in frames for scale in scales)
table.groupby("scale").mean().round(2)

# %% [raw]
# # BEGIN QUESTION
# name: who_pays
# points: 4
# manual: true

# %% [markdown]
# ## 7. Who pays?
#
# How does the scale change the zoom, and why? Explain the column "zoom
# overall". The inverse is exact, so why is the round trip not? What would the
# warp do in a frame that is evenly filled with small objects? Write at most 150
# words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# A small scale makes narrow peaks, which pull samples in hard; a large one
# spreads the saliency, and the warp tends to the identity. The overall zoom is
# 1 because the warped frame has as many pixels as the original, so what objects
# gain, the rest loses. The inverse restores positions, not values: a shrunken
# region had too few samples to keep its detail, and each bilinear lookup blurs
# even an enlarged one. That is why the error lies along edges. An even crowd
# gives nearly uniform saliency, so nothing grows.
#
# **Rubric**, one mark each: the trend with the scale, quoted and explained; the
# fixed budget of pixels; sampling loses detail that no inverse restores; a
# crowd leaves the frame almost unwarped.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: why_unwarp
# points: 4
# manual: true

# %% [markdown]
# ## 8. Why unwarp?
#
# One could warp the labels too, and never invert anything. Give two ways in
# which that would change what the model learns. Why is the instance warp left
# out at test time, and what risk does that bring? Write at most 150 words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# With warped labels, a loss over pixels would weigh each object by its enlarged
# area, and so change the balance of classes. The head would also learn
# distorted shapes, positions and box sizes, which test images do not have.
# Unwarping leaves the head, the labels and the loss as they were. At test time
# the boxes are what we are looking for, so there is no saliency to warp by. The
# backbone then meets objects smaller than those it trained on, a shift of its
# own that can lower the score; a run without the warp would measure it.
#
# **Rubric**, one mark each: the loss is reweighted; the head learns distorted
# geometry; the warp needs labels; the mismatch of scale between training and
# test.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## Summary
#
# - A curve says where to *read*, so crowded samples enlarge.
# - A separable warp is inverted one rising curve at a time.
# - The warp moves resolution from place to place, and makes none.
