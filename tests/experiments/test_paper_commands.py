"""Every command of the manual's page on the papers' tables, from the data's archives on.

The networks are narrow and random, since this tests the commands, the grids and the data.
"""

import re
import shlex
import shutil
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import open_clip
import pytest
import torch
import torchvision
from torch import nn
from torchvision.models.detection import faster_rcnn

from poda_nb.experiments import sweep
from poda_nb.experiments.catalogue import find_experiment, plan
from poda_nb.experiments.prompts import IRRELEVANT, PROMPTS
from poda_nb.experiments.records import read_file
from poda_nb.methods import clipstyler
from poda_nb.models import daformer, detection_heads
from poda_nb.models.backbones import BACKBONES, Backbone, mit
from poda_nb.models.backbones.clip import OpenAiClip
from poda_nb.models.published import forget_loaded_weights

PAGE = (Path(__file__).parents[2] / "book" / "manual" / "papers.md").read_text("utf-8")
COMMANDS = [
    (paper, *row)
    for paper, part in zip(("poda", "warp"), PAGE.split("\n## ")[1:])
    for row in re.findall(r"^\| (.+?) \| `poda-nb (sweep .+?)` \|", part, re.MULTILINE)
]
TINY = {
    **{"source_steps": 1, "adapt_steps": 1, "warmup_steps": 0, "source_batch": 2, "adapt_batch": 2},
    **{"crop": 64, "mining_crop": 64, "mining_steps": 1, "styler_steps": 1, "styler_size": 64},
    **{"styler_patches": 1, "styler_networks": 1},
}
SHORTER = {
    "ablation_prompts": ["-p", "prompts", f"[{PROMPTS['snow']}, {IRRELEVANT[0]}]"],
    "ablation_steps": ["-p", "steps", "0,1,2"],
}

NIGHT = {"val", "acdc/night-val"}
FOUR = NIGHT | {"acdc/snow-val", "acdc/rain-val", "gta5/val"}
ACDC = {"val", "acdc/all-val"}
DIVERSE = {"day-clear-test", "night-clear", "dusk-rainy", "night-rainy", "day-foggy"}
# By paper, first table and source.
SPLITS = {
    **{("poda", table, "cityscapes"): FOUR for table in ("1", "4", "7", "9", "13")},
    **{("poda", table, "cityscapes"): NIGHT for table in ("5", "12", "Figure 7", "Section 4.3")},
    ("poda", "2", "cityscapes"): FOUR | {"cityscapes/val"},
    ("poda", "10", "cityscapes"): {"val", "foggy-cityscapes/val"},
    ("poda", "10", "diverse-weather"): DIVERSE,
    ("poda", "11", "cub"): {"test", "cub-paintings/test"},
    ("poda", "11", "colored-mnist-full"): {"biased-test", "random-test"},
    ("poda", "14", "cityscapes"): FOUR
    | {"cityscapes/val", "acdc/fog-val", "nighttime-driving/test", "nightcity/test"},
    ("warp", "1", "bdd100k-clear"): {"clear-val", "dense/fog-val"},
    ("warp", "2", "bdd100k-clear"): {"clear-val", "rainy-val"},
    ("warp", "3", "bdd100k"): {"day-val", "dark-val"},
    ("warp", "4", "bdd100k-clear"): {"clear-val", "acdc/all-val"},
    ("warp", "5", "cityscapes"): ACDC | {"dark-zurich/night-val", "foggy-cityscapes/val"},
    **{("warp", table, "cityscapes"): ACDC for table in ("7", "8", "13")},
    ("warp", "9", "gta5-all"): {"train-sample", "cityscapes/val"},
    ("warp", "10", "synthia"): {"train-sample", "cityscapes/val"},
    ("warp", "12", "cityscapes"): {"val", "dark-zurich/night-val"},
}
# The classes with a score of their own, where the experiment records them.
CLASSES = {"cityscapes": 19, "gta5-all": 19, "synthia": 19, "cub": 200, "colored-mnist-full": 10}
BOX_CLASSES = {"cityscapes": 8, "diverse-weather": 7, "bdd100k": 10, "bdd100k-clear": 10}


def narrow_clip(backbone, path):
    resnet = {"layers": (1, 1, 1, 2), "width": 8}
    transformer = {"layers": 1, "width": 64, "patch_size": 32}
    text = {"layers": 1, "width": 16, "heads": 1}
    return open_clip.CLIP(16, resnet if backbone.widths else transformer, text)


def narrow_box_head(inputs, outputs):
    return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs // 49, outputs))


def few_proposals(backbone, **options):
    few = {"rpn_post_nms_top_n_test": 24, "box_batch_size_per_image": 24}
    return faster_rcnn.FasterRCNN(backbone, **options | few)


def narrow_vgg():
    widths = [width if width == "M" else 8 for width in torchvision.models.vgg.cfgs["E"]]
    return torchvision.models.vgg.make_layers(widths).requires_grad_(False)


def write_mnist(folder):
    folder.mkdir(parents=True)
    ink = np.random.default_rng(0).bytes(10 * 28 * 28)
    for part in ("train", "t10k"):
        images, labels = struct.pack(">4I", 2051, 10, 28, 28), struct.pack(">2I", 2049, 10)
        (folder / f"{part}-images-idx3-ubyte").write_bytes(images + ink)
        (folder / f"{part}-labels-idx1-ubyte").write_bytes(labels + bytes(range(10)))


@pytest.fixture(scope="module", autouse=True)
def small_world(miniatures, tmp_path_factory):
    folder = tmp_path_factory.mktemp("papers")
    shutil.copytree(miniatures, folder / "data")
    write_mnist(folder / "data" / "MNIST" / "raw")
    narrow = {
        "RN50": replace(BACKBONES["RN50"], widths=(32, 64, 128, 256, 16)),
        "RN101": replace(BACKBONES["RN101"], widths=(32, 64, 128, 256, 16)),
        "resnet50": replace(BACKBONES["resnet18"], name="resnet50"),
        "mit-b5": replace(BACKBONES["mit-b5"], widths=(8, 16, 40, 64, 64)),
    }
    resnet, transformer = type(narrow["resnet50"]), type(narrow["mit-b5"])
    with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng([]):
        torch.manual_seed(0)
        patch.setenv("PODA_NB_DATA", str(folder / "data"))
        patch.setenv("PODA_NB_CACHE", str(folder / "store"))
        for name, backbone in narrow.items():
            patch.setitem(BACKBONES._added, name, backbone)
        for kind in (Backbone, OpenAiClip):
            patch.setattr(kind, "find_weights", lambda backbone: Path(__file__))
        patch.setattr(OpenAiClip, "read", narrow_clip)
        shallow = torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4)
        patch.setattr(resnet, "read", lambda backbone, path: shallow)
        patch.setattr(mit, "_B5", {"depths": [1] * 4, "hidden_sizes": [8, 16, 40, 64]})
        patch.setattr(transformer, "read", lambda backbone, path: backbone.build())
        patch.setattr(faster_rcnn, "TwoMLPHead", narrow_box_head)
        patch.setattr(detection_heads, "FasterRCNN", few_proposals)
        for head in (daformer.DAFormerHead, daformer.AttentionHead):
            patch.setattr(head.__init__, "__defaults__", (8,))  # its width
        patch.setattr(clipstyler, "load_vgg19", narrow_vgg)
        yield
    forget_loaded_weights()
    shutil.rmtree(folder)


def shrunk(experiment, dataset):
    """The tiny settings that the experiment has a use for."""
    runs = [trial.run for trial in plan(experiment, dataset, "paper", 1, **_any_grid(dataset))]
    tiny = {name: value for name, value in TINY.items() if any(run.uses(name) for run in runs)}
    if runs[0].settings.frames.short_side:
        tiny["short_side"] = 64
    if experiment == "ablation_steps":
        del tiny["mining_steps"]
    return [word for pair in tiny.items() for word in ("-p", *pair)] + SHORTER.get(experiment, [])


def _any_grid(dataset):
    return {"condition": "rain"} if dataset == "bdd100k-clear" else {}


def test_every_table_that_trains_a_model_has_a_command():
    listed = {(paper, table) for paper, tables, _ in COMMANDS for table in tables.split(", ")}
    assert listed >= {("poda", str(number)) for number in range(1, 16)}
    assert listed >= {("warp", str(number)) for number in range(1, 19) if number != 11}
    assert len(COMMANDS) == len(SPLITS)


@pytest.mark.parametrize(
    ("paper", "tables", "command"), COMMANDS, ids=[f"{c[0]} {c[1]}" for c in COMMANDS]
)
def test_a_tables_command_runs_on_its_miniature(paper, tables, command, cli, tmp_path, monkeypatch):
    words = shlex.split(command)
    experiment, dataset = words[1], words[words.index("--dataset") + 1]
    monkeypatch.chdir(tmp_path)
    outcome = cli(*words, "--seeds", 1, *shrunk(experiment, dataset))
    assert outcome.code == 0, outcome.err

    rows, metrics = read_file(sweep.records_file(experiment)), find_experiment(experiment).metrics
    headline = rows[rows["metric"] == metrics[0]]
    assert set(rows["profile"]) == {"paper"}
    assert set(headline["split"]) == SPLITS[paper, tables.split(", ")[0], dataset]
    assert headline["value"].between(0, 100).all()
    assert set(headline["method"]) & {"poda", "self-training"}

    by_class = rows[rows["metric"].str.match("(iou|ap50|class_accuracy)/")]
    for (recipe, split), own in by_class.groupby(["recipe", "split"]):
        assert len(own) == (BOX_CLASSES if "ap50" in metrics else CLASSES)[dataset]
        if "iou" in metrics:
            absent = ["iou/terrain", "iou/truck", "iou/train"] * (dataset == "synthia")
            mean = own["value"][~own["metric"].isin(absent)].mean()
            score = headline.set_index(["recipe", "split"])["value"][recipe, split]
            assert score == pytest.approx(mean, abs=0.002)
