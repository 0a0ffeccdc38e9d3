import copy
import pickle
from collections import OrderedDict, namedtuple

import numpy as np
import pytest
import timm
import torch
from PIL import Image
from timm.models.vision_transformer import VisionTransformer
from torch import nn
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.anchor_utils import AnchorGenerator

from poda_nb import boxes_from_mask, instance_warp
from poda_nb.errors import InputError

SIZE = (96, 160)
BOX = torch.tensor([[20.0, 30, 40, 50]])
WARP = instance_warp([BOX], SIZE, scale=8)
IMAGES = torch.rand(2, 3, *SIZE, generator=torch.Generator().manual_seed(0))


class Backbone(nn.Module):
    out_channels = 4

    def __init__(self):
        super().__init__()
        self.conv, self.norm = nn.Conv2d(3, 4, 8, 8), nn.BatchNorm2d(4)
        self.gain = nn.Parameter(torch.ones(1))
        self.register_buffer("scratch", torch.zeros(1), persistent=False)

    def train(self, mode=True):
        super().train(mode)
        self.norm.eval()
        return self

    def forward(self, images, shift=0, *, times=1):
        return OrderedDict({"0": self.norm(self.conv(images)) * self.gain * times + shift})


def model_with(backbone):
    return nn.Sequential(OrderedDict(backbone=backbone)).eval()


def test_a_torchvision_detector_trains_through_it_and_predicts_without_it():
    anchors = AnchorGenerator(((32,),), ((1.0,),))
    options = {"min_size": 96, "max_size": 160, "box_batch_size_per_image": 8}
    model = FasterRCNN(Backbone(), 2, rpn_anchor_generator=anchors, **options)
    plain, optimiser = model.backbone, torch.optim.SGD(model.parameters(), 0.01)
    before = plain.conv.weight.clone()
    for shift in (0, 30):
        warp = instance_warp([BOX + shift] * 2, SIZE)
        model.backbone = warp.around(model.backbone)
        targets = [{"boxes": BOX + shift, "labels": torch.tensor([1])}] * 2
        sum(model(list(IMAGES), targets).values()).backward()
        optimiser.step()
    assert not torch.equal(plain.conv.weight, before)
    assert model.backbone.unwrapped is plain
    assert model.backbone.warp is warp
    assert model.backbone.out_channels == 4
    model.eval().backbone.warp = None
    assert torch.equal(model.backbone(IMAGES[:1, :, :64])["0"], plain(IMAGES[:1, :, :64])["0"])


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("as_function", [True, False])
def test_it_is_the_warp_then_the_backbone_then_the_inverse_in_either_mode(training, as_function):
    backbone = Backbone().eval()
    wrapped = WARP.around((lambda *a, **k: backbone(*a, **k)) if as_function else backbone)
    found = wrapped.train(training)(IMAGES, 2, times=3)
    assert type(found) is OrderedDict
    assert torch.equal(found["0"], WARP.undo(backbone(WARP(IMAGES), 2, times=3)["0"]))


def test_weights_keep_their_names_and_load_either_way():
    plain, warped = model_with(Backbone()), model_with(WARP.around(Backbone()))
    assert list(warped.state_dict()) == list(plain.state_dict())
    assert list(dict(warped.named_parameters())) == list(dict(plain.named_parameters()))
    for source, target in ((plain, warped), (warped, plain)):
        nn.init.normal_(source.backbone.gain)
        target.load_state_dict(source.state_dict())
        torch.testing.assert_close(target.state_dict(), source.state_dict())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
@pytest.mark.parametrize("method", [False, True])
def test_a_copy_computes_with_weights_of_its_own(clone, method):
    backbone = Backbone()
    model = model_with(WARP.around(backbone.forward if method else backbone))
    twin, expected = clone(model), model(IMAGES)["0"]
    assert torch.equal(twin(IMAGES)["0"], expected)
    for weight in twin.parameters():
        nn.init.zeros_(weight)
    assert not twin(IMAGES)["0"].any()
    assert torch.equal(model(IMAGES)["0"], expected)


def test_modes_types_and_attributes_reach_the_backbone():
    backbone = Backbone().eval()
    wrapped = WARP.around(backbone)
    assert not wrapped.training
    model_with(wrapped).train().double()
    assert (backbone.training, backbone.norm.training) == (True, False)
    assert wrapped(IMAGES.double())["0"].dtype == torch.float64
    wrapped.out_channels = 7
    assert backbone.out_channels == 7
    assert not hasattr(wrapped, "nothing")


def test_containers_keep_their_kind_and_what_has_no_place():
    output = namedtuple("Output", "maps pooled missing")(IMAGES, torch.rand(2, 5), None)
    found = WARP.undo(output)
    assert torch.equal(found.maps, WARP.undo(IMAGES))
    assert found.pooled is output.pooled
    assert found.missing is None


@pytest.mark.parametrize(
    ("options", "others"),
    [({}, 1), ({"reg_tokens": 4}, 5), ({"class_token": False, "global_pool": "avg"}, 0)],
)
def test_a_vits_patch_tokens_are_unwarped_as_its_own_feature_map_is(options, others):
    vit = VisionTransformer(SIZE, 16, embed_dim=16, depth=1, num_heads=2, **options).eval()
    vit.norm = nn.Identity()
    wrapped = WARP.around(vit.forward_features)
    tokens = wrapped(IMAGES)
    (maps,) = vit.forward_intermediates(WARP(IMAGES), 1, intermediates_only=True)
    torch.testing.assert_close(tokens[:, others:], WARP.undo(maps).flatten(2).mT)
    assert torch.equal(tokens[:, :others], vit.forward_features(WARP(IMAGES))[:, :others])
    tokens.square().sum().backward()
    assert dict(wrapped.named_parameters())["patch_embed.proj.weight"].grad.any()


def test_a_grid_in_doubt_must_be_given():
    warp, tokens = instance_warp([BOX], (64, 64)), torch.rand(1, 17, 3)
    with pytest.raises(InputError, match=r"4×4 or 2×2 .*grid=\(rows, columns\)"):
        warp.undo(tokens)
    found = warp.around(lambda _: [tokens], grid=(2, 2))(torch.rand(1, 3, 64, 64))[0]
    assert torch.equal(found, warp.undo(tokens, (2, 2)))
    assert not torch.equal(found, warp.undo(tokens, (4, 4)))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: WARP.undo(torch.rand(1, 100, 3)), "fit no grid"),
        (lambda: WARP.undo(torch.rand(1, 61, 3), (7, 10)), "among 61 tokens"),
        (lambda: WARP.undo(torch.rand(1, 61, 3), 6), "rows and columns"),
        (lambda: WARP.undo(torch.rand(2, 1000)), "maps or N×T×C tokens"),
        (lambda: WARP.around("resnet"), "module or a function"),
        (lambda: setattr(WARP.around(Backbone()), "warp", [BOX]), "Warp or None"),
        (
            lambda: WARP.around(timm.models.SwinTransformer(depths=(1,)).forward_features),
            "N×H×W×C",
        ),
        (lambda: boxes_from_mask(torch.zeros(2, 8, 8), [1]), "for one image"),
        (lambda: boxes_from_mask(torch.full((8, 8), 1 / 255), [1]), "whole class indices"),
        (lambda: boxes_from_mask("mask.png", [1]), "must be numbers"),
        (lambda: boxes_from_mask(torch.zeros(8, 8), ["car"]), "list of class indices"),
        (lambda: boxes_from_mask(torch.zeros(8, 8), 1), "list of class indices"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


@pytest.mark.parametrize(
    "held_as",
    [np.array, Image.fromarray, np.ndarray.tolist, lambda m: torch.tensor(m)[None], np.bool_],
)
def test_boxes_come_from_a_mask_however_it_is_held(held_as):
    mask = np.zeros((8, 9), np.uint8)
    mask[2:4, 3:8] = 1
    boxes, classes = boxes_from_mask(held_as(mask), torch.tensor([1, 1]))
    assert (boxes.tolist(), classes.tolist()) == ([[3, 2, 8, 4]], [1])
