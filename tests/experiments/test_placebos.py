"""The two placebos, and the experiment that sets them beside PØDA on every real shift."""

import re
from collections import Counter

import pytest
import torch

from poda_nb import Run, compare
from poda_nb.data.catalogue import find_split, open_dataset, owner_of
from poda_nb.errors import InputError
from poda_nb.experiments.catalogue import plan
from poda_nb.experiments.compare import compared_trials
from poda_nb.experiments.shifts import SHIFTS, find_shift
from poda_nb.inference.saving import save_styles_of
from poda_nb.methods.placebos import WRONG_PROMPTS
from poda_nb.tasks import TASKS

PLACEBOS = ["no-prompt", "wrong-prompt"]


def runs_of(method, beside, **settings):
    trials = compared_trials([*beside, *PLACEBOS], None, 1, {"profile": "laptop"} | settings)
    return [trial.run for trial in trials if trial.run.method.name == method]


@pytest.mark.parametrize(
    ("task", "dataset"),
    [("segment", "streets"), ("detect", "streets"), ("classify", "colored-mnist")],
)
def test_both_stand_beside_poda_in_every_task(task, dataset):
    asked = {"task": task, "dataset": dataset, "profile": "smoke"}
    found = compare(["poda", *PLACEBOS], seeds=1, **asked)
    gains = found.gains()["mean"].dropna()
    assert {label for _, label in gains.index} == {"PØDA", "no prompt", "wrong prompt"}
    losses = {
        tuple(Run(method=m, **asked).losses().tolist()) for m in ("control", "poda", *PLACEBOS)
    }
    assert len(losses) == 4


def test_the_seed_chooses_the_wrong_prompt():
    runs = [Run("smoke", method="wrong-prompt", seed=seed) for seed in range(20)]
    assert len({run.settings["prompt"] for run in runs}) == 20
    same = Run("smoke", seed=1, prompt=WRONG_PROMPTS[1])
    assert torch.equal(runs[1].styles().mean, same.styles().mean)
    with pytest.raises(InputError, match="ignore 'prompt': the seed chooses"):
        Run("smoke", method="wrong-prompt", prompt="driving in snow")


@pytest.mark.parametrize(
    "aim",
    [
        {"prompt": "driving in snow"},
        {"prompt": ["driving in snow", "driving in fog"]},
        {"more_prompts": ["driving in snow"]},
        {"photo": "target"},
        {"class_prompts": ["Blue digit", "Red digit"]},
    ],
)
def test_no_aim_of_the_users_reaches_the_wrong_prompt(aim):
    asked = {"task": "classify", "dataset": "colored-mnist"} if "class_prompts" in aim else {}
    (plain,), (run,) = (runs_of("wrong-prompt", ["poda"], **asked, **own) for own in ({}, aim))
    assert run.settings == plain.settings
    assert run.settings["prompt"] == WRONG_PROMPTS[0]


def test_saved_styles_do_not_reach_the_wrong_prompt(tmp_path):
    save_styles_of(Run("smoke"), file := tmp_path / "night.safetensors")
    with pytest.raises(InputError, match="takes no saved styles"):
        runs_of("wrong-prompt", ["poda"], saved_styles=file)


def test_they_follow_the_recipe_of_each_method_beside_them():
    def recipes(beside, **settings):
        runs = runs_of("wrong-prompt", beside, **settings)
        return [(r.settings["mining_steps"], r.settings["style_mixing"]) for r in runs]

    assert recipes(["poda"]) == recipes([]) == [(100, False)]
    assert recipes(["poda", "poda-plus"]) == [(100, False), (25, True)]
    assert recipes(["poda-plus"], mining_steps=[5, 9]) == [(5, True), (9, True)]
    assert recipes(["poda-plus"], style_mixing=False) == [(25, False)]
    (run,) = runs_of("no-prompt", ["poda-plus"], layers="1+3")
    assert (run.settings["style_mixing"], run.settings["layers"]) == (True, (1, 3))


def test_seeds_share_no_styles_when_they_are_redrawn():
    # Two seeds use up the four frames, so the third starts on them again.
    def styles(seed, **settings):
        return Run("smoke", seed=seed, **settings).styles().mean

    assert torch.equal(styles(0), styles(2))
    redrawn = torch.cat([styles(seed, redraw_styles=True) for seed in (0, 2)])
    assert len(redrawn.unique(dim=0)) == 4


def test_every_shift_is_a_real_split_that_nothing_is_tuned_or_trained_on():
    assert Counter(shift.task for shift in SHIFTS) == {"segment": 2, "detect": 5, "classify": 2}
    for shift in SHIFTS:
        data = open_dataset(shift.dataset)
        split = find_split(data, shift.split, TASKS[shift.task].labels)
        owner = owner_of(data, shift.split)
        assert not split.simulated and split.name not in (owner.target_tune, owner.source_train)
        assert shift.source_split == data.source_test
        assert find_shift(shift.task, shift.dataset, shift.split) is shift
    assert find_shift("segment", "camvid", "dusk-tune") is None


def test_each_shift_has_every_arm_for_every_seed():
    seeds = {}
    for trial in plan("shifts"):
        run = trial.run
        for split in trial.splits:
            cell = (run.task.name, run.dataset.name, split, run.method.name)
            seeds.setdefault((*cell, trial.changes.get("prompt")), []).append(run.settings["seed"])
        assert run.settings.flat().get("redraw_styles", True)
    for shift in SHIFTS:
        wanted = list(range(20 if shift.task == "segment" else 10))
        arms = dict.fromkeys(("source-only", "control", *PLACEBOS)) | {"poda": shift.prompt}
        for split in (shift.split, shift.source_split):
            for arm in arms.items():
                assert seeds[shift.task, shift.dataset, split, *arm] == wanted


def test_shifts_and_seeds_can_be_chosen():
    trials = plan("shifts", seeds=[12], conditions=["PACS sketch"])
    assert [trial.splits for trial in trials] == [("sketch", "photo-test")] * 5
    with pytest.raises(InputError, match=re.escape("Did you mean 'MFNet night'?")):
        plan("shifts", conditions=["mfnet"])
    with pytest.raises(InputError, match="own source"):
        plan("shifts", "streets")
