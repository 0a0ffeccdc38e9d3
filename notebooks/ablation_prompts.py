# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Paraphrases and irrelevant prompts
#
# {doc}`The main results <main_results>` used one prompt for each condition. A
# sceptic has two questions. Was that prompt a lucky wording? And would any
# words have done, because restyling at random also makes a model sturdier? The
# paper's Table 4 answers with five paraphrases of each prompt, and six
# irrelevant prompts.
#
# **Here the words matter much less than the condition that we test on.** At
# dusk, prompts about night do better than irrelevant ones, but no better than
# the control. On our game frames every prompt raises the mean score, whatever
# it says.
#
# ## Before you start
#
# You will see which way a prompt pushes a style, score every prompt on every
# condition, and relate a prompt's gain to its meaning. First read
# {doc}`how CLIP compares images with text <clip_space>`. The scores come from
# the records, and embedding the prompts takes under a minute on two cores.

# %% tags=["parameters"]
prompts = "all"  # Table 4's thirty, or a list of your own
conditions = "all"  # the paper's four: night, snow, rain, game
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 3
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
import torch
from poda_nb import channel_statistics, pin, prompt_for, report, results
from torch.nn.functional import normalize

report.use_book_style()
demo = poda_nb.Run(profile, device=device, precision="float32")
clip, image = demo.clip, demo.but(styles=1).style_images()
titles = {"night": "dusk"} if dataset == "camvid" else {}

# %% [markdown]
# ## Build it
#
# A prompt reaches PØDA only as a vector, and that vector only decides which way
# mining pushes a style. So two prompts can differ in their effect only as far
# as their pushes differ. The first push is the gradient of the cosine to the
# prompt, with respect to the style. We compute it for four prompts on `image`,
# which is one simulated crop. To save time, we embed each prompt without CLIP's
# templates.

# %%
examples = {
    "night": "driving at night",
    "paraphrase": "driving during the nighttime hours",
    "snow": "driving in snow",
    "dolphins": "playful dolphins in the ocean",
}
features = clip.features(image)
style = torch.stack(channel_statistics(features)).requires_grad_()
embedding = clip.embed_features(pin(features, *style))[0]

texts, pushes = [], []
for words in examples.values():
    texts.append(clip.embed_prompt(words, templates=False))
    (push,) = torch.autograd.grad(
        embedding @ texts[-1], style, retain_graph=True
    )
    pushes.append(push.flatten())

# %% tags=["hide-input"]
cosines = {}
_, panels = plt.subplots(1, 2, figsize=(7.5, 3), sharey=True)
for axes, name, listed in zip(panels, ("prompts", "pushes"), (texts, pushes)):
    units = normalize(torch.stack(listed)).cpu()
    cosines[name] = pd.DataFrame(
        (units @ units.T).numpy(), [*examples], [*examples]
    )
    sns.heatmap(
        cosines[name],
        vmin=0,
        vmax=1,
        cmap="Blues",
        annot=True,
        fmt=".2f",
        cbar=False,
        ax=axes,
    )
    axes.set_title(f"cosine between the {name}")
    axes.tick_params(rotation=0)
report.show(
    "How alike four prompts are, as embeddings and as first pushes on one "
    "crop's style. A cosine of one means the same direction.",
    "Two heat maps of the cosines between four prompts: night, a paraphrase "
    "of it, snow and dolphins.",
    pd.concat(cosines, names=["between", "prompt"]).reset_index(),
    "ablation_prompts_pushes",
)

# %% [markdown]
# The paraphrase pushes the style in almost the same direction as the night
# prompt, and the snow prompt pushes it in a similar one. Even the dolphins'
# push has much in common with the other three. So part of what mining does is
# the same whatever the words say, and only a score can show which part helps.
#
# ## The experiment
#
# The default grid has Table 4's thirty prompts. Each of four conditions has six
# **relevant** prompts, its own and five paraphrases. The other six are
# **irrelevant**, like the dolphins. We adapt one model for each prompt and each
# of three seeds, and score it in all four conditions, beside the source model
# and the control. The condition `night` is CamVid's real dusk, `snow` and
# `rain` are simulated, and `game` is the simulated `streets`.

# %%
rows = report.with_conditions(results("ablation_prompts", **chosen))
used = rows.query("method == 'poda'")["prompt"].drop_duplicates()
grid = used.groupby(used.map(report.topic_of), sort=False)
report.Table(
    grid.agg(Prompts="count", Example="last"),
    "The prompts that each seed adapts to, by their topic.",
)

# %% [markdown]
# This call to `compare` trains and scores a corner of that grid. Put your own
# prompts in its list.
#
# ```python
# poda_nb.compare(
#     "poda", ["dusk-test", "sim-snow"], dataset="camvid", seeds=3,
#     prompt=["driving at night", "playful dolphins in the ocean"],
#     style_seed=0,
# )
# ```
#
# With `style_seed=0`, the seeds of a prompt share its mined styles, which keeps
# the grid affordable on a CPU. The row for "driving at night" is PØDA's default
# with only three seeds and one set of styles, so its gain at dusk differs from
# the one in {doc}`the chapter on adapting <adaptation>`. For our best estimate
# of PØDA's gain at dusk, see
# {doc}`the test with twenty seeds and both placebos <shifts>`.
#
# The next plot is laid out like Table 4. Each condition has its relevant
# prompts, and then the irrelevant ones.

# %% tags=["hide-input"]
topic = rows["prompt"].map(report.topic_of)
in_table = (topic == rows["condition"]) | topic.isin(["irrelevant", "other"])
comparison = report.Comparison(
    rows[in_table | (rows["condition"] == "source")],
    report.published("table_04"),
    wording={"prompt": "{}"},
)
comparison.plot()

# %% [markdown]
# If the prompt matters, the upper six PØDA rows of a panel lie to the right
# of the lower six. They do so in most of the published rows, but our two
# groups overlap in every condition. The folded table below gives the same
# numbers with their intervals.

# %% tags=["result", "hide-output"]
comparison.table()

# %% [markdown]
# ## Every prompt on every condition
#
# The paper never tries one condition's prompts on another condition, such as
# the snow prompts at night. Beating those is a harder test than beating the
# dolphins, since all of these prompts are about driving.

# %%
gains = report.with_gains(rows).query("method == 'poda'")
matrix = gains.pivot_table("gain", "prompt", "condition", sort=False)

# %% tags=["hide-input"]
_, axes = plt.subplots(figsize=(8, 1 + 0.24 * len(matrix)))
report.gain_map(matrix.rename(columns=titles), axes, "gain in mIoU (points)")
report.show(
    "The measured gain over the control, as a mean over the seeds, for each "
    "prompt in each condition.",
    "Heat map with a row for each prompt and a column for each condition, and "
    "the gain written in each cell.",
    report.plotted(gains),
    "ablation_prompts_matrix",
)

# %% [markdown]
# If each prompt helped only in its own condition, we would see blue blocks
# down the diagonal. The default grid has no such pattern. The `game` column
# is blue for every prompt, so any restyling seems to help there, and the
# other columns are mostly red. The last column shows what each prompt costs
# on the source domain.
#
# ## Gain against meaning
#
# Do prompts that are closer in meaning give larger gains? We measure closeness
# by the cosine between CLIP's embeddings of a prompt and of the condition's own
# prompt.

# %%
vectors = {prompt: clip.embed_prompt(prompt) for prompt in matrix.index}
own = {c: clip.embed_prompt(prompt_for(c)) for c in comparison.conditions}
points = gains[gains["condition"].isin(list(own))].copy()
points["similarity"] = [
    float(vectors[p] @ own[c])
    for p, c in zip(points["prompt"], points["condition"])
]
points["topic"] = points["prompt"].map(report.topic_of)

# %% tags=["hide-input"]
colours = {
    t: report.CONDITION_COLOURS.get(t, "dimgrey") for t in points["topic"]
}
lines = (len(own) + 1) // 2
figure, panels = plt.subplots(lines, 2, figsize=(8, 2.6 * lines), squeeze=False)
for axes, condition in zip(panels.flat, own):
    part = points[points["condition"] == condition]
    sns.scatterplot(
        part,
        x="similarity",
        y="gain",
        hue="topic",
        style="topic",
        palette=colours,
        alpha=0.7,
        ax=axes,
    )
    axes.axhline(0, color="grey", linestyle=":")
    axes.set(
        title=titles.get(condition, condition),
        xlabel="cosine to its prompt",
        ylabel="gain in mIoU (points)",
    )
    axes.get_legend().remove()
figure.legend(
    *axes.get_legend_handles_labels(), loc="outside right center", frameon=False
)
report.show(
    "Gain over the control against closeness in meaning. Each marker is one "
    "prompt and seed, and shows the prompt's topic.",
    "A scatter plot for each condition: a prompt's gain against its cosine to "
    "that condition's own prompt.",
    report.plotted(points, None, "topic", "similarity"),
    "ablation_prompts_meaning",
)

# %% tags=["hide-input"]
means = points.groupby(["condition", "prompt"], sort=False)[
    ["similarity", "gain"]
].mean()
ranks = {c: means.loc[c].corr("spearman").iloc[0, 1] for c in own}
report.Table(
    pd.DataFrame(
        {"Measured rank correlation": pd.Series(ranks).map("{:+.2f}".format)}
    ).rename(titles),
    "Spearman's correlation, over prompts, of similarity with mean gain.",
)

# %% [markdown]
# A correlation near one would mean that closer words always adapt better, and
# one near zero that closeness does not predict the gain. In the default grid it
# is weakly positive at dusk and on the game frames, near zero in snow, and
# weakly negative in rain.

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you
# chose. Scores on simulated frames get no verdict, because we judge the
# paper's claims only on real data.

# %%
ours = report.book_records("ablation_prompts")
report.quote_claims("ablation_prompts")

# %% tags=["remove-cell"]
irrelevant = [
    p for p in ours["prompt"].unique() if report.topic_of(p) == "irrelevant"
]
report.quote(
    irrelevant_game=report.gain_of(ours, prompt=irrelevant, condition="game"),
    irrelevant_night=report.gain_of(ours, prompt=irrelevant, condition="night"),
)

# %% [markdown]
# <!-- verdicts: relevant_night no verdict -->
# **At dusk, relevant prompts lead irrelevant ones, as in the paper.** The lead
# is {glue:text}`relevant_night` points, where the paper has
# *{glue:text}`relevant_night_published`*. On `streets` the game prompts lead
# the irrelevant ones by {glue:text}`relevant_game`. In simulated snow and rain
# we cannot separate the two groups.
#
# <!-- verdicts: paraphrases_night open; relevant_night no verdict -->
# **But that lead does not show that the relevant prompts help.** In the paper,
# a relevant prompt helps and an irrelevant one does little. At dusk, our
# paraphrases of the night prompt change the score by
# {glue:text}`paraphrases_night` against the control, which is no clear gain.
# The irrelevant prompts change it by {glue:text}`irrelevant_night`. The lead
# may only mean that the irrelevant prompts do harm, so we give no verdict on
# it.
#
# **The condition matters more than the prompt.** The heat map's columns differ
# far more than its rows. On `streets`, even the irrelevant prompts gain
# {glue:text}`irrelevant_game`, which on average is most of what the game
# prompts gain. So PØDA's success there in
# {doc}`the main results <main_results>` seems to come mainly from restyling as
# such, and only a little from the words.
#
# ## Limits and summary
#
# Each prompt has one small set of styles, shared by three seeds. The intervals
# hold for these thirty prompts, and do not show what other prompts would do.
#
# - At dusk, relevant prompts beat irrelevant ones but not the control.
# - Which condition you test on matters more than which prompt you use.
# - An irrelevant prompt is a cheap way to test whether the words matter.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: the harder comparison
# :label: prompts-other-driving
#
# For each condition, compare its own prompts with the driving prompts of the
# other conditions, as a paired difference.
# ```
#
# ```{solution-start} prompts-other-driving
# :class: dropdown
# ```

# %%
topics = ours.assign(topic=ours["prompt"].map(report.topic_of))
driving = ["night", "snow", "rain", "game"]
for condition in driving:
    rest = [name for name in driving if name != condition]
    own_scores, other_scores = (
        report.select(topics, topic=t, condition=condition)
        for t in (condition, rest)
    )
    lead = report.paired(own_scores, other_scores)
    print(f"{condition:6}", lead)
    assert lead.low < 0 < lead.high

# %% [markdown]
# Every interval holds zero. The night prompts beat the irrelevant ones at dusk,
# but in no condition can we show that its own prompts beat other prompts about
# driving.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: pick the winner
# :label: prompts-winner
#
# Choose each condition's best prompt using seed 0 alone. Will its gain on the
# other seeds be as large?
# ```
#
# ```{solution-start} prompts-winner
# :class: dropdown
# ```
#
# At dusk and in snow, the winner's gain turns into a loss on the other seeds,
# although it holds up in rain and on the game frames. The best of thirty noisy
# scores is partly luck, so never choose a prompt on the frames that you report.

# %%
scored = report.with_gains(ours).query(
    "method == 'poda' and condition != 'source'"
)
for condition, group in scored.groupby("condition", sort=False):
    by_seed = group.pivot(index="prompt", columns="seed", values="gain")
    best = by_seed.loc[by_seed[0].idxmax()]
    later = best.drop(0).mean()
    print(f"{condition:6} seed 0 {best[0]:+.1f}, others {later:+.1f}")
    assert best[0] > 0
    assert later < 0 if condition in ("night", "snow") else later > best[0]

# %% [markdown]
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run ablation_prompts -p prompts '["driving at night", "a dark street"]'
# ```
#
# The first prompt is in the records, so only the second needs mining and
# training.
