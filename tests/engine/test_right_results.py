"""What a run reports is what its code and its settings compute."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch

import poda_nb
from poda_nb import Method, Run
from poda_nb.config import profiles
from poda_nb.config.settings import WarpSettings
from poda_nb.engine import loop
from poda_nb.engine.keys import fingerprint
from poda_nb.errors import InputError
from poda_nb.methods.self_training.daformer import pseudo_labels

NEW_METHOD = """
from poda_nb.methods import METHODS, Method

def dim(layer, images, generator):
    return images / 2 if layer == 0 else images

METHODS.add(Method("dim", dim, cacheable=True))
"""
NEW_BACKBONE = """
from poda_nb.models.backbones import BACKBONES
from poda_nb.models.backbones.resnet import ResNet

class Small(ResNet):
    def build(self, embeds=False):
        return BACKBONES["resnet18"].build()

BACKBONES.add(Small("small", "A test's", (64, 128, 256, 512, 512), "timm/resnet18.a1_in1k"))
"""
SWEEP = """
import poda_nb
asked = {"dataset": "streets", "profile": "smoke", "seeds": 1, "settings": {"backbone": ["small"]}}
print(set(poda_nb.results("baselines", recompute=True, methods=[], **asked)["origin"]), flush=True)
print(set(poda_nb.results("baselines", recompute=True, methods=["dim"], **asked)["method"]))
"""


def test_one_file_adds_a_method_or_backbone_and_an_edit_to_it_is_noticed(tmp_path):
    package = shutil.copytree(Path(poda_nb.__file__).parent, tmp_path / "poda_nb")
    (package / "methods/dim.py").write_text(NEW_METHOD)
    (package / "models/backbones/small.py").write_text(NEW_BACKBONE)
    variables = os.environ | {"PYTHONPATH": str(tmp_path), "PODA_NB_CACHE": str(tmp_path / "store")}
    sweep = partial(
        subprocess.run, [sys.executable, "-c", SWEEP], cwd=tmp_path, env=variables, text=True
    )

    first = sweep(capture_output=True)
    assert "computed" in first.stdout and "'dim'" in first.stdout, first.stderr
    edited = NEW_METHOD.replace("    return", "    raise SystemError('edited')\n    return")
    (package / "methods/dim.py").write_text(edited)
    second = sweep(capture_output=True)
    assert "SystemError: edited" in second.stderr
    assert second.stdout == "{'stored'}\n"  # the source model and the control are untouched


def defined(source):
    """As a notebook's cell would define it."""
    names = {"__name__": "__main__", "torch": torch}
    exec(source, names)
    return names["mine"]


CELL = """
GAIN = 2
TABLE = torch.ones(3)

class Noise(torch.nn.Module):
    spread = 0.1
    def forward(self, x):
        return x + self.spread

def helper(x, offset=0):
    return [GAIN * part + offset for part in x]

noise = Noise()

@torch.no_grad()
def mine(layer, features, generator):
    return noise(torch.stack(helper(features))) * TABLE.mean()
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("GAIN = 2", "GAIN = 3"),
        ("ones(3)", "ones(3) * 2"),
        ("spread = 0.1", "spread = 0.2"),
        ("x + self", "x - self"),
        ("offset=0", "offset=1"),
        ("part + offset", "part - offset"),
        ("TABLE.mean", "TABLE.sum"),
    ],
)
def test_an_edit_to_anything_that_a_notebooks_method_uses_is_noticed(old, new):
    def key(source):
        return Run("smoke", method=Method("mine", defined(source))).model_key.hash

    assert key(CELL) == key("# A comment changes nothing.\n" + CELL)
    assert key(CELL) != key(CELL.replace(old, new))


def test_an_edit_to_a_users_module_is_noticed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    late = defined("def mine(x):\n    import my_ideas\n    return my_ideas.GAIN")
    found = set()
    for gain in (1, 22):
        (tmp_path / "my_ideas.py").write_text(f"GAIN = {gain}\n")
        early = defined("import my_ideas\ndef mine(x):\n    return my_ideas.GAIN")
        found |= {fingerprint(early), fingerprint(late)}
        del sys.modules["my_ideas"]
    assert len(found) == 4


def test_a_changed_default_changes_the_key_and_the_record(monkeypatch):
    def keys():
        run = Run("smoke", setup="instance-warp")
        return {run.model_key.hash, run.declared_key.hash}

    before, usual = keys(), WarpSettings.names()["warp_product"].default
    assert Run("smoke", setup="instance-warp").in_effect["warp_product"] == usual
    monkeypatch.setitem(profiles.PROFILES["smoke"], "warp_product", usual / 2)
    assert not keys() & before


@pytest.mark.parametrize("profile", ["smoke", "laptop", "gpu", "paper"])
@pytest.mark.parametrize("method", ["self-training", "poda-plus", Method("mine", defined(CELL))])
def test_a_control_is_its_method_with_the_method_taken_away(profile, method):
    run = Run(profile, method=method)
    control, plain = run.but(method="control"), Run(profile, method="control")
    ours, theirs = control.settings.flat(), run.settings.flat()
    assert {name for name in ours if ours[name] != theirs[name]} == {"method"}
    assert {name for name in ours if ours[name] != plain.settings[name]} <= {"live"}
    assert len({each.earlier.declared_key.hash for each in (run, control, plain)}) == 1


def test_a_control_sees_its_methods_crops():
    run = Run("smoke", method="self-training")
    first, second = (
        [batch.views.images for batch in each.batches(each.new_network(), each.plain_training())]
        for each in (run, run.but(method="control"))
    )
    assert first[0].shape == (2, 3, 64, 64)
    assert torch.equal(torch.cat(first), torch.cat(second))


@pytest.mark.parametrize(("first", "second"), [("poda", "poda-plus"), ("poda-plus", "poda")])
def test_each_stage_has_its_own_methods_options(first, second):
    run = Run(method=second, start_from=first)
    assert run.earlier.declared_key.hash == Run(method=first).declared_key.hash
    assert run.settings.options == Run(method=second).settings.options


def test_a_detector_with_one_stage_warps():
    run = Run("smoke", setup="instance-warp", task="detect", pretrain=False)
    assert not torch.equal(run.losses(), run.but(warp="none").losses())


def test_a_new_head_trains_as_the_source_model_does():
    """So Table 13 varies the pretraining and nothing else."""
    source = Run("smoke", method="source-only", style_noise_db=10)
    torch.testing.assert_close(
        source.but(method="control", pretrain=False).trained().tensors, source.trained().tensors
    )
    restyled = source.but(method="poda", pretrain=False)
    for change in ({"jitter": 0}, {"flips": "none"}, {"style_noise_db": None}):
        assert not torch.equal(restyled.losses(), restyled.but(**change).losses())


def test_undersampling_keeps_the_same_frames_with_and_without_the_warp(miniatures, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(miniatures))
    asked = {"setup": "instance-warp", "method": "source-only", "balanced_share": 0.5}
    warped = Run("smoke", dataset="cityscapes", **asked)
    first, second = (run.plain_training().frames for run in (warped, warped.but(warp="none")))
    assert first.name == "train-boxes"
    assert first.fingerprint == second.fingerprint


@pytest.mark.parametrize(
    ("asked", "kept"), [({}, 64), ({"dataset": "cityscapes"}, 47), ({"bonnet": True}, 47)]
)
def test_only_a_set_with_a_bonnet_loses_rows_of_pseudo_labels(asked, kept, miniatures, monkeypatch):
    monkeypatch.setenv("PODA_NB_DATA", str(miniatures))
    run = Run("smoke", setup="instance-warp", **asked)
    recipe = run.method.prepare(run, run.new_network(), run.plain_training()).loss.__self__
    sure = torch.tensor([20.0, 0]).view(1, 2, 1, 1).expand(1, 2, 64, 128)
    _, weights = pseudo_labels(sure, torch.ones(1, 64, 128).bool(), recipe.unreliable_rows)
    assert weights[0].any(1).sum() == kept


def test_sgd_survives_a_first_step_that_overflows():
    run = Run("smoke", method="source-only", optimiser="sgd")
    model = run.new_network()
    weights = [*model.head.parameters()]
    copies = [weight.detach().clone().requires_grad_() for weight in weights]
    plain = torch.optim.SGD(copies, 0.1, momentum=0.9, weight_decay=1e-4)
    # Memory that was never set then holds NaN, where it would often hold zeros by chance.
    torch.use_deterministic_algorithms(True)
    try:
        for optimiser, own in ((loop.new_optimiser(run.settings, model), weights), (plain, copies)):
            scaler = torch.amp.GradScaler("cpu")
            for factor in (torch.inf, 1, 1):
                for group in optimiser.param_groups:
                    group["lr"] = 0.1
                optimiser.zero_grad()
                scaler.scale(factor * sum(weight.square().sum() for weight in own)).backward()
                scaler.step(optimiser)
                scaler.update()
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(weights, copies)


@pytest.mark.parametrize(
    ("asked", "name", "reason"),
    [
        ({"method": "poda"}, {"mic": True}, "'poda' has no use"),
        ({"method": "control"}, {"prompt": "fog"}, "'control' has no use"),
        ({"method": "source-only"}, {"adapt_rate": 0.1}, "nothing is fine-tuned"),
        ({"pretrain": False}, {"adapt_steps": 5}, "nothing is fine-tuned"),
        ({"photo": "target"}, {"prompt": "fog"}, "'photo' takes its place"),
        ({}, {"warp_product": 128}, "nothing is warped"),
        ({}, {"trunk_rate_factor": 0.1}, "trunk is frozen"),
        ({}, {"box_source": "masks"}, "uses boxes"),
        ({"copies": None}, {"points": 8}, "no cache"),
        ({"task": "detect"}, {"crop": 96}, "'short_side' takes its place"),
        ({"task": "detect"}, {"resolutions": "hrda"}, "task 'detect' has no use"),
        ({"task": "detect", "setup": "instance-warp"}, {"mic": True}, "only a segmenter"),
        ({"method": "darken"}, {"mine_from": "photos"}, "'darken' has no use"),
    ],
)
def test_a_setting_that_would_be_ignored_is_refused(asked, name, reason):
    with pytest.raises(InputError, match=f"would ignore {next(iter(name))!r}: .*{reason}"):
        Run("smoke", **asked, **name)
    with pytest.raises(InputError, match="would ignore"):
        Run("smoke", **asked).but(**name)


@pytest.mark.parametrize(("cacheable", "images"), [(None, 2 * 6), (True, 4)])
def test_an_augmentation_runs_at_every_step_unless_its_author_allows_the_cache(cacheable, images):
    seen = []

    def count(layer, features, generator):
        seen.extend([layer] * len(features))
        return features

    run = Run("smoke", method=Method("count", count, cacheable=cacheable), adapt_steps=6)
    run.model()
    assert [seen.count(layer) for layer in range(5)] == [images] * 5
    if not cacheable:
        with pytest.raises(InputError, match="new crops at every step"):
            run.but(live=False)
