# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Self-training, step by step
#
# In the chapter {doc}`warping`, every training frame had labels. Now suppose
# that we also have frames from the target domain, such as the night, but no
# labels for them. **Self-training** lets a model learn from those frames by
# guessing their labels itself.
#
# A model that simply believed its own guesses would repeat its mistakes. Three
# ideas guard against that. A slowly changing copy of the model makes the
# guesses, the guesses count for less while that copy is unsure, and they are
# mixed with true labels. This is the recipe of DAFormer
# {cite:p}`hoyer2022daformer`, to which {cite:t}`zheng2024warp` add their warp.
# We build it here, with their Equations 7, 9 and 10 and their Figure 3.
#
# ## Before you start
#
# You will write the teacher, the pseudo-labels, ClassMix and the loss, and
# check each against the package. You will then meet three related methods: MIC,
# HRDA and 2PCNet. You need to know cross-entropy and basic PyTorch.
#
# We start from one small supervised model, which takes a few minutes to train
# on two cores if it is not stored yet. This chapter explains how self-training
# works, and {doc}`the next one <warp_results>` measures how much it helps.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"
condition = "night"  # the target domain
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import math
from copy import deepcopy
from dataclasses import replace

import matplotlib.pyplot as plt
import torch
from poda_nb import Batch, Features, Run, Views, report
from torch.nn.functional import cross_entropy, interpolate

report.use_book_style()
torch.manual_seed(0)
run = Run(
    profile,
    setup="instance-warp",
    method="source-only",
    warp="none",
    dataset=dataset,
    device=device,
)
with_warp = run.but(warp="instance")


def seeded():
    return torch.Generator().manual_seed(0)


def batch_of(frames):
    views = Views.join([Views.of(frame) for frame in frames.thinned(2)])
    return views.resized(run.sizing.of(views.size))


def painted(labels):
    return report.colourise(labels.cpu(), run.classes)


def grey(values):
    return values.detach().float().clamp(0, 1).expand(3, -1, -1)


# %% [markdown]
# ## The starting point
#
# We use the paper's notation, in which $a$ marks the source domain and $b$ the
# target. A batch holds source images $x_a$ with their labels $y_a$, and target
# images $x_b$. The model that learns is called the **student**, $F_s$. Ours has
# already been trained on the source domain.
#
# Our target frames do have true labels. We put them aside as `truth`, and use
# them only to judge the guesses. Shapes are written N×3×H×W, for N images with
# three colours, H rows and W columns.

# %%
student = run.model()
source = batch_of(with_warp.boxed(run.source_frames))
target = batch_of(run.test_frames(run.dataset.target(condition)))
target = target.resized(source.size)

x_a, y_a = source.images / 255, source.labels.long()
x_b, truth = target.images / 255, target.labels.long()
print("images:", tuple(x_b.shape), " labels:", tuple(y_a.shape))

# %% [markdown]
# A segmenter gives a score, called a **logit**, to each of $K$ classes at every
# pixel. The softmax turns a pixel's logits into probabilities. The function
# below computes the logits for a batch of images. Its `guide` makes a warp from
# the source frames' boxes, and we will not need one until section 4.


# %%
def logits_of(model, images, guide=None):  # N×3×H×W -> N×K×H×W
    features = model.encode_views(replace(source, images=images), guide=guide)
    return model.decode(features, source.size).cpu()


# %% [markdown]
# ## 1. The teacher is a moving average
#
# The guesses come from a second network, the **teacher** $F_t$. It starts as a
# copy of the student, and no gradient ever reaches it. Instead, at every step
# its weights $\kappa$ move a little towards the student's weights $\phi$:
#
# $$
# \begin{aligned}
# \kappa &\leftarrow \alpha_n\, \kappa + (1 - \alpha_n)\, \phi, \\
# \alpha_n &= \min\left(1 - \frac{1}{n + 1},\; 0.999\right).
# \end{aligned}
# $$ (st-teacher)
#
# Here $n$ counts the steps from zero, and the rate $\alpha_n$ is the share of
# its own weights that the teacher keeps. The rate starts at zero and rises, so
# the teacher follows the student closely at first and slowly later.
#
# To check our update, we move a copy of the trained model towards an untrained
# one, at the rate for $n = 9$, which is nine tenths. The package's `follow`
# must do the same.


# %%
def rate_at(step):
    return min(1 - 1 / (step + 1), 0.999)


def update(teacher, student, rate):
    pairs = zip(teacher.state_dict().values(), student.state_dict().values())
    for kappa, phi in pairs:
        if kappa.is_floating_point():  # the others are counters
            kappa.copy_(rate * kappa + (1 - rate) * phi)


ours, packaged = deepcopy(student), deepcopy(student)
untrained = run.new_network()
update(ours, untrained, rate_at(9))
poda_nb.follow(packaged, untrained, 0.9)
torch.testing.assert_close(ours.state_dict(), packaged.state_dict())

# %% [markdown]
# A network has millions of weights, so we draw the rule for a single made-up
# one. The student's value drifts from zero to one, with noise at every step.

# %%
drift = 1 - torch.exp(-torch.arange(4000) / 400)
phis = (drift + 0.1 * torch.randn(4000, generator=seeded())).tolist()
kappa, kappas = 0.0, []
for step, phi in enumerate(phis):
    kappa = rate_at(step) * kappa + (1 - rate_at(step)) * phi
    kappas.append(kappa)

# %% tags=["hide-input"]
plt.plot(phis, color=report.COLOURS["source-only"], lw=0.5, label="student")
plt.plot(kappas, color=report.COLOURS["control"], lw=2, label="teacher")
plt.xlabel("step")
plt.ylabel("value of the weight")
plt.legend()
report.show(
    "One made-up weight of a student, and the same weight of its teacher.",
    "Line plot of a noisy curve that rises and levels off, and a smooth curve "
    "that rises behind it.",
)

# %% [markdown]
# The teacher averages the noise away, so one bad step of the student hardly
# changes the guesses. In return, the teacher lags behind.
#
# ## 2. Pseudo-labels and their weight
#
# For each pixel $i$ of the target images, the teacher gives a probability
# $p_{ik}$ to each class $k$. The pixel's **pseudo-label** $\hat{y}_{b,i}$ is
# its likeliest class:
#
# $$
# \begin{aligned}
# \hat{y}_{b,i} &= \arg\max_k\, p_{ik}, \\
# q &= \frac{1}{|I|} \sum_{i \in I} \big[\max_k\, p_{ik} \geq \tau\big].
# \end{aligned}
# $$ (st-pseudo-labels)
#
# The second line gives the **weight** $q$ that the pseudo-labels will have in
# the loss. The square brackets count one if the statement inside them is true,
# and zero otherwise. The set $I$ holds all the target pixels of the batch,
# $|I|$ is their number, and the threshold $\tau$ is $0.968$. So $q$ is the
# share of the pixels about which the teacher is confident. The unsure pixels
# are not dropped, and every pixel gets this same weight.
#
# As in the authors' code, the batch normalisation in the teacher's head uses
# the statistics of the target batch, rather than those that it stored in
# training.

# %%
teacher = deepcopy(student).requires_grad_(False)
for module in teacher.head.modules():
    module.training = isinstance(module, torch.nn.BatchNorm2d)


def guess(logits):  # N×K×H×W -> N×H×W labels, and one weight
    confidence = logits.softmax(1).amax(1)
    return logits.argmax(1), (confidence >= 0.968).float().mean()


logits_b = logits_of(teacher, x_b)
y_b, q = guess(logits_b)

every_pixel = torch.ones_like(y_b, dtype=torch.bool)
labels, weights = poda_nb.pseudo_labels(logits_b, every_pixel)
assert torch.equal(y_b, labels)
assert torch.allclose(q, weights, atol=1e-3)
print(f"logits: {tuple(logits_b.shape)}  q = {q:.2f}")

# %% tags=["hide-input", "result"]
sure = logits_b.softmax(1).amax(1) >= 0.968
report.picture_grid(
    [
        [x_b[n], painted(y_b[n]), grey(sure[n]), painted(truth[n])]
        for n in range(len(x_b))
    ],
    ["target image", "pseudo-labels", "confident pixels", "truth"],
    legend=run.classes,
    caption="The teacher's guesses for two target frames. White marks the "
    "pixels where it is confident. The default scenes are simulated.",
)

# %% tags=["remove-cell"]
right, known = y_b == truth, truth != 255


def share_right(pixels):
    return f"{right[pixels].float().mean():.0%}" if pixels.any() else "none"


report.quote(
    sure_share=f"{q:.0%}",
    sure_right=share_right(sure & known),
    unsure_right=share_right(~sure & known),
)

# %% [markdown]
# In this batch, the teacher is confident about {glue:text}`sure_share` of the
# pixels. Its guess is right for {glue:text}`sure_right` of those, and for
# {glue:text}`unsure_right` of the others. If the teacher grows more confident
# during training, $q$ rises, and the target images count for more.
#
# ## 3. ClassMix
#
# The student does not see the target image as it is. **ClassMix** draws half of
# the classes in the source labels at random, cuts their pixels out of the
# source image, and pastes them onto the target image. The labels and the
# weights are mixed in the same way:
#
# $$
# \begin{aligned}
# x_m &= M x_a + (1 - M)\, x_b, \\
# y_m &= M y_a + (1 - M)\, \hat{y}_b, \\
# w_m &= M + (1 - M)\, q.
# \end{aligned}
# $$ (st-class-mix)
#
# The mask $M$ is one at the pasted pixels and zero elsewhere, and the products
# are taken pixel by pixel. The results are the mixed image $x_m$, its labels
# $y_m$ and their weights $w_m$. A pasted pixel has a true label, so it gets the
# full weight of one.
#
# Finally, `strong_colours` may change the mixed image's colours and blur it, at
# random. The teacher saw a clean image, so the student has the harder task.


# %%
def mix(y_b, q, generator):
    present = y_a.unique()
    half, masks = math.ceil(len(present) / 2), []
    for own in y_a:  # each image draws its own classes
        order = torch.randperm(len(present), generator=generator)
        masks.append(torch.isin(own, present[order[:half]]))
    M = torch.stack(masks)
    x_m = poda_nb.strong_colours(torch.where(M[:, None], x_a, x_b), generator)
    return M, x_m, torch.where(M, y_a, y_b), torch.where(M, 1.0, q)


M, x_m, y_m, w_m = mix(y_b, q, seeded())
assert torch.equal(M, poda_nb.class_mix_mask(y_a, seeded()))

# %% tags=["hide-input"]
report.picture_grid(
    [[x_a[n], x_m[n], painted(y_m[n]), grey(w_m[n])] for n in range(len(x_a))],
    ["source image", "mixed image", "mixed labels", "weights"],
    caption="ClassMix on the two target frames above. In the last column, "
    "white is the weight of one that pasted pixels get, and the darker shade "
    "is q.",
)

# %% [markdown]
# Each mixed image holds both domains side by side, and any odd colours in it
# come from `strong_colours`. Classes differ greatly in area, so half of them
# may cover nearly all of a frame, or only a part of it. The pasted regions have
# exact labels and exact outlines, so some of what the student learns from the
# image is right even when the teacher is wrong.
#
# ## 4. The loss, with and without the warp
#
# The paper's Equation 7 adds two losses:
#
# $$
# \begin{aligned}
# \mathcal{L} ={}& \mathcal{L}_\text{sup}\big(y_a, F_s(x_a)\big) \\
# &+ \lambda\, \mathcal{L}_\text{unsup}\big(F_t(x_b), F_s(x_b)\big).
# \end{aligned}
# $$ (st-loss)
#
# The supervised loss $\mathcal{L}_\text{sup}$ compares the student's prediction
# for the source images with their true labels. The unsupervised loss
# $\mathcal{L}_\text{unsup}$ compares the student with the teacher on the target
# images, and $\lambda$ sets how much it counts.
#
# The paper leaves the details to DAFormer, in which $\lambda = 1$ and both
# losses are a weighted cross-entropy:
#
# $$
# \ell(p, y, w) = -\frac{1}{|J|} \sum_{i \in J} w_i \log p_{i, y_i}.
# $$ (st-cross-entropy)
#
# Here $p_{i, y_i}$ is the probability that the student gives to the label $y_i$
# of pixel $i$, $w_i$ is that pixel's weight, and $J$ is the set of pixels that
# have a label. The supervised loss is $\ell(F_s(x_a), y_a, 1)$. DAFormer takes
# the unsupervised loss on the mixed images, in place of $x_b$, so that loss is
# $\ell(F_s(x_m), y_m, w_m)$.
#
# Instance-Warp changes only one thing. Let $F'_s$ be the student with its input
# warped and its features unwarped, as in the chapter {doc}`warping`. The
# paper's Equation 10 uses it for the source images:
#
# $$
# \begin{aligned}
# \mathcal{L}' ={}& \mathcal{L}_\text{sup}\big(y_a, F'_s(x_a)\big) \\
# &+ \lambda\, \mathcal{L}_\text{unsup}\big(F_t(x_b), F_s(x_b)\big).
# \end{aligned}
# $$ (st-warped-loss)
#
# The target images are not warped, because they have no boxes to make a warp
# from. The first term alone is the paper's Equation 9, which is the loss of the
# supervised stage that comes before self-training.


# %%
def pixel_losses(logits, y, w=1.0):  # 255 marks a pixel with no label
    each = cross_entropy(logits, y, ignore_index=255, reduction="none")
    return w * each


def ell(logits, y, w=1.0):
    return pixel_losses(logits, y, w).sum() / (y != 255).sum()


def loss_of(student, teacher, guide, generator):
    y_b, q = guess(logits_of(teacher, x_b))
    _, x_m, y_m, w_m = mix(y_b, q, generator)
    supervised = ell(logits_of(student, x_a, guide), y_a)
    unsupervised = ell(logits_of(student, x_m), y_m, w_m)
    return supervised + unsupervised


# %% [markdown]
# Without a `guide`, `loss_of` computes {eq}`st-loss`. With the instance warp's
# guide, it computes {eq}`st-warped-loss`. We check both against the package's
# `DAFormer`, with its optional parts switched off.

# %%
recipe = poda_nb.DAFormer(
    deepcopy(teacher),
    teacher_rate=0.999,
    pretrained=None,
    objects=(),
    distance_weight=0,
    target_guide=None,
    mic=False,
    unreliable_rows=(0, 0),
)
unlabelled = replace(target, labels=torch.zeros_like(target.labels))

# %%
for name, guide in (("no warp", None), ("instance warp", with_warp.guide)):
    with torch.no_grad():
        loss = loss_of(student, teacher, guide, seeded())
        features = student.encode_views(source, guide=guide)
        batch = Batch(features, source, generator=seeded(), target=unlabelled)
        packaged = recipe.loss(student, batch).cpu()
    assert torch.isclose(loss, packaged, rtol=5e-3)
    print(f"{name}: loss {loss:.2f}")

# %% tags=["hide-input"]
with torch.no_grad():
    on_source = pixel_losses(logits_of(student, x_a, with_warp.guide), y_a)
    on_mixed = pixel_losses(logits_of(student, x_m), y_m, w_m)
warped = with_warp.guide(source)(x_a).clamp(0, 1)
report.picture_grid(
    [
        [warped[1], painted(y_a[1]), grey(on_source[1] / 3)],
        [x_m[1], painted(y_m[1]), grey(on_mixed[1] / 3)],
    ],
    ["what the student sees", "labels", "loss at each pixel"],
    ["supervised", "unsupervised"],
    caption="The student's two passes in one step with the warp, as in the "
    "paper's Figure 3. Brighter is a larger loss, and white is 3 or more.",
)

# %% [markdown]
# In the top row, the image is warped, but its labels and its loss are not. In
# the bottom row nothing is warped. Our student has never trained through a
# warp, so the two losses printed above do not say whether the warp helps. When
# training is over, neither the warp nor the mixing is used.
#
# We now have every part of the training loop. Each step updates the teacher,
# computes the loss, and changes the student. Here are three steps, taken by
# copies of the two networks. A real run draws new frames for every step.

# %%
learner, follower = deepcopy(student).train(), deepcopy(teacher)
optimiser = torch.optim.AdamW(learner.parameters(), lr=1e-4)
generator = seeded()
for step in range(3):
    update(follower, learner, rate_at(step))
    loss = loss_of(learner, follower, with_warp.guide, generator)
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    print(f"step {step}: rate {rate_at(step):.2f}, loss {loss.item():.2f}")

# %% [markdown]
# The loss need not fall at every step, because each step pastes different
# classes.
#
# ## Three related methods
#
# The paper also adds its warp to MIC and HRDA, which extend DAFormer, and to
# 2PCNet, which self-trains a detector. Each has one central idea.
#
# ### MIC hides most of the image
#
# Masked image consistency, or MIC {cite:p}`hoyer2023mic`, adds a third loss.
# The student sees a target image with most of its blocks hidden, and must still
# give the pseudo-labels that the teacher made from the whole image:
#
# $$
# \begin{aligned}
# x_h &= V x_b + (1 - V)\, c, \\
# \mathcal{L}_\text{MIC} &= \ell\big(F_s(x_h), \hat{y}_b, q\big).
# \end{aligned}
# $$ (st-mic)
#
# The mask $V$ is one on the blocks that stay visible, and $x_h$ is the masked
# image. Each block is hidden with a chance of 70%, and then takes the colour
# $c$, which is the mean colour that the backbone subtracts from its input. A
# block is 32 pixels wide in a frame of 1024×512, and we scale it with the
# frame.

# %%
height, width = target.size
side = 32 * math.sqrt(height * width / (512 * 1024))
blocks = (len(x_b), 1, round(height / side), round(width / side))
V = (torch.rand(blocks, generator=seeded()) >= 0.7).float()
V = interpolate(V, target.size, mode="nearest-exact")
x_h = V * x_b + (1 - V) * torch.tensor(run.backbone.mean)[:, None, None]
assert torch.allclose(
    x_h, poda_nb.mask_blocks(x_b, run.backbone.mean, seeded())
)

with torch.no_grad():
    logits_h = logits_of(student, x_h)
print(f"{1 - V.mean():.0%} hidden, loss {ell(logits_h, y_b, q):.2f}")

# %% tags=["hide-input"]
report.picture_grid(
    [[x_h[0], painted(logits_h[0].argmax(0)), painted(y_b[0])]],
    ["masked image", "student's prediction", "pseudo-labels"],
    caption="MIC's loss pulls the middle picture towards the right one.",
)

# %% [markdown]
# Our student has trained neither on masked images nor on the target domain, and
# its prediction is far from the pseudo-labels. To lower this loss, it would
# have to learn to infer a hidden block from its surroundings. The package
# follows MIC's recipe for adverse weather, in which half of the masked batch is
# source images with their true labels.
#
# ### HRDA looks at two resolutions
#
# HRDA {cite:p}`hoyer2022hrda` runs the same network twice. One pass sees the
# whole frame at half size, and gives the **context** logits $z_c$. The other
# sees a square crop at full size, and gives the **detail** logits $z_d$. The
# two are brought to one grid and fused:
#
# $$
# z = A\, z_d + (1 - A)\, z_c.
# $$ (st-hrda)
#
# The **attention** $A$ is a number between zero and one for each class and
# place. A second head learns to predict it from the context's features. Outside
# the crop there are no detail logits, so $A$ is zero there. Below, we put our
# supervised model's weights into an HRDA network, and leave its attention head
# untrained. The first cell runs the two passes, and the second fuses them.

# %%
hrda = run.but(resolutions="hrda").new_network().requires_grad_(False).eval()
hrda.trunk.load_state_dict(student.trunk.state_dict())
hrda.head.shared.load_state_dict(student.head.state_dict())
seen = hrda.encode_views(source, seeded())
((top, left, bottom, end), of_crop), *_ = seen.details  # shares of the frame

with hrda.autocast():
    small_c = hrda.head.shared(seen).float()
    small_A = hrda.head.attention(seen).sigmoid().float()
    z_d = hrda.head.shared(Features(of_crop)).float()
    packaged = hrda.head(seen)

# %%
z_c = interpolate(small_c, scale_factor=2, mode="bilinear")
A = interpolate(small_A, scale_factor=2, mode="bilinear")
rows, columns = z_c.shape[2:]
down = slice(round(top * rows), round(bottom * rows))
across = slice(round(left * columns), round(end * columns))
crop = (..., down, across)
z_d = interpolate(z_d, z_c[crop].shape[2:], mode="bilinear")

z = z_c.clone()
z[crop] = A[crop] * z_d + (1 - A[crop]) * z_c[crop]
assert torch.allclose(z, packaged, atol=1e-3)
print("context:", tuple(z_c.shape), " detail:", tuple(z_d.shape))
print(f"mean attention inside the crop: {A[crop].mean():.2f}")

# %% tags=["hide-input"]
alone, outside = z_c.clone(), torch.ones_like(z[:, :1])
alone[crop], outside[crop] = z_d, 0
maps = [
    interpolate(own, source.size, mode="bilinear").argmax(1)
    for own in (z_c, alone, z)
]
maps[1][interpolate(outside, source.size)[:, 0].bool()] = 255
report.picture_grid(
    [[x_a[0], *(painted(own[0]) for own in maps)]],
    ["source image", "context", "detail", "fused"],
    caption="The likeliest classes of HRDA's two passes, and of their fusion. "
    "The black part of the third picture is outside the crop.",
)

# %% [markdown]
# The context pass covers the whole frame coarsely, and the detail pass can draw
# finer outlines inside its crop. An untrained attention head blends the two
# about equally. Training lets it choose, for example, the detail for small
# objects and the context for large regions. The chapter {doc}`warp_strategies`
# compares the costs of MIC and HRDA with that of the warp.
#
# ### 2PCNet weights each box by the teacher's confidence
#
# A detector predicts boxes instead of pixels. In 2PCNet
# {cite:p}`kennerley2023twopcnet`, the student proposes boxes in a target image,
# and both networks classify them. The student is then pulled towards all of the
# teacher's probabilities, rather than towards one pseudo-label. The loss for
# one box is
#
# $$
# \mathcal{L}_\text{box} = \frac{\max_k p^t_k}{K}
# \sum_k p^t_k \log \frac{p^t_k}{p^s_k}.
# $$ (st-divergence)
#
# Here $p^t_k$ and $p^s_k$ are the teacher's and the student's probabilities for
# class $k$, and $K$ counts the classes, including the background. The sum is
# the Kullback–Leibler divergence, which is zero when the two networks agree. It
# is weighted by the teacher's top probability, so each box has a weight of its
# own, unlike DAFormer's pixels. We try it on made-up probabilities.


# %%
def box_losses(p_s, p_t):  # boxes × K -> boxes
    return p_t.amax(1) * (p_t * (p_t / p_s).log()).mean(1)


of_student, of_teacher = torch.randn(2, 16, 5, generator=seeded())
assert torch.isclose(
    box_losses(of_student.softmax(1), of_teacher.softmax(1)).mean(),
    poda_nb.weighted_divergence(of_student, of_teacher),
)

# %% tags=["hide-input"]
car = torch.linspace(0.02, 0.98, 97)
for belief, line in ((0.95, "-"), (0.75, "--"), (0.5, ":")):
    p_t = torch.tensor([[belief, 1 - belief]])
    losses = box_losses(torch.stack([car, 1 - car], 1), p_t)
    label = f"the teacher says {belief:.0%}"
    plt.plot(car, losses, line, color=report.COLOURS["control"], label=label)
plt.xlabel("the student's probability that the box is a car")
plt.ylabel("loss for the box")
plt.legend()
report.show(
    "2PCNet's loss for a box that is either a car or background, under three "
    "teachers.",
    "Three curves of the loss against the student's probability. Each touches "
    "zero at its teacher's probability.",
)

# %% [markdown]
# Each curve is zero where the student agrees with its teacher. A student that
# doubts the car pays the most under the teacher that is surest of it. The
# chapter {doc}`warp_detection` describes the rest of 2PCNet, and tests it.
#
# ## Limits and summary
#
# We looked at one batch and took three steps, which cannot show whether
# self-training helps. We also left out three parts of DAFormer that the package
# has. It draws source frames with rare classes more often, and it keeps the
# features of objects near those of the pre-trained backbone. On some data sets
# it also ignores the pseudo-labels at the top and bottom of the frame.
#
# - The teacher is a moving average of the student, and its likeliest classes
#   are the pseudo-labels.
# - The student learns from mixed images, in which true labels have the full
#   weight and pseudo-labels have the weight $q$.
# - Instance-Warp warps only the student's pass over the source images.
#
# ## Exercises
#
# ```{exercise} Predict: the teacher in a short run
# :label: st-mean
#
# The `laptop` profile self-trains for far fewer than 1,000 steps. In such a
# run, does the teacher give more weight to the latest student than to the
# first? Work out {eq}`st-teacher` for the first three steps.
# ```
#
# ```{solution-start} st-mean
# :class: dropdown
# ```
#
# It does not. The rates are $0$, $1/2$ and $2/3$, which make the teacher the
# plain mean of all the students so far. Recent students only begin to count for
# more after 1,000 steps, when the rate reaches its limit.

# %%
for count in (3, 150, 1000):
    mean = sum(phis[:count]) / count
    assert math.isclose(kappas[count - 1], mean, abs_tol=1e-9)
    print(f"{count:4} steps: teacher {kappas[count - 1]:.3f}, mean {mean:.3f}")
assert kappas[-1] > sum(phis) / len(phis)  # the later, larger values count more

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Vary: an overconfident teacher
# :label: st-overconfident
#
# Multiply the teacher's logits by 2, 4 and 16. What happens to the
# pseudo-labels, and what happens to their weight?
# ```
#
# ```{solution-start} st-overconfident
# :class: dropdown
# ```
#
# The pseudo-labels stay the same, because the largest logit is still the
# largest. Their weight rises, because the probabilities become more extreme. So
# $q$ measures how confident the teacher is, and it can rise without a single
# guess getting better.

# %%
found = []
for factor in (1, 2, 4, 16):
    labels, weight = guess(factor * logits_b)
    assert torch.equal(labels, y_b)
    found.append(float(weight))
    print(f"logits times {factor:2}: q = {weight:.2f}")
assert found == sorted(found) and found[-1] > found[0]

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: self-training with no mixing
# :label: st-no-mixing
#
# Suppose that the student gives exactly the teacher's logits, because it has
# the same weights and sees the same image. Find the gradient of the
# unsupervised loss with respect to those logits, and take a step against it.
# Does any pixel change its class?
# ```
#
# ```{solution-start} st-no-mixing
# :class: dropdown
# ```
#
# No pixel changes its class. The step raises the logit of the class that was
# already chosen and lowers all the others, whether that class is right or
# wrong. The loss only asks the student to be surer of what it believes. That is
# one reason to give the student a harder image than the teacher.

# %%
same = logits_b.clone().requires_grad_()
pixel_losses(same, y_b).sum().backward()
stepped = logits_b - same.grad

is_chosen = torch.zeros_like(logits_b).scatter(1, y_b[:, None], 1).bool()
assert (stepped >= logits_b)[is_chosen].all()
assert (stepped <= logits_b)[~is_chosen].all()

before, after = (own.softmax(1).amax(1).mean() for own in (logits_b, stepped))
assert torch.equal(stepped.argmax(1), y_b) and after > before
print(f"mean confidence: {before:.2f} before the step, {after:.2f} after it")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run self_training -p condition fog
# ```
