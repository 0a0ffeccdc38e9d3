import open_clip
import pytest
import torch
from safetensors.torch import save_file

import poda_nb
from poda_nb.errors import InputError
from poda_nb.models.backbones.clip_resnet import RN50, attention_pool
from poda_nb.models.hardware import choose_device
from poda_nb.models.text import sentences_for, tokenise
from poda_nb.models.trunk import normalise_for
from poda_nb.seeding import generator_for

IMAGES = torch.rand(2, 3, 224, 224, generator=generator_for("images"))


def test_attention_pool_equals_open_clips(clip):
    features = torch.rand(3, 2048, 7, 7, generator=generator_for(0)).to(clip.device)
    pool = clip.model.visual.attnpool
    torch.testing.assert_close(attention_pool(pool, features), pool(features), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("layer", [1, 2, 3, 4])
def test_splitting_at_any_layer_gives_open_clips_embedding(clip, layer):
    expected = clip.model.encode_image(normalise_for(RN50, IMAGES.to(clip.device)), normalize=True)
    embedded = clip.embed_features(clip.features(IMAGES, layer), layer)
    torch.testing.assert_close(embedded, expected, atol=1e-4, rtol=0)


@pytest.mark.long
def test_prompt_embedding_equals_open_clips_on_padded_tokens(clip):
    sentences = sentences_for("snow {} & $ice$ à l'aube")
    mean = clip.model.encode_text(open_clip.tokenize(sentences).to(clip.device)).mean(0)
    assert len(sentences) == 80
    embedded = clip.embed_prompt("  snow {} &\n$ice$ à l'aube")
    torch.testing.assert_close(embedded, mean / mean.norm(), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("prompt", "cause"),
    [
        ("", "empty"),
        (" \t\u200b\n", "empty"),
        ("&nbsp;", "empty"),
        ("night " * 70, "too long"),
        ("n" * 100_000, "too long"),
        ("night <end_of_text> snow", "marker"),
        (None, "is text"),
    ],
)
def test_bad_prompts_are_refused(prompt, cause):
    with pytest.raises(InputError, match=cause):
        tokenise(prompt)


def test_the_longest_prompt_that_fits_is_kept_whole():
    spare = 77 - tokenise("night").shape[1]
    assert tokenise("night " * (1 + spare)).shape[1] == 77
    with pytest.raises(InputError, match="78 tokens"):
        tokenise("night " * (2 + spare))


def test_weights_load_from_a_local_file_without_moving_the_seed(clip, tmp_path):
    (tmp_path / "mine.safetensors").symlink_to(RN50.find_weights())
    torch.manual_seed(0)
    state = torch.get_rng_state()
    local = poda_nb.load_clip("RN50", weights=tmp_path / "mine.safetensors", precision="float32")
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.equal(local.embed_images(IMAGES), clip.embed_images(IMAGES))


def test_skipping_the_random_weights_leaves_open_clips_own_model(clip):
    plain = open_clip.create_model(RN50.architecture, pretrained=str(RN50.find_weights()))
    ours, theirs = ([*model.parameters(), *model.buffers()] for model in (clip.model, plain))
    assert all(torch.equal(one.cpu(), other) for one, other in zip(ours, theirs, strict=True))


def test_missing_or_partial_weights_never_leave_random_ones(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="no weights file"):
        poda_nb.load_clip("RN50", weights=tmp_path / "absent.safetensors")
    save_file({"logit_scale": torch.ones(())}, tmp_path / "partial.safetensors")
    with pytest.raises(InputError, match="does not hold the weights of CLIP RN50"):
        poda_nb.load_clip("RN50", weights=tmp_path / "partial.safetensors")
    monkeypatch.setenv("PODA_NB_WEIGHTS", str(tmp_path))
    with pytest.raises(InputError, match=r"RN50\.safetensors"):
        poda_nb.load_clip("RN50")


def test_a_failed_download_names_the_remedy(monkeypatch):
    def offline(source):
        raise FileNotFoundError

    monkeypatch.setattr(open_clip, "download_pretrained", offline)
    with pytest.raises(InputError, match="set PODA_NB_WEIGHTS"):
        poda_nb.load_clip("RN101")


def test_unknown_models_and_devices_are_refused():
    with pytest.raises(InputError, match="Did you mean 'RN50'"):
        poda_nb.load_clip("rn-50")
    with pytest.raises(InputError, match="no device 'cuda:99'"):
        choose_device("cuda:99")


@pytest.mark.parametrize(
    ("cuda", "mps", "expected"), [(1, 1, "cuda"), (0, 1, "mps"), (0, 0, "cpu")]
)
def test_the_best_device_is_chosen(monkeypatch, cuda, mps, expected):
    for module, count in ((torch.cuda, cuda), (torch.mps, mps)):
        monkeypatch.setattr(module, "is_available", lambda count=count: bool(count))
        monkeypatch.setattr(module, "device_count", lambda count=count: count)
    assert choose_device().type == expected


def test_changing_an_embedding_does_not_change_the_next_one(clip):
    clip.embed_prompt("driving at night").zero_()
    assert clip.embed_prompt("driving at night").norm().item() == pytest.approx(1)
    assert not clip.embed_prompt("driving at night", False).equal(
        clip.embed_prompt("driving at night")
    )
