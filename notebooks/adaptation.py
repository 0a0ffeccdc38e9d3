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
# {doc}`The last chapter <style_mining>` mined a bank of styles from a prompt.
# This chapter uses them to fine-tune the head on restyled features, as in the
# paper's Algorithm 2. It then asks how sure we can be that this helped.
#
# <!-- verdicts: helps_night open -->
# **PØDA helps a great deal in our simulated night, but at real dusk this
# chapter's ten seeds cannot tell whether it helps.** In both cases it lowers
# the score by day.
#
# ## Before you start
#
# You will write one fine-tuning step, compare PØDA with its control, and read a
# paired interval. First read {doc}`how PIN restyles features <pin>`. The
# chapter reuses the quickstart's models. With them it takes under a minute on
# two cores, and without them several minutes.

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

# %% [markdown]
# ## The idea
#
# The model has a frozen **trunk**, which is CLIP's four layers, and a **head**
# $h$. As in DeepLabv3+ {cite:p}`chen2018deeplab`, the head reads layer 1 for
# detail and layer 4 for meaning. Take a source frame with layer 1 features
# $\mathbf{f}$ and labels $\mathbf{y}$. Draw a mined style at random, with means
# $\boldsymbol{\mu}$ and standard deviations $\boldsymbol{\sigma}$. Then take a
# gradient step on the loss $\mathcal{L}$:
#
# $$
# \begin{aligned}
# \tilde{\mathbf{f}} &=
# \mathrm{PIN}(\mathbf{f}, \boldsymbol{\mu}, \boldsymbol{\sigma}), \\
# \mathcal{L} &= \mathrm{CE}\big(h(\tilde{\mathbf{f}},\,
# \mathrm{layers}_{2\text{–}4}(\tilde{\mathbf{f}})),\; \mathbf{y}\big),
# \end{aligned}
# $$ (eq-adapt)
#
# where $\tilde{\mathbf{f}}$ is the restyled features,
# $\mathrm{layers}_{2\text{–}4}$ is the rest of the trunk, and CE is the
# cross-entropy averaged over pixels. The step changes only $h$. At test time
# there is no PIN, no prompt and no text encoder, so the adapted model costs
# exactly as much to run as the source model.
#
# ## Build one step
#
# We start from the **source model**, the one trained by day, and take two crops
# and two of the mined styles. The label 255 marks pixels that the loss ignores.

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
# The package does the same through a **hook**, a function that the trunk calls
# after each layer. All the methods in this book share one training loop. Each
# supplies such a hook, or changes the frames, or changes the loss.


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
# that cache, which is why the fine-tuning steps take only seconds on a CPU.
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
# The head finds restyled features hard at first, and learns them quickly. With
# the defaults, the control's loss falls too. So the source model still had
# something to learn from daytime frames alone, and comparing PØDA with the
# source model would credit that learning to PØDA.

# %% tags=["result"]
report.scores_table(runs, splits)

# %% [markdown]
# With the defaults, PØDA scores far higher than the control at night, and lower
# by day. The extra steps alone help a little by day, and hardly change the
# score at night.
#
# ## Many seeds, real dusk
#
# That was one seed. The **records**, the scores that come with the book, hold
# the same three models on CamVid {cite:p}`brostow2008camvid` for many seeds.
# CamVid has no true night, so they are scored at dusk. Each seed has its own
# head, crops and styles. All seeds share the source frames and the test frames.

# %%
ours = report.book_records("main")
dusk = ours.query("condition != 'tuning'")
comparison = report.Comparison(
    dusk, report.published("table_02").query("method != 'clipstyler'")
)
comparison.plot()
comparison.table()

# %% [markdown]
# The paper's scores are for other data with more classes, so compare the order
# of the rows and not their values.
#
# Within a seed, PØDA and the control start from the same source model, and
# share its good or bad luck. We therefore subtract the control's score from
# PØDA's within each seed. If the $n$ seeds' differences have mean $\bar d$ and
# standard deviation $s$, the **paired 95% interval** is
#
# $$
# \bar d \pm t_{n-1}\, \frac{s}{\sqrt{n}},
# $$ (eq-interval)
#
# where $t_{n-1}$ is the value that Student's distribution with $n - 1$ degrees
# of freedom exceeds 2½% of the time. If the interval holds zero, the seeds do
# not tell us whether PØDA helps or harms.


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
# <!-- verdicts: helps_night open -->
# **Ten seeds cannot tell whether PØDA helps at dusk.** On the test split,
# `dusk-test`, its gain over the control is {glue:text}`helps_night` points, and
# it is ahead in {glue:text}`seeds_ahead` of {glue:text}`seeds` seeds. The
# verdict on the paper's claim is therefore {glue:text}`helps_night_verdict`.
# The paper reports a gain of *{glue:text}`helps_night_published`* on the night
# frames of the ACDC data set. {doc}`A larger experiment <shifts>`, with twenty
# seeds and two placebos, gives the book's verdict.
#
# The paper measures its gain from the source model. Measured in that way, ours
# would be {glue:text}`over_source`. But the control gains
# {glue:text}`extra_steps` over the source model with no styles at all. Our
# source model is trained only briefly, so the control matters more here than it
# would after the paper's long schedule.
#
# On `dusk-tune`, the split on which we chose the profile's settings, the gain
# is {glue:text}`tuning_gain`. Choosing settings on a split flatters its scores,
# so we had decided beforehand to report the test split.
#
# Why is the gain so small? PØDA does mend the sky, whose IoU changes by
# {glue:text}`sky_gain`, but losses in other classes cancel most of that. By
# day, its score differs from the control's by {glue:text}`day_cost`.
#
# We see two possible explanations for the small gain, and have established
# neither. First, dusk is a milder shift than the night that the prompt
# describes, so the styles may be too strong. Second, our bank of styles may be
# too small. The mean score is higher with
# {doc}`fewer mining steps <ablation_steps>` and with
# {doc}`more styles <ablation_style_count>`, but both differences have intervals
# that hold zero.
#
# ## Why other chapters give other gains at dusk
#
# The ablations train many models, so they use fewer seeds. Some also save
# mining time by giving every seed the same styles, and two use smaller frames.
# Each of these changes moves the gain of plain PØDA at dusk, so compare rows
# only within a chapter.
#
# | Experiment | Seeds | Styles | Frames |
# |---|---|---|---|
# | {doc}`The placebos <shifts>` | twenty | each seed's own, from crops of its own | full size |
# | This chapter | ten | each seed's own | full size |
# | {doc}`Style count <ablation_style_count>`, {doc}`baselines <baselines>` | the first five | each seed's own | full size |
# | {doc}`Source training <ablation_pretraining>`, {doc}`noise <generalisation>` | the first three | each seed's own | full size |
# | {doc}`Layers <ablation_layers>`, {doc}`starts <ablation_init>`, {doc}`steps <ablation_steps>` | the first five | shared | full size |
# | {doc}`Prompts <ablation_prompts>` | the first three | shared | full size |
# | {doc}`Freezing <ablation_freezing>`, {doc}`heads <architectures>` | the first three | shared | half size |
#
# ## Limits and summary
#
# All the dusk frames come from one drive, and the head is far smaller than the
# paper's. The interval allows only for the luck of training. It does not show
# how the gain would vary on other data.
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
# The estimate could have been anything from a loss of several points to a gain
# of several points. This is why the book's smaller experiments often settle
# nothing.

# %%
from itertools import combinations

means = pd.Series(sum(three) / 3 for three in combinations(differences, 3))
print(f"from {means.min():+.1f} to {means.max():+.1f}")
assert means.min() < -2 < 2 < means.max()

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
# Only the fine-tuning of the two heads is computed again. The source model, the
# styles and the cached features do not depend on `adapt_steps`, so they come
# from the store.

# %%
half = poda.but(adapt_steps=poda.settings.adapt.steps // 2)
for method in ("control", "poda"):
    scores = score(half.but(method=method), splits[0])
    print(f"{method:8} {scores.miou:.1f}")
assert half.earlier.model_key == poda.earlier.model_key
assert half.cache_key == poda.cache_key
assert half.model_key != poda.model_key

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
