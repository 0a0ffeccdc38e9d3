# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Night, weather and games
#
# {doc}`Adapting the model <adaptation>` tested one prompt. The paper's main
# table, Table 2, claims a gain in five settings, each with a prompt of its own.
# Tables 14 and 15 add more night data and a breakdown by class. Do the gains
# appear here too?
#
# **With our small model, PØDA clearly helps in only one setting**, from real
# streets to simulated ones. It does harm in the opposite direction and in
# simulated fog. At night, in snow and in rain we cannot tell.
#
# ## Before you start
#
# You will compare gains across conditions, see which classes they come from,
# and look at successes and failures. First read
# {doc}`how a model is adapted <adaptation>`. The tables take seconds, because
# they are read from the **records**, the scores that come with the book. The
# last figure trains models on the data set that `pictures` names, which takes a
# few minutes at most on two cores.

# %% tags=["parameters"]
conditions = "all"  # or some of: night, deep-night, snow, rain, fog, game, real
pictures = "streets"  # the data set that the pictures are made from
dataset = "camvid"  # the default grid is read from the records
profile = "laptop"
seeds = 5
device = "auto"
recompute = False  # True measures again on this machine

# %% tags=["hide-input"]
import poda_nb

chosen = poda_nb.parameters()
del chosen["pictures"]

import matplotlib.pyplot as plt
import pandas as pd
from poda_nb import Run, prompt_for, report, results

report.use_book_style()

# %% [markdown]
# ## What stands in for what
#
# The paper trains on Cityscapes and tests on data sets that need a licence. We
# train on CamVid's daytime frames. Only two of our targets are unaltered
# photographs. CamVid has no true night, so its dusk stands in for that.
#
# | Condition | Prompt | The paper tests on | We test on |
# |---|---|---|---|
# | `night` | driving at night | ACDC night | **real** dusk |
# | `deep-night` | the same | two more night sets (Table 14) | simulated night |
# | `snow` | driving in snow | ACDC snow | simulated snow |
# | `rain` | driving under rain | ACDC rain | simulated rain |
# | `fog` | driving in fog | not tested | simulated fog |
# | `game` | driving in a game | GTA5 | `streets` |
# | `real` | driving | Cityscapes, trained on GTA5 | **real** CamVid by day, trained on `streets` |
#
# ## The experiment

# %%
rows = results("main_results", **chosen)
paper = pd.concat(report.published(name) for name in ("table_02", "table_14"))
comparison = report.Comparison(rows, paper.query("method != 'clipstyler'"))
comparison.plot()

# %% [markdown]
# The dotted line is the **control**, a model that takes the same fine-tuning
# steps as PØDA but without styles. PØDA has the higher mean where its diamond
# lies to the right of that line, and the table's intervals show whether that
# could be chance. The paper has no control, and compares PØDA with the source
# model. The published panel for `deep-night` is empty, because Table 14 has a
# score for each of two data sets. The table of claims below lists both.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## Class by class
#
# Table 15 splits each score by class. Below is the change that PØDA makes to
# each class's IoU. The paper's change is measured from the source model, and
# ours from the control.

# %% tags=["hide-input"]
detail = report.published("table_15").drop(columns=["value", "sd"])
detail = detail.set_index(["method", "condition"]).astype(float)
theirs = detail.loc["poda"] - detail.loc["source-only"]

gains = report.with_conditions(report.with_gains(rows))
gains = gains.query(
    "method == 'poda' and metric != 'miou' and condition != 'source'"
)
names = gains["condition"].mask(gains["split"] == "dusk-test", "dusk")
mine = gains.pivot_table("gain", names, "metric", sort=False)
mine.columns = mine.columns.str.removeprefix("iou/")

_, panels = plt.subplots(2, figsize=(8.6, 6.4))
for axes, table in zip(panels, (theirs, mine)):
    report.gain_map(table, axes, "change in IoU (points)", 40, fmt="z.0f")
    axes.tick_params(axis="x", rotation=90)
report.title_published(panels[0], "Published")
report.title_measured(panels[1], "Measured, mean over seeds")
stated = theirs.stack().rename_axis(["condition", "metric"]).rename("gain")
stated = stated.rename("iou/{}".format, level="metric").reset_index()
report.show(
    "What PØDA changes in each class's IoU. Blue is a gain and red a loss; "
    "the colours stop at 40 points.",
    "Two heat maps, published and measured, with a row for each condition and "
    "a column for each class.",
    report.plotted(gains, stated),
    "main_results_by_class",
)

# %% [markdown]
# In both heat maps, a few classes move by far more than the mean does. At dusk
# and in deep night, for example, our sky gains a great deal and most other
# classes change little or lose.
#
# ## Successes and failures
#
# The paper's Figures 1 and 5 show successes. We show failures too. For night
# and for snow, we take a dozen frames and pick the one where PØDA does best
# against the control, and the one where it does worst, by the share of
# correct pixels.

# %% tags=["hide-input"]
base = Run(profile, dataset=pictures, device=device)
control = base.but(method="control").model()


def share_correct(model, frame):
    return (model.predict(frame.image[None])[0] == frame.label).float().mean()


frames, adapted, names = [], [], []
for condition in ("night", "snow"):
    model = base.but(prompt=prompt_for(condition)).model()
    tested = list(base.test_frames(base.dataset.target(condition)).thinned(12))
    tested.sort(
        key=lambda f: share_correct(model, f) - share_correct(control, f)
    )
    frames += [tested[-1], tested[0]]
    adapted += [model, model]
    names += [f"{condition}, best", f"{condition}, worst"]
report.prediction_grid(
    frames,
    {"control": control, "PØDA": adapted},
    names,
    caption="PØDA's best and worst frames, against the control.",
)

# %% [markdown]
# With the default `streets`, PØDA recovers some of the night sky even in its
# worst frame. In its worst snow frame it adds specks of the wrong class. These
# frames are simulated, and the models come from one seed. So treat the pictures
# as examples, and the tables as the evidence.

# %% [markdown]
# ## What we found
#
# This section describes the book's own records, whatever parameters you chose.

# %%
ours = report.book_records("main_results")
report.quote_claims("main_results")

# %% tags=["remove-cell"]
report.quote(
    deep_night_gain=report.gain_of(ours, condition="deep-night"),
    fog_gain=report.gain_of(ours, condition="fog"),
    fog_control=report.select(ours, method="control", condition="fog"),
    day_control=report.select(
        ours, method="control", condition="source", dataset="camvid"
    ),
    fog_by_day=report.gain_of(
        ours, condition="source", prompt="driving in fog"
    ),
)

# %% [markdown]
# Except at dusk, each model here was trained or scored on simulated frames.
# Such scores show how the method behaves, but we do not use them to judge the
# paper's claims. Each gain below is in points of mIoU, with its 95% interval.
#
# **PØDA helps from real to synthetic frames.** It gains
# {glue:text}`helps_game`, where the paper has
# *{glue:text}`helps_game_published`*. In simulated deep night the gain is
# {glue:text}`deep_night_gain`, which points the same way as the paper's but has
# an interval that holds zero.
#
# **At dusk, in snow and in rain we cannot tell.** All three intervals hold
# zero. The gain is {glue:text}`helps_snow` in simulated snow and
# {glue:text}`helps_rain` in simulated rain. The gain at dusk comes from only
# five seeds, so it differs from the one that
# {doc}`another chapter <shifts>` measures with twenty.
#
# **PØDA does harm from synthetic to real frames, and in fog.** From synthetic
# to real it changes the score by {glue:text}`helps_real`, where the paper has
# *{glue:text}`helps_real_published`*. In simulated fog, which the paper does
# not test, the change is {glue:text}`fog_gain`.
#
# The column of source scores in the first table of results suggests why. Every
# prompt costs several points on the source domain, so the styles must win back
# that much before any gain shows. Our fog is mild, and leaves little to win
# back: the control scores {glue:text}`fog_control` in it, against
# {glue:text}`day_control` by day. The loss in fog is about the same as the
# change that the fog prompt makes by day, which is {glue:text}`fog_by_day`.
#
# From synthetic to real, the prompt is just "driving". That describes `streets`
# as well as it describes CamVid, so it may not lead towards real frames at all.
# We have not tested this explanation.
#
# ## Limits and summary
#
# Simulated weather says little about real weather. For every prompt but the
# night one, all seeds share one small set of styles. If that set is unlucky, it
# lowers every seed's score alike, and the interval does not show it.
#
# - With our small head and few styles, PØDA does not help everywhere.
# - It lowers the score on the source domain, which the paper's table does not
#   show.
# - A mean gain can hide large gains and losses in single classes.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: the gain without the sky
# :label: main-without-sky
#
# Compute the paper's night gain from Table 15 with the class `sky` left out,
# and then ours at dusk. The folded code of the heat maps keeps the paper's
# gains in `theirs`.
# ```
#
# ```{solution-start} main-without-sky
# :class: dropdown
# ```

# %%
published = theirs.loc["night"].drop("sky").mean()
others = report.with_gains(ours).query(
    "method == 'poda' and condition == 'night'"
    " and metric not in ('miou', 'iou/sky')"
)
measured = report.Difference.of(others.groupby("seed")["gain"].mean())
print(f"published {report.signed(published)}, measured {measured}")

assert published > 0
assert measured.mean < 0 < measured.high

# %% [markdown]
# The paper's gain remains without the sky. Ours turns into a loss on average,
# although its interval holds zero. So whatever we gain at dusk comes from that
# one class.
#
# ```{solution-end}
# ```
#
# ```{exercise} Predict: without a control
# :label: main-no-control
#
# The paper measures against the source model. Would doing so make our gains
# look larger or smaller? Check each condition.
# ```
#
# ```{solution-start} main-no-control
# :class: dropdown
# ```

# %%
extra = {}
for condition in ours.query("condition != 'source'")["condition"].unique():
    source, plain, poda = (
        report.select(ours, method=m, condition=condition).mean()
        for m in ("source-only", "control", "poda")
    )
    loose, fair = poda - source, poda - plain
    extra[condition] = loose - fair
    name = "dusk" if condition == "night" else condition
    print(f"{name:11} over source {loose:+5.1f}, over control {fair:+5.1f}")

assert extra["night"] > 0 > max(extra["game"], extra["real"])

# %% [markdown]
# It depends on the condition. At dusk the extra training steps help by
# themselves, so PØDA would get credit that it has not earned. Between CamVid
# and `streets` they do harm, so PØDA would look worse than it is. Without a
# control, you cannot even know in which direction you are wrong.
#
# ```{solution-end}
# ```
#
# ## Re-run
#
# ```bash
# poda-nb run main_results -p conditions snow,fog -p recompute true
# poda-nb sweep main_results --profile paper --dataset cityscapes
# ```
#
# The second command repeats the paper's own experiments, including those of
# Table 14, once you have {doc}`its data <../book/manual/data>`.
