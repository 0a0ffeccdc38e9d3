# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Assignment 2: an ablation with placebos
#
# An adapted model scores higher at night than the model it started from. But it
# also trained for longer, and saw a wider range of styles. How much of the gain
# is due to the prompt, and how long should mining go on?
#
# You will:
#
# - design an experiment in which each rival explanation has an arm;
# - put a paired interval on a difference;
# - choose a setting without spoiling the test;
# - give one of the book's four verdicts.
#
# Read the book's chapters `adaptation` and `ablation_steps` first.
#
# Replace each `...` with your code, then run the check below it. A failed check
# gives a hint. Hidden checks try the same specification on other inputs. Your
# functions may call one another, but not the package's versions of them.
#
# Each answer is marked on its own, as it stands when its check runs. A slip in
# one answer costs no marks in another, and neither does a scratch cell. Your
# plots and tables do use all your answers together, so mend any failed check
# before you read them.
#
# Keep this file's name, and keep it beside its `tests` folder. Before you hand
# it in, restart the kernel, run every cell and save.

# %%
profile = "laptop"  # "smoke" shrinks the experiment, for a quick trial

# %%
import matplotlib.pyplot as plt
import pandas as pd
from scipy import stats

import poda_nb

TUNE, TEST, DAY = "sim-night-tune", "sim-night", "day-test"

# %% [raw]
# # BEGIN QUESTION
# name: design
# points: 3

# %% [markdown]
# ## 1. Design
#
# `poda_nb.compare` trains and scores methods side by side. Each method is one
# *arm* of the experiment, and each arm runs once for every seed.
#
# | Method | Trains by day, and then |
# |---|---|
# | `"source-only"` | Stops |
# | `"control"` | Fine-tunes with no styles |
# | `"no-prompt"` | Fine-tunes with other daytime frames' styles, which are not mined |
# | `"wrong-prompt"` | Fine-tunes with styles mined from an irrelevant prompt, a different one for each seed |
# | `"poda"` | Fine-tunes with styles mined from "driving at night" |
#
# Every fine-tuning takes the same number of steps. `compare` always adds the
# first two arms, and always scores the daytime split `DAY`. You choose the rest.
#
# | Argument | Takes |
# |---|---|
# | `methods` | A list of the further arms |
# | `mining_steps` | A list of step counts. Every arm that mines runs once with each |
# | `splits` | A list of the splits to score. `TUNE` and `TEST` hold different night frames |
# | `seeds` | A list of seeds |
#
# Write `design`, which returns these four arguments as a dictionary. With the
# given `seeds`, the experiment must let you:
#
# 1. tell the effect of the prompt's meaning from that of varied styles, and
#    from that of mining towards any sentence at all;
# 2. choose among the step counts in `strengths`, and then test your choice on
#    frames that had no part in it.


# %% [raw]
# # BEGIN SOLUTION


# %%
def design(strengths, seeds):
    # BEGIN SOLUTION
    return {
        "methods": ["no-prompt", "wrong-prompt", "poda"],
        "mining_steps": list(strengths),
        "splits": [TUNE, TEST],
        "seeds": list(seeds),
    }
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def each_explanation_has_an_arm(design):
    from poda_nb.tools.coursework.checks import own

    methods = own(design)([5, 20], [0, 1]).get("methods")
    assert isinstance(methods, list | tuple), "Give `methods` as a list."
    assert "poda" in methods, "Add the method that is being tested."
    assert "no-prompt" in methods, "Which arm swaps styles that are not mined?"
    assert "wrong-prompt" in methods, (
        "Which arm mines just as long, but not towards night?"
    )
    known = {"source-only", "control", "no-prompt", "wrong-prompt", "poda"}
    assert set(methods) <= known, "Use only the methods in the table."


# %%
def one_split_chooses_and_another_tests(design):
    from poda_nb.tools.coursework.checks import own

    splits = own(design)([5, 20], [0, 1]).get("splits")
    assert isinstance(splits, list | tuple), "Give `splits` as a list."
    assert "sim-night-tune" in splits, "Which split will choose the step count?"
    assert "sim-night" in splits, "Which split will test the choice?"


# %%
# HIDDEN
def nothing_else_is_varied(design):
    from poda_nb.tools.coursework.checks import own

    asked = own(design)([1, 7, 30], [2, 9])
    assert set(asked) <= {"methods", "mining_steps", "splits", "seeds"}, (
        "Return only the four arguments in the table."
    )
    for name, given in (("mining_steps", [1, 7, 30]), ("seeds", [2, 9])):
        found = asked.get(name)
        assert isinstance(found, list | tuple) and sorted(found) == given, (
            f"`{name}` must list exactly the values that `design` was given."
        )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# Now run it, on simulated streets at half size. This takes a few minutes.
# Finished stages are stored, so a second run takes seconds. All the seeds use
# the same frames, but each has its own source model and mines its own styles.

# %%
strengths, seeds, size = [1], [0, 1], {}
if profile == "laptop":
    strengths, seeds = [10, 40], [0, 1, 2, 3]
    size = {"frames": 64, "test_frames": 16, "styles": 4, "adapt_steps": 80}
    size |= {"scale": 0.5, "crop": 160, "mining_crop": 160}

found = poda_nb.compare(**design(strengths, seeds), profile=profile, **size)
found.table()

# %% [markdown]
# You will now compute that table's intervals yourself, and some that it lacks.
# `scores` has one row for each model and split. Its `mining_steps` is NaN for
# an arm that does not mine.

# %%
scores = found.scores[["method", "mining_steps", "seed", "split", "value"]]
scores = scores.rename(columns={"value": "miou"})
scores["mining_steps"] = pd.to_numeric(scores["mining_steps"])
scores.query("seed == 0 and split == @TUNE").round(1)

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
    assert close(low, high), (
        "Every seed gains exactly 2, so there is no doubt. This interval is "
        "unpaired: subtract within each seed first."
    )
    assert close(low, 2), "Centre the interval on the mean difference."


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
    assert close(reach, 2.484, 0.01), (
        "The width is wrong. Take the deviation of the differences, n - 1 "
        "degrees of freedom, and the square root of n."
    )


# %%
# HIDDEN
def seeds_are_matched_by_name(paired_interval):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    from scipy import stats

    def reference(first, second):
        return stats.ttest_rel(first, second).confidence_interval()

    first = pd.Series([44.0, 51, 39, 60, 47], [3, 1, 4, 8, 5])
    second = first - [1, -2, 0.5, 3, 2]
    found = own(paired_interval)(first, second)
    shuffled = own(paired_interval)(first, second.sort_index())
    assert close(shuffled, found), "Pair by seed, not by position."
    assert close(abs(found[0]), 0.9), "Return the mean difference first."
    # A slip that shows with three seeds has cost its mark in the check above.
    three = first.head(3), second.head(3)
    if close(own(paired_interval)(*three)[1:], reference(*three), 0.01):
        assert close(found[1:], reference(first, second), 0.01), (
            "The interval is right for three seeds, but wrong for five."
        )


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
# for PØDA with `steps` mining steps, minus the method `rival`, on `split`. A
# rival that mines is a fair one only if it mines for as long as PØDA does.


# %% [raw]
# # BEGIN SOLUTION


# %%
def gain_at(scores, steps, split, rival):
    # BEGIN SOLUTION
    rows = scores[scores["split"] == split].set_index("seed")
    rows = rows[rows["mining_steps"].fillna(steps) == steps]
    adapted = rows[rows["method"] == "poda"]
    other = rows[rows["method"] == rival]
    return paired_interval(adapted["miou"], other["miou"])
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def each_rival_gives_its_own_gain(gain_at):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    arms = [("source-only", None, 40), ("control", None, 43)]
    arms += [("no-prompt", None, 45), ("wrong-prompt", 10, 46)]
    arms += [("poda", 10, 47)]
    scores = pd.DataFrame(
        [(m, n, s, "sim-night", v + s) for m, n, v in arms for s in (0, 1)],
        columns=["method", "mining_steps", "seed", "split", "miou"],
    )
    for rival, _, level in arms[:-1]:
        found = own(gain_at)(scores, 10, "sim-night", rival)
        assert not pd.isna(found[0]), (
            f"Nothing was paired with '{rival}'. Index both arms by seed, and "
            "note that an arm that does not mine has no step count."
        )
        assert close(found, [47 - level] * 3), (
            f"Return the interval of PODA minus the rival, here '{rival}'."
        )


# %%
# HIDDEN
def only_the_rows_asked_for_count(gain_at):
    import pandas as pd
    from poda_nb.tools.coursework.checks import close, own

    rows = [
        (method, steps, seed, split, 9 * seed + factor * level)
        for method, steps, level, seeds in [
            ("poda", 5, 3, (0, 1, 2)),
            ("poda", 20, 7, (2, 0, 1)),
            ("wrong-prompt", 5, 2, (1, 2, 0)),
            ("wrong-prompt", 20, 4, (0, 2, 1)),
            ("control", None, 1, (1, 0, 2)),
        ]
        for seed in seeds
        for split, factor in (("sim-night", 1), ("day-test", -2))
    ]
    columns = ["method", "mining_steps", "seed", "split", "miou"]
    scores = pd.DataFrame(rows, columns=columns)
    for steps, split, wanted in ((5, "sim-night", 1), (20, "day-test", -6)):
        found = own(gain_at)(scores, steps, split, "wrong-prompt")
        assert close(found, [wanted] * 3), (
            "With two splits and two step counts, the gain over "
            "'wrong-prompt' is wrong. It must be PODA minus the rival, paired "
            "by seed, on one split and at the same step count."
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
# mining steps with which PØDA does best at night, on average over the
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

    best = {"sim-night-tune": (5, 1), "sim-night": (20, 9), "day-test": (1, 5)}
    scores = pd.DataFrame(
        [
            (method, steps, seed, split, 40 + seed + lead * (steps == winner))
            for method, steps in [
                ("control", None),
                *(("poda", steps) for steps in (1, 5, 20)),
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
        ("poda", 3, (45, 46, 44)),
        ("poda", 8, (52, 38, 39)),
        ("wrong-prompt", 3, (30, 31, 32)),
        ("wrong-prompt", 8, (47, 48, 49)),
    ]
    scores = pd.DataFrame(
        [
            (method, steps, seed, split, value)
            for method, steps, values in arms
            for seed, value in enumerate(values)
            for split in ("sim-night-tune", "sim-night", "day-test")
        ],
        columns=["method", "mining_steps", "seed", "split", "miou"],
    )
    assert own(choose_steps)(scores) == 3, (
        "Take the highest of the means over seeds, of PODA's rows alone."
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
# A paper claims that its method gains `published` points, which is above zero.
# You measure that gain yourself, and get an interval from `low` to `high`.
# Write `verdict`, which returns the first of these names that fits.
#
# | Name | The interval |
# |---|---|
# | `"reproduced"` | Lies wholly above zero, on the claimed side |
# | `"reversed"` | Lies wholly below zero |
# | `"absent here"` | Holds zero, and lies wholly below half the published gain |
# | `"open"` | Is too wide for any of these |


# %% [raw]
# # BEGIN SOLUTION


# %%
def verdict(low, high, published):
    # BEGIN SOLUTION
    if low > 0:
        return "reproduced"
    if high < 0:
        return "reversed"
    return "absent here" if high < published / 2 else "open"
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def a_wide_interval_settles_nothing(verdict):
    from poda_nb.tools.coursework.checks import own

    cases = {
        (0.5, 4): ("reproduced", "lies wholly above zero"),
        (-4, -0.5): ("reversed", "lies wholly below zero"),
        (-0.5, 7): ("open", "holds both zero and a large gain"),
        (-0.5, 0.4): ("absent here", "holds zero, and no large gain"),
    }
    for (low, high), (wanted, reason) in cases.items():
        found = own(verdict)(low, high, 6)
        assert found == wanted, (
            f"The interval from {low} to {high} {reason}. With a published "
            f"gain of 6, that is {wanted!r}, not {found!r}."
        )


# %%
# HIDDEN
def half_the_published_gain_is_the_line(verdict):
    from poda_nb.tools.coursework.checks import own

    cases = {
        (-3, 2.9, 6): "absent here",
        (-4, 3.1, 6): "open",
        (-0.7, 0.6, 1): "open",
        (-9, 4, 10): "absent here",
    }
    assert {case: own(verdict)(*case) for case in cases} == cases, (
        "Where an interval holds zero, its high end and half the published "
        "gain decide between 'absent here' and 'open'."
    )
    assert own(verdict)(0.2, 0.6, 6) == own(verdict)(0.2, 9, 6), (
        "An interval above zero is 'reproduced', however small the gain."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## 6. Read the result
#
# Each point is PØDA's gain over one rival, and each bar is its interval.

# %%
rivals = ["source-only", "control", "no-prompt", "wrong-prompt"]
gains = pd.DataFrame(
    [
        (split, steps, rival, *gain_at(scores, steps, split, rival))
        for split in (TUNE, TEST, DAY)
        for steps in strengths
        for rival in rivals
    ],
    columns=["split", "steps", "rival", "gain", "low", "high"],
)
chosen = choose_steps(scores)
of_chosen = gains[gains["steps"] == chosen]

figure, panels = plt.subplots(1, 3, sharex=True, sharey=True, figsize=(9, 2.5))
for axes, (split, part) in zip(panels, of_chosen.groupby("split", sort=False)):
    reach = (part["high"] - part["gain"]).abs()
    axes.errorbar(part["gain"], part["rival"], xerr=reach, fmt="o")
    axes.axvline(0, color="grey", linestyle=":")
    axes.set(title=split, xlabel="PØDA's gain (mIoU points)")
plt.show()

print(f"The tuning split chose {chosen} mining steps, which the plot shows.")
gains.set_index(["split", "steps", "rival"]).round(1)

# %% [markdown]
# Simulated streets can teach, but they give no verdict on a paper. For that we
# need real frames. The book has recorded PØDA and its control on CamVid's dusk
# frames, so nothing is trained or downloaded here. Your functions now judge the
# paper's gain at night, from the first three seeds and then from all of them.

# %%
from poda_nb import report

paper = report.published("table_02").set_index(["condition", "method"])["value"]
published = paper["night", "poda"] - paper["night", "source-only"]
records = report.book_records("main")
adapted, control = (
    report.select(records, method=method, split="dusk-test")
    for method in ("poda", "control")
)

print(f"The published gain is {published:.1f} points.")
for count in (3, len(adapted)):
    gain, low, high = paired_interval(adapted.head(count), control.head(count))
    measured = f"{gain:+.1f}, from {low:+.1f} to {high:+.1f}"
    print(f"{count:2} seeds: {measured}: {verdict(low, high, published)}")

# %% [raw]
# # BEGIN QUESTION
# name: report
# points: 4
# manual: true

# %% [markdown]
# ## 7. Report it
#
# Write your result on the simulated streets as a paper should, in at most 150
# words. Which one number is the headline? What would a reader have concluded
# from the source model alone, and what do the two placebos, `no-prompt` and
# `wrong-prompt`, show? What does adapting cost by day?

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# The headline is the chosen step count's gain over the control on `sim-night`,
# with its interval, the number of seeds, and the fact that `sim-night-tune`
# made the choice. The gain over `source-only` would credit the prompt with
# whatever more training does. The prompt's meaning earns credit only if PØDA
# beats the control and both placebos. If it only matches `no-prompt`, varied
# styles are enough. If it only matches `wrong-prompt`, any sentence will do. If
# it beats a placebo but not the control, that placebo may simply do harm. An
# interval that holds both zero and a large gain does not show that there is no
# effect. The cost is the difference from the control on `day-test`.
#
# **Rubric**, one mark each: the chosen setting's test gain over the control,
# with its interval; why the source model is the wrong baseline; both placebos,
# in wording no stronger than their intervals; the change by day. Mark the
# reading of the student's own numbers, which vary between machines.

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
# What does your verdict on CamVid say about the paper, and what does it not
# say? Name a source of variation that its interval leaves out. Roughly how many
# seeds would halve an interval, and why may you not add seeds one at a time
# until it clears zero? Write at most 150 words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# The verdict speaks of a small model on CamVid's dusk, and never of the
# authors' own numbers. With no placebo beside it, the gain cannot be credited
# to the prompt either. All the seeds are scored on the same frames, so the
# interval leaves out the choice of scenes, city and camera. The width falls as
# $t_{n-1} / \sqrt{n}$, so halving it takes up to four times the seeds, and
# fewer from a small start, because $t_{n-1}$ falls too. Each look at a growing
# sample is another chance for luck to carry the interval past zero. Stopping at
# the first success would therefore find a gain far too often where there is
# none, so the number of seeds must be fixed beforehand.
#
# **Rubric**, one mark each: the verdict is limited to these data and models;
# the shared frames; a count argued from the square root of $n$; repeated looks
# make a false finding more likely.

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
# - An interval that holds zero leaves a claim open, unless it is narrow enough
#   to rule the effect out.
