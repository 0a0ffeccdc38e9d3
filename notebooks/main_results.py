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
# {doc}`adaptation` tested one prompt. The paper's main table, Table 2, claims a
# gain in five settings, each with a prompt of its own. Tables 14 and 15 add
# more night data and a breakdown by class. Do the gains appear here too?
#
# ## Before you start
#
# You will compare gains across conditions, see which classes they come from,
# and look at successes and failures. Read {doc}`adaptation` first. The tables
# come from the records, in seconds. The pictures train models on `pictures`,
# which takes a few minutes at most on two cores.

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
# The paper trains on Cityscapes and tests on sets that need a licence. We train
# on CamVid by day. Only two of our targets are photographs as they were taken.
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
# PØDA helps where it lies to the right of the dotted line. The paper has no
# control.

# %% tags=["result"]
comparison.table()

# %% [markdown]
# ## Class by class
#
# Table 15 splits each score by class. Below is the change in each class's IoU:
# over the source model in the paper, and over the control here.

# %%
detail = report.published("table_15").drop(columns=["value", "sd"])
detail = detail.set_index(["method", "condition"]).astype(float)
theirs = detail.loc["poda"] - detail.loc["source-only"]

gains = report.with_conditions(report.with_gains(rows))
gains = gains.query(
    "method == 'poda' and metric != 'miou' and condition != 'source'"
)
mine = gains.pivot_table("gain", "condition", "metric", sort=False)
mine.columns = mine.columns.str.removeprefix("iou/")

# %% tags=["hide-input"]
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
# In both halves, a few classes move by far more
# than the mean does.
#
# ## Successes and failures
#
# The paper's Figures 1 and 5 show successes. Here are the frames, out of a
# dozen in each condition, where PØDA gains the most correct pixels over the
# control, and where it gains the fewest.

# %%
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
# With the default `streets` these frames are simulated, and they come from one
# seed. They illustrate; the tables are the evidence.

# %% [markdown]
# ## What we found
#
# This section describes the committed records, whatever parameters you chose.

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
# Every condition but dusk is simulated here, or starts from simulated streets.
# So these scores teach, and are not judged.
#
# **What agrees.** From real to synthetic, PØDA gains {glue:text}`helps_game`,
# against the paper's *{glue:text}`helps_game_published`*. On simulated deep
# night it gains {glue:text}`deep_night_gain`, which has the paper's sign but a
# wide interval.
#
# **What is unclear.** At real dusk ({doc}`adaptation` has more seeds), and in
# simulated snow and rain, the intervals hold zero: {glue:text}`helps_snow` for
# snow and {glue:text}`helps_rain` for rain.
#
# **What does not agree.** From synthetic to real, the gain is
# {glue:text}`helps_real`, where the paper has
# *{glue:text}`helps_real_published`*. In simulated fog, which the paper does
# not test, it is {glue:text}`fog_gain`.
#
# The last column of the big table suggests why. Every prompt costs several
# points on the source domain, so the fine-tuning has a fixed price that a gain
# must first repay. Our fog is mild: the control scores {glue:text}`fog_control`
# in it, against {glue:text}`day_control` by day. There is little to win back,
# and the loss in fog is about the same as that prompt's loss by day,
# {glue:text}`fog_by_day`. For synthetic to real, the prompt is just "driving",
# which describes `streets` as well as it does CamVid, so it may point nowhere
# in particular. We have not tested that explanation.
#
# ## Limits and summary
#
# Simulated weather says little about real weather. Outside night, all seeds
# share one small set of styles, so an unlucky set moves every seed alike.
#
# - With our small head and bank of styles, PØDA does not help everywhere.
# - It has a price on the source domain, which the paper's table does not show.
# - A mean gain can hide large gains and losses in single classes.

# %% [markdown]
# ## Exercises
#
# ```{exercise} Implement: the gain without the sky
# :label: main-without-sky
#
# Compute the paper's night gain from Table 15 with the class `sky` left out,
# and then ours at dusk.
# ```
#
# ```{solution-start} main-without-sky
# :class: dropdown
# ```

# %%
by_class = report.with_gains(ours).query(
    "method == 'poda' and condition == 'night' and metric != 'miou'"
)
others = by_class.query("metric != 'iou/sky'").groupby("seed")["gain"].mean()
print("published:", report.signed(theirs.loc["night"].drop("sky").mean()))
print("measured: ", report.Difference.of(others))

# %% [markdown]
# The paper's gain survives without the sky. Ours turns into a loss in the mean,
# so at dusk one class carries it.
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
for condition in ours.query("condition != 'source'")["condition"].unique():
    source, plain, poda = (
        report.select(ours, method=m, condition=condition)
        for m in ("source-only", "control", "poda")
    )
    loose, fair = (poda - source).mean(), (poda - plain).mean()
    print(f"{condition:11} over source {loose:+5.1f}, control {fair:+5.1f}")

# %% [markdown]
# It depends on the condition. At dusk the extra steps help, and would be
# credited to PØDA. Between CamVid and `streets` they hurt, and would be held
# against it. Without a control you cannot know even the sign of the error.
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
# The second command fills the paper's own cells, Table 14's included, once you
# have {doc}`its data <../book/manual/data>`.
