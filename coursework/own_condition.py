# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Assignment 4: a condition of your own
#
# Your camera is going somewhere that the book never went: under water, into a
# tunnel lit by sodium lamps, behind a dirty windscreen. Would one sentence
# prepare the model for it, and would you trust the evidence enough to ship it?
#
# You will:
#
# - simulate a condition, so that you have labelled frames to test on;
# - score a segmenter from scratch;
# - adapt with your own prompt, beside a control and two placebos, and make a
#   recommendation.
#
# Read the book's chapters `quickstart` and `your_data` first. The marks are for
# a fair test and an honest reading. None depends on a gain.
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
import pandas as pd
import torch
from torch.nn.functional import avg_pool2d

from poda_nb import Run, report

seeds, base = [0], Run(profile, method="poda-plus")
if profile == "laptop":
    seeds = [0, 1, 2, 3]
    base = base.but(frames=64, test_frames=12, styles=4, adapt_steps=80)
    base = base.but(scale=0.5, crop=160, mining_crop=160)

frames, classes = list(base.test_frames("day-test")), base.dataset.classes

# %% [raw]
# # BEGIN QUESTION
# name: condition
# points: 3

# %% [markdown]
# ## 1. Simulate it
#
# Write `my_condition`. It takes a 3×H×W image of floats from 0 to 1, and
# returns a new one of the same kind that is clearly different. Move nothing, so
# that the labels stay true. Draw any random numbers from `generator`, as in
# `torch.rand(3, generator=generator)`, so that every model meets the same
# frames.
#
# One place to start is the model of a hazy medium,
#
# $$
# I'_c = \tau_c I_c + (1 - \tau_c) A_c,
# $$
#
# in which a share $\tau_c$ of colour $c$ gets through, and a veil of colour $A$
# replaces the rest. Blur, noise and gamma curves are others.


# %% [raw]
# # BEGIN SOLUTION


# %%
def my_condition(image, generator):
    # BEGIN SOLUTION
    # Under water: red is absorbed first, and silt blurs what is left.
    murk = 0.8 + 0.4 * torch.rand(1, generator=generator)
    passed = torch.tensor([0.2, 0.55, 0.6]).view(3, 1, 1) ** murk
    veil = torch.tensor([0.0, 0.3, 0.4]).view(3, 1, 1)
    soft = avg_pool2d(image, 3, 1, 1, count_include_pad=False)
    silt = 0.02 * torch.randn(image.shape, generator=generator)
    changed = passed * soft + (1 - passed) * veil + silt
    return changed.clamp(0, 1)
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_result_is_a_different_image(my_condition):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import Run

    image = Run().dataset["day-train"][1].image / 255
    given = image.clone()
    found = own(my_condition)(given, torch.Generator().manual_seed(0))
    assert close(given, image), "Return a new image; leave the given one alone."
    assert found.shape == image.shape, "Keep the shape 3 x H x W."
    assert 0 <= found.min() <= found.max() <= 1, "Clamp the result to 0-1."
    assert (found - image).abs().mean() > 0.03, "The change is too faint."


# %%
def a_seed_gives_one_image(my_condition):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from poda_nb import Run

    image = Run().dataset["day-train"][1].image / 255
    first, second = (
        own(my_condition)(image.clone(), torch.Generator().manual_seed(0))
        for _ in range(2)
    )
    assert not close(first, image), "The image has not changed."
    assert close(first, second), "Draw every random number from `generator`."


# %%
# HIDDEN
def the_labels_stay_true(my_condition):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    from torch.nn.functional import avg_pool2d

    from poda_nb import Run

    def edges(picture):
        slopes = torch.gradient(avg_pool2d(picture, 4), dim=(1, 2))
        return torch.hypot(*slopes).mean(0)

    image = Run().dataset["day-train"][2].image / 255
    found = own(my_condition)(image.clone(), torch.Generator().manual_seed(1))
    assert not close(found, image), "The image has not changed."
    before, after = edges(image), edges(found)
    moved = [before.flip(axes) for axes in ([0], [1], [0, 1])]
    moved += [before.roll(n, axis) for n in (-2, 2) for axis in (0, 1)]
    maps = torch.stack([after, before, *moved]).flatten(1)
    in_place, *elsewhere = maps.corrcoef()[0, 1:]
    assert in_place > max(0.1, *elsewhere), (
        "The scene has moved or vanished, so its labels no longer fit."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: prompt
# points: 1

# %% [markdown]
# ## 2. Describe it
#
# Set `my_prompt` to a short description of your condition, in the pattern of
# "driving at night". It must not be one of the book's: night, snow, rain, fog,
# fire, a sandstorm, a game or an old film. The prompt is all that the method
# will learn about your condition.

# %% [raw]
# # BEGIN SOLUTION

# %%
my_prompt = "driving under water"  # SOLUTION

# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_prompt_is_new(my_prompt):
    from poda_nb.tools.coursework.checks import BOOK_PROMPTS

    assert isinstance(my_prompt, str), "Set my_prompt to some text."
    words = my_prompt.lower().strip(" .").split()
    assert 2 <= len(words) <= 30, "Use from 2 to 30 words."
    assert " ".join(words) not in BOOK_PROMPTS, (
        "That prompt is one of the book's. Describe a condition of your own."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %%
generator = torch.Generator().manual_seed(0)
images = {"day": torch.stack([frame.image / 255 for frame in frames])}
images["target"] = torch.stack(
    [my_condition(image, generator) for image in images["day"]]
)
labels = [frame.label for frame in frames]
report.picture_grid([row[:3] for row in images.values()], [], list(images))

# %% [raw]
# # BEGIN QUESTION
# name: prediction
# points: 4
# manual: true

# %% [markdown]
# ## 3. Predict
#
# Answer before you run anything below, and then leave your condition and prompt
# as they are. Which parts of your condition can one gain and one offset per
# channel imitate, and which not? Predict which classes will suffer, and whether
# your prompt will beat the control. Write at most 150 words.

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# Water dims each colour and adds a veil, equally everywhere. That is a gain and
# an offset on the pixels, so a change of style should imitate it well. Blur
# removes fine edges and silt adds false ones, position by position, which a
# style can only mimic by turning whole channels down or up. I expect poles,
# signs and pedestrians to suffer most, since they are thin. I expect a small
# gain over the control. It may be none, because CLIP's idea of water need not
# match my formula.
#
# **Rubric**, one mark each: a plausible condition, which the prompt describes;
# a part that a style can imitate; a part that it cannot, or an argument that
# there is none; a prediction that could prove wrong, with a reason. A wrong
# prediction loses nothing.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: confusion
# points: 2

# %% [markdown]
# ## 4. Count
#
# Write `count_pixels`. For a predicted and a true H×W map of class indices, it
# returns the `count`×`count` matrix $M$, where $M_{ij}$ is the number of pixels
# of true class $i$ that were predicted as $j$. The label 255 means unlabelled:
# leave those pixels out. Both maps may be `uint8`.


# %% [raw]
# # BEGIN SOLUTION


# %%
def count_pixels(predicted, label, count):
    # BEGIN SOLUTION
    known = label != 255
    pairs = label[known].long() * count + predicted[known].long()
    return pairs.bincount(minlength=count**2).view(count, count)
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def rows_are_the_truth(count_pixels):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    label, predicted = torch.tensor([[[0, 0, 0, 1]], [[0, 1, 1, 1]]])
    found = own(count_pixels)(predicted, label, 2)
    assert not close(found, [[1, 0], [2, 1]]), "Rows are the true classes."
    assert close(found, [[1, 2], [0, 1]]), "Count each (true, predicted) pair."
    label[0, 0] = 255
    try:
        found = own(count_pixels)(predicted, label, 2)
    except (IndexError, RuntimeError):
        found = []
    assert close(found, [[0, 2], [0, 1]]), "Leave out pixels labelled 255."


# %%
# HIDDEN
def bytes_do_not_overflow(count_pixels):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    label = torch.tensor([[18, 18], [3, 3]], dtype=torch.uint8)
    predicted = torch.tensor([[17, 17], [3, 3]], dtype=torch.uint8)
    wanted = torch.zeros(20, 20)
    wanted[18, 17], wanted[3, 3] = 2, 2
    found = own(count_pixels)(predicted, label, 20)
    wide = own(count_pixels)(predicted.long(), label.long(), 20)
    assert close(found, wide), (
        "With 20 classes, uint8 overflows: convert to long first."
    )
    # Which way round the matrix lies is for the check above to say.
    assert close(found, wanted) or close(found, wanted.T), (
        "Return count x count cells, even for classes that do not appear."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: miou
# points: 3

# %% [markdown]
# ## 5. Score
#
# Add up $M$ over *all* the frames, and only then divide:
#
# $$
# \mathrm{IoU}_i = \frac{M_{ii}}{\sum_j M_{ij} + \sum_j M_{ji} - M_{ii}}.
# $$
#
# Write `mean_iou`, for a sequence of predictions and one of labels. Return the
# mean IoU in percent, as a float. Leave out any class that is neither present
# nor predicted.


# %% [raw]
# # BEGIN SOLUTION


# %%
def mean_iou(predictions, labels, count):
    # BEGIN SOLUTION
    matrix = sum(count_pixels(*two, count) for two in zip(predictions, labels))
    shared = matrix.diagonal()
    either = matrix.sum(0) + matrix.sum(1) - shared
    return 100 * float((shared / either).nanmean())
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def the_union_counts_both_errors(mean_iou):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    label, predicted = torch.tensor([[[0, 0, 0, 0, 1]], [[0, 0, 0, 1, 1]]])
    found = own(mean_iou)([predicted], [label], 2)
    assert not close(found, 0.625), "Return a percentage."
    assert close(found, 62.5), "A union holds misses and false alarms, once."


# %%
def frames_are_pooled_before_dividing(mean_iou):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    labels = torch.tensor([[[0, 0, 0, 1]], [[0, 1, 1, 1]]])
    predictions = torch.tensor([[[0, 0, 0, 0]], [[0, 1, 1, 1]]])
    found = own(mean_iou)(predictions, labels, 2)
    assert not close(found, 68.75), (
        "That is the mean of each frame's score. Add up the counts first."
    )
    assert close(found, 77.5), "Use the counts of every frame."


# %%
# HIDDEN
def absent_classes_are_left_out(mean_iou):
    import torch
    from poda_nb.tools.coursework.checks import close, own

    label, predicted = torch.tensor([[[0, 0, 1, 255]], [[0, 2, 1, 3]]])
    assert close(own(mean_iou)([predicted], [label], 5), 50), (
        "Leave out a class only if it is neither present nor predicted."
    )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [raw]
# # BEGIN QUESTION
# name: arms
# points: 3

# %% [markdown]
# ## 6. Compare fairly
#
# `poda_nb.compare` sets a method beside its control and its placebos. Your
# frames are in no data set, so here you build those arms yourself.
#
# `base.but(NAME=VALUE)` is `base` with a setting changed, and
# `base.settings[NAME]` is a setting's value. `but` refuses a setting that the
# run would ignore, such as a prompt for a control.
#
# Write `arms_for`, which returns a dictionary of four runs. Each is built on
# `base`, and has the given seed. The last three keys are also the values of
# their runs' `method` setting.
#
# | Key | Run |
# |---|---|
# | `"adapted"` | The method of `base`, with `prompt` |
# | `"control"` | As much fine-tuning, with no styles |
# | `"no-prompt"` | A placebo with other daytime frames' styles, which are not mined |
# | `"wrong-prompt"` | A placebo that mines an irrelevant prompt, which the seed chooses |
#
# A placebo must follow the recipe of the method that it stands beside. The
# method of `base` is PØDA-plus, which has its own values of `style_mixing`,
# `mining_steps` and `mining_rate`. A run with another method does not inherit
# those values, so give each placebo the ones that it has a use for.


# %% [raw]
# # BEGIN SOLUTION


# %%
def arms_for(base, prompt, seed):
    # BEGIN SOLUTION
    mine = base.but(prompt=prompt, seed=seed)
    mixing = {"style_mixing": mine.settings["style_mixing"]}
    mining = {n: mine.settings[n] for n in ("mining_steps", "mining_rate")}
    return {
        "adapted": mine,
        "control": mine.but(method="control"),
        "no-prompt": mine.but(method="no-prompt", **mixing),
        "wrong-prompt": mine.but(method="wrong-prompt", **mixing, **mining),
    }
    # END SOLUTION


# %% [raw]
# # END SOLUTION

# %% [raw]
# # BEGIN TESTS


# %%
def each_arm_has_its_method(arms_for):
    from poda_nb.tools.coursework.checks import own

    from poda_nb import Run

    base = Run("smoke", method="poda-plus")
    arms = own(arms_for)(base, "driving in smoke", 5)
    wanted = {"adapted": "poda-plus"}
    wanted |= {name: name for name in ("control", "no-prompt", "wrong-prompt")}
    assert set(arms) == set(wanted), "Return the four keys in the table."
    found = {name: run.settings["method"] for name, run in arms.items()}
    assert found["control"] != "source-only", (
        "Source-only skips the fine-tuning, so it is no control for it."
    )
    for name, method in wanted.items():
        assert found[name] == method, f"The arm {name!r} needs {method!r}."
        assert arms[name].settings["seed"] == 5, (
            f"Give the arm {name!r} the same seed as the others, the given one."
        )
    assert arms["adapted"].settings["prompt"] == "driving in smoke", (
        "Give the adapted run the prompt."
    )


# %%
def the_placebos_follow_the_recipe(arms_for):
    from poda_nb.tools.coursework.checks import own

    from poda_nb import Run

    base = Run("smoke", method="poda-plus")
    arms = own(arms_for)(base, "driving in smoke", 5)
    recipe = {
        "no-prompt": ["style_mixing"],
        "wrong-prompt": ["style_mixing", "mining_steps", "mining_rate"],
    }
    for arm, names in recipe.items():
        assert arm in arms, f"The placebo {arm!r} is missing."
        for name in names:
            assert arms[arm].used_settings().get(name) == base.settings[name], (
                f"The placebo {arm!r} needs the `{name}` that `base` has."
            )


# %%
# HIDDEN
def nothing_else_differs(arms_for):
    from poda_nb.tools.coursework.checks import own

    from poda_nb import Run

    base = Run("smoke", method="poda-plus", source_steps=9, adapt_steps=7)
    base = base.but(styles=3, style_mixing=False, mining_rate=2.5)
    wanted = base.used_settings()
    for arm, run in own(arms_for)(base, "driving through a swarm", 2).items():
        for name, value in run.used_settings().items():
            if name in wanted.keys() - {"method", "prompt", "seed"}:
                assert value == wanted[name], (
                    f"With another `base`, the arm {arm!r} does not keep its "
                    f"`{name}`. Build on `base`, and read its settings."
                )


# %% [raw]
# # END TESTS

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## 7. Adapt
#
# The method is PØDA-plus, the book's gentler recipe. It trains on clear frames
# and never sees your simulation. All the seeds use the same frames, but each
# has its own source model and mines its own styles. This takes a few minutes.

# %%
rows, predicted = [], {}
for seed in seeds:
    for arm, run in arms_for(base, my_prompt, seed).items():
        model = run.model()
        for domain, batch in images.items():
            predicted[domain, arm] = model.predict(batch)
            miou = mean_iou(predicted[domain, arm], labels, len(classes))
            rows.append((domain, arm, seed, miou))

scores = pd.DataFrame(rows, columns=["domain", "arm", "seed", "miou"])
scores = scores.pivot(index="seed", columns=["domain", "arm"], values="miou")
scores.sort_index(axis=1).round(1)

# %% [markdown]
# Here is the adapted model's gain over each other arm, with its paired 95%
# interval. The last seed's predictions follow.

# %%
for domain in images:
    for other in ("control", "no-prompt", "wrong-prompt"):
        gain = report.paired(scores[domain, "adapted"], scores[domain, other])
        print(f"{domain:6}  adapted minus {other}: {gain}")

arms, pictures = list(scores["target"]), []
for index, image in enumerate(images["target"][:3]):
    masks = [labels[index], *(predicted["target", arm][index] for arm in arms)]
    pictures.append([image, *(report.colourise(m, classes) for m in masks)])
report.picture_grid(pictures, ["image", "truth", *arms], legend=classes)

# %% [raw]
# # BEGIN QUESTION
# name: recommendation
# points: 4
# manual: true

# %% [markdown]
# ## 8. Recommend
#
# Would you ship the adapted model? In at most 200 words, say how much your
# condition hurts, what your prompt gains and costs, whether its meaning
# mattered, and how your prediction fared. What evidence do you still lack?

# %% [raw]
# # BEGIN SOLUTION

# %% [markdown]
# The harm is the control's day score minus its target score; were that small,
# there would be little to mend. The prompt's worth is "adapted minus control"
# on the target, and its cost is the same difference by day. I would ship only
# if the first interval lay above zero and the second were bearable. Unless the
# adapted model also beats both placebos, any gain may come from varied styles,
# or from mining towards any sentence, and not from my words. Whichever way
# these fall, the frames are my own formula applied to simulated streets, so
# they give no verdict on the method. I would first label some real frames from
# under water. If I tried further prompts, I would choose among them on frames
# that I do not report.
#
# **Rubric**, one mark each: the harm, and the gain over the control with its
# interval, set against the prediction; the cost by day; both placebos, read
# correctly; a recommendation that follows from these and asks for real frames.

# %% [raw]
# # END SOLUTION

# %% [raw]
# # END QUESTION

# %% [markdown]
# ## Summary
#
# - Zero-shot adaptation needs no target frames, but judging it does.
# - Pool the counts over a split before you divide.
# - A control tests the styles, and the placebos test the words.
