# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Adapting the model
#
# {doc}`style_mining` left us with a bank of styles. This chapter spends them:
# it fine-tunes the head on restyled features, the paper's Algorithm 2, and then
# asks how sure we can be that this helped.
#
# ## Before you start
#
# You will write one fine-tuning step, compare PØDA with its control, and read a
# paired interval. Read {doc}`pin` first. The chapter shares the quickstart's
# run, and takes a few minutes at most on two cores without it.

# %% tags=["parameters"]
dataset = "streets"  # or "camvid"
profile = "laptop"
prompt = "driving at night"
condition = "night"
seed = 0
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import pandas as pd
import torch
from poda_nb import Features, Run, Views, pin, report, score
from scipy import stats
from torch.nn.functional import cross_entropy

report.use_book_style()
poda = Run(profile, dataset=dataset, prompt=prompt, seed=seed, device=device)
splits = [poda.dataset.target(condition), poda.dataset.source_test]
print(f"Seed {seed}, on {poda.device}.")

# %% [markdown]
# ## The idea
#
# The model has a frozen **trunk**, CLIP's four layers, and a **head** $h$ that
# reads layer 1 for detail and layer 4 for meaning, as in DeepLabv3+
# {cite:p}`chen2018deeplab`. For a source frame with layer 1 features
# $\mathbf{f}$ and labels $\mathbf{y}$, draw a mined style and take a step on
#
# $$
# \tilde{\mathbf{f}} = \mathrm{PIN}(\mathbf{f}, \boldsymbol{\mu}, \boldsymbol{\sigma}),
# \qquad
# \mathcal{L} = \mathrm{CE}\big(h(\tilde{\mathbf{f}},\,
# \mathrm{layers}_{2\text{–}4}(\tilde{\mathbf{f}})),\; \mathbf{y}\big),
# $$ (eq-adapt)
#
# where CE is the cross-entropy averaged over pixels. Only $h$ changes. At test
# time there is no PIN, no prompt and no text encoder: the adapted model costs
# exactly what the source model did.
#
# ## Build one step
#
# Start from the source model, two crops and two of the mined styles.

# %%
model, styles = poda.but(method="source-only").model(), poda.styles()
crops = poda.crops(poda.source_frames)
views = Views.join([crops[0], crops[1]])
images, labels = views.images, views.labels
drawn = styles[[0, -1]]

with model.autocast():  # 16-bit arithmetic, where the hardware has it
    low = pin(model.trunk(images, last=1)[1], drawn.mean, drawn.std)
    levels = {1: low}
    for number in (2, 3, 4):
        levels[number] = model.trunk.layers[number - 1](levels[number - 1])

logits = model.decode(Features(levels), size=labels.shape[1:])
loss = cross_entropy(logits, labels.to(poda.device).long(), ignore_index=255)
for name, tensor in {
    "images": images,
    "layer 1": low,
    "layer 4": levels[4],
    "logits": logits,
}.items():
    print(f"{name:8}", tuple(tensor.shape))

# %% [markdown]
# The package does the same through a hook that the trunk calls after each
# layer. Every method in this book is such a hook, a change of frames or a
# change of loss, in one training loop.


# %%
def restyle(layer, features, generator):
    return pin(features, drawn.mean, drawn.std) if layer == 1 else features


features = model.encode_views(views, torch.Generator(), restyle)
packaged = model.weighted_loss(features, labels.to(poda.device))
assert torch.isclose(packaged, loss, rtol=0.01)

loss.backward()
learning = sum(w.numel() for w in model.parameters() if w.grad is not None)
total = sum(w.numel() for w in model.parameters())
print(
    f"loss {loss.item():.2f}; {learning:,} of {total:,} weights get a gradient"
)

# %% [markdown]
# Since the trunk is frozen, its output for a given crop and style never
# changes. The `laptop` profile computes it once for each frame and trains on
# that cache, which is why a run takes seconds on a CPU.
#
# ## Run it, with a control
#
# The **control** takes the same steps on the same crops, with no styles.

# %%
runs = {
    report.METHOD_NAMES[m]: poda.but(method=m)
    for m in ("source-only", "control", "poda")
}
curves = pd.DataFrame(
    {name: runs[name].losses() for name in ("control", "PØDA")}
)
curves.plot(
    xlabel="fine-tuning step",
    ylabel="cross-entropy (nats)",
    color=[report.COLOURS["control"], report.COLOURS["poda"]],
    style=[":", "-"],
)
report.show(
    "The loss on each batch of fine-tuning. Both models see the same crops.",
    "Line plot of the loss against the fine-tuning step, for the control and "
    "for PØDA.",
)

# %% [markdown]
# Restyled features start out hard for the head, and it learns them quickly.
# Note whether the control's loss falls too. If it does, the source model had
# more to learn from daytime alone, and a comparison with it would credit that
# to PØDA.

# %% tags=["result"]
report.scores_table(runs, splits)

# %% [markdown]
# ## Many seeds, real dusk
#
# That was one seed. The records hold the same three models on CamVid
# {cite:p}`brostow2008camvid`. Each seed has its own head, crops and styles; all
# seeds share the source frames and the test frames.

# %%
ours = report.book_records("main")
dusk = ours.query("condition != 'tuning'")
comparison = report.Comparison(
    dusk, report.published("table_02").query("method != 'clipstyler'")
)
comparison.plot()
comparison.table()

# %% [markdown]
# The paper's scores are for other data with more classes, so compare only the
# order.
#
# A seed's three models share a source model, so we subtract within each seed.
# With $n$ differences of mean $\bar d$ and standard deviation $s$, the **paired
# 95% interval** is
#
# $$
# \bar d \pm t_{n-1}\, \frac{s}{\sqrt{n}},
# $$ (eq-interval)
#
# where $t_{n-1}$ is the point of Student's distribution with 2½% beyond it.


# %%
def by_seed(method, condition="night", **where):
    return report.select(ours, method=method, condition=condition, **where)


differences = by_seed("poda") - by_seed("control")
n = len(differences)
reach = stats.t.ppf(0.975, n - 1) * differences.std() / n**0.5

gain = report.paired(by_seed("poda"), by_seed("control"))
assert abs(gain.high - (differences.mean() + reach)) < 1e-9
print("by seed:", differences.round(1).tolist(), "\ngain:", gain)

# %% tags=["remove-cell"]
report.quote_claims("main")
report.quote(
    day_cost=report.gain_of(ours, condition="source"),
    tuning_gain=report.gain_of(ours, condition="tuning"),
    sky_gain=report.gain_of(ours, condition="night", metric="iou/sky"),
    extra_steps=report.paired(by_seed("control"), by_seed("source-only")),
    over_source=report.paired(by_seed("poda"), by_seed("source-only")),
    seeds_ahead=int((differences > 0).sum()),
    seeds=n,
)

# %% [markdown]
# ## What we found
#
# On `dusk-test`, PØDA's gain over the control is {glue:text}`helps_night`, and
# it is ahead in {glue:text}`seeds_ahead` of {glue:text}`seeds` seeds. The
# verdict is {glue:text}`helps_night_verdict`. The paper reports
# *{glue:text}`helps_night_published`* on ACDC's night.
#
# Measured as the paper does, against the source model, our gain would be
# {glue:text}`over_source`. But the control alone accounts for
# {glue:text}`extra_steps`. Our source model is briefly trained, so the control
# matters more here than it would after the paper's long schedule.
#
# On `dusk-tune`, where we chose the profile's settings, the gain is
# {glue:text}`tuning_gain`. We report the test split, as we had decided to.
#
# Why so little? PØDA does mend the sky, whose IoU changes by
# {glue:text}`sky_gain`. It pays for that in other classes, and by day it costs
# {glue:text}`day_cost`. Dusk is a milder shift than the night that the prompt
# describes, so the styles may overshoot. {doc}`ablation_steps` finds that
# gentler ones do better, and {doc}`ablation_style_count` that our small bank of
# styles costs something too.
#
# ## Limits and summary
#
# All the dusk frames come from one drive, and the head is far smaller than the
# paper's. The interval covers the luck of training, not the choice of data.
#
# - Adaptation is ordinary training on restyled features, with the source
#   labels.
# - A control separates the styles' effect from that of the extra steps.
# - The adapted model is a specialist, and is worse on the source domain.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: three seeds
# :label: adapt-three-seeds
#
# Suppose that we had run only three of these seeds. How different could our
# estimate of the gain have been?
# ```
#
# ```{solution-start} adapt-three-seeds
# :class: dropdown
# ```
#
# Very. This is why the book's smaller experiments often settle nothing.

# %%
from itertools import combinations

means = pd.Series(sum(three) / 3 for three in combinations(differences, 3))
print(f"from {means.min():+.1f} to {means.max():+.1f}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Vary: half the steps
# :label: adapt-longer
#
# Fine-tune for half as many steps, with and without styles. Which stages have
# to be computed again?
# ```
#
# ```{solution-start} adapt-longer
# :class: dropdown
# ```
#
# Only the two heads. The source model, the styles and the cached features do
# not depend on `adapt_steps`, so they come from the store.

# %%
half = poda.but(adapt_steps=poda.settings.adapt.steps // 2)
for method in ("control", "poda"):
    scores = score(half.but(method=method), splits[0])
    print(f"{method:8} {scores.miou:.1f}")

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run adaptation -p dataset camvid -p seed 3
# poda-nb sweep main
# ```
