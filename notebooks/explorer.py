# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Explore a prompt
#
# What does your own sentence do to a model? Type a prompt, and this page shows
# which of the book's prompts CLIP finds nearest to it, how mining changes the
# style, and how the prediction changes. It adapts with PØDA-plus,
# {doc}`our variant of PØDA <better_recipe>`.
#
# ## Before you start
#
# The website cannot run code, so it shows prompts that we ran beforehand. To
# type your own, open `notebooks/explorer.ipynb` in
# {doc}`Jupyter <../book/manual/install>` and run all its cells. A text box
# appears below the examples once they have finished, which takes a few minutes
# the first time.

# %% tags=["parameters"]
prompts = ["driving at night", "a street lit by neon signs"]
condition = "night"  # the frames that they are tried on
dataset = "streets"
profile = "laptop"
seed = 0
device = "auto"

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

from poda_nb import Explorer, Run, report

report.use_book_style()

# %% [markdown]
# ## Prompts that we ran
#
# Each prompt gets a table, a plot and a picture. The table lists the book's
# prompts that are nearest to it. The plot shows each channel's mean and
# standard deviation before and after mining. The picture shows one frame,
# segmented by the control and by the adapted model.
#
# With the defaults, the control labels the night sky as tree. The night prompt
# restores most of the sky, and the neon prompt restores part of it.

# %%
explorer = Explorer(
    Run(profile, method="poda-plus", dataset=dataset, seed=seed, device=device)
)
for prompt in prompts or [explorer.run.settings["prompt"]]:
    explorer.show(prompt, condition)

# %% [markdown]
# ## Your prompt
#
# Type a prompt, choose the frames to try it on, and press Enter or the button.
# A new prompt takes a minute or two on two cores, and one that you have already
# tried comes back at once.

# %%
explorer.show_widget(condition)

# %% [markdown]
# ## Limits and summary
#
# One frame and one seed cannot show that a prompt is better than another. To
# find that out, score both over several seeds, as
# {doc}`the chapter on prompts <ablation_prompts>` does.
#
# - CLIP puts all sentences fairly near one another, so read the order of the
#   cosines and not their size.
# - Mining moves most channels a little, and no single channel means "night".
# - A prompt can only change styles. It cannot add a lamp or a sign to the
#   scene.
#
# ## Exercises
#
# ```{exercise} Predict: no shared word
# :label: explore-synonyms
#
# The book's night prompts contain neither "moonlit" nor "motorway". Will CLIP
# still put "a moonlit motorway" nearest to them?
# ```
#
# ```{solution-start} explore-synonyms
# :class: dropdown
# ```
#
# It does, because CLIP compares meanings and not spellings. Finding a prompt's
# neighbours takes no training, so it is a quick check to make before you mine.

# %%
nearest = explorer.nearest("a moonlit motorway")
assert "night" in nearest.frame.index[0]
nearest

# %% [markdown]
# ```{solution-end}
# ```
#
# ```{exercise} Implement: which word matters?
# :label: explore-words
#
# Leave out one word of "driving slowly at night" at a time. Which omission
# moves the embedding furthest?
# ```
#
# ```{solution-start} explore-words
# :class: dropdown
# ```

# %%
words = ["driving", "slowly", "at", "night"]
embed = explorer.run.clip.embed_prompt
whole = embed(" ".join(words))
moved = {}
for word in words:
    shorter = " ".join(other for other in words if other != word)
    moved[word] = float(1 - embed(shorter) @ whole)
    print(f"without {word:8} {moved[word]:.3f}")

assert max(moved, key=moved.get) == "night"
assert max(moved["slowly"], moved["at"]) < moved["night"] / 2

# %% [markdown]
# Leaving out "night" moves the embedding furthest. Leaving out "slowly" matters
# about as little as leaving out "at". A photograph can hardly show slowness, so
# CLIP has probably had little chance to learn it.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run explorer -p condition fire \
#     -p prompts '["driving through fire", "a pencil sketch"]'
# ```
