import open_clip
import pytest
import torch
from safetensors.torch import save_file
from torchvision.models import vgg19

from poda_nb import Run, channel_statistics
from poda_nb.experiments.scoring import score
from poda_nb.methods.clipstyler import CLIPSTYLER
from poda_nb.methods.clipstyler.networks import StyleNet, vgg_content_loss
from poda_nb.methods.clipstyler.training import directional_loss, total_variation
from poda_nb.methods.darken import darken
from poda_nb.methods.sm_ppm import OneShot
from poda_nb.seeding import generator_for


def test_darkening_never_brightens_and_leaves_features_alone():
    images = torch.rand(16, 3, 4, 4)
    assert (darken(0, images, generator_for(0)) <= images).all()
    assert darken(0, images, generator_for(0)).mean() < 0.7 * images.mean()
    assert darken(1, images, generator_for(0)) is images


def test_sm_ppm_moves_styles_towards_its_target_and_at_most_doubles_the_loss():
    run = Run("smoke", method="source-only")
    model, night = run.model(), run.target_frames()[0].image
    shot = OneShot(model, night)
    assert shot.prototypes.shape == (2048, 32)

    day = run.source_frames[0].image[None].expand(16, -1, -1, -1).to(run.device) / 255
    mixed = channel_statistics(shot.augment(0, day, generator_for(0)))[0].mean()
    assert night.float().mean() / 255 < mixed < day.mean()

    batch = next(run.but(copies=None).batches(model, run.plain_training()))
    assert 1 < shot.loss(model, batch) / model.loss(batch) <= 2


def test_clipstyler_losses():
    origin, direction = torch.zeros(1, 2), torch.tensor([1.0, 0])
    moves = torch.tensor([[3.0, 0], [0, 1], [-1, 0]])
    assert directional_loss(moves, origin, direction).tolist() == [0, 1, 2]
    stripes = torch.tensor([[[[0.0, 1], [0, 1]]]])
    assert float(total_variation(stripes)) == pytest.approx(2**0.5 + 0 + 1 + 1)


def test_the_style_network_keeps_any_size():
    assert StyleNet()(torch.rand(1, 3, 37, 50)).shape == (1, 3, 37, 50)


def test_vgg_content_loss_taps_the_relus_after_conv4_2_and_conv5_2():
    with torch.device("meta"):
        layers = vgg19().features
    seen = []
    for place, layer in enumerate(layers):
        layer.register_forward_hook(lambda *_, place=place: seen.append(place))
    image = torch.empty(1, 3, 64, 64, device="meta")
    assert vgg_content_loss(layers)(image, image).shape == ()
    convolutions = [i for i, layer in enumerate(layers) if isinstance(layer, torch.nn.Conv2d)]
    # Blocks have 2, 2, 4, 4 and 4 convolutions, so conv5_2 is the fourteenth.
    assert seen == 2 * list(range(convolutions[13] + 2))


@pytest.mark.long
def test_clipstyler_repaints_each_frame_and_keeps_its_labels():
    run = Run("smoke", method="clipstyler", styler_networks=2)
    repainted = CLIPSTYLER.repainted(run, run.source_frames)
    for new, old in zip(repainted, run.source_frames, strict=True):
        assert torch.equal(new.label, old.label)
        assert new.image.shape == old.image.shape
        assert not torch.equal(new.image, old.image)


@pytest.mark.long
def test_rn101_runs_end_to_end_from_a_local_file(tmp_path, monkeypatch):
    """On weights that the test makes: this checks the architecture, not the accuracy."""
    state = open_clip.create_model("RN101-quickgelu").state_dict()
    save_file(state, tmp_path / "RN101.safetensors")
    monkeypatch.setenv("PODA_NB_WEIGHTS", str(tmp_path))
    run = Run("smoke", backbone="RN101", head="deeplab", dilate=True)
    assert len(run.model().trunk.layers[2]) == 23
    assert score(run, "sim-night").images == 2
