"""CLIP ViT-B/16 and DINOv2, against open_clip's and timm's own forward passes."""

import pytest
import torch
from torch.nn.functional import interpolate, normalize

import poda_nb
from poda_nb import Run
from poda_nb.errors import InputError
from poda_nb.models.trunk import normalise_for

VIT = {"backbone": "ViT-B-16", "precision": "float32", "device": "cpu"}


def frame(side):
    return interpolate(Run().source_frames[0].image[None] / 255, (side, side), mode="area")


def test_clips_embedding_is_open_clips_from_any_layer(device):
    clip, image = Run("smoke", **VIT | {"device": "auto"}).clip, frame(224).to(device)
    expected = normalize(clip.model.encode_image(normalise_for(clip.backbone, image)))
    torch.testing.assert_close(clip.embed_images(image), expected, atol=1e-5, rtol=0)
    features, token = clip.features_and_class_token(image, 3)
    assert features.shape == (1, 768, 14, 14)
    torch.testing.assert_close(clip.embed_features(features, 3, token), expected, atol=1e-5, rtol=0)
    with pytest.raises(InputError, match="class_token"):
        clip.embed_features(features, 3)


def test_mining_moves_the_tokens_towards_the_prompt_with_no_relu(device):
    clip, image = Run("smoke", **VIT | {"device": "auto"}).clip, frame(224).to(device)
    styles = poda_nb.mine_styles(clip, image, "driving at night", steps=3)
    target = clip.embed_prompt("driving at night")
    assert styles.loss[0, 0] == pytest.approx(
        1 - float(clip.embed_images(image) @ target), abs=1e-4
    )
    assert (styles.loss.diff() < 0).all()

    features, token = clip.features_and_class_token(image)
    restyled = poda_nb.pin(features, styles.mean.to(device), styles.std.to(device), relu=False)
    assert 1 - clip.embed_features(restyled, 1, token) @ target < styles.loss[0, -1]


def test_dinov2s_tokens_are_timms():
    import timm

    run, image = (
        Run("smoke", backbone="dinov2-small", method="control", precision="float32"),
        frame(160),
    )
    theirs = timm.create_model(
        "vit_small_patch14_dinov2.lvd142m", pretrained=True, dynamic_img_size=True
    ).eval()
    seen = interpolate(normalise_for(run.backbone, image), 140, mode="bilinear")
    tokens = theirs.forward_features(seen).detach()
    levels = run.frozen_trunk()(image.to(run.device), last=5)
    torch.testing.assert_close(levels[4].flatten(2).mT.cpu(), tokens[:, 1:], atol=1e-3, rtol=0)
    torch.testing.assert_close(levels[5].cpu(), normalize(tokens[:, 0]), atol=1e-4, rtol=0)


DINO = {"backbone": "dinov2-small", "method": "source-styles"}


@pytest.mark.parametrize(
    "changes",
    [
        VIT,
        DINO | {"frozen_layers": 3, "warp": "instance"},
        DINO | {"task": "detect"},
        DINO | {"head": "embedding", "dataset": "colored-mnist"},
    ],
    ids=["PØDA", "a block trains, warped", "detector", "classifier"],
)
def test_a_transformer_adapts_and_its_file_predicts_the_same(changes, tmp_path):
    run, image = Run("smoke", **changes), frame(100)
    assert not torch.equal(run.losses(), run.but(method="control").losses())
    poda_nb.save_model(run, tmp_path / "m.safetensors")
    loaded = poda_nb.load_model(tmp_path / "m.safetensors", precision=run.settings.model.precision)
    with torch.no_grad():
        torch.testing.assert_close(loaded(image), run.model()(image))


def test_a_transformers_styles_are_saved_and_suit_no_other_backbone(tmp_path):
    run, file = Run("smoke", **VIT), tmp_path / "styles.safetensors"
    poda_nb.save_styles(run.styles(), file)
    assert torch.equal(Run("smoke", **VIT, saved_styles=file).losses(), run.losses())
    with pytest.raises(InputError, match="not mined for RN50"):
        Run("smoke", saved_styles=file)


def test_what_a_transformer_cannot_do_is_refused():
    with pytest.raises(InputError, match="CLIP's backbones, not 'dinov2-small'"):
        Run(backbone="dinov2-small")
    with pytest.raises(InputError, match="vision transformer"):
        Run(**VIT, head="faster-rcnn")
    assert not Run("paper", **VIT).settings.model.dilate
