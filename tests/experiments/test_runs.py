import pytest
import torch

from poda_nb import Run
from poda_nb.errors import InputError
from poda_nb.experiments import style_bank, workbench
from poda_nb.experiments.scoring import score, score_all
from poda_nb.settings.profiles import PROFILES, make_settings
from poda_nb.settings.recipe import ScoreSettings, Settings, StylerSettings

OTHER_VALUES = {
    **{"dilate": True, "frozen_layers": 1, "precision": "float32", "frames": 3, "scale": 0.3},
    **{"crop": 96, "copies": 2, "points": 64, "head": "fpn", "optimiser": "sgd", "seed": 1},
    **{"weight_decay": 0, "trunk_rate_factor": 1, "source_steps": 1, "source_batch": 3},
    **{"source_rate": 1, "jitter": 0, "style_noise_db": 20, "prompt": "fog", "mining_steps": 1},
    **{"mining_rate": 2, "mining_start": "random", "mining_crop": 96, "mining_batch": 1},
    **{"pool_first": False, "styles": 1, "style_seed": 1, "layers": "1+2", "style_mixing": True},
    **{"method": "control", "adapt_steps": 1, "adapt_batch": 3, "adapt_rate": 1, "pretrain": False},
    **{"short_side": 64, "objects": "car", "box_source": "masks", "balanced_share": 0.5},
    **{"flips": "both", "rate_decay": "linear", "warmup_steps": 1, "decay_norms": False},
    **{"photo": "target", "more_prompts": "fog", "unstyled": 0.5, "rare_classes": True},
    **{"start_from": "control", "warp": "instance"},
}
# Settings that matter only together with others, and those others.
IN_CONTEXT = [
    ({"copies": None}, {"resolutions": "hrda"}),
    ({"task": "detect"}, {"night_aug": True}),
    ({"task": "classify", "dataset": "colored-mnist"}, {"class_prompts": "fog"}),
    (
        {"setup": "instance-warp", "warp": "static"},
        {"warp_product": 1, "warp_expansion": None, "warp_amplitude": 2, "warp_stages": "adapt"}
        | {"target_split": "sim-fog-tune", "teacher_rate": 0.5, "feature_distance": 0}
        | {"mic": True, "warp_target": True},
    ),
]


def same_weights(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


def test_every_setting_that_matters_changes_the_key():
    cases = [({}, OTHER_VALUES), *IN_CONTEXT]
    elsewhere = {"backbone", "dataset", "device", "profile", "task", "setup"}
    elsewhere |= {*StylerSettings.model_fields, *ScoreSettings.model_fields}
    assert {name for _, values in cases for name in values} == set(
        Settings.model_fields
    ) - elsewhere
    for context, values in cases:
        run = Run("smoke", **context)
        hashes = {run.but(**{name: value}).model_key.hash for name, value in values.items()}
        assert len(hashes | {run.model_key.hash}) == len(values) + 1


def test_prompts_share_the_source_model_and_the_control():
    for method in ("source-only", "control"):
        run = Run("smoke", method=method)
        assert run.model_key.hash == run.but(prompt="fog", styles=1).model_key.hash


def test_a_seed_gives_the_same_model_from_a_cold_start(tmp_path, monkeypatch):
    warm = Run("smoke", device="cpu").trained().tensors
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path))
    workbench._shared_clip.cache_clear()
    assert same_weights(Run("smoke", device="cpu").trained().tensors, warm)
    assert not same_weights(Run("smoke", device="cpu", seed=1).trained().tensors, warm)


def test_adapting_starts_from_the_source_model():
    source = Run("smoke", method="source-only")
    unmoved = source.but(method="poda", adapt_steps=0)
    assert same_weights(unmoved.model().learned_state(), source.model().learned_state())


def test_only_unfrozen_layers_train(clip):
    trained = Run("smoke", frozen_layers=1, device="cpu").model().learned_state()
    assert not any(name.startswith("trunk.layers.0.") for name in trained)
    original = clip.model.visual.layer2[0].conv1.weight
    assert not torch.equal(trained["trunk.layers.1.0.conv1.weight"], original)


def test_counts_and_steps_reuse_mined_styles(empty_store, monkeypatch):
    mined, real = [], style_bank.mine_styles

    def counted(clip, images, prompt, steps, **options):
        mined.append((len(images), steps))
        return real(clip, images, prompt, steps, **options)

    monkeypatch.setattr(style_bank, "mine_styles", counted)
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
    paper = make_settings("paper")
    assert (paper.head, paper.crop, paper.styles, paper.mining_steps) == ("deeplab", 768, None, 100)
    assert (paper.source_steps, paper.source_batch, paper.source_rate) == (200_000, 2, 0.1)
    assert (paper.adapt_steps, paper.adapt_batch, paper.adapt_rate) == (2_000, 8, 0.01)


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
    assert run.but(mining_steps=7).model_key.hash == run.model_key.hash
