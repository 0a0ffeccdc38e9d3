"""The `paper` profile against figures from the authors' configs, and the settings that it needs."""

import json
from pathlib import Path

import pytest
import torch
from torch import nn

import poda_nb
from poda_nb import Run
from poda_nb.data.catalogue import owner_of
from poda_nb.data.sample import Sample
from poda_nb.data.views import Views
from poda_nb.engine.loop import rate_at
from poda_nb.engine.saved_model import SavedModel, read_model
from poda_nb.experiments.catalogue import plan
from poda_nb.methods import night_aug, style_bank
from poda_nb.methods.self_training import daformer
from poda_nb.models.detection_heads import faster_rcnn_c5
from poda_nb.styles.mining import Styles
from poda_nb.styles.pin import channel_statistics
from poda_nb.tasks import segment

REFERENCE = Path(__file__).parents[1] / "reference" / "recipes.json"
RECIPES = json.loads(REFERENCE.read_text("utf-8"))["recipes"]
EXPERIMENTS = {
    "poda-segment": "main_results",
    "poda-detect-cityscapes": "detection",
    "poda-detect-diverse-weather": "detection",
    **dict.fromkeys(("daformer", "daformer-gta5", "daformer-synthia"), "warp_results"),
    **dict.fromkeys(("daformer-quarter", "daformer-half"), "ablation_warp_pu"),
    "mic-hrda": "warp_strategies",
    **{f"2pcnet-{name}": "warp_detection" for name in ("night", "rain", "fog", "acdc")},
}
# No released config is source-only, so Table 7b's runs follow the paper's text in these.
SELF_TRAINING_ONLY = {"method", "teacher_rate", "feature_distance", "warp_target"}
SELF_TRAINING_ONLY |= {"pretrain", "rare_classes"}
WARP_DETECTOR = {"setup": "instance-warp", "task": "detect"}


def figures(name, kind):
    recipe = RECIPES[name]
    found = figures(recipe["like"], kind) if "like" in recipe else {}
    for part in [recipe, *recipe["figures"]]:
        found |= part.get(kind, {})
    return found


def runs_of(name):
    """The runs of the recipe's table that it describes."""
    asked = {"method": "poda"} | figures(name, "run")
    if "balanced_share" in asked:
        asked["method"] = "source-only"
    grid = {key: RECIPES[name][key] for key in RECIPES[name].keys() & {"condition"}}
    if EXPERIMENTS[name] == "detection":
        grid["detectors"] = ["faster-rcnn"]
    trials = plan(EXPERIMENTS[name], asked["dataset"], "paper", 1, "cpu", **grid)
    runs = [t.run for t in trials if asked.items() <= t.run.settings.flat().items()]
    assert runs
    return runs


@pytest.mark.parametrize("name", RECIPES)
def test_the_trials_have_the_authors_settings(name):
    for run in runs_of(name):
        wanted, used = figures(name, "settings"), run.settings.flat() | run.used_settings()
        if run.method.name == "source-only":
            wanted = {key: wanted[key] for key in wanted.keys() - SELF_TRAINING_ONLY}
        if "target_split" in used:
            used["target_split"] = used["target_split"] or run.dataset.target_tune
        assert {key: used[key] for key in wanted} == wanted


@pytest.mark.parametrize("name", ["poda-detect-cityscapes", "poda-detect-diverse-weather"])
def test_podas_detector_has_the_authors_other_figures(name):
    other = figures(name, "other")
    for run in runs_of(name):
        used = run.used_settings()
        sides = [used["least_scale"] * used["short_side"], used["short_side"]]
        assert sides == other["training_short_sides"]
        assert used["clip_norm"] == other.get("clip_gradient_norm")
        assert used["skip_relu"]
        # On Cityscapes their batch is one image.
        assert used["style_per_batch"] == ("one_style_per_batch" not in other)
        for stage in run.stages:
            steps, rate = stage.settings.schedule.steps, stage.settings.schedule.rate
            drop = round(other["drop_at"] * steps)
            rates = [rate_at(stage.settings, step) for step in (drop - 1, drop)]
            assert rates == pytest.approx([rate, rate / 10])


def test_diverse_weather_has_three_stages():
    other = figures("poda-detect-diverse-weather", "other")
    head, tuned, adapted = runs_of("poda-detect-diverse-weather")[0].stages
    assert head.in_effect["head_first"] and "head_first" not in tuned.in_effect
    assert (tuned.method.name, adapted.method.name) == ("control", "poda")
    assert tuned.settings.schedule.steps == other["second_source_phase_steps"]
    assert tuned.settings.schedule.rate == other["second_source_phase_rate"]
    assert tuned.in_effect["frozen_norms"] == "statistics"


@pytest.mark.parametrize("name", ["daformer", "daformer-gta5", "daformer-synthia"])
def test_daformer_stretches_its_frames_and_drops_the_bonnet(name, miniatures, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(miniatures))
    other = figures(name, "other")
    for run in runs_of(name):
        rows = owner_of(run.dataset, run.settings["target_split"]).unreliable_rows
        assert [share * 512 for share in rows] == other["unreliable_rows"]
    for frames in (run.source_frames, run.method.targets(run)):
        view = run.but(rare_classes=False).crops(frames)[0]
        assert list(view.size) == other["training_frames_stretched_to"]
        assert (view.images[..., -1] != 116).any()  # not padding


def test_mic_and_hrda_have_the_authors_figures():
    other = figures("mic-hrda", "other")
    assert (other["mask_ratio"], other["mask_block"]) == (
        daformer.MASKED_SHARE,
        daformer.MASK_BLOCK,
    )
    assert other["detail_loss_weight"] == segment.DETAIL_WEIGHT
    view = Views.of(Sample("", torch.zeros(3, 512, 1024), torch.zeros(512, 1024).byte()))
    for generator, crops in ((torch.Generator(), 1), (None, 3)):
        seen = segment.at_two_resolutions(view, lambda part: part.size, "hrda", generator)
        assert [list(size) for _, size in seen.details] == [other["detail_crop"]] * crops
        assert seen.levels == (512 * other["context_scale"], 1024 * other["context_scale"])


def test_2pcnet_has_the_authors_other_figures():
    other = figures("2pcnet-night", "other")
    for run in runs_of("2pcnet-night"):
        used = run.used_settings()
        assert used["keep_teacher"] and used["night_aug_exact"] and used["frozen_norms"] == "all"
        assert rate_at(run.earlier.settings, 0) < rate_at(run.settings, 0) == used["adapt_rate"]
        tested = run.sizing.enlarged(used["test_scale"]).of((720, 1280))
        assert abs(tested[1] - other["longest_side"]) <= 16  # the nearest multiple of 32
    rpn = faster_rcnn_c5(1, {4: 8}).rpn
    for is_training, name in ((True, "training"), (False, "test")):
        counts = [rpn.train(is_training).pre_nms_top_n(), rpn.post_nms_top_n()]
        assert counts == other[f"{name}_proposals_before_and_after_nms"]


def test_a_control_is_as_short_as_its_self_training():
    trials = plan("warp_detection", "bdd100k-clear", "paper", 1, condition="fog")
    assert {t.run.settings.adapt.steps for t in trials if t.method != "source-only"} == {5_000}


def test_the_kept_teacher_is_the_model():
    run = Run("smoke", **WARP_DETECTOR, teacher_rate=1.0, keep_teacher=True)
    source = run.earlier.model().learned_state()
    for kept, has_moved in ((run, False), (run.but(keep_teacher=False), True)):
        state = kept.model().learned_state()
        assert any(not torch.equal(state[name], source[name]) for name in source) == has_moved


@pytest.mark.parametrize(
    ("changes", "moved"),
    [
        ({}, {"convolutions", "scales", "statistics"}),
        ({"frozen_norms": "statistics"}, {"convolutions", "scales"}),
        ({"frozen_norms": "all"}, {"convolutions"}),
        ({"head_first": True}, set()),
    ],
)
def test_what_the_trunk_learns(changes, moved):
    run = Run("smoke", method="source-only", frozen_layers=3, trunk_rate_factor=1, **changes)
    before, after = (model.trunk.layers[3][0] for model in (run.new_network(), run.model()))
    pairs = {
        "convolutions": (before.conv1.weight, after.conv1.weight),
        "scales": (before.bn1.weight, after.bn1.weight),
        "statistics": (before.bn1.running_mean, after.bn1.running_mean),
    }
    assert {name for name, pair in pairs.items() if not torch.equal(*pair)} == moved


def test_a_clipped_step_is_no_longer_than_the_limit():
    one_step = {"optimiser": "sgd", "weight_decay": 0, "adapt_steps": 1, "adapt_rate": 1}
    run = Run("smoke", method="control", clip_norm=0.01, **one_step)
    before, after = (
        nn.utils.parameters_to_vector(
            r.model().head.cpu().to(memory_format=torch.contiguous_format).parameters()
        )
        for r in run.stages
    )
    assert (after - before).norm().item() == pytest.approx(0.01, rel=0.01)


def test_batches_are_drawn_at_several_sizes():
    sized = {"short_side": 128, "least_scale": 0.5, "copies": None, "source_steps": 8}
    run = Run("smoke", task="detect", method="source-only", **sized)
    with torch.no_grad():
        batches = list(run.batches(run.new_network(), run.plain_training()))
    heights = {batch.views.size[0] for batch in batches}
    assert len(heights) > 1 and heights <= {64, 96, 128}


def test_a_batch_can_take_one_style_with_no_relu():
    run, generator = Run("smoke", style_per_batch=True, skip_relu=True), torch.Generator()
    styles = Styles.unmined(-torch.arange(1.0, 41).view(20, 2), torch.ones(20, 2))
    styled = style_bank.drawn_from(run, lambda layer: styles)(1, torch.rand(8, 2, 4, 4), generator)
    means, _ = channel_statistics(styled)
    assert (means < 0).all() and torch.allclose(means, means[:1], atol=1e-4)


def test_the_authors_night_aug_restores_a_quarter_as_much(monkeypatch):
    monkeypatch.setattr(night_aug, "_RESTORE_CHANCE", 0.2)  # so that few rectangles overlap
    dark, light, dice = torch.zeros(1, 16, 16), torch.ones(1, 16, 16), night_aug.Random(0)
    ours, theirs = (
        sum(night_aug._restore_patches(dark, light, dice, exact).sum() for _ in range(8_000))
        for exact in (False, True)
    )
    assert 3 < ours / theirs < 5


@pytest.mark.parametrize("name", ["hrda", "hrda-whole"])
def test_an_hrda_model_of_an_earlier_version_predicts_as_it_did(name, tmp_path):
    run = Run("smoke", setup="instance-warp", method="source-only", resolutions=f"early-{name}")
    poda_nb.save_model(run, tmp_path / "new.safetensors")
    saved = read_model(tmp_path / "new.safetensors")
    built = saved.card.architecture.model_copy(update={"resolutions": name})
    card = saved.card.model_copy(update={"architecture": built})
    SavedModel(card, saved.weights).save(tmp_path / "old.safetensors")
    images, model = torch.rand(1, 3, 64, 128), poda_nb.load_model(tmp_path / "old.safetensors")
    assert len(model.encode(images).details) == (9 if name == "hrda" else 1)
    assert torch.equal(model(images), saved.model()(images))
