from dataclasses import replace

import pandas as pd
import pytest
import torch

from poda_nb import Run, score
from poda_nb.config.fields import PROFILES
from poda_nb.config.settings import ScoreSettings
from poda_nb.data.views import Sizing
from poda_nb.engine.resolve import setting_names
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import score_all
from poda_nb.models.published import forget_loaded_weights
from poda_nb.styles import mining

OTHER_VALUES = {
    **{
        "dilate": True,
        "frozen_layers": 1,
        "live": True,
        "precision": "float32",
        "frames": 3,
        "scale": 0.3,
    },
    **{"crop": 96, "copies": 2, "points": 64, "head": "fpn", "optimiser": "sgd", "seed": 1},
    **{"weight_decay": 0, "source_steps": 1, "source_batch": 3},
    **{"source_rate": 1, "jitter": 0, "style_noise_db": 20, "prompt": "fog", "mining_steps": 1},
    **{"mining_rate": 2, "mining_start": "random", "mining_crop": 96, "mining_batch": 1},
    **{
        "pool_first": False,
        "style_per_batch": True,
        "skip_relu": True,
        "warm_up_once": True,
        "clip_norm": 1,
    },
    **{"styles": 1, "style_seed": 1, "redraw_styles": True, "layers": "1+2", "style_mixing": True},
    **{"method": "control", "adapt_steps": 1, "adapt_batch": 3, "adapt_rate": 1, "pretrain": False},
    **{"short_side": 64, "balanced_share": 0.5},
    **{"flips": "both", "rate_decay": "linear", "warmup_steps": 1, "decay_norms": False},
    **{"photo": "target", "more_prompts": "fog", "unstyled": 0.5, "rare_classes": True},
    **{"start_from": "control", "warp": "instance"},
}
# Settings that matter only together with others, and those others.
IN_CONTEXT = [
    ({"copies": None}, {"resolutions": "hrda"}),
    ({"frozen_layers": 1}, {"trunk_rate_factor": 1, "frozen_norms": "all", "head_first": True}),
    (
        {"task": "detect", "night_aug": True},
        {"night_aug_exact": True, "stretch": 2, "least_scale": 0.8},
    ),
    ({"source_batch": 4, "adapt_batch": 4}, {"accumulate": 2}),
    ({"task": "detect"}, {"night_aug": True, "objects": "car", "box_source": "masks"}),
    (
        {"method": "clipstyler"},
        {"styler_networks": 2, "styler_steps": 2, "styler_size": 96, "styler_patches": 2}
        | {"styler_content": "vgg19"},
    ),
    ({"task": "classify", "dataset": "colored-mnist"}, {"class_prompts": "fog"}),
    (
        {"setup": "instance-warp", "warp": "static"},
        {"warp_product": 1, "warp_expansion": None, "warp_amplitude": 2, "warp_stages": "adapt"}
        | {"target_split": "sim-fog-tune", "teacher_rate": 0.5, "feature_distance": 0}
        | {"mic": True, "warp_target": True, "keep_teacher": True, "bonnet": True},
    ),
]


def same_weights(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_every_setting_that_matters_changes_the_key():
    cases = [({}, OTHER_VALUES), *IN_CONTEXT]
    elsewhere = {"backbone", "dataset", "device", "profile", "task", "setup", "source_layers"}
    tried = {name for _, values in cases for name in values}
    assert tried == {*setting_names()} - elsewhere - {*ScoreSettings.names()}
    for context, values in cases:
        run = Run("smoke", **context)
        runs = [run, *(run.but(**{name: value}) for name, value in values.items())]
        assert len({run.model_key.hash for run in runs}) == len(runs)
        assert len({run.declared_key.hash for run in runs}) == len(runs)


def test_prompts_share_the_source_model_and_the_control():
    night, fog = Run("smoke"), Run("smoke", prompt="fog", styles=1)
    for method in ("source-only", "control"):
        alone = Run("smoke", method=method).model_key.hash
        assert {run.but(method=method).model_key.hash for run in (night, fog)} == {alone}
    assert fog.but(method="control").but(method="poda").model_key.hash == fog.model_key.hash


def test_a_seed_gives_the_same_model_from_a_cold_start(tmp_path, monkeypatch):
    warm = Run("smoke", device="cpu").trained().tensors
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path))
    forget_loaded_weights()
    assert same_weights(Run("smoke", device="cpu").trained().tensors, warm)
    assert not same_weights(Run("smoke", device="cpu", seed=1).trained().tensors, warm)


def test_adapting_starts_from_the_source_model():
    source = Run("smoke", method="source-only")
    unmoved = source.but(method="poda", adapt_steps=0)
    assert same_weights(unmoved.model().learned_state(), source.model().learned_state())


def test_only_unfrozen_layers_train(clip):
    trained = Run("smoke", frozen_layers=1).model().learned_state()
    assert not any(name.startswith("trunk.layers.0.") for name in trained)
    original = clip.model.visual.layer2[0].conv1.weight
    assert not torch.equal(trained["trunk.layers.1.0.conv1.weight"], original)


def test_counts_and_steps_reuse_mined_styles(empty_store, monkeypatch):
    mined, real = [], mining._mine_batch

    def counted(clip, images, target, begun, options, label):
        mined.append((len(images), options.steps))
        return real(clip, images, target, begun, options, label)

    monkeypatch.setattr(mining, "_mine_batch", counted)
    run = Run("smoke")
    both = run.styles()
    assert torch.equal(run.but(styles=1, seed=1).styles().mean, both.mean[1:])
    assert run.but(mining_steps=3).styles().loss.shape == (2, 3)
    assert mined == [(2, 2), (2, 1)]


def test_missing_data_is_found_before_any_training(empty_store, tmp_path, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(tmp_path))
    with pytest.raises(InputError, match=r"data_scripts/camvid\.py"):
        score_all([(Run("smoke"), "day-test"), (Run("smoke"), "camvid/day-test")])
    assert not empty_store.exists()


def test_a_diverging_loss_stops_and_stores_no_model():
    run = Run("smoke", method="source-only", optimiser="sgd", source_rate=1e30)
    with pytest.raises(InputError, match="diverged"):
        run.model()
    assert run.store.get(run.model_key) is None


@pytest.mark.parametrize("profile", PROFILES)
def test_every_profile_runs_when_shortened(profile):
    short = {"source_steps": 1, "adapt_steps": 1, "mining_steps": 1, "frames": 2, "test_frames": 1}
    run = Run(profile, crop=64, mining_crop=64, scale=0.25, **short)
    assert score(run, "sim-night").confusion.sum() > 0


def test_the_paper_profile_has_the_papers_hyperparameters():
    paper = Run("paper").settings
    assert (paper.model.head, paper.views.crop) == ("deeplab", 768)
    assert (paper["styles"], paper["mining_steps"]) == (None, 100)
    assert (paper.source.steps, paper.source.batch, paper.source.rate) == (200_000, 2, 0.1)
    assert (paper.adapt.steps, paper.adapt.batch, paper.adapt.rate) == (2_000, 8, 0.01)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"mining_stps": 3}, "Did you mean 'mining_steps'"),
        ({"head": "deplab"}, "Did you mean 'deeplab'"),
        ({"seed": True}, "Expected a number"),
        ({"adapt_rate": float("nan")}, "finite"),
        ({"frozen_layers": 0}, "must stay frozen"),
        ({"head": "fpn", "copies": 2}, "slim head"),
        ({"prompt": "night " * 70}, "too long"),
    ],
)
def test_bad_settings_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        Run("smoke", **changes)


def test_only_clip_can_be_mined():
    with pytest.raises(InputError, match="CLIP's backbones, not 'resnet18'"):
        Run("smoke", setup="instance-warp").styles()


@pytest.mark.parametrize("method", ["source-styles", "target-styles"])
def test_borrowed_styles_are_made_again_for_another_crop(method):
    run = Run("smoke", method=method)
    assert run.but(mining_crop=96).model_key.hash != run.model_key.hash
    assert Run("smoke", mining_steps=7).but(method=method).model_key.hash == run.model_key.hash


@pytest.mark.parametrize("copies", [None, 1], ids=["live", "cached"])
def test_accumulated_gradients_give_the_whole_batchs_step(copies):
    """A linear probe has no batch norm, so the parts of a batch are independent."""
    asked = {"task": "classify", "dataset": "colored-mnist", "method": "source-only"}
    whole = Run(
        "smoke", **asked, source_batch=8, optimiser="sgd", precision="float32", copies=copies
    )
    parts = whole.but(accumulate=4)
    batches = parts.batches(parts.new_network(), parts.plain_training())
    assert [len(batch.views) for batch in batches] == [2] * 4 * 2
    torch.testing.assert_close(parts.trained().tensors, whole.trained().tensors)
    with pytest.raises(InputError, match="cannot share a batch of 8"):
        whole.but(accumulate=3).model()


def test_a_teacher_follows_once_in_a_step_of_several_parts(monkeypatch):
    from poda_nb.methods.self_training import teacher

    rates = []
    monkeypatch.setattr(
        teacher.torch, "_foreach_lerp_", lambda own, theirs, rate: rates.append(rate)
    )
    Run("smoke", setup="instance-warp", source_batch=4, adapt_batch=4, accumulate=2).model()
    assert rates == [1, 0.5]


def test_a_test_scale_changes_the_score_and_not_the_model():
    run = Run("smoke", method="source-only")
    larger = run.but(test_scale=2)
    assert larger.model_key.hash == run.model_key.hash
    usual, enlarged = score(run, "day-test"), score(larger, "day-test")
    assert (usual.scale, enlarged.scale) == (None, 2)
    model, counts = run.model(), torch.zeros_like(usual.confusion)
    model.viewing = replace(model.viewing, sizing=Sizing(0.5))
    for sample in run.test_frames("day-test"):
        counts += model.observe(model.encode(sample.image[None]), sample)
    assert torch.equal(enlarged.confusion, counts)
    assert not torch.equal(usual.confusion, counts)


def test_adapt_writes_its_curves_and_evaluate_names_its_scale(cli, tmp_path):
    model, curves = tmp_path / "m.safetensors", tmp_path / "curves.csv"
    asked = ("--dataset", "streets", "--profile", "smoke", "--method", "control")
    assert cli("adapt", *asked, "--out", model, "--save-curves", curves).code == 0
    run, rows = Run("smoke", method="control"), pd.read_csv(curves)
    assert list(rows["stage"]) == ["source-only"] * 4 + ["control"] * 2
    assert list(rows["loss"]) == pytest.approx(
        [*run.earlier.losses().tolist(), *run.losses().tolist()]
    )
    assert list(rows["rate"][4:]) == pytest.approx([0.002, 0.002 * 0.5**0.9])

    scored = cli("evaluate", model, "--dataset", "streets", "--frames", 2, "--scale", 2)
    assert "at scale 2" in scored.out
    assert f"{score(run.but(test_scale=2), 'day-test').miou:.2f}" in scored.out.splitlines()[-1]
    assert cli("evaluate", model, "--dataset", "streets", "--scale", 0).code == 2
