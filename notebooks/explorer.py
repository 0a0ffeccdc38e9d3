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
# What does your own sentence do? This page takes a prompt, and shows which of
# the book's prompts CLIP finds nearest, how mining moves the style, and how the
# prediction changes. It uses the recipe of {doc}`better_recipe`.
#
# ## Before you start
#
# Open `notebooks/explorer.ipynb` in {doc}`Jupyter <../book/manual/install>`,
# and run it, to get a text box. A new prompt takes about a quarter of a minute
# on two cores, and one that you have tried comes back at once. The published
# book has no kernel, so it shows prompts that we ran beforehand.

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
# ## Your prompt

# %%
explorer = Explorer(
    Run(profile, method="poda-plus", dataset=dataset, seed=seed, device=device)
)
explorer.show_widget()

# %% [markdown]
# ## Prompts that we ran
#
# For each there is a table of its neighbours, a plot of its style and one
# frame.

# %%
for prompt in prompts or [explorer.run.settings["prompt"]]:
    explorer.show(prompt, condition)

# %% [markdown]
# ## Limits and summary
#
# One frame and one seed are an anecdote. Before you believe that a prompt is
# better, score it with {doc}`ablation_prompts`.
#
# - All of CLIP's sentences are fairly near one another, so read the order of
#   the cosines and not their size.
# - Mining moves most channels a little, and no single one means "night".
# - A prompt can only change styles. It cannot add a lamp or a sign to the
#   scene.
#
# ## Exercises
#
# ```{exercise} Predict: no shared word
# :label: explore-synonyms
#
# "A moonlit motorway" shares no telling word with the book's prompts. Will CLIP
# still put it beside those for the night?
# ```
#
# ```{solution-start} explore-synonyms
# :class: dropdown
# ```
#
# Yes. CLIP compares meanings, not spellings. Looking at a prompt's neighbours
# takes no training, so do it before you mine.

# %%
explorer.nearest("a moonlit motorway")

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
for word in words:
    shorter = " ".join(other for other in words if other != word)
    print(f"without {word:8} {1 - embed(shorter) @ whole:.3f}")

# %% [markdown]
# The word that names the light matters most, and the one that names a speed
# hardly at all. A photograph cannot show slowness, so CLIP has had little
# chance to learn it.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run explorer -p prompts '["driving through fire", "a pencil sketch"]' -p condition fire
# ```
