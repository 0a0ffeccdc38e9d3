import csv
import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import poda_nb
from poda_nb import Run
from poda_nb.experiments.scoring import score
from poda_nb.methods.night_aug import night_aug
from poda_nb.methods.self_training import two_phase
from poda_nb.models.detection_heads import uniform_matches
from poda_nb.seeding import generator_for
from poda_nb.tasks import TASKS, detect, painting
from poda_nb.tasks.box_scores import BoxScores, Sighting, average_precisions


def random_objects(count, generator):
    corners, sides = 140 * torch.rand(2, count, 2, generator=generator) ** 2
    labels = torch.randint(3, (count,), generator=generator)
    return {"boxes": torch.cat([corners, corners + sides + 2], 1), "labels": labels}


def pycocotools_stats(sightings):
    def notes(side):
        return [
            {"image_id": image, "category_id": label + 1, "bbox": [x, y, x2 - x, y2 - y]}
            | {"area": (x2 - x) * (y2 - y), "iscrowd": 0, "score": float(score)}
            for image, objects in enumerate((getattr(s, side) for s in sightings), 1)
            for (x, y, x2, y2), label, score in zip(
                objects["boxes"].tolist(),
                objects["labels"].tolist(),
                objects.get("scores", [1] * 99),
            )
        ]

    truth = COCO()
    truth.dataset = {
        "images": [{"id": image + 1} for image in range(len(sightings))],
        "categories": [{"id": label} for label in range(1, 5)],
        "annotations": [note | {"id": n} for n, note in enumerate(notes("truth"), 1)],
    }
    truth.createIndex()
    judge = COCOeval(truth, truth.loadRes(notes("found")), "bbox")
    for stage in (judge.evaluate, judge.accumulate, judge.summarize):
        stage()
    return [100 * value if value >= 0 else math.nan for value in judge.stats[:6]]


@given(st.integers(0, 999))
def test_average_precision_matches_pycocotools(seed):
    generator, sightings = generator_for(seed), []
    for objects, hits, false in ((9, 7, 3), (0, 0, 2), (4, 0, 0), (6, 6, 1)):
        truth, wrong = random_objects(objects, generator), random_objects(false, generator)
        found = {name: torch.cat([truth[name][:hits], wrong[name]]) for name in truth}
        found["boxes"] += 2 * torch.rand(hits + false, 4, generator=generator)
        found["scores"] = torch.rand(hits + false, generator=generator)
        sightings.append(Sighting(found, truth, (720, 1280)))
    metrics = BoxScores(average_precisions(sightings, 4), tuple("abcd"), 4).metrics
    names = ("map", "map50", "map75", "map/small", "map/medium", "map/large")
    assert [metrics[n] for n in names] == pytest.approx(
        pycocotools_stats(sightings), abs=1e-3, nan_ok=True
    )
    assert math.isnan(metrics["ap50/d"])


def test_finding_nothing_scores_zero():
    nothing = random_objects(0, generator_for(0)) | {"scores": torch.empty(0)}
    sighting = Sighting(nothing, random_objects(5, generator_for(0)), (360, 480))
    assert BoxScores(average_precisions([sighting], 3), tuple("abc"), 1).map50 == 0


@pytest.mark.parametrize("head", TASKS["detect"].heads)
def test_every_head_trains_on_frames_without_boxes_and_predicts_inside_the_frame(head):
    run = Run("smoke", head=head, method="source-only", backbone="resnet18", copies=None)
    model = run.new_network().train()
    batch = next(run.batches(model, run.plain_training()))
    for kept in ((0, 0), (0, 99)):
        boxes, classes = (
            [part[:n] for part, n in zip(parts, kept)]
            for parts in (batch.views.boxes, batch.views.box_classes)
        )
        views = replace(batch.views, boxes=boxes, box_classes=classes)
        assert 0 < model.loss(replace(batch, views=views)) < math.inf
    (found,) = model.eval().predict(torch.rand(1, 3, 51, 333))
    assert ((found["boxes"] >= 0) & (found["boxes"] <= torch.tensor([333.01, 51.01] * 2))).all()
    assert set(found["labels"].tolist()) <= {0, 1, 2}


def test_the_cache_returns_each_frames_own_features_and_boxes():
    run = Run("smoke", task="detect", method="source-only", frames=2)
    model = run.new_network()
    cached, live = (next(r.batches(model, r.plain_training())) for r in (run, run.but(copies=None)))
    assert cached.views.size == live.views.size
    assert not torch.equal(*live.views.boxes)
    # The cache is shuffled.
    order = [0, 1] if torch.equal(cached.views.boxes[0], live.views.boxes[0]) else [1, 0]
    assert all(torch.equal(cached.views.boxes[n], b) for n, b in zip(order, live.views.boxes))
    assert torch.equal(cached.features.levels[3][order], live.features.levels[3])


def test_a_detector_learns_to_find_the_boxes_that_it_trains_on():
    few = {"frames": 2, "test_frames": 1, "short_side": 192, "source_steps": 80}
    run = Run("smoke", task="detect", method="source-only", **few)
    assert score(run, "day-train").ap50["car"] > 30


def test_uniform_matching_gives_small_and_large_boxes_four_anchors_each():
    centres = torch.cartesian_prod(*[torch.arange(0.0, 200, 8)] * 2)
    anchors = torch.cat([torch.cat([centres - r, centres + r], 1) for r in (8, 48)])
    matches = uniform_matches(torch.tensor([[12.0, 12, 28, 28], [60, 60, 156, 156]]), anchors)
    assert matches[matches >= 0].bincount().tolist() == [4, 4]
    assert (matches == -2).any()


def test_2pcnets_parts():
    student, teacher = torch.tensor([[0.0, 0]]), torch.tensor([[0.8, 0.2]]).log()
    divergence = 0.8 * math.log(1.6) + 0.2 * math.log(0.4)
    assert float(two_phase.weighted_divergence(student, teacher)) == pytest.approx(0.4 * divergence)
    assert two_phase.weighted_divergence(student[:0], teacher[:0]) == 0
    early, late = (
        torch.tensor([two_phase.student_scale(done, generator_for(n)) for n in range(200)])
        for done in (0, 0.45)
    )
    assert (float(early.median()), float(late.median())) == pytest.approx((0.5, 0.8), abs=0.03)
    assert (float(early.min()), float(late.max())) == pytest.approx((0.4, 1))
    day = torch.full((3, 60, 80), 0.5)
    nights = torch.stack([night_aug(day, generator_for(n)) for n in range(30)])
    assert 0 <= nights.min() < nights.median() < 0.45 < nights.max() <= 1


def test_2pcnet_warps_only_its_burn_in_and_learns_from_the_target(monkeypatch, empty_store):
    monkeypatch.setattr(two_phase, "CONFIDENT", 0.1)  # so that an untrained teacher gives boxes
    run = Run("smoke", setup="instance-warp", task="detect", warp="geometric", night_aug=True)
    assert (run.earlier.settings.warps, run.settings.warps) == (True, False)
    assert run.losses()[0] > run.but(method="control").losses()[0]


def voc_folder(root, name="=cmd|x"):
    for split in ("train", "val"):
        (root / split).mkdir(parents=True)
        for number, size in enumerate([(96, 64), (70, 90), (96, 64)]):
            Image.effect_noise(size, 30 + number).save(root / split / f"{number}.png")
            corners = "<xmin>9</xmin><ymin>9</ymin><xmax>40</xmax><ymax>50</ymax>"
            box = f"<object><name>{name}</name><bndbox>{corners}</bndbox></object>"
            (root / split / f"{number}.xml").write_text(
                f"<annotation>{box * (number < 2)}</annotation>"
            )
    return root


def test_the_commands_on_a_users_boxes(cli, tmp_path, monkeypatch):
    folder, model = voc_folder(tmp_path / "boxes"), tmp_path / "m.safetensors"
    options = ["--dataset", folder, "--task", "detect"]
    assert cli("adapt", *options, "--prompt", "fog", "--profile", "smoke", "--out", model).code == 0
    assert "mAP50" in cli("evaluate", model, *options).out
    assert (
        "task is 'detect'" in cli("evaluate", model, "--dataset", folder, "--task", "segment").err
    )
    assert "none of the classes" in cli("evaluate", model, "--dataset", "streets").err
    assert "task is 'detect'" in cli("export", model, "--out", tmp_path / "m.onnx").err

    monkeypatch.setattr(detect, "LEAST_LISTED_SCORE", 0)
    monkeypatch.setattr(painting, "LEAST_DRAWN_SCORE", 0)
    assert (
        cli("predict", model, folder / "val", "--out", tmp_path / "out", "--task", "detect").code
        == 0
    )
    rows = list(csv.DictReader((tmp_path / "out/predictions.csv").open(encoding="utf-8-sig")))
    assert {(row["file"], row["class"]) for row in rows} == {(f"{n}.png", "'=cmd|x") for n in "012"}
    assert Image.open(tmp_path / "out/overlays/1.jpg").size == (70, 90)


def test_a_saved_detector_equals_its_run(tmp_path):
    run, image = Run("smoke", task="detect"), torch.rand(1, 3, 80, 120)
    poda_nb.save_model(run, tmp_path / "m")
    torch.testing.assert_close(poda_nb.load_model(tmp_path / "m")(image), run.model()(image))
