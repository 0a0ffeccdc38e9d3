"""The authors' formats, against a plain network that shares no code with the package."""

import io
import pickle
import zipfile
from copy import deepcopy

import numpy as np
import pytest
import torch
from open_clip.modified_resnet import Bottleneck
from torch import nn
from torch.nn.functional import interpolate

import poda_nb
from poda_nb.errors import InputError


def block(inputs, outputs, kernel=1, rate=1):
    padding = rate * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=padding, dilation=rate, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


class PlainNetwork(nn.Module):
    def __init__(self, visual):
        super().__init__()
        self.backbone = deepcopy(visual)
        del self.backbone.attnpool
        unstrided = Bottleneck(1024, 512, stride=1)
        unstrided.load_state_dict(visual.layer4[0].state_dict())
        self.backbone.layer4[0] = unstrided
        last = self.backbone.layer4[2].conv2
        last.dilation = last.padding = (2, 2)
        branches = [block(2048, 256), *(block(2048, 256, 3, rate) for rate in (6, 12, 18))]
        branches.append(nn.Sequential(nn.AdaptiveAvgPool2d(1), *block(2048, 256)))
        aspp = nn.ModuleDict({"convs": nn.ModuleList(branches), "project": block(1280, 256)})
        decoder = nn.Sequential(*block(304, 256, 3), nn.Conv2d(256, 19, 1))
        self.classifier = nn.ModuleDict(
            {"project": block(256, 48), "aspp": aspp, "classifier": decoder}
        )

    def forward(self, images):
        mean = torch.tensor([0.48145466, 0.4578275, 0.40821073]).view(3, 1, 1)
        std = torch.tensor([0.26862954, 0.26130258, 0.27577711]).view(3, 1, 1)
        backbone, head = self.backbone, self.classifier
        low = backbone.layer1(backbone.stem((images / 255 - mean) / std))
        high = backbone.layer4(backbone.layer3(backbone.layer2(low)))
        parts = [branch(high).expand(-1, -1, *high.shape[2:]) for branch in head.aspp.convs]
        context = interpolate(
            head.aspp.project(torch.cat(parts, 1)), low.shape[2:], mode="bilinear"
        )
        logits = head.classifier(torch.cat([head.project(low), context], 1))
        return interpolate(logits, images.shape[2:], mode="bilinear")


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


class NestedBytes:
    """A storage as a plain pickle holds it, with something else inside."""

    def __init__(self, inner):
        self.inner = inner

    def __reduce__(self):
        buffer = io.BytesIO()
        torch.save(self.inner, buffer, _use_new_zipfile_serialization=False)
        return torch.storage._load_from_bytes, (buffer.getvalue(),)


@pytest.fixture(scope="module")
def network(clip):
    torch.manual_seed(0)
    network = PlainNetwork(deepcopy(clip.model.visual).cpu()).eval().requires_grad_(False)
    for module in network.classifier.modules():
        if isinstance(module, nn.Conv2d):
            nn.init.kaiming_normal_(module.weight)
        if isinstance(module, nn.BatchNorm2d):
            module.running_mean.normal_(std=0.1)
            module.running_var.uniform_(0.5, 2)
    # No longer CLIP's, so the logits agree only if the checkpoint's own backbone is used.
    network.backbone.layer3[0].bn1.bias.add_(0.2)
    return network


def save_checkpoint(state, path):
    parts = {"cur_itrs": 1, "optimizer_state": {}, "scheduler_state": {"power": 0.9}}
    torch.save(parts | {"model_state": state, "best_score": np.float64(0.66)}, path)
    return path


@pytest.fixture(scope="module")
def checkpoint(network, tmp_path_factory):
    return save_checkpoint(network.state_dict(), tmp_path_factory.mktemp("authors") / "best.pth")


def test_a_checkpoint_gives_the_plain_networks_logits(network, checkpoint, streets):
    images = streets["day-test"][0].image[None, :, :211, :325]
    model = poda_nb.load_model(checkpoint, "cpu", "float32")
    expected = network(images)
    assert expected.std() > 0.1
    torch.testing.assert_close(model(images), expected, rtol=0, atol=1e-3)
    assert (len(model.classes), model.classes[0], model.classes[-1]) == (19, "road", "bicycle")


def test_a_score_pickled_by_numpy_1_loads(network, tmp_path):
    path, content = tmp_path / "old.pth", io.BytesIO()
    parts = {"model_state": network.state_dict(), "best_score": np.float64(0.66)}
    torch.save(parts, content)
    with zipfile.ZipFile(content) as saved, zipfile.ZipFile(path, "w") as old:
        for name in saved.namelist():
            part = saved.read(name)
            if name.endswith("data.pkl"):
                assert b"numpy._core.multiarray" in part
                part = part.replace(b"numpy._core.", b"numpy.core.")
            old.writestr(name, part)
    assert poda_nb.read_model(path).card.architecture.head == "deeplab"


def test_adapting_goes_on_from_a_checkpoint(checkpoint, network, write_folder, streets, tmp_path):
    classes = poda_nb.read_model(checkpoint).card.classes
    folder = write_folder(tmp_path, classes, {"train": streets["day-train"].thinned(2)})
    run = poda_nb.Adaptation("smoke", dataset=folder, source=checkpoint, adapt_steps=1)
    poda_nb.save_model(run, tmp_path / "m")
    weights = poda_nb.read_model(tmp_path / "m").weights
    assert torch.equal(weights["backbone.layer3.0.bn1.bias"], network.backbone.layer3[0].bn1.bias)
    before, after = network.classifier.classifier[3].weight, weights["head.classifier.3.weight"]
    assert 0 < (after - before).abs().max() < 0.01
    with pytest.raises(InputError, match=r"layer3\.0\.bn1\.bias is not CLIP RN50's"):
        run.but(layers=3).check()


def test_bad_checkpoints_are_errors_and_run_nothing(checkpoint, tmp_path):
    save_checkpoint(MakesAFile(tmp_path / "ran"), tmp_path / "code.pth")
    save_checkpoint({"backbone.conv1.weight": torch.zeros(32, 3, 3, 3)}, tmp_path / "part.pth")
    torch.save([1], tmp_path / "list.pth")
    (tmp_path / "cut.pth").write_bytes(checkpoint.read_bytes()[:100_000])
    causes = {"code": "nothing in it was run", "part": "missing", "list": "no model_state"}
    for name, cause in (causes | {"cut": "cut short"}).items():
        with pytest.raises(InputError, match=cause):
            poda_nb.load_model(tmp_path / f"{name}.pth")
    assert not (tmp_path / "ran").exists()


def test_style_pickles_load_and_adapt(own_run, tmp_path):
    styles = torch.rand(3, 2, 256, 1, 1)
    for index, (mean, std) in enumerate(styles):
        pickled = pickle.dumps({"mu_f1": mean, "std_f1": std})
        (tmp_path / f"frame {index}.png.pkl").write_bytes(pickled)
    (tmp_path / "._frame 0.png.pkl").write_bytes(b"stray")
    loaded = poda_nb.load_styles(tmp_path)
    assert torch.equal(torch.stack([loaded.mean, loaded.std], 1), styles[..., 0, 0])

    poda_nb.save_model(own_run.but(saved_styles=tmp_path), tmp_path / "m")
    settings = poda_nb.read_model(tmp_path / "m").card.settings
    assert (settings["styles"], settings["prompt"]) == (3, None)


@pytest.mark.parametrize("kind", ["code", "nested code", "short", "not a dict"])
def test_bad_style_pickles_are_errors_and_run_nothing(tmp_path, kind):
    trap, good = MakesAFile(tmp_path / "ran"), torch.ones(256, 1, 1)
    content = {
        "code": {"mu_f1": trap, "std_f1": good},
        "nested code": {"mu_f1": NestedBytes(trap), "std_f1": good},
        "short": {"mu_f1": good[:5], "std_f1": good},
        "not a dict": [good],
    }
    (tmp_path / "bad.pkl").write_bytes(pickle.dumps(content[kind]))
    with pytest.raises(InputError, match=r"bad\.pkl is not one of the authors' styles"):
        poda_nb.load_styles(tmp_path)
    assert not (tmp_path / "ran").exists()
