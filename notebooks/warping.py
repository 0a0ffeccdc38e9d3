# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Building the warp
#
# {doc}`scale_bias` showed objects growing inside a frame of fixed size. How do
# a few boxes become such a warp, and how can the loss use labels that were
# never warped? This chapter builds Eq. 1 to 5 of {cite:t}`zheng2024warp`, and
# redraws their Figure 4.
#
# ## Before you start
#
# You will write a saliency map, a sampling grid and its inverse, and check each
# against the package. Nothing trains, and the chapter takes seconds.

# %% tags=["parameters"]
pictures = "streets"  # the frames shown
frame = 0  # which of them
saliency_scale = 64  # the paper's s, as at 1024×512
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"], chosen["frame"], chosen["saliency_scale"]

import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from poda_nb import Run, Views, instance_warp, report, results, size_classes
from torch.nn.functional import (
    avg_pool2d,
    conv1d,
    grid_sample,
    interpolate,
    pad,
)

report.use_book_style()

# %% [markdown]
# ## 1. Saliency: where to look
#
# Each box, with centre $c_i$, width $w_i$ and height $h_i$, adds a Gaussian:
#
# $$
# S = \sum_i \mathcal{N}\left(c_i,\; s \begin{bmatrix} w_i & 0 \\ 0 & h_i \end{bmatrix}\right).
# $$ (saliency)
#
# Every Gaussian has the same mass, so a small object makes a tall, narrow peak.
# $s$ is in pixels, so we scale it with the frame.

# %%
run = Run(profile, setup="instance-warp", dataset=pictures, device=device)
frames = run.boxed(run.source_frames)
view = Views.of(frames[frame % len(frames)])
image, boxes, (height, width) = view.images / 255, view.boxes[0], view.size
scale = saliency_scale * math.sqrt(height * width / (512 * 1024))

ys, xs = torch.linspace(0, height, 31)[:, None], torch.linspace(0, width, 51)
saliency = torch.zeros(31, 51) + max(len(boxes), 1) / 61**2
for x1, y1, x2, y2 in boxes:
    across = (xs - (x1 + x2) / 2) ** 2 / (scale * (x2 - x1)).clamp(min=1)
    down = (ys - (y1 + y2) / 2) ** 2 / (scale * (y2 - y1)).clamp(min=1)
    bell = torch.exp(-(across + down) / 2)
    saliency += bell / (bell.sum() + 1e-5)
saliency /= saliency.sum()

warp = instance_warp([boxes], size=(height, width), scale=scale)
assert torch.allclose(saliency, warp.saliency[0], atol=1e-6)
print(f"{len(boxes)} boxes, s = {scale:.1f}, map {tuple(saliency.shape)}")

# %% [markdown]
# **The released code differs from the paper here.** The paper clips $S$ at an
# upper bound $U$. The code clips nothing: it multiplies each Gaussian by $U$,
# and adds a constant for each box, so that empty regions keep some pixels. We
# follow the code.
#
# ## 2. The grid: which pixel to read
#
# The warp treats the axes apart, so straight verticals and horizontals stay
# straight. Sum $S$ down its columns to get $S_u$. Column $u$ of the new image
# then reads the old one at a mean of the positions around it, pulled towards
# saliency:
#
# $$
# \mathcal{T}^{-1}(u) = \frac{\sum_{u'} S_u(u')\, k(u', u)\, u'}{\sum_{u'} S_u(u')\, k(u', u)}.
# $$ (sampling-grid)
#
# The kernel $k$ is a Gaussian 13 cells wide at half its height. Mirroring $S_u$
# at the frame's edges balances the pull there, so nothing is cropped.


# %%
def knots(marginal):
    cells, reach = len(marginal), torch.arange(-30, 31)
    kernel = torch.exp(-4 * math.log(2) * reach**2 / 13**2)[None, None]
    mirrored = pad(marginal[None, None], (30, 30), mode="reflect")
    positions = 2 * torch.arange(-30, cells + 30) / (cells - 1) - 1
    return conv1d(mirrored * positions, kernel) / conv1d(mirrored, kernel)


x = interpolate(
    knots(saliency.sum(0)), width, mode="linear", align_corners=True
)
y = interpolate(
    knots(saliency.sum(1)), height, mode="linear", align_corners=True
)

assert torch.allclose(x[0], warp.x, atol=1e-4)
assert torch.allclose(y[0], warp.y, atol=1e-4)
print("x:", tuple(warp.x.shape), " y:", tuple(warp.y.shape))

# %% [markdown]
# ## 3. Warp
#
# Eq. 1 of the paper is one bilinear lookup,
# $I'(\mathbf{u}) = I(\mathcal{T}^{-1}(\mathbf{u}))$.

# %%
grid = torch.stack(torch.meshgrid(x.flatten(), y.flatten(), indexing="xy"), 2)
warped = grid_sample(image, grid[None], align_corners=True)
assert torch.allclose(warped, warp(image), atol=0.02)

# %% tags=["hide-input"]
figure, panels = plt.subplots(1, 3, figsize=(9, 2.6))
panels[0].imshow(saliency, cmap="cividis", extent=(0, width, height, 0))
panels[1].imshow(image[0].permute(1, 2, 0))
panels[1].vlines(
    (warp.knots_x[0, ::2] + 1) / 2 * (width - 1), 0, height - 1, "w", lw=0.5
)
panels[1].hlines(
    (warp.knots_y[0, ::2] + 1) / 2 * (height - 1), 0, width - 1, "w", lw=0.5
)
panels[2].imshow(warped[0].permute(1, 2, 0).clamp(0, 1))
for axes, title in zip(panels, ("saliency", "the grid that is read", "warped")):
    axes.set(title=title, xticks=[], yticks=[])
report.show(
    "The saliency map, where brighter is more salient; the grid that it "
    "gives; and the frame read through that grid.",
    "Three pictures: a saliency map, a street with an uneven grid drawn over "
    "it, and the same street warped.",
)

# %% [markdown]
# Each cell of the grid becomes a cell of equal size in the warped frame. Where
# the lines crowd together, the picture is enlarged.
#
# ## 4. Unwarp the features
#
# The backbone sees the warped image. Its features are then put back where they
# belong, so the head and the labels never know of the warp:
#
# $$
# F'(x) = H\big(W^{-1}(B(W(x)))\big).
# $$ (unwarp)
#
# The paper takes the inverse from LZU {cite:p}`thavamani2023lzu`, which inverts
# every cell of the full grid in two dimensions. Each axis is just a rising
# curve, so it is enough to swap that curve's inputs and outputs.

# %%
features = avg_pool2d(warped, 8)  # stands in for a backbone
even = np.linspace(-1, 1, features.shape[3])
inverse_x = np.interp(even, warp.knots_x[0], np.linspace(-1, 1, 51))

assert np.allclose(inverse_x, warp.inverse(features.shape[2:])[0], atol=1e-4)
print("ends:", inverse_x[0], inverse_x[-1])

# %% [markdown]
# The ends land exactly on the border. In the authors' inverse, rounding can
# leave the last row or column unfilled, and it then reads an unrelated point.
# In the package, {eq}`unwarp` is one line: `warp.around(backbone)(images)`.

# %% tags=["hide-input"]
back = warp.undo(warp(image))
error = ((back - image).abs().mean(1) * 8).clamp(max=1).expand(3, -1, -1)
report.picture_grid(
    [[image[0], back[0].clamp(0, 1), error]],
    ["original", "warped, then unwarped", "difference, times 8"],
    caption="The round trip. In the last picture, brighter is a larger error.",
)

# %% [markdown]
# The round trip returns everything to its place. It loses detail where the
# frame was squeezed, and it adds none where it was stretched. The warp gives
# the backbone more cells for an object, and no new information about it.
#
# ## Three priors
#
# The paper compares its **instance** saliency with two that need no labels for
# the frame.
#
# | Prior | Saliency | Here |
# |---|---|---|
# | Static {cite:p}`thavamani2021fovea` | All training boxes pooled into one map | Pooled from our source frames. The authors use one stored map for every data set |
# | Geometric, for detection {cite:p}`ghosh2023twoplane` | Two planes that meet near the vanishing point | `streets` knows its vanishing points. For other data we fix the point at the frame's centre |
# | Geometric, for segmentation | A cone around the centre | As in the released code, which uses no vanishing point here, although the paper says that it does |

# %% tags=["hide-input"]
static = run.but(warp="static", warp_product=saliency_scale, warp_expansion=1)
warps = {
    "static": static.guide(view),
    "cone": static.but(warp="geometric").guide(view),
    "two planes": run.but(warp="geometric", task="detect").guide(view),
    "instance": warp,
}
heat, shown = [], []
for own in warps.values():
    large = interpolate(
        own.saliency[None] / own.saliency.max(), view.size, mode="bilinear"
    )
    heat.append(large[0].expand(3, -1, -1).clamp(0, 1))
    kinds = size_classes(boxes, view.size)
    shown.append(
        report.boxed_picture(own(view.images)[0], own.move_boxes(boxes), kinds)
    )
report.picture_grid(
    [heat, shown],
    list(warps),
    ["saliency", "warped"],
    caption="Four saliency maps and their warps. Boxes keep the colour of "
    "their size before the warp: small yellow, medium blue, large red.",
)

# %% [markdown]
# One frame proves little, so here is the same over all the
# training frames, with the score of a segmenter that trained under each prior.

# %% tags=["result"]
rows = results("warping", **chosen)
columns = report.by_warp(rows["warp"].unique())
lines = {
    f"source_zoom/{size}": f"area of {size} objects (%)"
    for size in ("small", "medium", "large")
}
report.metrics_table(
    rows,
    lines | {"miou": "mIoU by day (%)"},
    columns,
    "Areas are medians, relative to the unwarped frame, and no seed changes "
    "them.",
)

# %% tags=["remove-cell"]
ours = report.book_records("warping")
report.quote(
    **{
        f"zoom_{warp}": report.select(
            ours, metric="source_zoom/small", warp=warp
        ).mean()
        / 100
        for warp in ("static", "geometric", "instance")
    }
)

# %% [markdown]
# On CamVid the instance warp gives the typical small object
# {glue:text}`zoom_instance` times its area. The static prior gives
# {glue:text}`zoom_static` times, and the cone {glue:text}`zoom_geometric`. So
# the instance warp aims best, as Figure 4 says, though a fixed map gets much of
# the way. Yet the models that trained through a warp score lower by day.
# {doc}`warp_results` takes that up.
#
# ## Limits and summary
#
# The grid and its inverse match the authors' outputs in the package's tests.
# Our static map is not theirs, since we pool our own boxes.
#
# - Boxes become Gaussians, and Gaussians become two rising curves.
# - Features are unwarped, so labels, heads and losses stay as they are.
# - Whatever one region gains, another loses.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: two objects on a diagonal
# :label: warping-cross
#
# One small box lies near the top left corner and one near the bottom right.
# What happens at the top right, where there is nothing?
# ```
#
# ```{solution-start} warping-cross
# :class: dropdown
# ```
#
# It is enlarged just as much. Whole rows and whole columns stretch, so every
# crossing of a stretched row and a stretched column grows.

# %%
two = torch.tensor([[190.0, 90, 210, 110], [790, 390, 810, 410]])
empty = torch.tensor([[790.0, 90, 810, 110]])
moved = instance_warp([two], size=(512, 1024)).move_boxes(
    torch.cat([two, empty])
)
gains = (moved[:, 2:] - moved[:, :2]).prod(1) / 400
print("area times", *(f"{gain:.1f}" for gain in gains))

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Vary: a crowd
# :label: warping-crowd
#
# Spread 1, 4, 16 and then 64 small boxes evenly over a frame. How much does the
# first one grow?
# ```
#
# ```{solution-start} warping-crowd
# :class: dropdown
# ```

# %%
for side in (1, 2, 4, 8):
    steps = (torch.arange(side) + 0.5) / side
    centres = torch.cartesian_prod(1024 * steps, 512 * steps)
    crowd = torch.cat([centres - 10, centres + 10], 1)
    x1, y1, x2, y2 = instance_warp([crowd], (512, 1024)).move_boxes(crowd)[0]
    print(f"{side**2:2} boxes: area times {(x2 - x1) * (y2 - y1) / 400:.1f}")

# %% [markdown]
# The frame's pixels are a fixed budget. In a crowd nothing can grow, which is
# the limit that the paper names for Times Square.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warping -p pictures camvid -p frame 100 -p saliency_scale 32
# ```
