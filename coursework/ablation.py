# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Assignment 2: an ablation with controls
#
# An adapted model scores higher at night than the model it started from. But it
# also trained for longer, and saw a wider range of styles. How much of the gain
# is due to the prompt, and how long should mining go on?
#
# You will:
#
# - design an experiment in which each rival explanation has an arm;
# - put a paired interval on a difference;
# - choose a setting without spoiling the test, and say what the result
#   supports.
#
# Read the chapters *Adapting the model* and *How long to mine* first.
#
# Replace each `...` with your code, then run the check below it. A failed check
# gives a hint. Hidden checks try the same specification on other inputs. Your
# functions must not call the package's versions of them. Keep this file's name,
# and keep it beside its `tests` folder. Before you hand it in, restart the
# kernel, run every cell and save.

# %%
profile = "laptop"  # "smoke" shrinks the experiment, for a quick trial

# %%
import matplotlib.pyplot as plt
import pandas as pd
from scipy import stats

from poda_nb import Run, score_all

TUNE, TEST, DAY = "sim-night-tune", "sim-night", "day-test"

# %% [raw]
# # BEGIN QUESTION
# name: design
# points: 3

# %% [markdown]
# ## 1. Design
#
# A run is a dictionary of settings. You may use these:
#
# | Setting | Value | Means |
# |---|---|---|
# | `method` | `"source-only"` | Train by day, and stop |
# | | `"control"` | Then fine-tune, with no styles |
# | | `"poda"` | Then fine-tune just as long, with mined styles |
# | `mining_steps` | 0 or more, for `"poda"` | How far each style moves from a daytime frame's own, towards the prompt |
# | `seed` | A whole number | The head's first weights, and the crops |
#
# Write `design`. It returns the shortest list of runs that can measure, within
# each of `seeds`, the effect of:
#
# 1. more training alone;
# 2. wearing other daytime frames' styles, with no prompt involved;
# 3. mining for each number of steps in `strengths`, all of which are above
#    zero.


# %% [raw]
# # BEGIN SOLUTION


# %%
def design(strengths, seeds):
    # BEGIN SOLUTION
    arms = [{"method": "source-only"}, {"method": "control"}]
    arms += [{"method": "poda", "mining_steps": n} for n in (0, *strengths)]
    return [arm | {"seed": seed} for seed in seeds for arm in arms]
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def each_explanation_has_an_arm(design):
    from poda_nb.tools.coursework.checks import own

    runs = own(design)([5, 20], [0])
    methods = {run["method"] for run in runs}
    mined = {run.get("mining_steps") for run in runs if run["method"] == "poda"}
    assert {5, 20} <= mined, "Each strength needs a run of 'poda'."
    assert "control" in methods, "Which arm trains as long, but with no styles?"
    assert "source-only" in methods, "More training than what? Add that arm."
    assert 0 in mined, "Which arm swaps styles that the prompt has not moved?"


# %%
def every_seed_has_every_arm(design):
    from poda_nb.tools.coursework.checks import own

    seeds = [run.get("seed") for run in own(design)([5], [3, 4, 8])]
    assert set(seeds) == {3, 4, 8}, "Give each run one of the given seeds."
    assert seeds.count(3) == seeds.count(4) == seeds.count(8), (
        "Differences are taken within a seed, so each seed needs every arm."
    )


# %%
# HIDDEN
def nothing_else_is_run_or_varied(design):
    from poda_nb.tools.coursework.checks import own

    runs = list(own(design)([1, 7, 30], [2, 9]))
    assert set().union(*runs) == {"method", "mining_steps", "seed"}, (
        "Vary only the method, the steps and the seed."
    )
    arms = {
        (r["seed"], r["mining_steps"] if r["method"] == "poda" else r["method"])
        for r in runs
    }
    wanted = ("source-only", "control", 0, 1, 7, 30)
    assert arms == {(seed, arm) for seed in (2, 9) for arm in wanted}, (
        "For other strengths and seeds, an arm is missing or extra."
    )
    assert len(runs) == len(arms), "One control per seed serves all strengths."


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# Now run it, on simulated streets at half size. The seeds share the frames and
# one set of mined styles. Each model is scored on night frames for tuning, on
# other night frames for testing, and by day. Finished stages are stored, so a
# second run takes seconds.

# %%
strengths, seeds = [1], [0, 1]
base = Run(profile, prompt="driving at night", style_seed=0)
if profile == "laptop":
    strengths, seeds = [10, 40], [0, 1, 2, 3]
    base = base.but(frames=64, test_frames=16, adapt_steps=80)
    base = base.but(scale=0.5, crop=160, mining_crop=160)

plan = [(arm, s) for arm in design(strengths, seeds) for s in (TUNE, TEST, DAY)]
scored = score_all([(base.but(**arm), split) for arm, split in plan])
scores = pd.DataFrame(
    arm | {"split": split, "miou": result.miou}
    for (arm, split), result in zip(plan, scored)
)
scores[scores["split"] == TUNE].round(1)

# %% [raw]
# # BEGIN QUESTION
# name: interval
# points: 3

# %% [markdown]
# ## 2. A paired interval
#
# The arms of one seed share a source model, so they are lucky or unlucky
# together. Subtracting within each seed cancels that. For $n$ differences
# $d_i$, the 95% interval is
#
# $$
# \bar d \pm t_{n-1} \frac{s}{\sqrt{n}}, \qquad
# s^2 = \frac{1}{n - 1} \sum_i (d_i - \bar d)^2,
# $$
#
# where $t_{n-1}$ leaves 2.5% of Student's distribution above it. See
# `stats.t.ppf`.
#
# Write `paired_interval`, for `first` minus `second`. Both are pandas Series
# indexed by seed, in any order. Return the mean, the low end and the high end.


# %% [raw]
# # BEGIN SOLUTION


# %%
def paired_interval(first, second):
    # BEGIN SOLUTION
    differences = first - second
    centre, n = differences.mean(), len(differences)
    error = differences.std() / n**0.5
    reach = error * stats.t.ppf(0.975, n - 1)
    return centre, centre - reach, centre + reach
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def shared_luck_cancels(paired_interval):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    second = pd.Series([30.0, 50, 70])
    mean, low, high = own(paired_interval)(second + 2, second)
    assert close(mean, 2), "Return the mean of first minus second, then ends."
    assert close([low, high], [2, 2]), (
        "Every seed gains exactly 2, so there is no doubt. This interval is "
        "unpaired: subtract within each seed first."
    )


# %%
def few_seeds_give_a_wide_interval(paired_interval):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    first, second = pd.Series([41.0, 52, 63]), pd.Series([40.0, 50, 60])
    _, low, high = own(paired_interval)(first, second)
    reach = (high - low) / 2
    assert not close(reach, 1.13, 0.03), "Use Student's t, not the normal 1.96."
    assert not close(reach, 2.028, 0.01), "Divide the variance by n - 1."
    assert not close(reach, 1.686, 0.01), "Leave 2.5% in each tail, not 5%."
    assert close([low, high], [-0.484, 4.484], 0.01), (
        "Check the n - 1 degrees of freedom, and the square root of n."
    )


# %%
# HIDDEN
def seeds_are_matched_by_name(paired_interval):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    from scipy import stats

    first = pd.Series([44.0, 51, 39, 60, 47], [3, 1, 4, 8, 5])
    second = first - [1, -2, 0.5, 3, 2]
    wanted = stats.ttest_rel(first, second).confidence_interval()
    assert close(own(paired_interval)(first, second)[1:], wanted, 0.01), (
        "The interval is wrong for five seeds."
    )
    found = own(paired_interval)(first, second.sort_index())
    assert close(found[1:], wanted, 0.01), "Pair by seed, not by position."


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: gain
# points: 2

# %% [markdown]
# ## 3. The gain
#
# Write `gain_at`. From a table like `scores`, it returns the paired interval
# for what PØDA with `steps` mining steps adds on `split`, beyond more training.


# %% [raw]
# # BEGIN SOLUTION


# %%
def gain_at(scores, steps, split):
    # BEGIN SOLUTION
    rows = scores[scores["split"] == split].set_index("seed")
    adapted = rows[(rows["method"] == "poda") & (rows["mining_steps"] == steps)]
    baseline = rows[rows["method"] == "control"]
    return paired_interval(adapted["miou"], baseline["miou"])
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def extra_training_gets_no_credit(gain_at):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    arms = [("source-only", None, 40), ("control", None, 43), ("poda", 10, 44)]
    scores = pd.DataFrame(
        [(m, n, s, "sim-night", v + s) for m, n, v in arms for s in (0, 1)],
        columns=["method", "mining_steps", "seed", "split", "miou"],
    )
    found = own(gain_at)(scores, 10, "sim-night")
    assert not close(found[0], 4), (
        "That is the gain over source-only, which includes the extra training."
    )
    assert close(found, [1, 1, 1]), "Return the interval of PODA minus control."


# %%
# HIDDEN
def only_the_rows_asked_for_count(gain_at):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    rows = [
        (method, steps, seed, split, 9 * seed + factor * level)
        for method, steps, level, seeds in [
            ("poda", 0, 3, (0, 1, 2)),
            ("poda", 5, 7, (2, 0, 1)),
            ("control", None, 2, (1, 2, 0)),
            ("source-only", None, 1, (0, 1, 2)),
        ]
        for seed in seeds
        for split, factor in (("sim-night", 1), ("day-test", -2))
    ]
    columns = ["method", "mining_steps", "seed", "split", "miou"]
    scores = pd.DataFrame(rows, columns=columns)
    for steps, split, wanted in ((0, "sim-night", 1), (5, "day-test", -10)):
        assert close(own(gain_at)(scores, steps, split), [wanted] * 3), (
            "Take one split and one step count, and pair with the control."
        )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: choice
# points: 2

# %% [markdown]
# ## 4. Choose, then test
#
# The best of several noisy scores is partly luck, and the luck does not recur.
# So the frames that choose a setting cannot also measure it.
#
# Write `choose_steps`. From a table like `scores`, it returns the number of
# mining steps, which may be 0, that does best at night on average over the
# seeds. Which of `TUNE`, `TEST` and `DAY` may it look at?


# %% [raw]
# # BEGIN SOLUTION


# %%
def choose_steps(scores):
    # BEGIN SOLUTION
    seen = scores[(scores["split"] == TUNE) & (scores["method"] == "poda")]
    return int(seen.groupby("mining_steps")["miou"].mean().idxmax())
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_test_split_has_no_say(choose_steps):
    import pandas as pd
    from poda_nb.tools.coursework.checks import own

    best = {"sim-night-tune": (5, 1), "sim-night": (20, 9), "day-test": (0, 5)}
    scores = pd.DataFrame(
        [
            (method, steps, seed, split, 40 + seed + lead * (steps == winner))
            for method, steps in [
                ("control", None),
                *(("poda", steps) for steps in (0, 5, 20)),
            ]
            for seed in (0, 1)
            for split, (winner, lead) in best.items()
        ],
        columns=["method", "mining_steps", "seed", "split", "miou"],
    )
    chosen = own(choose_steps)(scores)
    assert chosen != 20, "The test split had a say. Choose on the tuning split."
    assert chosen == 5, (
        "Return the step count that is best on the tuning split."
    )


# %%
# HIDDEN
def one_lucky_seed_does_not_decide(choose_steps):
    import pandas as pd
    from poda_nb.tools.coursework.checks import own

    arms = [
        ("control", None, (50, 50, 50)),
        ("poda", 0, (45, 46, 44)),
        ("poda", 8, (52, 38, 39)),
    ]
    scores = pd.DataFrame(
        [
            (method, steps, seed, "sim-night-tune", value)
            for method, steps, values in arms
            for seed, value in enumerate(values)
        ],
        columns=["method", "mining_steps", "seed", "split", "miou"],
    )
    assert own(choose_steps)(scores) == 0, (
        "Compare the means over seeds, of every PODA arm including 0 steps."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: verdict
# points: 2

# %% [markdown]
# ## 5. A verdict
#
# Suppose that a change of less than `margin` points would not matter to you.
# Write `verdict`, which gives an interval the first of these names that fits.
#
# | Name | The interval lies |
# |---|---|
# | `"negligible"` | Wholly between `-margin` and `margin` |
# | `"helps"` | Wholly above zero |
# | `"hurts"` | Wholly below zero |
# | `"inconclusive"` | Anywhere else |


# %% [raw]
# # BEGIN SOLUTION


# %%
def verdict(low, high, margin=1.0):
    # BEGIN SOLUTION
    if -margin < low and high < margin:
        return "negligible"
    if low > 0:
        return "helps"
    return "hurts" if high < 0 else "inconclusive"
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def a_wide_interval_settles_nothing(verdict):
    from poda_nb.tools.coursework.checks import own

    assert own(verdict)(0.5, 4) == "helps", "This one is wholly above zero."
    assert own(verdict)(-4, -0.5) == "hurts", "This one is wholly below zero."
    assert own(verdict)(-0.5, 6) == "inconclusive", (
        "An interval that holds both zero and a large gain shows neither."
    )


# %%
# HIDDEN
def a_narrow_interval_can_rule_an_effect_out(verdict):
    from poda_nb.tools.coursework.checks import own

    cases = {
        (-0.4, 0.6, 1): "negligible",
        (0.2, 0.6, 1): "negligible",
        (0.2, 0.6, 0.5): "helps",
        (-3, 0.5, 1): "inconclusive",
        (-3, 3, 4): "negligible",
    }
    assert {case: own(verdict)(*case) for case in cases} == cases, (
        "Test both ends against the margin first, and then against zero."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## 6. Read the result
#
# Each point is a gain over the control, and each bar its interval.

# %%
chosen = choose_steps(scores)
gains = pd.DataFrame(
    [
        (split, steps, *gain_at(scores, steps, split))
        for split in (TUNE, TEST, DAY)
        for steps in (0, *strengths)
    ],
    columns=["split", "steps", "gain", "low", "high"],
)
gains["verdict"] = list(map(verdict, gains["low"], gains["high"]))

_, panels = plt.subplots(1, 3, sharey=True, figsize=(9, 3))
for axes, (split, part) in zip(panels, gains.groupby("split", sort=False)):
    reach = part["high"] - part["gain"]
    axes.errorbar(part["steps"], part["gain"], reach, fmt="o")
    axes.axhline(0, color="grey", linestyle=":")
    axes.set(title=split, xlabel="mining steps")
panels[0].set_ylabel("gain (mIoU points)")
plt.show()

print(f"Chosen: {chosen} steps.")
gains.round(1)

# %% [markdown]
# Last, split the chosen model's whole gain on the test frames into its three
# causes.

# %%
tested = scores[scores["split"] == TEST].set_index("seed")
source, control, unmined, adapted = (
    tested.query(rows)["miou"]
    for rows in (
        "method == 'source-only'",
        "method == 'control'",
        "method == 'poda' and mining_steps == 0",
        f"method == 'poda' and mining_steps == {chosen}",
    )
)
causes = {
    "more training": paired_interval(control, source),
    "other frames' styles": paired_interval(unmined, control),
    "mining": paired_interval(adapted, unmined),
    "all three": paired_interval(adapted, source),
}
pd.DataFrame(causes, ["gain", "low", "high"]).T.round(1)

# %% [raw]
# # BEGIN QUESTION
# name: report
# points: 4
# manual: true

# %% [markdown]
# ## 7. Report it
#
# Write the result as a paper should, in at most 150 words. Which one number is
# the headline? What would a reader have concluded from a comparison with the
# source model alone, and what does adapting cost by day?

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# The headline is the chosen step count's gain over the control on `sim-night`,
# with its interval, the number of seeds, and the fact that `sim-night-tune`
# made the choice. A comparison with the source model would report the row "all
# three", and credit the prompt with the row "more training". Only the row
# "mining" can be due to the prompt; if 0 steps were chosen, it is zero by
# construction. Where an interval holds both zero and a gain that matters, the
# experiment cannot tell, which does not show that there is no effect. The same
# step count's `day-test` row is the cost.
#
# **Rubric**, one mark each: the chosen setting's test gain over the control,
# with its interval; the share due to more training; wording no stronger than
# the interval; the change by day. Mark the reading of the student's own
# numbers, which vary between machines.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: next_experiment
# points: 4
# manual: true

# %% [markdown]
# ## 8. What is still open?
#
# Name two sources of variation that your intervals leave out. Suppose that
# mining did beat the unmined styles: what further arm would show that the
# prompt's *meaning* was the cause? Roughly how many seeds would halve an
# interval? Write at most 150 words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# The seeds share the mined styles and all the frames, so the intervals cover
# neither the luck of which frames were mined nor the choice of scenes, which
# are simulated. Mining might help merely by perturbing styles. An arm that
# mines an irrelevant prompt for as many steps, with the same seeds, perturbs
# them too, but not towards night; the paired difference from it is the
# meaning's share. The width falls as $t_{n-1} / \sqrt{n}$, so halving it takes
# up to four times the seeds, and fewer from so small a start, because $t_{n-1}$
# falls too.
#
# **Rubric**, one mark each: the shared styles; the shared or simulated frames;
# an irrelevant prompt or matched noise, with all else equal; a count argued
# from the square root of $n$.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## Summary
#
# - Each rival explanation needs an arm that differs in that one thing.
# - Subtract within a seed, and give the interval.
# - Choose on one split and report on another.
