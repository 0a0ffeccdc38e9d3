"""A GPU trains and mines in float16, with a scaled loss. A CPU can do the same, slowly."""

import pytest
import torch

from poda_nb import Run, mine_styles
from poda_nb.data.streets import render_street
from poda_nb.engine import loop
from poda_nb.engine.store import StoredCheckpoints
from poda_nb.errors import InputError
from poda_nb.models.clip import Clip
from poda_nb.models.trunk import LayeredTrunk

STEPS, OVERFLOWING = 5, (0, 2)


def in_float16(optimiser):
    changes = {"backbone": "resnet18", "source_steps": STEPS, "optimiser": optimiser}
    run = Run("smoke", method="source-only", clip_norm=35.0, **changes)
    run.dtype = torch.float16
    return run


def train(run, checkpoints=None):
    """The head's weights before each step that is taken, and after the last."""
    torch.manual_seed(0)
    model, weights = run.new_network(), {}

    def flat():
        return torch.nn.utils.parameters_to_vector(
            weight.detach().contiguous() for weight in model.head.parameters()
        )

    def loss(model, batch):
        weights[batch.step] = flat()
        # The loss stays finite, and its float16 gradients do not.
        return model.loss(batch) * (1e6 if batch.step in OVERFLOWING else 1e-2)

    def batches(first):
        return run.batches(model, run.plain_training(), first)

    loop.train(model, batches, loss, run.settings, checkpoints=checkpoints)
    return weights | {STEPS: flat()}


@pytest.mark.parametrize("optimiser", ["sgd", "adamw"])
def test_a_step_that_overflows_is_skipped_and_a_checkpoint_keeps_the_lower_scale(
    optimiser, empty_store, monkeypatch
):
    monkeypatch.setattr(loop, "SECONDS_PER_CHECKPOINT", 0)
    monkeypatch.setattr(loop, "STEPS_PER_CHECK", 1)
    run, save, scales = in_float16(optimiser), StoredCheckpoints.save, []
    whole = train(run)
    skipped = [step for step in range(STEPS) if torch.equal(whole[step], whole[step + 1])]
    assert skipped == list(OVERFLOWING) and whole[STEPS].isfinite().all()

    def stop_after_the_first_step(checkpoints, state):
        save(checkpoints, state)
        scales.append(float(state["scaler/scale"]))
        if len(scales) == 1:
            raise KeyboardInterrupt

    monkeypatch.setattr(StoredCheckpoints, "save", stop_after_the_first_step)
    checkpoints = StoredCheckpoints(run.store, run.model_key)
    with pytest.raises(KeyboardInterrupt):
        train(run, checkpoints)
    resumed = train(run, checkpoints)
    assert min(resumed) == 1 and scales == [2**15, 2**15, 2**14, 2**14]
    gap = 0 if run.device.type == "cpu" else 1e-3  # a GPU adds in no fixed order
    torch.testing.assert_close(resumed[STEPS], whole[STEPS], rtol=0, atol=gap)


@pytest.fixture(scope="module")
def half_clip(clip):
    return Clip(
        clip.model, LayeredTrunk(clip.backbone, clip.model.visual, torch.float16, embeds=True)
    )


def mined(clip, gain=1.0):
    """At layer 4, since a CPU takes minutes over the gradients of float16 convolutions."""

    def loss(embeddings, target):
        return gain * (1 - embeddings @ target)

    # From the image's own style, the first ReLU would depend on rounding.
    image = render_street(0, size=(64, 64)).image[None]
    return mine_styles(clip, image, "driving at night", 3, layer=4, start="identity", loss=loss)


def test_mining_in_float16_follows_float32(clip, half_clip):
    half, full = mined(half_clip), mined(clip)
    torch.testing.assert_close(half.loss, full.loss, atol=2e-3, rtol=0)
    assert (half.velocity - full.velocity).norm() < 0.05 * full.velocity.norm()


def test_mining_that_overflows_gives_no_styles_and_names_the_remedy(half_clip):
    with pytest.raises(InputError, match="float32"):
        mined(half_clip, gain=1e6)
