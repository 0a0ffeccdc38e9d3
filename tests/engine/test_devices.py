"""Training, scoring and predicting with the model on CUDA or, without one, on a pretend device."""

from contextlib import nullcontext

import pytest
import torch
from second_device import SECOND, SecondDevice

from poda_nb import Run, score
from poda_nb.models import hardware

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
