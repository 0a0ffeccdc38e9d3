from dataclasses import replace

import pytest
import torch

import poda_nb
from poda_nb import Run
from poda_nb.data.streets import StreetFrame
from poda_nb.engine.loop import rate_at
from poda_nb.errors import InputError
from poda_nb.experiments.scoring import score, score_all
from poda_nb.methods.self_training import daformer
from poda_nb.methods.self_training.teacher import follow, teacher_of
from poda_nb.models.backbones import BACKBONES
from poda_nb.seeding import generator_for
from poda_nb.warp.scale_bias import expansion_factor, size_table

pytestmark = pytest.mark.long


def warped(**changes):
    return Run("smoke", setup="instance-warp", **changes)


def test_pseudo_labels_share_one_weight_and_skip_the_scaled_margins():
    logits = torch.zeros(1, 2, 128, 8)
    logits[:, 1, :, :2], logits[:, 1, :, 2:4] = 3.5, 3.3  # 0.971 and 0.964
    real = torch.ones(1, 128, 8, dtype=torch.bool)
    real[..., 4:] = False
    labels, weights = daformer.pseudo_labels(logits, real, (15 / 512, 120 / 512))
    assert labels[..., :4].all()
    assert weights[0, :, 0].tolist() == [0] * 4 + [0.5] * 94 + [0] * 30
    assert not weights[..., 4:].any()
    assert (daformer.pseudo_labels(logits, real)[1][..., :4] == 0.5).all()


def test_class_mix_takes_half_of_the_batchs_labels():
    labels = torch.tensor([0, 1, 2, 7, 255], dtype=torch.uint8).repeat(6, 3, 1)
    mask = daformer.class_mix_mask(labels, generator_for(0))
    assert (mask.sum(2) == 3).all()
    assert (mask == mask[:, :1]).all()
    assert len(mask.unique(dim=0)) > 1


def test_mic_hides_most_blocks():
    hidden = daformer.mask_blocks(torch.ones(4, 3, 512, 1024), (0, 0, 0), generator_for(0))
    assert float(1 - hidden.mean()) == pytest.approx(0.7, abs=0.03)
    assert torch.equal(hidden[..., ::32, ::32], hidden[..., 31::32, 31::32])


def test_the_feature_distance_counts_cells_of_one_object_class():
    labels = torch.tensor([[[8, 8, 8, 8, 3, 3], [8, 3, 9, 9, 3, 3]]], dtype=torch.uint8)
    assert daformer.object_cells(labels, (8, 9), (1, 3)).tolist() == [[[True, False, False]]]


def test_the_teacher_trails_the_model_and_takes_no_gradient():
    model = warped().new_network()
    teacher, before = teacher_of(model), model.head.classifier[-1].bias.detach().clone()
    model.head.classifier[-1].bias.data += 1
    follow(teacher, model, 0.9)
    torch.testing.assert_close(teacher.head.classifier[-1].bias, before + 0.1)
    assert not any(weight.requires_grad for weight in teacher.parameters())


def test_target_labels_cannot_reach_the_model(empty_store, monkeypatch, tmp_path):
    honest, load = warped().trained().tensors, StreetFrame.load

    def with_wrong_labels(frame):
        sample = load(frame)
        spoilt = replace(sample, label=sample.label.flip(0), boxes=sample.boxes / 2)
        return sample if frame.condition == "day" else spoilt

    monkeypatch.setattr(StreetFrame, "load", with_wrong_labels)
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path))
    again = warped().trained().tensors
    assert all(torch.equal(honest[name], again[name]) for name in honest)


@pytest.mark.parametrize(
    "changes",
    [
        {"warp": "static"},
        {"warp": "geometric", "warp_target": True},
        {"warp_product": 128},
        {"warp_amplitude": 0.5},
        {"box_source": "masks"},
        {"balanced_share": 0.5},
        {"rare_classes": False},
        {"mic": True},
        {"resolutions": "hrda"},
        {"resolutions": "hrda-whole", "mic": True},
        {"head": "daformer"},
        {"target_split": "sim-fog-tune"},
    ],
    ids=str,
)
def test_each_option_trains_and_changes_the_loss(changes):
    run = warped(**changes)
    assert run.losses().isfinite().all()
    assert not torch.equal(run.losses(), warped().losses())
    assert score(run, "sim-night").confusion.sum() > 0


def test_stages_are_shared_where_they_can_be():
    plain = warped(warp="none", method="source-only").model_key.hash
    assert warped(warp_stages="adapt", warp_product=1).earlier.model_key.hash == plain
    tested = warped(warp="static", warp_test=True)
    assert tested.model_key.hash == warped(warp="static").model_key.hash
    assert not torch.equal(
        *(score(r, "day-test").confusion for r in (tested, warped(warp="static")))
    )


def test_one_model_scored_under_two_warps_is_warped_by_each(empty_store):
    static = warped(method="source-only", warp="static", warp_stages="adapt", warp_test=True)
    geometric = static.but(warp="geometric")
    assert static.model_key.hash == geometric.model_key.hash
    first, second = score_all([(static, "day-test"), (geometric, "day-test")])
    assert not torch.equal(first.confusion, second.confusion)


def test_the_expansion_factor_can_come_from_the_data():
    run = warped(warp_expansion=None)
    sizes = size_table((s.boxes, s.image.shape[1:]) for s in run.boxed(run.source_frames))
    assert run.guide.scale == 256 / expansion_factor(sizes.sum(0).tolist())


def test_hrdas_detail_crop_is_warped_by_its_own_boxes():
    run, seen = warped(resolutions="hrda", short_side=128), []
    watched = replace(run.plain_training(), guide=lambda v: seen.append(v) or run.guide(v))
    batch = next(run.batches(run.new_network(), watched))
    top, left = (round(s * n) for s, n in zip(batch.features.details[0][0], batch.views.size))
    assert torch.equal(seen[0].boxes[0], batch.views.cropped(top, left, seen[0].size).boxes[0])


def test_a_saved_model_has_no_trace_of_the_warp(tmp_path):
    run, image = warped(), torch.rand(1, 3, 90, 131)
    poda_nb.save_model(run, tmp_path / "m")
    loaded = poda_nb.load_model(tmp_path / "m")
    assert loaded.state_dict().keys() == warped(warp="none").new_network().state_dict().keys()
    assert torch.equal(loaded(image), run.model()(image))
    assert poda_nb.export_onnx(tmp_path / "m", tmp_path / "m.onnx") < 1e-3


def test_the_resnet_is_timms():
    import timm

    image = torch.rand(1, 3, 64, 96)
    theirs = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, std = (torch.tensor(theirs.pretrained_cfg[n])[:, None, None] for n in ("mean", "std"))
    ours = warped(precision="float32").new_network().train().trunk(image)[4].cpu()
    torch.testing.assert_close(
        ours, theirs.forward_features((image - mean) / std), atol=1e-3, rtol=0
    )


def test_mit_b5_loads_from_a_folder_and_takes_a_step(tmp_path, monkeypatch):
    network = BACKBONES["mit-b5"].build()
    assert sum(weight.numel() for weight in network.parameters()) == pytest.approx(81.4e6, rel=0.01)
    network.save_pretrained(tmp_path / "mit-b5")
    monkeypatch.setenv("PODA_NB_WEIGHTS", str(tmp_path))
    monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / "store"))
    run = Run("paper", setup="instance-warp", frames=2, short_side=64, source_steps=1)
    expected = network.stages[0].layer_norm.weight
    torch.testing.assert_close(run.model().trunk.layers[0].layer_norm.weight.cpu(), expected)
    assert run.losses().isfinite().all()


def test_the_paper_profile_has_daformers_schedule():
    s = Run("paper", setup="instance-warp").settings
    assert (s.model.backbone, s.model.head) == ("mit-b5", "daformer")
    assert (s.source.steps, s.run.pretrain) == (40_000, False)
    assert s.source.rate * s.optimiser.trunk_rate_factor == pytest.approx(6e-5)
    rates = [rate_at(s, step) / s.source.rate for step in (0, 750, 20_000)]
    assert rates == pytest.approx([1e-6, 0.5 * (1 - 750 / 40_000), 0.5], rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"warp_target": True}, "no boxes"),
        ({"method": "poda"}, "CLIP's backbones"),
        ({"warp": "instanse"}, "Did you mean 'instance'"),
        ({"task": "detect", "mic": True}, "ignore 'mic': only a segmenter"),
        ({"task": "detect", "head": "one-stage"}, "Faster R-CNN"),
        ({"task": "detect", "head": "slim"}, "does not detect"),
    ],
)
def test_bad_combinations_are_refused(changes, cause):
    with pytest.raises(InputError, match=cause):
        warped(**changes)
