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
# In the chapter {doc}`scale_bias`, we saw objects grow inside a frame of fixed
# size. How do a few boxes become such a warp, and how can the loss use labels
# that were never warped? This chapter builds Equations 1 to 5 and 8 of
# {cite:t}`zheng2024warp`, and redraws their Figure 4.
#
# The warp stretches the rows and columns that hold objects, and squeezes the
# others. The network's features are then moved back to their original places,
# so the labels still fit them. On CamVid, we find that a warp made from each
# frame's own boxes enlarges small objects more than either of the fixed warps
# that the paper compares it with.
#
# ## Before you start
#
# You will write a saliency map, a sampling grid and its inverse, and check each
# against the package. Nothing is trained, and the chapter takes seconds.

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
# A **saliency map** $S$ says how much each place in the frame deserves to be
# enlarged. The paper makes one by putting a Gaussian bump on every labelled
# box:
#
# $$
# S = \sum_i \mathcal{N}\left(c_i,\;
# s \begin{bmatrix} w_i & 0 \\ 0 & h_i \end{bmatrix}\right).
# $$ (saliency)
#
# Box $i$ has the centre $c_i$, the width $w_i$ and the height $h_i$. Its
# Gaussian $\mathcal{N}$ is centred on $c_i$, and has the variance $s\,w_i$
# across the frame and $s\,h_i$ down it. Every Gaussian sums to one, so a small
# object makes a tall, narrow peak.
#
# The **bandwidth** $s$ sets how wide all the bumps are. The authors use
# $s = 64$ for frames of 1024×512. Since $s$ is measured in pixels, we scale it
# with the size of our frame, and the code calls the result `scale`.
#
# The cell below takes two more choices from the authors' code.
#
# - The map is smooth, so it need not be computed at every pixel. It has 31 rows
#   and 51 columns of cells, spread evenly over a frame of any size.
# - For each box, the small constant $1/61^2$ is added to every cell. Without
#   it, a region with no objects would be squeezed to almost nothing. The number
#   61 is also the length, in cells, of the kernel in step 2.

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
# **The released code differs from the paper here.** The paper has one more
# constant, $U$. It clips $S$ at that upper bound, to prevent extreme warps. The
# released code clips nothing, and multiplies each Gaussian by $U$ instead. With
# $g_i$ for the Gaussian of box $i$, it computes
#
# $$
# S \propto \sum_i \left(U g_i + \frac{1}{61^2}\right),
# $$ (saliency-in-code)
#
# where $\propto$ means that the map is then divided by its sum. We follow the
# code. Its default is $U = 1$, which is why $U$ does not appear in the cell
# above.
#
# ## 2. The grid: which pixel to read
#
# To make the warped image, we need to know where in the original each new pixel
# should be read. The warp answers that separately for columns and for rows, so
# vertical and horizontal lines stay straight.
#
# Take the columns first. Summing $S$ down each column gives $S_u$, which has
# one saliency for each horizontal position. Column $u$ of the new image is read
# from the position $\mathcal{T}^{-1}(u)$ of the original. That position is a
# weighted mean of the positions $u'$ around $u$:
#
# $$
# \mathcal{T}^{-1}(u) =
# \frac{\sum_{u'} S_u(u')\, k(u', u)\, u'}{\sum_{u'} S_u(u')\, k(u', u)}.
# $$ (sampling-grid)
#
# The kernel $k(u', u)$ gives more weight to positions near $u$, and $S_u(u')$
# gives more weight to salient ones. Many new columns are therefore read from
# close to an object, which makes the object wider. The rows are treated in the
# same way.
#
# The kernel is a Gaussian that is 13 cells wide at half its height, and it
# reaches 30 cells to each side. We mirror $S_u$ at the frame's edges. The pull
# at an edge is then equal from both sides, so the edge stays in place and
# nothing is cropped.
#
# In the code, positions run from −1 at one edge to 1 at the other. The function
# `knots` computes {eq}`sampling-grid` for each cell, and `interpolate` fills in
# the pixels between the cells.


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
# The paper's Equation 1 is $I'(\mathbf{u}) = I(\mathcal{T}^{-1}(\mathbf{u}))$.
# Here $I$ is the original image. The equation says that the pixel at position
# $\mathbf{u}$ of the warped image $I'$ takes its colour from the position
# $\mathcal{T}^{-1}(\mathbf{u})$ of the original image. That position usually
# lies between pixels, so `grid_sample` blends the four nearest ones.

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
# A model has two parts. Its backbone $B$ turns an image into maps of features,
# and its head $H$ turns those into predictions. We give the backbone the warped
# image, and then move its features back to where they were in the original
# frame:
#
# $$
# F'(x) = H\big(W^{-1}(B(W(x)))\big).
# $$ (unwarp)
#
# Read this from the inside out. The image $x$ goes through the warp $W$, the
# backbone $B$, the inverse warp $W^{-1}$ and the head $H$. We call the whole
# model $F'$. Its predictions line up with the original frame, so neither the
# head nor the labels need to change.
#
# The paper takes its inverse from Learning to Zoom and Unzoom (LZU)
# {cite:p}`thavamani2023lzu`, which inverts every cell of the full grid in two
# dimensions. There is a simpler way. Along each axis, the warp is a rising
# curve from new positions to old ones. Swapping that curve's inputs and outputs
# inverts it, and `np.interp` does so below.

# %%
features = avg_pool2d(warped, 8)  # stands in for a backbone
even = np.linspace(-1, 1, features.shape[3])
inverse_x = np.interp(even, warp.knots_x[0], np.linspace(-1, 1, 51))

assert np.allclose(inverse_x, warp.inverse(features.shape[2:])[0], atol=1e-4)
print("ends:", inverse_x[0], inverse_x[-1])

# %% [markdown]
# The two ends of our inverse land exactly on the frame's border. In the
# authors' inverse, rounding can leave the last row or column unfilled, and its
# features are then read from an unrelated point.
#
# In the package, `warp.around(backbone)(images)` computes all of {eq}`unwarp`
# except the head. To see what the two warps lose, we leave out the backbone and
# send the image itself there and back.

# %% tags=["hide-input"]
back = warp.undo(warp(image))
error = ((back - image).abs().mean(1) * 8).clamp(max=1).expand(3, -1, -1)
report.picture_grid(
    [[image[0], back[0].clamp(0, 1), error]],
    ["original", "warped, then unwarped", "difference, times 8"],
    caption="The round trip. In the last picture, brighter is a larger error.",
)

# %% [markdown]
# The round trip returns everything to its place. Its errors lie along sharp
# edges, which the blending blurs. It loses the most detail where the frame was
# squeezed, and it adds none where the frame was stretched. So the warp gives
# the backbone more cells of features for an object, but no new information
# about that object.
#
# ## Three priors
#
# A **prior** is a rule for making the saliency map. We have just built the
# **instance** prior, which needs the boxes of each frame. The paper compares it
# with a static and a geometric prior, which need no labels for the frame that
# they warp. The geometric prior has two forms.
#
# | Prior | Saliency | Here |
# |---|---|---|
# | Static {cite:p}`thavamani2021fovea` | All training boxes pooled into one map | Pooled from our source frames. The authors use one stored map for every data set |
# | Geometric, for detection {cite:p}`ghosh2023twoplane` | Two planes that meet near the vanishing point | `streets` knows its vanishing points. For other data we fix the point at the frame's centre |
# | Geometric, for segmentation | A cone around the centre | As in the released code, which uses no vanishing point here, although the paper says that it does |

# %% tags=["hide-input"]
static = run.but(warp="static", warp_product=saliency_scale, warp_expansion=1)
warps = {
    "no warp": poda_nb.Warp.of(torch.ones_like(warp.saliency), view.size),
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
    colours = plt.get_cmap("cividis")(large[0, 0].numpy())[..., :3]
    heat.append(torch.tensor(colours).permute(2, 0, 1))
    kinds = size_classes(boxes, view.size)
    shown.append(
        report.boxed_picture(own(view.images)[0], own.move_boxes(boxes), kinds)
    )
report.picture_grid(
    [heat, shown],
    list(warps),
    ["saliency", "frame"],
    caption="A flat saliency map leaves the frame as it is, and the other four "
    "warp it. Boxes keep the colour of their size before the warp: small ones "
    "are yellow, medium ones blue and large ones orange.",
)

# %% [markdown]
# One frame proves little, so the table below measures how much each prior
# enlarges objects over all the training frames of `dataset`, which is CamVid by
# default. Its last row is the score of a segmenter that was trained with that
# prior.

# %% tags=["hide-input", "result"]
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
# On CamVid, the instance warp gives the typical small object
# {glue:text}`zoom_instance` times its original area. The static prior gives it
# {glue:text}`zoom_static` times its area, and the geometric prior's cone
# {glue:text}`zoom_geometric` times. So the instance warp enlarges small objects
# the most, as the paper's Figure 4 says, although the static prior is not far
# behind.
#
# Larger objects need not mean a better model. In the short training runs of
# this table, the models that trained through a warp score lower by day. The
# chapter {doc}`warp_results` tests the warp's effect on accuracy.
#
# ## Limits and summary
#
# The package's tests check that the grid and its inverse match the authors'
# outputs. Our static map differs from theirs, because we pool our own boxes.
#
# - The boxes become a saliency map, and the map becomes two rising curves, one
#   for the columns and one for the rows.
# - The features are unwarped, so the labels, the head and the loss stay as they
#   are.
# - The frame keeps its size, so the pixels that one region gains are lost by
#   another.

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
# The empty corner is enlarged about as much as the two objects. The warp
# stretches whole rows and whole columns, and that corner lies in the rows of
# the first box and the columns of the second. The code prints the growth of the
# two boxes, and then that of the empty corner.

# %%
two = torch.tensor([[190.0, 90, 210, 110], [790, 390, 810, 410]])
empty = torch.tensor([[790.0, 90, 810, 110]])
moved = instance_warp([two], size=(512, 1024)).move_boxes(
    torch.cat([two, empty])
)
gains = (moved[:, 2:] - moved[:, :2]).prod(1) / 400
print("area times", *(f"{gain:.1f}" for gain in gains))
assert gains.min() > 2 and gains.max() < 1.2 * gains.min()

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
growth = []
for side in (1, 2, 4, 8):
    steps = (torch.arange(side) + 0.5) / side
    centres = torch.cartesian_prod(1024 * steps, 512 * steps)
    crowd = torch.cat([centres - 10, centres + 10], 1)
    x1, y1, x2, y2 = instance_warp([crowd], (512, 1024)).move_boxes(crowd)[0]
    growth.append(float((x2 - x1) * (y2 - y1) / 400))
    print(f"{side**2:2} boxes: area times {growth[-1]:.1f}")
assert growth == sorted(growth, reverse=True) and round(growth[-1], 1) == 1

# %% [markdown]
# The first box grows less as the crowd grows, and among 64 boxes it does not
# grow at all. An object can only gain pixels that an emptier region gives up,
# and a full frame has no such region. The paper names this limit too, with
# Times Square as its example.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run warping -p pictures camvid -p frame 100 -p saliency_scale 32
# ```
