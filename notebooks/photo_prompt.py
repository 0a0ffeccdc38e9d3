# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # A photograph as the prompt
#
# A prompt can say that it is night, but hardly how dark it is or what colour
# the street lamps are. CLIP embeds pictures and sentences in one space, so one
# unlabelled photograph can take the sentence's place. PØDA's authors propose
# this in a later paper (`arXiv:2410.21361`), of which we have seen only the
# abstract. Does a photograph make a better prompt than "driving at night"?
#
# **At dusk the photograph does about as well as the words, and by day it does
# better.** Simply copying its style, with no mining, does about as well at dusk
# too.
#
# ## Before you start
#
# You will mine styles towards a photograph, and compare that with text and with
# copying the photograph's own style. The scores are read from the records.
# Mining the styles for the plot takes about a minute on two cores.

# %% tags=["parameters"]
prompt = "driving at night"  # the text that the photograph is compared with
pictures = "streets"  # the frames shown
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

import matplotlib.pyplot as plt
import torch
from poda_nb import Run, mine_styles, report, results

report.use_book_style()

# %% [markdown]
# ## The idea
#
# We {doc}`mine styles <style_mining>` as before, but aim at the photograph's
# embedding in place of the prompt's. Write $E$ for the embedding that CLIP's
# image encoder gives. The loss $\mathcal{L}$ is then
#
# $$
# \begin{aligned}
# \mathcal{L} = 1 - \cos\big(&E(\text{restyled source}), \\
# &E(\text{photograph})\big).
# \end{aligned}
# $$ (photo-loss)
#
# Each seed takes a different photograph from the tuning split, which holds
# target frames that are kept apart from the test frames. The method now sees
# one image of the target, so it is no longer **zero-shot**.

# %%
run = Run(
    profile,
    method="poda-plus",
    dataset=pictures,
    prompt=prompt,
    device=device,
)
with_photo = run.but(photo="target")
by_photo, by_text = with_photo.styles(), run.styles()
report.picture_grid(
    [[with_photo.style_photo(), *run.style_images()[:3]]],
    ["the photograph", "mined from"],
    caption="The photograph that serves as the prompt, and three of the crops "
    "that styles are mined from. The default scenes are simulated.",
)

# %% tags=["hide-input"]
_, axes = plt.subplots(figsize=(6, 2.8))
for name, styles, line in (
    ("to the text", by_text, "-"),
    ("to the photograph", by_photo, "--"),
):
    colour = report.COLOURS["poda-plus"]
    axes.plot(styles.loss.mean(0), line, color=colour, label=name)
axes.set(xlabel="mining step", ylabel="cosine distance", ylim=(0, None))
axes.legend(loc="center right")
report.show(
    "The mining loss towards each kind of prompt, averaged over the styles.",
    "Line plot of the cosine distance against the mining step: to the text, "
    "and to the photograph.",
)

# %% [markdown]
# From the first step, the frames are far nearer to the photograph than to the
# text. This does not make the photograph the better prompt. CLIP
# {doc}`puts images far from all sentences <clip_space>`, whatever they show. A
# photograph also shows a particular scene, and mining will try to copy that
# along with the light.
#
# ## The experiment
#
# We compare mining towards the text with mining towards the photograph. A third
# method needs no mining: it takes the photograph's own layer 1 statistics as
# its only style, and the results call it "real target styles". All three use
# **style mixing**, which blends the new style with each training frame's own.

# %%
rows = results("photo_prompt", **chosen)
wording = {
    "prompt": lambda _: "text",
    "photo": lambda _: "photograph",
    "styles": lambda _: "from that photograph",
}
comparison = report.Comparison(rows, wording=wording)
comparison.plot()

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %% tags=["remove-cell"]
ours = report.book_records("photo_prompt")


photo, text = {"photo": "target"}, {"method": "poda-plus", "photo": ""}
report.quote(
    photo_gain=report.contrast(
        ours, photo, {"method": "control"}, condition="night"
    ),
    photo_over_text=report.contrast(ours, photo, text, condition="night"),
    photo_over_text_day=report.contrast(ours, photo, text, condition="source"),
    photo_over_copy=report.contrast(
        ours, photo, {"method": "target-styles"}, condition="night"
    ),
)

# %% [markdown]
# **At dusk a photograph does about as well as the words.** Its score differs
# from the control's by {glue:text}`photo_gain` points of mIoU, and from the
# text's by {glue:text}`photo_over_text`. The first of these intervals holds
# zero, so we cannot be sure that the photograph helps at all.
#
# **By day the photograph does better.** It is {glue:text}`photo_over_text_day`
# ahead of the text, perhaps because a real picture asks for a smaller change of
# style than a sentence does.
#
# **Mining adds nothing that we can see.** At dusk, mining towards the
# photograph differs from copying its statistics by
# {glue:text}`photo_over_copy`.
#
# ## Limits and summary
#
# The photographs come from the same drive as the test frames, which is the best
# case for them. Each seed has one photograph, so we have tried only three.
#
# - Anything that CLIP can embed can be the target of mining.
# - One real frame was as useful as the text at dusk, and scored higher by day.
# - If you have a target frame, try copying its style before you mine.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Predict: a frame as its own prompt
# :label: photo-self
#
# Mine a frame's style towards that same frame. What is the first loss, and what
# happens to it next?
# ```
#
# ```{solution-start} photo-self
# :class: dropdown
# ```
#
# The loss starts near zero and stays there. The frame already matches its
# target, so mining has nothing to improve.

# %%
frame = run.style_images()[:1]
losses = mine_styles(run.clip, frame, frame[0], steps=2).loss[0]
print(*(f"{abs(loss):.3f}" for loss in losses))

assert losses.abs().max() < 0.05

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: do the two prompts agree?
# :label: photo-agree
#
# Find the cosine between the change that the text makes to the channels' means,
# and the change that the photograph makes.
# ```
#
# ```{solution-start} photo-agree
# :class: dropdown
# ```

# %%
start = run.but(mining_steps=0).styles().mean
changes = [(styles.mean - start).mean(0) for styles in (by_text, by_photo)]
agreement = torch.cosine_similarity(*changes, dim=0)
print(f"{agreement:.2f}")

# %% tags=["with-defaults"]
assert 0.15 < agreement < 0.9

# %% [markdown]
# Two unrelated changes to 256 channels would have a cosine near zero, and two
# identical changes would have a cosine of one. With the defaults it lies well
# between the two, so the text and the photograph agree only in part.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run photo_prompt -p pictures camvid -p recompute true
# poda-nb adapt --dataset my-folder --photo dusk.jpg --out dusk.safetensors
# ```
