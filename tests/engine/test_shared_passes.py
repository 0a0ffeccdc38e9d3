"""Work that is shared or fused must give what the plain way gives."""

from collections import Counter

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import poda_nb
from poda_nb.engine import scored_features
from poda_nb.experiments.graph import Job, Maker, graph_of
from poda_nb.experiments.trial import Trial, spread
from poda_nb.models import trunk as trunks
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.fused import can_fuse
from poda_nb.tasks.scores import count_scores

SMOKE = {"profile": "smoke", "dataset": "streets", "device": "cpu"}


@pytest.fixture
def passes(monkeypatch):
    """How many images each layer has run on, without a gradient."""
    counts = Counter()

    def counted(trunk, number, features, carried, run=trunks.LayeredTrunk.run):
        remembered = len(trunk._passes or ())
        outputs = run(trunk, number, features, carried)
        if not features.requires_grad and (
            trunk._passes is None or len(trunk._passes) > remembered
        ):
            counts[number] += len(features)
        return outputs

    monkeypatch.setattr(trunks.LayeredTrunk, "run", counted)
    return counts


@pytest.mark.skipif(not can_fuse(torch.nn.ReLU(), torch.ones(1)), reason="the kernels are for x86")
@pytest.mark.parametrize(
    ("name", "dilate"), [("RN50", False), ("RN50", True), ("resnet18", False), ("resnet50", True)]
)
def test_fused_layers_equal_the_plain_ones_and_leave_each_level_alone(name, dilate):
    torch.manual_seed(0)
    backbone = BACKBONES[name]
    network = backbone.build().eval()
    for norm in network.modules():
        if isinstance(norm, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(norm.weight, 0.5, 0.9)
            torch.nn.init.normal_(norm.bias, std=0.1)
    trunk = trunks.LayeredTrunk(backbone, network, torch.float32, dilate).eval()
    # The weights are packed for the first size, and must serve any other.
    for shape in ((2, 3, 64, 64), (1, 3, 96, 32)):
        images = torch.rand(shape)
        plain = trunk(images.clone().requires_grad_())
        assert plain[4].requires_grad
        torch.testing.assert_close(trunk(images), plain, rtol=1e-3, atol=1e-4)


def test_a_hook_and_a_counter_see_a_frozen_layer():
    backbone, images, seen = BACKBONES["resnet18"], torch.rand(1, 3, 224, 224), []
    trunk = trunks.LayeredTrunk(backbone, backbone.build().eval(), torch.float32).eval()
    with FlopCounterMode(display=False) as counter:
        trunk(images)
    assert counter.get_total_flops() == pytest.approx(2 * 1.81e9, rel=0.01)  # torchvision's count
    trunk.layers[2][1].conv1.register_forward_hook(lambda *_: seen.append(1))
    trunk(images)
    assert seen == [1]


def test_a_seeds_arms_share_layers_and_train_the_same_models(monkeypatch, tmp_path, passes):
    def trials(store):
        monkeypatch.setenv("PODA_NB_CACHE", str(tmp_path / store))
        arms = [Trial("control", ("day-test",)), Trial("no-prompt", ("day-test",))]
        arms += [Trial("poda", ("day-test",), {"layers": layers}) for layers in ("1", "1+4")]
        return spread(arms, [0], SMOKE, {})

    together, maker = trials("together"), Maker()
    for stage in graph_of([Job("arms", together)], maker).values():
        passes.clear()
        maker.make(stage)
        if stage.kind == "cache":
            shared = dict(passes)
        elif stage.kind == "train" and stage.run.method.mines:
            assert not passes
    # Four crops. The placebo also reads layer 1 of its two donors.
    assert shared == {1: 4 + 2, 2: 3 * 4, 3: 3 * 4, 4: 3 * 4}
    for joint, alone in zip(together, trials("alone")):
        expected = alone.run.trained().tensors
        torch.testing.assert_close(joint.run.trained().tensors, expected, rtol=0, atol=0)


def test_two_detectors_read_one_cache_unless_a_method_may_look_at_their_heads():
    def keys(method):
        heads = ("faster-rcnn-light", "one-stage-light")
        return {poda_nb.Run(**SMOKE, head=head, method=method).cache_key.hash for head in heads}

    assert (len(keys("poda")), len(keys("darken"))) == (1, 2)


@pytest.mark.parametrize(
    ("task", "layers"), [("segment", {1}), ("detect", set()), ("classify", set())]
)
def test_scored_frames_pass_the_later_layers_once_for_all_seeds(
    empty_store, monkeypatch, passes, task, layers
):
    monkeypatch.setattr(scored_features, "FRAMES_PER_SHARD", 2)
    data = {"dataset": "colored-mnist"} if task == "classify" else {}
    settings = SMOKE | data | {"task": task, "method": "source-only", "test_frames": 3}
    first, second = (poda_nb.Run(**settings, seed=seed) for seed in (0, 1))
    split = first.dataset.source_test
    poda_nb.score(first, split)
    second.trained()
    passes.clear()
    counts = poda_nb.score(second, split).counts
    assert set(passes) == layers
    (plain,) = count_scores([second.model()], second.test_frames(split), second.task.scores)
    torch.testing.assert_close(counts, plain, rtol=0, atol=0, equal_nan=True)

    passes.clear()
    poda_nb.score(second.but(test_scale=2), split)
    assert passes[4] == 3
