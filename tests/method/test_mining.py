import pytest
import torch
from torch.nn.functional import adaptive_avg_pool2d, cosine_similarity

from poda_nb import channel_statistics, mine_styles
from poda_nb.data.streets import render_street
from poda_nb.errors import InputError

PROMPT = "driving at night"


@pytest.fixture(scope="module")
def images():
    return torch.stack([render_street(seed, size=(96, 128)).image for seed in range(3)])


@pytest.fixture(scope="module")
def styles(clip, images):
    return mine_styles(clip, images, PROMPT, steps=4)


def test_shapes_and_a_falling_loss(styles):
    assert (styles.mean.shape, styles.std.shape, styles.loss.shape) == ((3, 256), (3, 256), (3, 4))
    assert (styles.loss[:, -1] < styles.loss[:, 0]).all()
    assert (styles.std >= 0).all()


def test_equals_a_literal_loop_over_open_clip_and_torchs_sgd(clip, images):
    # Layer 1's exact zeros would make the first ReLU depend on rounding; this start avoids them.
    visual, features = clip.model.visual, clip.features(images[:1])
    spread = (features.var((2, 3), keepdim=True) + 1e-5).sqrt()
    content = (features - features.mean((2, 3), keepdim=True)) / spread
    mean, std = (spread.new_full(spread.shape, value).requires_grad_() for value in (0.0, 1.0))
    optimiser = torch.optim.SGD([mean, std], lr=1, momentum=0.9, weight_decay=1e-4)
    for _ in range(3):
        optimiser.zero_grad()
        styled = adaptive_avg_pool2d((content * std + mean).relu(), 56)
        embedding = visual.attnpool(visual.layer4(visual.layer3(visual.layer2(styled))))
        ((1 - cosine_similarity(embedding, clip.embed_prompt(PROMPT)[None])) / 16).backward()
        optimiser.step()

    mined = mine_styles(clip, images[:1], PROMPT, 3, start="identity", pool_first=False)
    for ours, theirs, start in ((mined.mean, mean, 0), (mined.std, std, 1)):
        theirs = theirs.detach().flatten(1).cpu()
        assert (ours - theirs).norm() < 0.02 * (theirs - start).norm()


def test_batch_size_does_not_change_a_style(clip, images, styles):
    in_twos = mine_styles(clip, images, PROMPT, steps=4, batch_size=2)
    torch.testing.assert_close(in_twos.loss, styles.loss, atol=2e-3, rtol=0)
    own = channel_statistics(clip.features(images).cpu())[0]
    shifts = [(mined.mean - own).norm(dim=1) for mined in (in_twos, styles)]
    torch.testing.assert_close(*shifts, rtol=0.1, atol=0)


def test_resuming_equals_one_longer_run(clip, images, styles):
    half = mine_styles(clip, images, PROMPT, steps=2)
    with torch.no_grad():
        resumed = mine_styles(clip, images, PROMPT, steps=2, resume=half)
    assert torch.equal(resumed.mean, styles.mean)
    assert torch.equal(resumed.loss, styles.loss)


@pytest.mark.parametrize("layer", [1, 4])
def test_no_steps_gives_the_images_own_style(clip, images, layer):
    mined = mine_styles(clip, images / 255, PROMPT, steps=0, layer=layer)
    own = channel_statistics(clip.features(images, layer).cpu())
    torch.testing.assert_close((mined.mean, mined.std), own, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda images: images[0], "N×3×H×W"),
        (lambda images: images[:0], "N ≥ 1"),
        (lambda images: images.permute(0, 2, 3, 1), "N×3×H×W"),
        (lambda images: images.numpy(), "tensor"),
        (lambda images: images.float(), "from 0 to 1"),
        (lambda images: images * torch.nan, "from 0 to 1"),
        (lambda images: images[..., :8], "32 pixels"),
    ],
)
def test_bad_images_are_refused(clip, images, spoil, cause):
    with pytest.raises(InputError, match=cause):
        mine_styles(clip, spoil(images), PROMPT)


def test_bad_options_are_refused(clip, images):
    with pytest.raises(InputError, match="'steps'"):
        mine_styles(clip, images, PROMPT, steps=-1)
    with pytest.raises(InputError, match="Did you mean 'identity'"):
        mine_styles(clip, images, PROMPT, start="identiy")
