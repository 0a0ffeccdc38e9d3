# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Where mining starts
#
# The loss that we {doc}`mine styles with <style_mining>` asks only that CLIP
# find the frame close to the prompt. Nothing in it says that the scene must
# stay recognisable. The paper argues that the initialisation does that job,
# because mining starts from the frame's own style. Its Table 12 shows two other
# starts failing badly.
#
# <!-- verdicts: start_identity reproduced; start_random reproduced -->
# **We find the same.** With either of the other starts, the adapted model is
# far worse than the control, both at dusk and by day.
#
# ## Before you start
#
# You will build three starting points, and see that a starting point can act
# as a **regulariser**, something that keeps an optimisation away from useless
# answers. The default grid is read from the records, in seconds.

# %% tags=["parameters"]
starts = ["source", "identity", "random"]
prompt = "driving at night"
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
import torch
from poda_nb import channel_statistics, mine_styles, pin, report, results

report.use_book_style()
demo = poda_nb.Run(profile, device=device, precision="float32")
clip, image = demo.clip, demo.but(styles=1).style_images()

# %% [markdown]
# ## The idea
#
# Mining begins with a mean $\boldsymbol{\mu}^0$ and a standard deviation
# $\boldsymbol{\sigma}^0$ for each channel. In the table, $\mathbf{f}_s$ is the
# source frame's layer 1 features, and $\mu(\mathbf{f}_s)$ and
# $\sigma(\mathbf{f}_s)$ are their own statistics.
# $\mathcal{N}(\mathbf{0}, \mathbf{I})$ is the standard normal distribution,
# from which each channel gets a separate draw.
#
# | Start | Mean | Standard deviation |
# |---|---|---|
# | `source` | $\mu(\mathbf{f}_s)$ | $\sigma(\mathbf{f}_s)$ |
# | `identity` | $\mathbf{0}$ | $\mathbf{1}$ |
# | `random` | drawn from $\mathcal{N}(\mathbf{0}, \mathbf{I})$ | drawn from $\mathcal{N}(\mathbf{0}, \mathbf{I})$ |
#
# ## Build it
#
# Each start takes one line. We build them for `image`, which is a crop of one
# simulated frame, and check them against the package, which returns its start
# if we ask it for no steps. Like mining, we set any negative standard deviation
# to zero.

# %%
features = clip.features(image)  # 1×256×h×w
generator = torch.Generator().manual_seed(0)
draws = torch.randn(2, 1, 256, generator=generator)
styles = {
    "source": [part.cpu() for part in channel_statistics(features)],
    "identity": [torch.zeros(1, 256), torch.ones(1, 256)],
    "random": [draws[0], draws[1].clamp(min=0)],
}
for start, (mean, std) in styles.items():
    packaged = mine_styles(clip, image, prompt, steps=0, start=start)
    assert torch.allclose(mean, packaged.mean, atol=1e-4)
    assert torch.allclose(std, packaged.std, atol=1e-4)

# %% tags=["hide-input"]
channels = pd.concat(
    pd.DataFrame({"start": start, "mean": mean[0], "std": std[0]})
    for start, (mean, std) in styles.items()
)
_, panels = plt.subplots(1, 3, figsize=(7.5, 2.6), sharex=True, sharey=True)
for axes, (start, own) in zip(panels, channels.groupby("start", sort=False)):
    axes.scatter(
        own["mean"], own["std"], s=12, color=report.COLOURS["poda"], alpha=0.5
    )
    axes.set(title=f"{start} start", xlabel="mean")
panels[0].set_ylabel("standard deviation")
report.show(
    "The three starts, on one scale. Each dot is one of the 256 channels. "
    "In the identity start they all lie on the same point.",
    "Three scatter plots of each channel's standard deviation against its mean.",
    channels.rename_axis("channel").reset_index(),
    "ablation_init_starts",
)

# %% [markdown]
# The frame's own channels lie in a thin strip, with small standard deviations
# and no negative means. The other two starts look nothing like it. What does
# CLIP make of them? We apply each start with PIN, and compare the embedding
# with the prompt's and with that of the unchanged frame.

# %%
styled = torch.cat([pin(features, *style) for style in styles.values()])
embeddings, text = clip.embed_features(styled), clip.embed_prompt(prompt)
unchanged = embeddings[0]  # a frame's own style leaves it as it was
for start, embedding in zip(styles, embeddings):
    print(
        f"{start:9} cosine to the prompt {embedding @ text:.2f}, "
        f"to the frame {embedding @ unchanged:.2f}"
    )

# %% [markdown]
# Before any mining, the identity and random starts have already lost much of
# their likeness to the frame. Yet with the default prompt, the identity start
# is about as close to the prompt as the frame is. So the loss cannot tell that
# anything is wrong, and gives mining no reason to go back.
#
# ## The experiment
#
# The default grid tries each of the three starts with five seeds, and scores
# the models on CamVid's dusk.

# %%
rows = results("ablation_init", **chosen)
grid = rows[["method", "mining_start"]].drop_duplicates()
report.Table(grid.set_index("method"), "The models that each seed trains.")

# %% [markdown]
# To train this grid yourself, or one of your own, call `compare`. It adds the
# source model and the control.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test"], dataset="camvid", seeds=5,
#     mining_start=["source", "identity", "random"], style_seed=0,
# )
# ```
#
# With `style_seed=0`, all five seeds share one set of mined styles. The
# `source` start is PØDA's default with that one set, so its gain at dusk
# differs from the one in {doc}`the chapter on adapting <adaptation>`. For our
# best estimate of PØDA's gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.

# %% tags=["hide-input"]
comparison = report.Comparison(
    rows, report.published("table_12"), wording={"mining_start": "{} start"}
)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("ablation_init")
report.quote_claims("ablation_init")

# %% [markdown]
# <!-- verdicts: start_identity reproduced; start_random reproduced -->
# **The frame's own style is by far the best start.** It beats the identity
# start by {glue:text}`start_identity` points, where the paper has
# *{glue:text}`start_identity_published`*. It beats the random start by
# {glue:text}`start_random`, where the paper has
# *{glue:text}`start_random_published`*.
#
# Both bad starts end far below the control in every seed, and we cannot tell
# them apart. They ruin the daytime score as well, because the head has been
# fine-tuned on features that no photograph produces.
#
# ## Limits and summary
#
# The bad starts had the same steps and learning rate as the good one. More
# steps would lower their loss, but nothing in that loss leads back to real
# statistics.
#
# - The loss alone does not define a useful style.
# - The method relies on starting at a real style and staying near it.
# - A few seeds are enough to show a large effect. Small effects need many.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: negative deviations
# :label: init-negative
#
# The random start draws $\boldsymbol{\sigma}^0$ from a normal distribution, and
# mining sets the negative values to zero. What happens to the content of those
# channels?
# ```
#
# ```{solution-start} init-negative
# :class: dropdown
# ```
#
# They become constant, so their content is erased before the first step. That
# happens to about half of the channels, so this start destroys content as well
# as being random.

# %%
mean, std = styles["random"]
flat = pin(features, mean, std).std((2, 3)).cpu() < 1e-5
print(f"{flat.float().mean():.0%} of the channels are flat")
assert flat[std == 0].all() and 0.4 < flat.float().mean() < 0.6

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: compare relative losses
# :label: init-relative
#
# The paper's scores and ours have different scales. For both, express each
# start's score as a share of the `source` start's score.
# ```
#
# ```{solution-start} init-relative
# :class: dropdown
# ```

# %%
for start in ("identity", "random"):
    shares = [
        report.select(table, mining_start=start, condition="night").mean()
        / report.select(table, mining_start="source", condition="night").mean()
        for table in (report.published("table_12"), ours)
    ]
    print(f"{start:9} published {shares[0]:.0%}, measured {shares[1]:.0%}")
    assert shares[0] < 0.35 and shares[1] > 0.5

# %% [markdown]
# With a bad start we keep over half of the score, and the paper keeps about a
# third or less. The direction of the effect carries over to our smaller
# setting, but its relative size does not.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_init -p starts source,identity -p prompt "a dark street"
# ```
