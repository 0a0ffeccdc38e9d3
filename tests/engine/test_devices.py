"""Training, scoring and predicting with the model on CUDA or, without one, on a pretend device."""

from contextlib import nullcontext

import pytest
import torch
from second_device import SECOND, SecondDevice

from poda_nb import Run, score
from poda_nb.engine import loop
from poda_nb.models import hardware, trunk
from poda_nb.styles import mining

WARPED = {"setup": "instance-warp"}
CASES = {
    "mining and the cache": {"method": "poda-plus"},
    "DAFormer": WARPED | {"mic": True, "resolutions": "hrda", "jitter": 0.5},
    "2PCNet": WARPED | {"task": "detect", "night_aug": True},
}


@pytest.fixture
def elsewhere(monkeypatch, empty_store):
    """A run's `auto` device is then not the CPU."""
    if not torch.cuda.is_available():
        monkeypatch.setattr(hardware, "check_device_name", lambda name: str(SECOND))
    with nullcontext() if torch.cuda.is_available() else SecondDevice():
        yield hardware.choose_device()


def test_the_other_device_refuses_what_cuda_refuses(elsewhere):
    here, there, first = torch.ones(2), torch.ones(2, device=elsewhere), torch.tensor([0])
    assert (there[first] * here[0] + here.to(there)).cpu().tolist() == [2, 2]
    for mistake in (
        lambda: here + there,
        lambda: here[first.to(elsewhere)],
        lambda: there.numpy(),
        lambda: torch.rand(2, generator=torch.Generator(), device=elsewhere),
    ):
        with pytest.raises((RuntimeError, TypeError)):
            mistake()


@pytest.mark.parametrize("changes", CASES.values(), ids=CASES)
def test_a_run_never_mixes_devices(elsewhere, changes):
    run = Run.offered({"profile": "smoke", "test_frames": 1} | changes)
    scores, model = score(run, run.dataset.source_test), run.model()
    assert model.trunk.device != torch.device("cpu")
    assert 0 <= scores.metrics[scores.headline] <= 100
    with torch.no_grad():
        found = model.outputs(run.source_frames[0].image, [(9, 9, 9)] * len(model.classes))
    assert found.overlay is None or found.overlay.is_cpu


needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="only CUDA has this path")


def _relative_gap(ours, plain):
    return float((ours.float() - plain.float()).norm() / plain.float().norm())


@needs_cuda
def test_cudnns_fused_kernels_give_the_plain_embedding_and_gradient(monkeypatch):
    run = Run("smoke")
    features = run.clip.features(run.style_images())

    def embedding_and_slope():
        given = features.clone().requires_grad_()
        embedded = run.clip.embed_features(given)
        return embedded.detach(), torch.autograd.grad(1024 * embedded[:, :64].sum(), given)[0]

    fused = embedding_and_slope()
    monkeypatch.setattr(trunk, "can_fuse", lambda *_: False)
    plain = embedding_and_slope()
    assert _relative_gap(fused[0], plain[0]) < 0.02
    assert _relative_gap(fused[1], plain[1]) < 0.3  # rounding flips some ReLUs


@needs_cuda
@pytest.mark.parametrize("changes", [{}, {"optimiser": "sgd"}, {"task": "classify"}], ids=str)
def test_replayed_steps_mine_and_train_as_plain_ones_do(changes, monkeypatch, tmp_path):
    def losses(store):
        monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / store))
        dataset = "colored-mnist" if "task" in changes else "streets"
        run = Run("smoke", dataset=dataset, mining_steps=12, source_steps=12, **changes)
        return run.styles().loss, run.stages[0].losses()

    replayed = losses("replayed")
    for module in (loop, mining):
        monkeypatch.setattr(module, "replayed", lambda work, device: work)
    for ours, plain in zip(replayed, losses("plain")):
        torch.testing.assert_close(ours, plain, atol=0.02, rtol=0.02)
