"""A user's own `nn.Module` and PyTorch data."""

from copy import deepcopy

import pytest
import torch
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator

from poda_nb import Adaptation, Run, compare, evaluate_model, save_model, score
from poda_nb.errors import InputError
from poda_nb.methods import METHODS


class Small(nn.Module):
    def __init__(self, classes=11):
        super().__init__()
        torch.manual_seed(0)
        for number, width in enumerate((3, 8, 8, 8), 1):
            layer = nn.Sequential(nn.Conv2d(width, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.ReLU(True))
            self.add_module(f"layer{number}", layer)
        self.logits = nn.Conv2d(8, classes, 1)

    def forward(self, images):
        return {"out": self.logits(self.layer4(self.layer3(self.layer2(self.layer1(images)))))}


def brightness():
    """Class 1 where the image is bright."""
    module = nn.Sequential(nn.Identity(), nn.Conv2d(3, 2, 1))
    module[1].weight.data = torch.tensor([0.0, 1]).view(2, 1, 1, 1).repeat(1, 3, 1, 1)
    module[1].bias.data = torch.tensor([1.5, 0])
    return module


def halves(count, light=0.9):
    masks = [(torch.arange(64) > 16 + number).long().expand(64, 64) for number in range(count)]
    return [((0.1 + (light - 0.1) * mask).expand(3, -1, -1), mask) for mask in masks]


def test_a_module_is_scored_as_it_is():
    data = {"train": halves(4), "val": halves(3), "night": halves(3, light=0.3)}
    assert evaluate_model(brightness(), data).miou == 100
    assert evaluate_model(brightness(), halves(2)).miou == 100
    at_night = evaluate_model(brightness(), data, "night")
    assert at_night.iou["class 1"] == 0
    run = Run("smoke", source=brightness(), dataset=data, method="source-only", test_frames=None)
    assert torch.equal(score(run, "night").confusion, at_night.confusion)


def test_a_module_is_compared_and_adapted_which_leaves_the_users_copy_alone():
    module, data = brightness(), {"train": halves(4), "val": halves(2), "night": halves(2, 0.4)}
    asked = {"source": module, "dataset": data, "adapt_steps": 10, "adapt_rate": 0.05}
    found = compare("darken", seeds=1, profile="smoke", **asked)
    run = Run("smoke", method="darken", **asked)
    ours, control = (
        evaluate_model(r.module(), data, "night") for r in (run, run.but(method="control"))
    )
    gain = found.gains().loc["night", "darkening"]["mean"]
    assert gain == pytest.approx(ours.miou - control.miou, abs=2e-3)
    assert "Measured source mIoU" in found.table().frame

    adapted = run.module()
    assert type(adapted) is nn.Sequential
    assert not torch.equal(adapted[1].bias, module[1].bias)
    torch.testing.assert_close(module.state_dict(), brightness().state_dict())


@pytest.mark.parametrize("name", sorted(set(METHODS) - {"source-only", "control"}))
def test_every_method_adapts_a_module_or_says_why_not(name):
    asked = {"source": Small(), "method": name, "scale": 0.25}
    if METHODS[name].mines:
        with pytest.raises(InputError, match="CLIP's own features"):
            Run("smoke", **asked)
        return
    run = Run("smoke", **asked)
    assert run.losses().isfinite().all()
    ours, control = (each.module().logits.weight for each in (run, run.but(method="control")))
    assert not torch.equal(ours, control)


def test_a_module_can_be_warped():
    run = Run("smoke", source=Small(), method="control", scale=0.5)
    assert not torch.equal(run.losses(), run.but(warp="instance").losses())


def test_layers_with_other_names_are_named():
    asked = {"source": brightness(), "dataset": halves(4), "method": "source-styles"}
    with pytest.raises(InputError, match="'source_layers'"):
        Run("smoke", **asked)
    assert Run("smoke", **asked, source_layers="0").losses().isfinite().all()


def test_an_augmentation_of_layers_that_cannot_be_reached_is_refused():
    def now_and_then(layer, features, generator):
        return (
            features * 2 if layer == 2 and torch.rand((), generator=generator) < 0.1 else features
        )

    asked = {"source": brightness(), "dataset": halves(4), "method": now_and_then}
    for layers in (None, "0"):
        with pytest.raises(InputError, match="features of layer 2"):
            Run("smoke", **asked, source_layers=layers)
    assert Run("smoke", **asked, source_layers="0+1").layer_count == 2


def test_other_weights_or_code_give_another_model():
    class Doubled(Small):
        def forward(self, images):
            return super().forward(2 * images)

    changed = deepcopy(Small())
    changed.logits.bias.data += 1
    modules = (Small(), Small(), changed, Doubled())
    keys = [Run("smoke", source=module, method="control").model_key.hash for module in modules]
    assert keys[0] == keys[1] and len(set(keys)) == 3


def test_a_classifier_and_a_detector():
    classifier = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(3, 10))
    run = Run("smoke", source=classifier, task="classify", dataset="colored-mnist", method="darken")
    assert 0 <= score(run, "random-test").accuracy <= 100

    backbone = nn.Conv2d(3, 4, 16, 16)
    backbone.out_channels = 4
    anchors = AnchorGenerator(((16,),), ((1.0,),))
    detector = FasterRCNN(backbone, 4, min_size=64, rpn_anchor_generator=anchors)
    run = Run("smoke", source=detector, task="detect", method="darken")
    assert 0 <= score(run, "day-test").map50 <= 100
    assert not torch.equal(run.module().backbone.weight, backbone.weight)
    with pytest.raises(InputError, match="one of our Faster R-CNNs"):
        run.but(method="self-training")


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: evaluate_model(Small(classes=3), "streets", frames=1), "need N×11×h×w"),
        (lambda: Run(source=Small(), method="control", backbone="RN50"), "Leave it out"),
        (lambda: Run(source=Small(), method="control", source_steps=5), "source model is given"),
        (lambda: Adaptation(source=Small()), "CLIP's own features"),
        (lambda: save_model(Run(source=Small(), method="control"), "m"), r"run\.module\(\)"),
        (lambda: Run(source=nn.Linear(1, 1), method="sm-ppm", source_layers="x"), "submodule"),
    ],
)
def test_a_mistake_is_named(attempt, cause):
    with pytest.raises(InputError, match=cause):
        attempt()
