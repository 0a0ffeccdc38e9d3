import pytest
import torch
from torch.nn.functional import interpolate

from poda_nb.tasks import likeliest


@pytest.mark.parametrize("size", [(36, 48), (37, 45), (9, 12), (5, 7), (1, 90)])
@pytest.mark.parametrize("classes", [1, 5])
def test_interpolating_only_the_borders_finds_the_argmax(monkeypatch, size, classes):
    monkeypatch.setattr(likeliest, "_LOGITS_AT_ONCE", 20)
    coarse = torch.randn(2, classes, 3, 4, generator=torch.Generator().manual_seed(0))
    logits = interpolate(coarse, (9, 12), mode="bicubic")  # regions, with borders between them
    expected = interpolate(logits, size, mode="bilinear").argmax(1)
    assert torch.equal(likeliest.likeliest(logits, size), expected)
